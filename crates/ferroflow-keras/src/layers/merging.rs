//! Layers that combine a list of inputs into one output.

use rustc_hash::FxHashSet;

use super::normalization::unit_vectors;
use super::prelude::*;
use crate::backend::epsilon;
use crate::engine::dtypes::as_float;
use crate::engine::ragged::{Rows, is_ragged};

configurable! {
    /// The sum of its inputs.
    Add { new() }
    /// The first of two inputs minus the second.
    Subtract { new() }
    /// The product of its inputs.
    Multiply { new() }
    /// The mean of its inputs.
    Average { new() }
    /// The greatest of its inputs, entry by entry.
    Maximum { new() }
    /// The least of its inputs, entry by entry.
    Minimum { new() }

    /// Joins its inputs along an axis.
    Concatenate {
        new()
        options {
            /// By default the last.
            axis: i64 = -1,
        }
    }

    /// The dot product of two inputs' samples, along one axis for both or one for each.
    Dot {
        new(axes: Axes as into)
        options {
            /// Whether the inputs are first scaled to a norm of 1, which gives the cosine.
            normalize: bool = false,
        }
    }
}

/// An input with the rank of the highest, and its mask in a shape that broadcasts against it.
type Operand = (Tensor, Option<Tensor>);

/// Merges operands of one rank. The result is masked where every input is.
fn merge(inputs: &Tensors, combine: impl FnMut(Operand, Operand) -> Result<Tensor>) -> Result<Tensor> {
    let mut combine = combine;
    let rank = inputs.iter().filter_map(Tensor::rank).max().unwrap_or(0);
    let mut operands = inputs.iter().map(|input| {
        // As in Keras, the batch axes line up, and so new axes go after them.
        let missing = input.rank().filter(|&given| given > 0).map_or(0, |given| rank - given);
        let x = (0..missing).try_fold(input.clone(), |x, _| tf::expand_dims(x, 1))?;
        let mask = mask_of(input).map(|mask| aligned_mask(mask, &x)).transpose()?;
        Result::<Operand>::Ok((x, mask))
    });
    let first = operands.next().ok_or_else(|| error!(InvalidArgument, "there are no inputs to merge"))??;
    let (merged, _) = operands.try_fold(first, |left, right| {
        let right = right?;
        let mask =
            left.1.as_ref().zip(right.1.as_ref()).map(|(left, right)| tf::logical_or(left, right)).transpose()?;
        Result::<_>::Ok((combine(left, right)?, mask))
    })?;
    Ok(merged)
}

/// The masks of the inputs that have one, each once.
fn distinct_masks(inputs: &Tensors) -> impl Iterator<Item = Result<Tensor>> {
    let mut seen = FxHashSet::default();
    inputs.iter().filter_map(mask_of).filter(move |mask| seen.insert(mask.id())).cloned().map(Ok)
}

/// The union of the inputs' masks, if each has one.
fn union_mask(inputs: &Tensors) -> Result<Option<Tensor>> {
    let has_all = inputs.iter().all(|input| mask_of(input).is_some());
    distinct_masks(inputs).filter(|_| has_all).reduce(tf::logical_or).transpose()
}

fn merged_mask(inputs: &Tensors, context: &CallContext) -> Result<Option<Tensor>> {
    if context.has(Quirk::MergingIntersectsMasks) {
        return distinct_masks(inputs).reduce(tf::logical_and).transpose();
    }
    union_mask(inputs)
}

/// A masked entry takes the value of `other`.
fn or_else((x, mask): &Operand, other: impl IntoTensor) -> Result<Tensor> {
    mask.as_ref().map_or(Ok(x.clone()), |mask| tf::where_(mask, x, other))
}

fn extreme(inputs: &Tensors, pick: fn(Tensor, Tensor) -> Result<Tensor>) -> Result<Tensor> {
    merge(inputs, |left, right| {
        let right = or_else(&right, &left.0)?;
        pick(or_else(&left, &right)?, right)
    })
}

fn sum(inputs: &Tensors) -> Result<Tensor> {
    merge(inputs, |(left, _), (right, _)| tf::add(left, right))
}

fn difference(inputs: &Tensors) -> Result<Tensor> {
    ensure!(inputs.len() == 2, "expected two inputs, but got {}", inputs.len());
    merge(inputs, |(left, _), (right, _)| tf::subtract(left, right))
}

