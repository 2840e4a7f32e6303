//! Keras 2's convolutions in which each position of the output has weights of its own.

use super::dense::with_kernel;
use super::prelude::*;

with_kernel! {
    /// A [`Conv`](super::Conv) that shares no weights between positions. Keras 3 lacks this layer.
    LocallyConnected<const N> {
        class = format!("LocallyConnected{N}D");
        new(filters: usize, kernel_size: Sizes<N> as into)
        options {
            /// How far the window moves at each step; by default 1.
            strides: Sizes<N> as into = 1.into(),
            /// By default `"valid"`. `"same"` needs an `implementation` of 2 or 3.
            padding: Padding as into = Padding::Valid,
            /// By default the channels are last.
            data_format: DataFormat as into = DataFormat::ChannelsLast,
            /// Whether a bias is added, as it is by default.
            use_bias: bool = true,
            /// How the kernel is stored: 1, the default, by position; 2 as a dense layer's, of which most is unused;
            /// 3 as a list of the weights in use.
            implementation: usize = 1,
        }
    }
}

aliases!(LocallyConnected: LocallyConnected1D 1, LocallyConnected2D 2;);

/// How the window moves along one axis.
struct Slide {
    input: usize,
    output: usize,
    window: usize,
    stride: usize,
    /// How far the first window begins before the input.
    overhang: usize,
}

impl Slide {
    /// `[outputs, window]`: the position in the input of each cell of each window, which may lie outside.
    fn positions(&self) -> Result<Tensor> {
        let starts = tf::expand_dims(tf::range(size(self.output)?), 1)? * size(self.stride) - size(self.overhang);
        tf::add(starts, tf::range(size(self.window)?))
    }

    /// How many of those lie inside.
    fn cells_inside(&self) -> usize {
        let inside = |start: usize| (start + self.window).min(self.input + self.overhang) - start.max(self.overhang);
        (0..self.output).map(|output| inside(output * self.stride)).sum()
    }
}

fn product(sizes: impl IntoIterator<Item = usize>) -> usize {
    sizes.into_iter().fold(1, usize::saturating_mul)
}

/// Reshapes `x` to sizes of which `None` is worked out.
fn reshaped(x: impl IntoTensor, sizes: &[Option<usize>]) -> Result<Tensor> {
    tf::reshape(x, tf::stack(sizes.iter().map(|given| given.map_or_else(|| (-1).into_tensor(), size)), 0))
}

impl<const N: usize> LocallyConnected<N> {
    fn is_channels_first(&self) -> bool {
        self.data_format == DataFormat::ChannelsFirst
    }

    /// Sizes or axes in the order of the data format.
    fn with_channels<T>(&self, spatial: impl IntoIterator<Item = T>, channels: T) -> Vec<T> {
        let mut all = Vec::from_iter(spatial);
        all.insert(if self.is_channels_first() { 0 } else { all.len() }, channels);
        all
    }

    fn slides(&self, shape: &TensorShape) -> Result<Vec<Slide>> {
        let slide = |axis: usize| {
            let input = shape.dim((axis + 1 + usize::from(self.is_channels_first())) as i64)?;
            Sizes([input]).check()?;
            let (window, stride) = (self.kernel_size.0[axis], self.strides.0[axis]);
            let (starts, overhang) = match self.padding {
                Padding::Same => (input, window / 2),
                _ => ((input + 1).saturating_sub(window), 0),
            };
            ensure!(starts > 0, "the window does not fit into an input of shape {shape}");
            Ok(Slide { input, output: starts.div_ceil(stride), window, stride, overhang })
        };
        (0..N).map(slide).collect()
    }

    /// `[positions, batch, cells]`: what lies in each window, with zeros beyond the edges.
    fn patches(&self, x: &Tensor, slides: &[Slide]) -> Result<Tensor> {
        let mut windows = move_axis(x, self.data_format.channel_axis(), -1)?;
        let cells = product(slides.iter().map(|slide| slide.window).chain([windows.shape().dim(-1)?]));
        let margins = slides.iter().flat_map(|slide| [slide.overhang as i64; 2]);
        windows = tf::pad(
            windows,
            Tensor::from_vec([0, 0].into_iter().chain(margins).chain([0, 0]).collect(), [N + 2, 2]),
            (),
        )?;
        for (axis, slide) in slides.iter().enumerate() {
            windows = tf::gather(windows, slide.positions()? + size(slide.overhang), 2 * axis as i64 + 1)?;
        }
        // The axes are now the batch, then each axis of the output followed by that of the window, then the channels.
        let rank = N as i32;
        let of_cells = self.with_channels((1..=rank).map(|axis| 2 * axis), 2 * rank + 1);
        let order: Vec<_> = (0..rank).map(|axis| 2 * axis + 1).chain([0]).chain(of_cells).collect();
        let positions = product(slides.iter().map(|slide| slide.output));
        reshaped(tf::transpose(windows, order), &[Some(positions), None, Some(cells)])
    }

