//! Keeping the largest singular value of a layer's kernel at 1.

use super::normalization::unit_vectors;
use super::prelude::*;
use crate::initializers::TruncatedNormal;

configurable! {
    /// Wraps a layer, and at each training step divides its kernel or embeddings by their largest singular value.
    SpectralNormalization {
        new(layer: AnyLayer as into)
        options {
            /// How many rounds of the power method each step takes; 1 by default.
            power_iterations: usize = 1,
        }
        // Keras's files list the wrapped kernel here too.
        state { kernel: Option<Variable>, vector_u: Option<Variable>, }
    }
}

/// Each round is traced.
const MAX_ITERATIONS: usize = 1000;

impl SpectralNormalization {
    fn normalize(&self) -> Result<()> {
        let (kernel, vector_u) = (built(&self.kernel)?, built(&self.vector_u)?);
        let matrix = tf::reshape(kernel, tf::stack([(-1).into_tensor(), size(kernel.shape().dim(-1)?)], 0))?;
        let unit = |vector: Tensor| unit_vectors(&vector, &(-1).into(), crate::backend::epsilon());
        let (mut u, mut image) = (vector_u.read_value()?, vector_u.read_value()?);
        for _ in 0..self.power_iterations {
            let v = unit(tf::matmul(&u, &matrix, tf::linalg::MatMul::new().transpose_b(true))?)?;
            image = v.matmul(&matrix)?;
            u = unit(image.clone())?;
        }
        let singular_value = tf::reduce_sum(image * &u, ())?;
        // A kernel of zeros has no direction, and stays as it is.
        let is_usable = singular_value.not_equal(0)?;
        vector_u.assign(tf::stop_gradient(tf::where_(&is_usable, u, vector_u)))?;
        kernel.assign(tf::stop_gradient(kernel / tf::where_(is_usable, singular_value, 1)))
    }
}

impl Layer for SpectralNormalization {
    configured!();
    dtype_rule!(Averaged(SpectralNormKeepsIntegers));

    fn build(&mut self, context: &BuildContext) -> Result<()> {
        let is_valid = (1..=MAX_ITERATIONS).contains(&self.power_iterations);
        ensure!(is_valid, "power_iterations must be from 1 to {MAX_ITERATIONS}");
        self.layer.build_once(context.inputs())?;
        let mut weights = self.layer.parts().variables.into_iter();
        let Some((_, kernel)) = weights.find(|(field, _)| field == "kernel" || field == "embeddings") else {
            bail!("layer {:?} has no kernel or embeddings", self.layer.name());
        };
        let rules =
            Weight::new().initializer(TruncatedNormal::new().stddev(0.02)).trainable(false).dtype(kernel.dtype());
        self.vector_u = Some(context.add_weight("vector_u", [1, kernel.shape().dim(-1)?], rules)?);
        self.kernel = Some(kernel);
        Ok(())
    }

    fn call(&self, inputs: &Tensors, context: &CallContext) -> Result<Tensors> {
        if context.training() {
            // The kernel is written back, so it must not be rounded to the compute dtype.
            tf::internal::autocast(None, || self.normalize())?;
        }
        self.layer.call(inputs, context)
    }
}
