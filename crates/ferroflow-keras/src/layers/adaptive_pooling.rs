//! Pooling to a given size, over windows that follow from the input's.

use super::prelude::*;

/// The windows along one axis. That of output `i` goes from ⌊i · input / output⌋ to ⌈(i + 1) · input / output⌉.
struct Windows {
    /// `[outputs, longest window]`: the positions in each, where a short one repeats its last.
    positions: Tensor,
    /// Marks the positions that are no repeats.
    is_own: Tensor,
}

impl Windows {
    fn new(x: &Tensor, axis: i64, output: usize) -> Result<Self> {
        ensure!(x.shape().get(axis) != Some(0), "a spatial axis of the input is empty");
        let input = tf::cast(size_of(x, axis), DType::Int64)?;
        let range = |count: Result<Tensor>| tf::cast(tf::range(tf::cast(count, DType::Int32)?), DType::Int64);
        let edges = (tf::expand_dims(range(size(output)), 1)? * &input).eval()?;
        let first = math::floordiv(&edges, output)?;
        let last = math::floordiv(edges + input - 1, output)?;
        let longest = (tf::reduce_max(&last - &first, ())? + 1).eval();
        let positions = tf::add(first, range(longest))?;
        Ok(Self { is_own: positions.less_equal(&last)?, positions: tf::minimum(positions, last)? })
    }
}

pub(crate) fn greatest(windows: Tensor, _: Tensor, axis: i64) -> Result<Tensor> {
    tf::reduce_max(windows, axis)
}

pub(crate) fn mean(windows: Tensor, is_own: Tensor, axis: i64) -> Result<Tensor> {
    let count = tf::reduce_sum(tf::cast(&is_own, windows.dtype()), 1)?;
    tf::divide(tf::reduce_sum(tf::where_(is_own, windows, 0), axis), count)
}

/// Pools one spatial axis after another. `reduce` gets the windows, their marks and the axis along each window.
pub(crate) fn pool(
    mut x: Tensor,
    sizes: &[usize],
    reduce: fn(Tensor, Tensor, i64) -> Result<Tensor>,
) -> Result<Tensor> {
    for (axis, &output) in (1..).zip(sizes) {
        let Windows { positions, is_own } = Windows::new(&x, axis, output)?;
        let later_axes = axis..sizes.len() as i64 + 1;
        let is_own = later_axes.into_iter().try_fold(is_own, |marks, _| tf::expand_dims(marks, -1))?;
        x = reduce(tf::gather(x, positions, axis)?, is_own, axis + 1)?;
    }
    Ok(x)
}

macro_rules! adaptive_poolings {
    ($($name:ident $reduce:ident $rule:ident $what:literal;)*) => {$(
        configurable! {
            #[doc = concat!("Takes the ", $what, " of so many windows along each of `N` spatial axes.")]
            $name<const N> {
                class = format!("{}{N}D", stringify!($name));
                new(output_size: Sizes<N> as into)
                options {
                    /// By default the channels are last.
                    data_format: DataFormat as into = DataFormat::ChannelsLast,
                }
            }
        }

        impl<const N: usize> Layer for $name<N> {
            configured!();
            dtype_rule!($rule);

            fn call(&self, inputs: &Tensors, _: &CallContext) -> Result<Tensors> {
                self.data_format.around(inputs, N, |x| pool(x, &self.output_size.0, $reduce)).into_tensors()
            }
        }
    )*};
}

adaptive_poolings! {
    AdaptiveMaxPooling greatest Autocast "maximum";
    AdaptiveAveragePooling mean Float "mean";
}

aliases! {
    AdaptiveMaxPooling: AdaptiveMaxPooling1D 1, AdaptiveMaxPooling2D 2, AdaptiveMaxPooling3D 3;
    AdaptiveAveragePooling: AdaptiveAveragePooling1D 1, AdaptiveAveragePooling2D 2, AdaptiveAveragePooling3D 3;
}
