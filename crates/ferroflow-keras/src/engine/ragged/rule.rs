//! What a layer does with ragged inputs.

use super::{Rows, is_ragged, ragged_rank, unpack, whole_spec};
use crate::engine::notes::{mask_of, rows_of, with_mask};
use crate::layers::geometry::{Axes, rank_of};
use crate::prelude::*;
use crate::{CallContext, Layer};

/// How a layer is called when one of its inputs is ragged.
#[derive(Clone, Copy, PartialEq)]
pub enum RaggedRule {
    /// It is not. This is the rule of a built-in layer that names none.
    Refused,
    /// It is not, because it would work across the samples or along a ragged axis.
    WrongAxis,
    /// With each step as a sample of one step, so that all axes keep their numbers and nothing is padded.
    EachStep,
    /// With padded sequences and their masks. The sequences among its outputs lose that padding.
    Masked {
        /// Whether those come from the last step to the first.
        reverses: bool,
    },
    /// As for `Masked`, with a query, values and perhaps keys.
    Attending,
    /// With packed tensors, whose rows it heeds itself.
    Packed,
    /// With values and splits, as users know them. This is the rule for users' layers.
    Parts,
}

/// Says which [`RaggedRule`] a layer follows, inside its `impl Layer`. A closure sees the layer and its ragged input.
macro_rules! ragged_rule {
    ($rule:ident) => {
        ragged_rule!(|_, _| $crate::engine::RaggedRule::$rule);
    };
    (|$layer:pat_param, $x:pat_param| $rule:expr) => {
        fn ragged_rule(&self, $x: &::ferroflow::Tensor) -> $crate::engine::RaggedRule {
            let $layer = self;
            $rule
        }
    };
}

pub(crate) use ragged_rule;

impl RaggedRule {
    /// The rule of a type that names none.
    pub(crate) fn default_for<L: ?Sized>() -> Self {
        let is_built_in = std::any::type_name::<L>().starts_with(concat!(env!("CARGO_CRATE_NAME"), "::"));
        if is_built_in { Self::Refused } else { Self::Parts }
    }

    /// For a layer that works along these axes, which must lie inside a step of `x`.
    pub(crate) fn along(axes: &Axes, x: &Tensor) -> Self {
        match axes.resolved(whole_spec(x).shape()) {
            Ok(axes) if axes.iter().all(|&axis| axis > ragged_rank(x)) => Self::EachStep,
            _ => Self::WrongAxis,
        }
    }

    pub(crate) fn along_last(x: &Tensor) -> Self {
        Self::along(&(-1).into(), x)
    }

    /// As [`along`](Self::along), for a layer that can also work along the innermost ragged axis by itself.
    pub(crate) fn along_or_within_rows(axes: &Axes, x: &Tensor) -> Self {
        let is_within_rows = axes.resolved(whole_spec(x).shape()).is_ok_and(|axes| axes == [ragged_rank(x)]);
        if is_within_rows { Self::Packed } else { Self::along(axes, x) }
    }

    /// The layer's rule for these packed inputs, if one is ragged.
    ///
    /// # Errors
    /// If the layer refuses them.
    pub(in crate::engine) fn of(layer: &dyn Layer, inputs: &Tensors) -> Result<Option<Self>> {
        let Some(x) = inputs.iter().find(|input| is_ragged(input)) else { return Ok(None) };
        let limit = match layer.ragged_rule(x) {
            Self::Refused => "cannot take a ragged tensor",
            Self::WrongAxis => "cannot work along these axes of a ragged tensor",
            rule => return Ok(Some(rule)),
        };
        bail!("this {} {limit}, and got one of shape {}; pad it first", layer.class_name(), whole_spec(x).shape())
    }

    pub(in crate::engine) fn call(self, layer: &dyn Layer, inputs: &Tensors, context: &CallContext) -> Result<Tensors> {
        match self {
            Self::EachStep => each_step(layer, inputs, context),
            Self::Masked { reverses } => masked(layer, inputs, reverses, context),
            Self::Attending => check_attention(inputs, context).and_then(|()| masked(layer, inputs, false, context)),
            Self::Packed => layer.call(inputs, context),
            _ => layer.call(&unpack(inputs.clone())?, context),
        }
    }
}

