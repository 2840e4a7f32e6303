//! Layers that make the spatial axes longer or shorter.

use super::prelude::*;

named_enum! {
    /// How values between an image's pixels are found.
    Interpolation "interpolation" {
        /// The nearest pixel's.
        Nearest = "nearest",
        /// Linear in each direction.
        Bilinear = "bilinear",
        /// Cubic in each direction.
        Bicubic = "bicubic",
        /// The mean of what a new pixel covers.
        Area = "area",
        /// By Lanczos's kernel of radius 3.
        Lanczos3 = "lanczos3",
        /// By Lanczos's kernel of radius 5.
        Lanczos5 = "lanczos5",
        /// By a Gaussian kernel.
        Gaussian = "gaussian",
        /// By the cubic kernel of Mitchell and Netravali.
        MitchellCubic = "mitchellcubic",
    }
}

/// Keras's layers for one spatial axis have fewer options than the others, and refuse the rest.
macro_rules! configured_by_rank {
    ($($key:literal if $is_unknown:expr),*) => {
        fn class_name(&self) -> String {
            Self::declared_class()
        }

        fn config(&self) -> Result<Config> {
            let mut config = self.declared_config()?;
            $(config.0.retain(|key, value| !($is_unknown && key == $key && ["channels_last", "nearest"].iter().any(|default| value == default)));)*
            if let (1, Some(size)) = (N, config.0.get_mut("size")) {
                *size = size[0].take();
            }
            Ok(config)
        }

        fn check_options(&self) -> Result<()> {
            self.check_declared()
        }
    };
}

configurable! {
    /// Adds zeros around `N` spatial axes.
    ZeroPadding<const N> {
        class = format!("ZeroPadding{N}D");
        new(padding: Margins<N> as into)
        options {
            /// By default the channels are last.
            data_format: DataFormat as into = DataFormat::ChannelsLast,
        }
    }

    /// Cuts the ends off `N` spatial axes.
    Cropping<const N> {
        class = format!("Cropping{N}D");
        new(cropping: Margins<N> as into)
        options {
            /// By default the channels are last.
            data_format: DataFormat as into = DataFormat::ChannelsLast,
        }
    }

    /// Makes `N` spatial axes a whole number of times longer.
    UpSampling<const N> {
        class = format!("UpSampling{N}D");
        new(size: Sizes<N> as into)
        options {
            /// By default the channels are last.
            data_format: DataFormat as into = DataFormat::ChannelsLast,
            /// By default each value is repeated. Other ways are for two axes only.
            interpolation: Interpolation as into = Interpolation::Nearest,
        }
    }
}

aliases! {
    ZeroPadding: ZeroPadding1D 1, ZeroPadding2D 2, ZeroPadding3D 3;
    Cropping: Cropping1D 1, Cropping2D 2, Cropping3D 3;
    UpSampling: UpSampling1D 1, UpSampling2D 2, UpSampling3D 3;
}

impl<const N: usize> Layer for ZeroPadding<N> {
    configured!();

    fn call(&self, inputs: &Tensors, _: &CallContext) -> Result<Tensors> {
        let margins = [&[[0, 0]], &self.padding.0[..], &[[0, 0]]].concat();
        self.data_format.around(inputs, N, |x| tf::pad(x, margins, ())).into_tensors()
    }
}

impl<const N: usize> Layer for Cropping<N> {
    configured_by_rank!("data_format" if N == 1);

    fn call(&self, inputs: &Tensors, _: &CallContext) -> Result<Tensors> {
        let crop = |x: Tensor| {
            let mut index = s![..];
            for (&[before, after], axis) in self.cropping.0.iter().zip(1..) {
                let leaves_some = x.shape().get(axis).is_none_or(|size| before.saturating_add(after) < size);
                ensure!(leaves_some, "cropping {:?} leaves nothing of shape {}", self.cropping.0, inputs[0].shape());
                index.extend(if after == 0 { s![before..] } else { s![size(before)?..(-size(after)?).eval()?] });
            }
            x.slice(index)
        };
        self.data_format.around(inputs, N, crop).into_tensors()
    }
}

impl<const N: usize> Layer for UpSampling<N> {
    configured_by_rank!("data_format" if N == 1, "interpolation" if N != 2);

    fn dtype_rule(&self) -> DtypeRule {
        if self.interpolation == Interpolation::Nearest { DtypeRule::Autocast } else { DtypeRule::Resized }
    }

    fn call(&self, inputs: &Tensors, _: &CallContext) -> Result<Tensors> {
        let enlarge = |x: Tensor| {
            if self.interpolation == Interpolation::Nearest {
                return self.size.0.iter().zip(1..).try_fold(x, |x, (&times, axis)| repeated(&x, times, axis));
            }
            ensure!(N == 2, "only UpSampling2D can interpolate");
            let sizes = tf::shape(&x, ())?.slice(s![1..3]) * tf::cast(self.size.0, DType::Int32)?;
            tf::cast(tf::image::resize(&x, sizes, self.interpolation.text()?), x.dtype())
        };
        self.data_format.around(inputs, N, enlarge).into_tensors()
    }
}

/// Repeats each entry along an axis, in a way that keeps the sizes that are known.
fn repeated(x: &Tensor, times: usize, axis: i64) -> Result<Tensor> {
    let rank = rank_of(x.shape())? as i64;
    let multiples: Vec<_> = (0..=rank).map(|other| if other == axis + 1 { times } else { 1 }).collect();
    let longer = |other| if other == axis { tf::multiply(size_of(x, other), size(times)) } else { size_of(x, other) };
    tf::reshape(tf::tile(tf::expand_dims(x, axis + 1), multiples), tf::stack((0..rank).map(longer), 0))
}
