//! Layers that regularise training, mostly by noise, and pass their input on otherwise.

use ferroflow_core::random;

use super::prelude::*;
use crate::engine::add_activity_penalty;
use crate::engine::dtypes::as_float;
use crate::regularizers::L1L2;

macro_rules! noisy {
    ($($(#[$doc:meta])* $name:ident $(<const $n:ident>)? {
        $(class = $class:expr;)? new $arguments:tt options { $($options:tt)* } $($rest:tt)*
    })*) => {$(
        configurable! {
            $(#[$doc])*
            $name $(<const $n>)? {
                $(class = $class;)?
                new $arguments
                options {
                    $($options)*
                    /// A seed of the layer's own.
                    seed: u64 as some = None,
                }
                $($rest)*
            }
        }

        impl $(<const $n: usize>)? Layer for $name $(<$n>)? {
            configured!();
            passes_masks!();
            ragged_rule!(|layer, _| layer.rule_for_ragged());

            fn call(&self, inputs: &Tensors, context: &CallContext) -> Result<Tensors> {
                self.validate()?;
                if context.training() { self.disturb(inputs.single()?).into_tensors() } else { Ok(inputs.clone()) }
            }
        }
    )*};
}

noisy! {
    /// Zeroes a share `rate` of the entries, and scales up the rest to keep the mean.
    Dropout {
        new(rate: f64)
        options {
            /// The shape of the choices, with 1 where one choice serves a whole axis and -1 for the input's size.
            noise_shape: TensorShape as some_into = None,
        }
    }

    /// A [`Dropout`] of whole channels, over `N` spatial axes.
    SpatialDropout<const N> {
        class = format!("SpatialDropout{N}D");
        new(rate: f64)
        options {
            /// By default the channels are last.
            data_format: DataFormat as into = DataFormat::ChannelsLast,
        }
        harmless ["noise_shape"]
    }

    /// A [`Dropout`] that keeps the mean and variance of a SELU's outputs.
    AlphaDropout {
        new(rate: f64)
        options {
            /// As for [`Dropout::noise_shape`].
            noise_shape: TensorShape as some_into = None,
        }
    }

    /// Multiplies by normal noise with a mean of 1 and the variance of a [`Dropout`] of this rate.
    GaussianDropout { new(rate: f64) options {} }

    /// Adds normal noise.
    GaussianNoise { new(stddev: f64) options {} }
}

aliases!(SpatialDropout: SpatialDropout1D 1, SpatialDropout2D 2, SpatialDropout3D 3;);

pub(super) fn check_rate(rate: f64) -> Result<()> {
    ensure!((0.0..1.0).contains(&rate), "the dropout rate must be at least 0 and less than 1, not {rate}");
    Ok(())
}

/// A choice that several steps share cannot be made for each step by itself.
fn rule_with(noise_shape: Option<&TensorShape>) -> RaggedRule {
    if noise_shape.is_some() { RaggedRule::Masked { reverses: false } } else { RaggedRule::EachStep }
}

/// The sizes of `shape`, with those of `x` where it has none.
fn noise_sizes(x: &Tensor, shape: Option<&TensorShape>) -> Result<Tensor> {
    let Some(shape) = shape else { return tf::shape(x, ()) };
    let sizes = shape.as_list()?.into_iter().zip(0..).map(|(given, axis)| given.map_or_else(|| size_of(x, axis), size));
    tf::stack(sizes, 0)
}

pub(super) fn dropout(x: &Tensor, rate: f64, shape: Option<&TensorShape>, seed: Option<u64>) -> Result<Tensor> {
    let options = nn::Dropout::new().noise_shape(noise_sizes(x, shape));
    nn::dropout(x, rate, seed.into_iter().fold(options, nn::Dropout::seed))
}

fn normal_like(x: &Tensor, stddev: f64, seed: Option<u64>) -> Result<Tensor> {
    let options = random::Normal::new().dtype(x.dtype()).stddev(stddev);
    random::normal(tf::shape(x, ()), seed.into_iter().fold(options, random::Normal::seed))
}

impl Dropout {
    fn rule_for_ragged(&self) -> RaggedRule {
        rule_with(self.noise_shape.as_ref())
    }

    fn validate(&self) -> Result<()> {
        check_rate(self.rate)
    }

    fn disturb(&self, x: &Tensor) -> Result<Tensor> {
        dropout(x, self.rate, self.noise_shape.as_ref(), self.seed)
    }
}

impl<const N: usize> SpatialDropout<N> {
    fn rule_for_ragged(&self) -> RaggedRule {
        if N == 1 { RaggedRule::Masked { reverses: false } } else { RaggedRule::Refused }
    }

    fn validate(&self) -> Result<()> {
        check_rate(self.rate)
    }

    fn disturb(&self, x: &Tensor) -> Result<Tensor> {
        let shape: TensorShape = [-1].into_iter().chain([1; N]).chain([-1]).collect();
        self.data_format.around(&x.into(), N, |x| dropout(&x, self.rate, Some(&shape), self.seed))
    }
}

impl AlphaDropout {
    fn rule_for_ragged(&self) -> RaggedRule {
        rule_with(self.noise_shape.as_ref())
    }

    fn validate(&self) -> Result<()> {
        check_rate(self.rate)
    }

    fn disturb(&self, x: &Tensor) -> Result<Tensor> {
        /// The value that a SELU approaches from above.
        const FLOOR: f64 = -1.758_099_340_847_376_6;
        let options = self.seed.into_iter().fold(random::Uniform::new(), random::Uniform::seed);
        let is_kept = random::uniform(noise_sizes(x, self.noise_shape.as_ref()), options)?.greater_equal(self.rate);
        let gain = ((1.0 - self.rate) * (1.0 + self.rate * FLOOR * FLOOR)).powf(-0.5);
        (tf::where_(is_kept, x, FLOOR)? * gain - gain * FLOOR * self.rate).eval()
    }
}

impl GaussianDropout {
    fn rule_for_ragged(&self) -> RaggedRule {
        RaggedRule::EachStep
    }

    fn validate(&self) -> Result<()> {
        check_rate(self.rate)
    }

    fn disturb(&self, x: &Tensor) -> Result<Tensor> {
        (x * (normal_like(x, (self.rate / (1.0 - self.rate)).sqrt(), self.seed)? + 1)).eval()
    }
}

impl GaussianNoise {
    fn rule_for_ragged(&self) -> RaggedRule {
        RaggedRule::EachStep
    }

    fn validate(&self) -> Result<()> {
        ensure!(self.stddev >= 0.0, "stddev must not be negative, but is {}", self.stddev);
        Ok(())
    }

    fn disturb(&self, x: &Tensor) -> Result<Tensor> {
        tf::add(x, normal_like(x, self.stddev, self.seed))
    }
}

configurable! {
    /// Passes its input on, and adds a penalty on it to the loss.
    ActivityRegularization {
        new()
        options {
            /// The factor of the sum of magnitudes.
            l1: f64 = 0.0,
            /// The factor of the sum of squares.
            l2: f64 = 0.0,
        }
    }
}

impl Layer for ActivityRegularization {
    configured!();
    ragged_rule!(Packed);
    passes_masks!();

    fn call(&self, inputs: &Tensors, context: &CallContext) -> Result<Tensors> {
        let regularizer = L1L2::new().l1(self.l1).l2(self.l2).into();
        inputs.iter().try_for_each(|input| add_activity_penalty(&regularizer, &as_float(input)?, context))?;
        Ok(inputs.clone())
    }
}