/// Changes a tensor and its mask alike.
fn with_its_mask(x: &Tensor, change: impl Fn(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
    with_mask(&change(x)?, mask_of(x).map(&change).transpose()?.as_ref())
}

fn each_step(layer: &dyn Layer, inputs: &Tensors, context: &CallContext) -> Result<Tensors> {
    let Some((first, rows)) = inputs.iter().find_map(|input| Some((input, rows_of(input)?))) else {
        return layer.call(inputs, context);
    };
    let as_steps = |samples: &Tensor| (0..rows.rank()).try_fold(samples.clone(), |samples, _| tf::squeeze(samples, 1));
    let steps = inputs.map(|input| match rows_of(input) {
        Some(own) => {
            ensure!(input.rank() == first.rank(), "the ragged inputs must have the same rank");
            rows.check_same(own, "the rows of the ragged inputs must have the same lengths")?;
            with_its_mask(input, |flat| rows.as_samples(flat))
        }
        None => beside_steps(input, first, rows, layer.is_operation()),
    })?;
    layer.call(&steps, context)?.map(|output| rows.holding(&with_its_mask(output, as_steps)?))
}

/// A dense input that is the same for all steps of `ragged`. Operations line up their inputs' last axes, and layers
/// also their first.
fn beside_steps(dense: &Tensor, ragged: &Tensor, rows: &Rows, is_operation: bool) -> Result<Tensor> {
    let (rank, step_rank) = (rank_of(dense.shape())?, rank_of(ragged.shape())? - 1);
    if rank == 0 || is_operation && rank <= step_rank {
        return Ok(dense.clone());
    }
    let has_one_step = (1..=rows.rank()).all(|axis| dense.shape().get(axis as i64) == Some(1));
    ensure!(
        rank == 1 + rows.rank() + step_rank && has_one_step || !is_operation && rank == 1 + step_rank,
        "a dense input of shape {} does not fit a ragged one of shape {}",
        dense.shape(),
        whole_spec(ragged).shape()
    );
    let repeated = rows.for_each_value(dense)?;
    if rank == 1 + step_rank { rows.as_samples(&repeated) } else { Ok(repeated) }
}

/// Refuses the calls of an attention layer in which padding would reach a result.
fn check_attention(inputs: &Tensors, context: &CallContext) -> Result<()> {
    let value_rows = inputs.get(1).and_then(rows_of);
    let wants_scores = context.value("return_attention_scores")? == Some(true);
    ensure!(value_rows.is_none() || !wants_scores, "return_attention_scores needs dense values; pad them first");
    match (value_rows, inputs.get(2).map(rows_of)) {
        (Some(values), Some(Some(keys))) => values.check_same(keys, "the values and the keys must have the same rows"),
        (_, None) | (None, Some(None)) => Ok(()),
        _ => bail!("the values and the keys must both be ragged, or neither"),
    }
}

fn masked(layer: &dyn Layer, inputs: &Tensors, reverses: bool, context: &CallContext) -> Result<Tensors> {
    let padded = inputs.map(|input| {
        let Some(rows) = rows_of(input) else { return Ok(input.clone()) };
        let spec = whole_spec(input);
        let is_sequence = rows.rank() == 1 && spec.shape().rank() == Some(3);
        ensure!(is_sequence, "a ragged input must have a batch, steps and features, not shape {}", spec.shape());
        let all_steps = || tf::ones(tf::shape(input, ())?.slice(s![..1]), DType::Bool);
        let is_real = mask_of(input).cloned().map_or_else(all_steps, Ok)?;
        with_mask(&rows.padded(input, None)?, Some(&rows.padded(&is_real, None)?))
    })?;
    let outputs = layer.call(&padded, context)?;
    let Some(rows) = rows_of(&inputs[0]) else { return Ok(outputs) };
    outputs.map(|output| match output.rank() {
        Some(3) => rows.holding(&with_mask(&rows.unpadded(output, reverses)?, mask_of(&inputs[0]))?),
        _ => Ok(output.clone()),
    })
}
