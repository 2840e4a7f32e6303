//! The custom layers of MediaPipe's segmentation models. Their options are C structs of 32-bit integers.

use crate::node::activation;
use crate::prelude::*;

const SAME: i32 = 1;
const VALID: i32 = 2;

/// The first options: whether the padding is `SAME`, and then `N` numbers.
fn options<const N: usize>(node: &Node) -> Result<(bool, [i32; N])> {
    let words = node.operator.custom_options.as_chunks().0;
    ensure!(words.len() > N, "its options are cut short");
    let word = |index: usize| i32::from_le_bytes(words[index]);
    ensure!(matches!(word(0), SAME | VALID), "there is no padding {}", word(0));
    Ok((word(0) == SAME, std::array::from_fn(|index| word(index + 1))))
}

/// A window along one axis of an image.
#[derive(Clone, Copy)]
struct Window {
    size: i64,
    stride: i64,
    /// The length of the input's axis.
    len: i64,
}

impl Window {
    fn new(size: impl TryInto<i32>, stride: i32, len: usize) -> Result<Self> {
        match (size.try_into(), i32::try_from(len)) {
            (Ok(size @ 1..), Ok(len @ 1..)) if stride > 0 => {
                Ok(Self { size: size.into(), stride: stride.into(), len: len.into() })
            }
            _ => Err(error!(InvalidArgument, "the sizes of its window, its strides and its input must be positive")),
        }
    }

    /// What `count` windows cover together.
    fn reach(self, count: i64) -> i64 {
        (count - 1) * self.stride + self.size
    }

    /// The padding that gives a window for every stride of the input.
    fn same_padding(self) -> [i64; 2] {
        let total = (self.reach((self.len - 1) / self.stride + 1) - self.len).max(0);
        [total / 2, total - total / 2]
    }

    /// The length that a transposed convolution gives. Several may fit, and the file's own goes first.
    fn transposed_len(self, is_same: bool, declared: Option<usize>) -> i64 {
        let shortest = if is_same { (self.len - 1) * self.stride + 1 } else { self.reach(self.len) };
        let usual = if is_same { shortest + ((self.len - 1) % self.stride).min(self.size - 1) } else { shortest };
        declared.map(|len| len as i64).filter(|len| (shortest..shortest + self.stride).contains(len)).unwrap_or(usual)
    }
}

pub(super) fn transposed_convolution(node: &Node) -> Result<Tensor> {
    let (is_same, [stride_x, stride_y]) = options(node)?;
    let [batch, height, width, _] = node.sizes(0)?;
    let [channels, rows, columns, _] = node.sizes(1)?;
    let declared = node.output(0)?.shape;
    let height = Window::new(rows, stride_y, height)?.transposed_len(is_same, declared.get(1).copied());
    let width = Window::new(columns, stride_x, width)?.transposed_len(is_same, declared.get(2).copied());
    let call = op("Conv2DBackpropInput")
        .input(tf::saturate_cast([batch as i64, height, width, channels as i64], DType::Int32))
        .input(tf::transpose(node.input(1)?, [1, 2, 0, 3]))
        .input(node.input(0)?)
        .attr("padding", if is_same { "SAME" } else { "VALID" })
        .attr("strides", [1, stride_y, stride_x, 1]);
    tf::add(call.output(), node.input(2)?)
}

/// Whether a pooling's padding is `SAME`, its windows down and across, and its activation.
fn pooling(node: &Node) -> Result<(bool, [Window; 2], i32)> {
    let (is_same, [stride_x, stride_y, columns, rows, activation]) = options(node)?;
    let [_, height, width, _] = node.sizes(0)?;
    Ok((is_same, [Window::new(rows, stride_y, height)?, Window::new(columns, stride_x, width)?], activation))
}

/// The greatest of each window, and its position there. MediaPipe keeps that in a float, with a tenth added.
pub(super) fn pool_with_argmax(node: &Node) -> Result<Tensors> {
    let (is_same, [down, across], fused) = pooling(node)?;
    let [rows, columns] = [down, across].map(|window| if is_same { window.same_padding() } else { [0, 0] });
    let padded = op("PadV2").input(node.input(0)?).input([[0, 0], rows, columns, [0, 0]]).input(f32::MIN).output();
    let patches = op("ExtractImagePatches")
        .input(padded)
        .attr("ksizes", [1, down.size, across.size, 1])
        .attr("strides", [1, down.stride, across.stride, 1])
        .attr("rates", [1; 4])
        .attr("padding", "VALID")
        .output()?;
    let by_position = [tf::shape(&patches, DType::Int64)?.slice(s![..3]), tf::constant([down.size * across.size, -1])];
    let patches = tf::reshape(&patches, tf::concat(by_position, 0))?;
    let positions = tf::add(tf::cast(tf::argmax(&patches, 3), DType::Float32), 0.1);
    (activation(fused, tf::reduce_max(&patches, 3)), positions).into_tensors()
}

/// Puts each value back at its position in its window, among zeros.
pub(super) fn unpool(node: &Node) -> Result<Tensor> {
    let (_, [down, across], _) = pooling(node)?;
    let (values, positions) = (node.input(0)?, node.input(1)?);
    if positions.dtype() != DType::Float32 {
        return Err(error!(Unimplemented, "only MediaPipe's positions, which are floats, are supported"));
    }
    let positions = tf::cast(positions, DType::Int64)?;
    let sizes: [usize; 4] = node.sizes(0)?;
    let own = |axis: usize| {
        let indices = tf::cast(tf::range(sizes[axis] as i64), DType::Int64);
        tf::broadcast_to(tf::reshape(indices, [&[-1][..], &[1; 3][axis..]].concat()), sizes)
    };
    let target = |axis: usize, window: Window, within: Result<Tensor>| {
        let padding = (window.reach(window.len) - window.len * window.size).max(0) / 2;
        (own(axis)? * window.stride - padding + within?).eval()
    };
    let rows = target(1, down, math::floordiv(&positions, across.size))?;
    let columns = target(2, across, math::floormod(&positions, across.size))?;

    // What falls outside goes to a border, which is then cut off.
    let [height, width] = [down, across].map(|window| window.len * window.size);
    let bordered = |target: Tensor, len: i64| tf::add(tf::minimum(tf::maximum(target, -1), len), 1);
    let targets = tf::stack([own(0), bordered(rows, height), bordered(columns, width), own(3)], -1);
    let zeros = tf::zeros([sizes[0] as i64, height + 2, width + 2, sizes[3] as i64], ());
    op("TensorScatterUpdate").input(zeros).input(targets).input(values).output()?.slice(s![.., 1..-1, 1..-1])
}
