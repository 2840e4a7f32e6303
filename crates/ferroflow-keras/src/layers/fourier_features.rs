//! Keras 2's random features, with which a linear model approximates a kernel method.

use std::f64::consts::{PI, TAU};

use serde_json::Value;

use super::dense::project;
use super::prelude::*;
use crate::constraints::NonNeg;
use crate::initializers::{Constant, Initializer, RandomNormal, RandomUniform};

/// Where the directions of [`RandomFourierFeatures`] come from. It converts from `"gaussian"` or `"laplacian"`, which
/// name the kernel to approximate, and from an initializer.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Directions {
    /// Those of the kernel of this name.
    Kernel(String),
    /// What an initializer gives.
    Given(AnyInitializer),
}

tf::plain_data!(Directions);

impl From<&str> for Directions {
    fn from(name: &str) -> Self {
        Self::Kernel(name.to_ascii_lowercase())
    }
}

impl From<AnyInitializer> for Directions {
    fn from(initializer: AnyInitializer) -> Self {
        Self::Given(initializer)
    }
}

impl ConfigValue for Directions {
    fn to_json(&self) -> Result<Value> {
        match self {
            Self::Kernel(name) => name.to_json(),
            Self::Given(initializer) => initializer.to_json(),
        }
    }

    fn from_json(value: &Value) -> Result<Self> {
        value.as_str().map_or_else(|| AnyInitializer::from_json(value).map(Self::Given), |name| Ok(name.into()))
    }
}

/// The Fourier transform of the Laplacian kernel.
struct Cauchy;

impl Initializer for Cauchy {
    fn call(&self, shape: &[usize], dtype: DType) -> Result<Tensor> {
        math::tan(RandomUniform::new().minval(-PI / 2.0).maxval(PI / 2.0).call(shape, dtype))
    }
}

configurable! {
    /// Maps vectors to `output_dim` cosines of fixed random projections. Only the scale trains, unless the layer is
    /// [frozen](Layer::frozen), as Keras 2 has it by default. Keras 3 lacks this layer.
    RandomFourierFeatures {
        new(output_dim: usize)
        options {
            /// By default `"gaussian"`.
            kernel_initializer: Directions as into = "gaussian".into(),
            /// The width of the kernel; by default √(features / 2) for the Gaussian, and otherwise 1.
            scale: f64 as some = None,
        }
        state { kernel_scale: Option<Variable>, unscaled_kernel: Option<Variable>, bias: Option<Variable>, }
    }
}

impl Layer for RandomFourierFeatures {
    configured!();
    dtype_rule!(Float);

    fn build(&mut self, context: &BuildContext) -> Result<()> {
        check_rank(context.shape()?, 2)?;
        let features = context.shape()?.dim(1)?;
        let (directions, default_scale): (AnyInitializer, _) = match &self.kernel_initializer {
            Directions::Given(initializer) => (initializer.clone(), 1.0),
            Directions::Kernel(name) => match name.as_str() {
                "gaussian" => (RandomNormal::new().stddev(1.0).into(), (features as f64 / 2.0).sqrt()),
                "laplacian" => (Cauchy.into(), 1.0),
                _ => bail!("unknown kernel {name:?}; it must be gaussian or laplacian"),
            },
        };
        let fixed = |initializer: AnyInitializer| Weight::from(initializer).trainable(false);
        let scale = Weight::new().initializer(Constant::new(self.scale.unwrap_or(default_scale)));
        self.kernel_scale = Some(context.add_weight("kernel_scale", [1], scale.constraint(NonNeg::new()))?);
        self.unscaled_kernel =
            Some(context.add_weight("unscaled_kernel", [features, self.output_dim], fixed(directions))?);
        let phases = RandomUniform::new().minval(0.0).maxval(TAU);
        self.bias = Some(context.add_weight("bias", [self.output_dim], fixed(phases.into()))?);
        Ok(())
    }

    fn call(&self, inputs: &Tensors, _: &CallContext) -> Result<Tensors> {
        let kernel = tf::divide(built(&self.unscaled_kernel)?, built(&self.kernel_scale)?)?;
        math::cos(project(inputs.single()?, &kernel, Some(&built(&self.bias)?.read_value()?))).into_tensors()
    }
}