    /// The third implementation's list, which goes output by output, as the first implementation's kernel.
    fn unlisted_kernel(&self, x: &Tensor, slides: &[Slide]) -> Result<Tensor> {
        let one_sample: Vec<_> = (1..N as i64 + 2).map(|axis| x.shape().dim(axis)).collect::<Result<_>>()?;
        let is_inside = self.patches(&tf::ones([vec![1], one_sample].concat(), DType::Int32)?, slides)?;
        let filter_axis = if self.is_channels_first() { 0 } else { 1 };
        let is_used = move_axis(&tf::tile(is_inside, [1, self.filters, 1])?, 1, filter_axis)?;
        let numbers = tf::reshape(tf::cumsum(tf::reshape(&is_used, [-1]), 0), tf::shape(&is_used, ()))?;
        let with_zero = tf::pad(self.kernel()?, [[1, 0]], ())?;
        move_axis(&tf::gather(with_zero, numbers * is_used, 0)?, filter_axis, 2)
    }

    /// The second implementation's kernel as a matrix, with zeros where an input lies outside an output's window.
    fn masked_kernel(&self, slides: &[Slide]) -> Result<Tensor> {
        let mut kernel = self.kernel()?.read_value()?;
        for (axis, slide) in slides.iter().enumerate() {
            let connected = tf::reduce_max(tf::one_hot(slide.positions(), size(slide.input), kernel.dtype()), 1)?;
            let along = |size| self.with_channels((0..N).map(|other| if other == axis { size } else { 1 }), 1);
            let shape = [along(slide.input), along(slide.output)].concat();
            kernel = tf::multiply(kernel, tf::reshape(tf::transpose(connected, ()), shape))?;
        }
        reshaped(kernel, &[None, Some(product(slides.iter().map(|slide| slide.output).chain([self.filters])))])
    }
}

impl<const N: usize> Layer for LocallyConnected<N> {
    configured!();
    dtype_rule!(Float);

    fn build(&mut self, context: &BuildContext) -> Result<()> {
        let is_same = self.padding == Padding::Same && self.implementation != 1;
        ensure!(
            self.padding == Padding::Valid || is_same,
            "padding must be valid, or same with an implementation of 2 or 3"
        );
        ensure!(self.filters > 0, "filters must be positive");
        let channels = self.data_format.channels(context.shape()?, N)?;
        let slides = self.slides(context.shape()?)?;
        let inputs = slides.iter().map(|slide| slide.input);
        let outputs = || slides.iter().map(|slide| slide.output);
        let kernel = match self.implementation {
            1 => vec![product(outputs()), product(self.kernel_size.0.into_iter().chain([channels])), self.filters],
            2 => [self.with_channels(inputs, channels), self.with_channels(outputs(), self.filters)].concat(),
            3 => vec![product(slides.iter().map(Slide::cells_inside).chain([channels, self.filters]))],
            other => bail!("implementation must be 1, 2 or 3, not {other}"),
        };
        self.add_kernel(context, &kernel, None)?;
        self.add_bias(context, self.use_bias.then_some(&Vec::from_iter(outputs().chain([self.filters]))))
    }

    fn call(&self, inputs: &Tensors, _: &CallContext) -> Result<Tensors> {
        let x = inputs.single()?;
        check_rank(x.shape(), N + 2)?;
        let slides = self.slides(x.shape())?;
        let flat = if self.implementation == 2 {
            let kernel = self.masked_kernel(&slides)?;
            let features = (1..N as i64 + 2).map(|axis| x.shape().dim(axis)).collect::<Result<Vec<_>>>()?;
            reshaped(x, &[None, Some(product(features))])?.matmul(kernel)?
        } else {
            let kernel =
                if self.implementation == 1 { self.kernel()?.read_value() } else { self.unlisted_kernel(x, &slides) };
            let by_position = self.patches(x, &slides)?.matmul(kernel)?;
            tf::transpose(by_position, if self.is_channels_first() { [1, 2, 0] } else { [1, 0, 2] })?
        };
        let sizes = self.with_channels(slides.iter().map(|slide| slide.output), self.filters);
        let output = reshaped(flat, &Vec::from_iter([None].into_iter().chain(sizes.iter().copied().map(Some))));
        // With the channels first, Keras reshapes the bias and does not transpose it.
        let add_bias = |output, bias| tf::add(output, tf::reshape(bias, &sizes[..]));
        self.activation.apply(self.bias().into_iter().fold(output, add_bias)).into_tensors()
    }
}
