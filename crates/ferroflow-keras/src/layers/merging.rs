//! Layers that combine a list of inputs into one output.

use super::prelude::*;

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

/// Gives `output` the union of the inputs' masks, if each has one.
fn masked(output: Tensor, inputs: &Tensors) -> Result<Tensors> {
    let masks: Option<Vec<_>> = inputs.iter().map(|input| mask_of(input).cloned().map(Ok)).collect();
    let union = masks.and_then(|masks| masks.into_iter().reduce(tf::logical_or)).transpose()?;
    with_mask(&output, union.as_ref()).into_tensors()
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
    let product = masked(merge(inputs, |left, right| tf::multiply(or_else(&left, 1), or_else(&right, 1)))?, inputs)?;
    let mask = mask_of(&product[0]).map(|mask| aligned_mask(mask, &product[0])).transpose()?;
    or_else(&(product[0].clone(), mask), 0)
}

/// The argument with which a call from a file of Keras 2 keeps that version's rule for masks.
pub(crate) const KERAS2_MASKS: &str = "keras2_masks";

/// Keras 2 merges masked values like any others, and masks a step that any input masks.
fn as_keras2(inputs: &Tensors, merge: impl FnOnce(&Tensors) -> Result<Tensor>) -> Result<Tensors> {
    let masks = inputs.iter().filter_map(mask_of).cloned().map(Ok);
    let merged = merge(&inputs.map(|input| with_mask(input, None))?)?;
    with_mask(&merged, masks.reduce(tf::logical_and).transpose()?.as_ref()).into_tensors()
}

macro_rules! elementwise {
    ($($name:ident $combine:expr;)*) => {$(
        impl Layer for $name {
            configured!();

            fn call(&self, inputs: &Tensors, context: &CallContext) -> Result<Tensors> {
                if context.value(KERAS2_MASKS)? == Some(true) {
                    return as_keras2(inputs, $combine);
                }
                masked($combine(inputs)?, inputs)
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

    fn call(&self, inputs: &Tensors, context: &CallContext) -> Result<Tensors> {
        let is_last = self.axis == -1 || inputs.rank() == usize::try_from(self.axis).ok().map(|axis| axis + 1);
        if context.value(KERAS2_MASKS)? == Some(true) && is_last {
            return as_keras2(inputs, |inputs| tf::concat(inputs, self.axis));
        }
        let joined = tf::concat(inputs, self.axis)?;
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

    fn call(&self, inputs: &Tensors, _: &CallContext) -> Result<Tensors> {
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
            Ok::<_, tf::Error>((if self.normalize { nn::l2_normalize(x, axis)? } else { x.clone() }, sample))
        };
        let ((left, left_axes), (right, right_axes)) = (operand(left, left_axis)?, operand(right, right_axis)?);
        let kept = [&*left_axes, &right_axes].concat().replace('b', "");
        let product = tf::einsum(&format!("a{left_axes},a{right_axes}->a{kept}"), [left, right]);
        if kept.is_empty() { tf::expand_dims(product, 1) } else { product }.into_tensors()
    }
}
