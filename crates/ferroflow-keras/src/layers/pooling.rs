//! Pooling, over windows and over whole axes.

use super::prelude::*;
use crate::engine::ragged::{Pooling, whole_spec};

macro_rules! poolings {
    ($($windowed:ident $pool:ident $window_rule:ident, $global:ident $reduce:ident $how:ident $global_rule:ident $(($quirk:ident))?, $what:literal;)*) => {$(
        configurable! {
            #[doc = concat!("Takes the ", $what, " of each window over `N` spatial axes.")]
            $windowed<const N> {
                class = format!("{}{N}D", stringify!($windowed));
                new(pool_size: Sizes<N> as into)
                options {
                    /// How far the window moves at each step; by default its size.
                    strides: Sizes<N> as some_into = None,
                    /// By default `"valid"`.
                    padding: Padding as into = Padding::Valid,
                    /// By default the channels are last.
                    data_format: DataFormat as into = DataFormat::ChannelsLast,
                }
            }

            #[doc = concat!("Takes the ", $what, " of each channel over all `N` spatial axes.")]
            $global<const N> {
                class = format!("{}{N}D", stringify!($global));
                new()
                options {
                    /// By default the channels are last.
                    data_format: DataFormat as into = DataFormat::ChannelsLast,
                    /// Whether the spatial axes stay, with size 1.
                    keepdims: bool = false,
                }
            }
        }

        impl<const N: usize> Layer for $windowed<N> {
            configured!();
            dtype_rule!($window_rule);

            fn call(&self, inputs: &Tensors, _: &CallContext) -> Result<Tensors> {
                let (sizes, strides) = (self.pool_size.0, self.strides.unwrap_or(self.pool_size).0);
                self.data_format.around(inputs, N, |x| nn::$pool(x, sizes, strides, self.padding.text()?, ())).into_tensors()
            }
        }

        impl<const N: usize> Layer for $global<N> {
            configured!();
            dtype_rule!($global_rule $(($quirk))?);
            ragged_rule!(|layer, x| match (N, &layer.data_format) {
                (1, DataFormat::ChannelsLast) => RaggedRule::along_or_within_rows(&1.into(), x),
                _ => RaggedRule::Refused,
            });

            fn call(&self, inputs: &Tensors, _: &CallContext) -> Result<Tensors> {
                let x = inputs.single()?;
                check_rank(whole_spec(x).shape(), N + 2)?;
                if let Some(rows) = rows_of(x) {
                    let mask = mask_of(x).filter(|_| Pooling::$how == Pooling::Mean);
                    return rows.pooled(x, mask, Pooling::$how, self.keepdims).into_tensors();
                }
                let first = 1 + i64::from(self.data_format == DataFormat::ChannelsFirst);
                let axes = Axes((first..).take(N).collect()).dropped().keepdims(self.keepdims);
                let mask = mask_of(x).filter(|_| N == 1).map(|mask| tf::expand_dims(mask, self.data_format.channel_axis()));
                $reduce(x, mask.transpose()?, axes).into_tensors()
            }
        }
    )*};
}

poolings! {
    MaxPooling max_pool Autocast, GlobalMaxPooling greatest Max Autocast, "maximum";
    AveragePooling avg_pool Float, GlobalAveragePooling mean Mean Averaged(AveragesStayIntegers), "mean";
}

/// As in Keras, the maximum does not heed a mask.
fn greatest(x: &Tensor, _: Option<Tensor>, axes: tf::Reduce) -> Result<Tensor> {
    tf::reduce_max(x, axes)
}

fn mean(x: &Tensor, mask: Option<Tensor>, axes: tf::Reduce) -> Result<Tensor> {
    let Some(mask) = mask else { return tf::reduce_mean(x, axes) };
    let total = tf::reduce_sum(tf::where_(&mask, x, 0), axes.clone());
    tf::divide(total, tf::reduce_sum(tf::cast(mask, x.dtype()), axes))
}

aliases! {
    MaxPooling: MaxPooling1D 1, MaxPooling2D 2, MaxPooling3D 3;
    AveragePooling: AveragePooling1D 1, AveragePooling2D 2, AveragePooling3D 3;
    GlobalMaxPooling: GlobalMaxPooling1D 1, GlobalMaxPooling2D 2, GlobalMaxPooling3D 3;
    GlobalAveragePooling: GlobalAveragePooling1D 1, GlobalAveragePooling2D 2, GlobalAveragePooling3D 3;
    MaxPooling: MaxPool1D 1, MaxPool2D 2, MaxPool3D 3;
    AveragePooling: AvgPool1D 1, AvgPool2D 2, AvgPool3D 3;
    GlobalMaxPooling: GlobalMaxPool1D 1, GlobalMaxPool2D 2, GlobalMaxPool3D 3;
    GlobalAveragePooling: GlobalAvgPool1D 1, GlobalAvgPool2D 2, GlobalAvgPool3D 3;
}