fn product(inputs: &Tensors) -> Result<Tensor> {
    let product = merge(inputs, |left, right| tf::multiply(or_else(&left, 1), or_else(&right, 1)))?;
    let mask = union_mask(inputs)?.map(|mask| aligned_mask(&mask, &product)).transpose()?;
    or_else(&(product, mask), 0)
}

macro_rules! elementwise {
    ($($name:ident $combine:expr;)*) => {$(
        impl Layer for $name {
            configured!();
            dtype_rule!(Promoted);
            ragged_rule!(EachStep);
            loses_masks_with!(MergingLosesMasks);

            fn call(&self, inputs: &Tensors, context: &CallContext) -> Result<Tensors> {
                let skips_masked = context.has(Quirk::MergingSkipsMaskedValues);
                let operands = inputs.map(|input| with_mask(input, mask_of(input).filter(|_| skips_masked)))?;
                with_mask(&$combine(&operands)?, merged_mask(inputs, context)?.as_ref()).into_tensors()
            }
        }
    )*};
}

elementwise! {
    Add sum;
    Subtract difference;
    Multiply product;
    Average |inputs: &Tensors| tf::divide(sum(inputs), inputs.len());
    Maximum |inputs| extreme(inputs, tf::maximum);
    Minimum |inputs| extreme(inputs, tf::minimum);
}

impl Layer for Concatenate {
    configured!();
    ragged_rule!(|layer, x| RaggedRule::along_or_within_rows(&layer.axis.into(), x));
    dtype_rule!(Promoted);
    loses_masks_with!(MergingLosesMasks);

    fn call(&self, inputs: &Tensors, context: &CallContext) -> Result<Tensors> {
        if inputs.iter().any(is_ragged) {
            return Rows::concat_steps(inputs).into_tensors();
        }
        let is_last = self.axis == -1 || inputs.rank() == usize::try_from(self.axis).ok().map(|axis| axis + 1);
        let joined = tf::concat(inputs, self.axis)?;
        let masks_steps = |input: &Tensor| mask_of(input).is_some_and(|mask| mask.rank() < input.rank());
        if is_last && (context.has(Quirk::MergingIntersectsMasks) || inputs.iter().all(masks_steps)) {
            return with_mask(&joined, merged_mask(inputs, context)?.as_ref()).into_tensors();
        }
        if inputs.iter().all(|input| mask_of(input).is_none()) {
            return Ok(joined.into());
        }
        let full_mask = |input: &Tensor| match mask_of(input) {
            Some(mask) => tf::broadcast_to(aligned_mask(mask, input), tf::shape(input, ())),
            None => tf::ones(tf::shape(input, ()), DType::Bool),
        };
        with_mask(&joined, Some(&tf::reduce_any(tf::concat(inputs.iter().map(full_mask), self.axis), -1)?))
            .into_tensors()
    }
}

impl Layer for Dot {
    configured!();
    dtype_rule!(Promoted);

    fn call(&self, inputs: &Tensors, context: &CallContext) -> Result<Tensors> {
        let ([left, right], &([left_axis @ right_axis] | [left_axis, right_axis])) = (&inputs[..], &self.axes.0[..])
        else {
            bail!("expected two inputs and one or two axes, but got {} and {:?}", inputs.len(), self.axes.0);
        };
        let mut letters = 'c'..='z';
        let mut operand = |x: &Tensor, axis: i64| {
            let summed = resolve(axis, x.shape())?;
            ensure!(summed > 0, "the dot product cannot be along the batch axis");
            let letter = |each| if each == summed { Some('b') } else { letters.next() };
            let sample: String = (1..rank_of(x.shape())?).filter_map(letter).collect();
            let least_norm = if context.has(Quirk::CoarseUnitNorm) { 1e-6 } else { epsilon() };
            let x = if self.normalize { unit_vectors(&as_float(x)?, &axis.into(), least_norm)? } else { x.clone() };
            Result::<_>::Ok((x, sample))
        };
        let ((left, left_axes), (right, right_axes)) = (operand(left, left_axis)?, operand(right, right_axis)?);
        let kept = [&*left_axes, &right_axes].concat().replace('b', "");
        let product = tf::einsum(&format!("a{left_axes},a{right_axes}->a{kept}"), [left, right]);
        if kept.is_empty() { tf::expand_dims(product, 1) } else { product }.into_tensors()
    }
}
