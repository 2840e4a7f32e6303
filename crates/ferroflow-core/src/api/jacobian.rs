//! Full Jacobians, from one backward pass for each element of the target.

use crate::autodiff::{Sources, flatten, value_of};
use crate::{Gradient, GradientTape, IntoTensor, Result, Tensor};
use crate::{broadcast_to, concat, ensure, one_hot, reshape, s, shape, stack, zeros};

impl GradientTape {
    /// The derivative of each element of `target` with respect to each element of each source. Its shape is the
    /// target's followed by the source's.
    ///
    /// ```
    /// # use ferroflow_core as tf;
    /// let x = tf::Variable::new([1f32, 3.])?;
    /// let tape = tf::GradientTape::new();
    /// assert_eq!(tape.jacobian(&x * &x, &x)?.to_vec::<f32>()?, [2., 0., 0., 6.]);
    /// # tf::Result::<()>::Ok(())
    /// ```
    ///
    /// # Errors
    /// As [`gradient`](Self::gradient), and if the target's shape is not known while tracing.
    pub fn jacobian<S: Sources>(&self, target: impl IntoTensor, sources: S) -> Result<S::Gradients> {
        let jacobians = self.jacobians(&target.into_tensor()?, &flatten(&sources), 0)?;
        Ok(sources.regroup(&mut jacobians.into_iter()))
    }

    /// The Jacobian of each row of `target` with respect to the same row of `source`, where no row depends on another.
    /// Shapes `[b, ...y]` and `[b, ...x]` give `[b, ...y, ...x]`.
    ///
    /// # Errors
    /// As [`jacobian`](Self::jacobian), and if the two differ in their number of rows or have fewer than two axes.
    pub fn batch_jacobian(
        &self,
        target: impl IntoTensor,
        source: impl Sources<Gradients = Gradient>,
    ) -> Result<Gradient> {
        let target = target.into_tensor()?;
        let sources = flatten(&source);
        let of = target.shape();
        let by = value_of(&sources[0])?.shape().clone();
        let same_rows = of.get(0).zip(by.get(0)).is_none_or(|(a, b)| a == b);
        ensure!(
            of.rank() >= Some(2) && by.rank() >= Some(2) && same_rows,
            "batch_jacobian needs rows in common and rank 2 or more, but got shapes {of} and {by}"
        );
        Ok(self.jacobians(&target, &sources, 1)?.remove(0))
    }

    fn jacobians(&self, target: &Tensor, sources: &[Tensor], batch_axes: usize) -> Result<Vec<Gradient>> {
        let operations = self.spend()?;
        let element_shape = crate::TensorShape::from(&target.shape().as_list()?[batch_axes..]);
        let count: usize = element_shape.dims()?.iter().product();
        let mut rows = vec![Vec::with_capacity(count); sources.len()];
        for element in 0..count {
            let unit = reshape(one_hot(element, count, target.dtype()), &element_shape);
            let seed = broadcast_to(unit, shape(target, ()))?;
            let gradients = self.backprop(operations.clone(), vec![(target.clone(), seed.into())], sources)?;
            rows.iter_mut().zip(gradients).for_each(|(rows, gradient)| rows.push(gradient));
        }
        let assemble = |(rows, source): (Vec<Gradient>, &Tensor)| {
            let source = value_of(source)?;
            let full_shape = concat([shape(target, ())?, shape(&source, ())?.slice(s![batch_axes..])?], 0)?;
            Ok(match rows.first() {
                None => zeros(full_shape, source.dtype())?.into(),
                Some(row) if row.is_none() => Gradient::NONE,
                Some(_) => reshape(stack(rows, batch_axes as i64), full_shape)?.into(),
            })
        };
        rows.into_iter().zip(sources).map(assemble).collect()
    }
}
