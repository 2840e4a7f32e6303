//! The layers that `keras.applications` has for its residual blocks, and that Keras does not export.

use tf::random;

use super::prelude::*;
use crate::initializers::Constant;

configurable! {
    /// ConvNeXt's learned scale for each of `projection_dim` channels, which starts at `init_values`.
    LayerScale {
        new(init_values: f64, projection_dim: usize)
        state { gamma: Option<Variable>, }
    }

    /// In training, zeroes a share `drop_path_rate` of the samples, and scales up the rest to keep the mean.
    StochasticDepth { new(drop_path_rate: f64) }

    /// InceptionResNetV2's `inputs[0] + inputs[1] * scale`.
    CustomScaleLayer { new(scale: f64) }
}

impl Layer for LayerScale {
    configured!();
    dtype_rule!(Float);

    fn build(&mut self, context: &BuildContext) -> Result<()> {
        let first = Weight::new().initializer(Constant::new(self.init_values));
        self.gamma = Some(context.add_weight("gamma", [self.projection_dim], first)?);
        Ok(())
    }

    fn call(&self, inputs: &Tensors, _: &CallContext) -> Result<Tensors> {
        tf::multiply(inputs.single()?, built(&self.gamma)?).into_tensors()
    }
}

impl Layer for StochasticDepth {
    configured!();

    fn call(&self, inputs: &Tensors, context: &CallContext) -> Result<Tensors> {
        super::noise::check_rate(self.drop_path_rate)?;
        let x = inputs.single()?;
        if !context.training() {
            return with_mask(x, None).into_tensors();
        }
        let is_kept = random::uniform(tf::stack([size_of(x, 0)], 0), ())?.greater_equal(self.drop_path_rate)?;
        tf::where_(aligned_mask(&is_kept, x), x / (1.0 - self.drop_path_rate), 0).into_tensors()
    }
}

impl Layer for CustomScaleLayer {
    configured!();
    dtype_rule!(Float);

    fn call(&self, inputs: &Tensors, _: &CallContext) -> Result<Tensors> {
        let [shortcut, branch] = &inputs[..] else { bail!("expected two inputs, but got {}", inputs.len()) };
        (shortcut + branch * self.scale).into_tensors()
    }
}
