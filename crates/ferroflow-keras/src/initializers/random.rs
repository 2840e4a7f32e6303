//! Initializers that draw each value by itself.

use tf::random::{Normal, Uniform};

use super::Initializer;
use crate::prelude::*;

/// Draws values of a distribution. With a seed they are the same on every call, as in Keras.
pub(super) fn draw(seed: Option<u64>, draw: impl FnOnce() -> Result<Tensor>) -> Result<Tensor> {
    match seed {
        Some(seed) => tf::internal::with_seeded_stream(seed, 0, draw),
        None => draw(),
    }
}

macro_rules! normals {
    ($($(#[$doc:meta])* $name:ident $function:ident;)*) => {$(
        configurable! {
            $(#[$doc])*
            $name {
                new()
                options {
                    /// The mean; 0 by default.
                    mean: f64 = 0.0,
                    /// The standard deviation; 0.05 by default.
                    stddev: f64 = 0.05,
                    /// Makes every call give the same values.
                    seed: u64 as some = None,
                }
            }
        }

        impl Initializer for $name {
            configured!();

            fn call(&self, shape: &[usize], dtype: DType) -> Result<Tensor> {
                draw(self.seed, || tf::random::$function(shape, Normal::from(dtype).mean(self.mean).stddev(self.stddev)))
            }
        }
    )*};
}

normals! {
    /// Values from a normal distribution.
    RandomNormal normal;
    /// Values from a normal distribution, within two standard deviations.
    TruncatedNormal truncated_normal;
}

named_enum! {
    /// Which of a weight's sides [`VarianceScaling`] divides by.
    FanMode "mode" {
        /// The inputs of a unit.
        FanIn = "fan_in",
        /// The outputs of a unit.
        FanOut = "fan_out",
        /// The mean of the two.
        FanAvg = "fan_avg",
    }

    /// What [`VarianceScaling`] draws from.
    Distribution "distribution" {
        /// A normal distribution within two standard deviations.
        TruncatedNormal = "truncated_normal" | "normal",
        /// A normal distribution.
        UntruncatedNormal = "untruncated_normal",
        /// A uniform distribution.
        Uniform = "uniform",
    }
}

configurable! {
    /// Values spread evenly over a range.
    RandomUniform {
        new()
        options {
            /// The least value; -0.05 by default.
            minval: f64 = -0.05,
            /// The bound; 0.05 by default.
            maxval: f64 = 0.05,
            /// Makes every call give the same values.
            seed: u64 as some = None,
        }
    }

    /// Values whose variance is `scale` divided by a weight's number of inputs or outputs.
    VarianceScaling {
        new()
        options {
            /// The scale; 1 by default.
            scale: f64 = 1.0,
            /// `fan_in` by default.
            mode: FanMode as into = FanMode::FanIn,
            /// `truncated_normal` by default.
            distribution: Distribution as into = Distribution::TruncatedNormal,
            /// Makes every call give the same values.
            seed: u64 as some = None,
        }
        harmless ["input_axes", "output_axes"]
    }
}

impl Initializer for RandomUniform {
    configured!();

    fn call(&self, shape: &[usize], dtype: DType) -> Result<Tensor> {
        draw(self.seed, || tf::random::uniform(shape, Uniform::from(dtype).minval(self.minval).maxval(self.maxval)))
    }
}

/// The inputs and outputs of one unit of a dense or convolutional kernel.
fn fans_of(shape: &[usize]) -> [usize; 2] {
    match *shape {
        [] => [1, 1],
        [size] => [size, size],
        [ref window @ .., inputs, outputs] => {
            [inputs, outputs].map(|channels| window.iter().copied().fold(channels, usize::saturating_mul))
        }
    }
}

impl Initializer for VarianceScaling {
    configured!();

    fn call(&self, shape: &[usize], dtype: DType) -> Result<Tensor> {
        self.call_with_fans(shape, dtype, fans_of(shape))
    }

    fn call_with_fans(&self, shape: &[usize], dtype: DType, fans: [usize; 2]) -> Result<Tensor> {
        /// The standard deviation of a standard normal distribution that is cut at ±2.
        const TRUNCATED_STDDEV: f64 = 0.879_625_661_034_239_8;
        ensure!(self.scale > 0.0, "scale must be positive, not {}", self.scale);
        let [fan_in, fan_out] = fans.map(|fan| fan as f64);
        let fan: f64 = match self.mode {
            FanMode::FanIn => fan_in,
            FanMode::FanOut => fan_out,
            _ => (fan_in + fan_out) / 2.0,
        };
        let (stddev, seed) = ((self.scale / fan.max(1.0)).sqrt(), self.seed);
        let limit = stddev * 3f64.sqrt();
        match self.distribution {
            Distribution::Uniform => RandomUniform { minval: -limit, maxval: limit, seed }.call(shape, dtype),
            Distribution::UntruncatedNormal => RandomNormal { mean: 0.0, stddev, seed }.call(shape, dtype),
            _ => TruncatedNormal { mean: 0.0, stddev: stddev / TRUNCATED_STDDEV, seed }.call(shape, dtype),
        }
    }
}

macro_rules! presets {
    ($($name:ident $scale:literal $mode:ident $distribution:ident;)*) => {$(
        configurable! {
            #[doc = concat!(
                "[`VarianceScaling`] with a scale of ", $scale, ", [`FanMode::", stringify!($mode),
                "`] and [`Distribution::", stringify!($distribution), "`].",
            )]
            $name {
                new()
                options {
                    /// Makes every call give the same values.
                    seed: u64 as some = None,
                }
                harmless ["input_axes", "output_axes"]
            }
        }

        impl Initializer for $name {
            configured!();

            fn call(&self, shape: &[usize], dtype: DType) -> Result<Tensor> {
                self.call_with_fans(shape, dtype, fans_of(shape))
            }

            fn call_with_fans(&self, shape: &[usize], dtype: DType, fans: [usize; 2]) -> Result<Tensor> {
                let (mode, distribution) = (FanMode::$mode, Distribution::$distribution);
                VarianceScaling { scale: $scale, mode, distribution, seed: self.seed }.call_with_fans(shape, dtype, fans)
            }
        }
    )*};
}

presets! {
    GlorotNormal 1.0 FanAvg TruncatedNormal;
    GlorotUniform 1.0 FanAvg Uniform;
    HeNormal 2.0 FanIn TruncatedNormal;
    HeUniform 2.0 FanIn Uniform;
    LecunNormal 1.0 FanIn TruncatedNormal;
    LecunUniform 1.0 FanIn Uniform;
}
