//! Activations as layers.

use super::prelude::*;
use crate::engine::notes::with_logits;

configurable! {
    /// Applies an activation, given by its name or as an [`Activation`](crate::activations::Activation).
    Activation { new(activation: AnyActivation as into) }

    /// `max(x, 0)`, optionally with a cap, a threshold other than 0, and a slope below it.
    ReLU {
        new()
        options {
            /// The greatest output.
            max_value: f64 as some = None,
            /// The slope below the threshold.
            negative_slope: f64 = 0.0,
            /// The input at or below which the output is damped.
            threshold: f64 = 0.0,
        }
    }

    /// `x` where that is positive, and a small multiple of it elsewhere.
    LeakyReLU {
        new()
        options {
            /// The multiple; by default 0.3.
            negative_slope: f64 = 0.3,
        }
    }

    /// A [`LeakyReLU`] whose slopes are learned.
    PReLU {
        new()
        options {
            /// The slopes' first value; by default zeros.
            alpha_initializer: AnyInitializer as into = "zeros".into(),
            /// A penalty on the slopes.
            alpha_regularizer: AnyRegularizer as some_into = None,
            /// What the slopes are kept to.
            alpha_constraint: AnyConstraint as some_into = None,
            /// The axes along which one slope serves all.
            shared_axes: Axes as some_into = None,
        }
        state { alpha: Option<Variable>, }
    }

    /// `x` where that is positive, and `alpha * (exp(x) - 1)` elsewhere.
    ELU {
        new()
        options {
            /// The depth of the negative part; by default 1.
            alpha: f64 = 1.0,
        }
    }

    /// Turns scores into probabilities. Masked entries get none.
    Softmax {
        new()
        options {
            /// The axes that sum to 1; by default the last.
            axis: Axes as some_into = Some((-1).into()),
        }
    }
}

impl Layer for Activation {
    configured!();
    ragged_rule!(|layer, x| if layer.activation.is_elementwise() {
        RaggedRule::EachStep
    } else {
        RaggedRule::along_last(x)
    });
    passes_masks!();

    fn call(&self, inputs: &Tensors, _: &CallContext) -> Result<Tensors> {
        self.activation.apply(inputs).into_tensors()
    }
}

impl Layer for ReLU {
    configured!();
    ragged_rule!(EachStep);
    passes_masks!();

    fn call(&self, inputs: &Tensors, _: &CallContext) -> Result<Tensors> {
        let (x, threshold) = (inputs.single()?, self.threshold);
        let is_valid = self.max_value.is_none_or(|cap| cap >= 0.0) && self.negative_slope >= 0.0;
        ensure!(is_valid, "max_value and negative_slope must not be negative");
        let above = match self.max_value {
            Some(6.0) if threshold == 0.0 => nn::relu6(x),
            cap => {
                let above = if threshold == 0.0 { nn::relu(x) } else { tf::where_(x.greater(threshold), x, 0) };
                cap.into_iter().fold(above, |above, cap| tf::clip_by_value(above, 0, cap))
            }
        }?;
        if self.negative_slope == 0.0 {
            return Ok(above.into());
        }
        (above - nn::relu(threshold - x)? * self.negative_slope).into_tensors()
    }
}

impl Layer for LeakyReLU {
    configured!();
    ragged_rule!(EachStep);
    passes_masks!();
    dtype_rule!(Float);

    fn call(&self, inputs: &Tensors, _: &CallContext) -> Result<Tensors> {
        nn::leaky_relu(inputs, self.negative_slope).into_tensors()
    }
}

impl Layer for PReLU {
    configured!();
    ragged_rule!(EachStep);
    passes_masks!();
    dtype_rule!(Float);

    fn build(&mut self, context: &BuildContext) -> Result<()> {
        let input = context.shape()?;
        let shared = self.shared_axes.as_ref().map_or(Ok(Vec::new()), |axes| axes.resolved(input))?;
        let size = |axis| if shared.contains(&axis) { Ok(1) } else { input.dim(axis as i64) };
        let shape = (1..rank_of(input)?).map(size).collect::<Result<Vec<_>>>()?;
        let rules = Weight::of(&self.alpha_initializer, &self.alpha_regularizer, &self.alpha_constraint);
        self.alpha = Some(context.add_weight("alpha", shape, rules)?);
        Ok(())
    }

    fn call(&self, inputs: &Tensors, _: &CallContext) -> Result<Tensors> {
        (nn::relu(inputs) - built(&self.alpha)? * nn::relu(-inputs)).into_tensors()
    }
}

impl Layer for ELU {
    configured!();
    ragged_rule!(EachStep);
    passes_masks!();
    dtype_rule!(Float);

    fn call(&self, inputs: &Tensors, _: &CallContext) -> Result<Tensors> {
        let plain = nn::elu(inputs)?;
        if self.alpha == 1.0 {
            return Ok(plain.into());
        }
        tf::where_(tf::greater(inputs, 0), &plain, &plain * self.alpha).into_tensors()
    }
}

impl Layer for Softmax {
    configured!();
    ragged_rule!(|layer, x| layer
        .axis
        .as_ref()
        .map_or(RaggedRule::WrongAxis, |axes| RaggedRule::along_or_within_rows(axes, x)));
    passes_masks!();
    dtype_rule!(Float);

    fn call(&self, inputs: &Tensors, context: &CallContext) -> Result<Tensors> {
        let x = inputs.single()?;
        if let Some(rows) = rows_of(x) {
            let hide = |x: Tensor, mask| tf::where_(aligned_mask(mask, &x), &x, very_negative(x.dtype()));
            return rows.softmax(&mask_of(x).into_iter().try_fold(x.clone(), hide)?).into_tensors();
        }
        let is_broadcast = context.is_mask_given || context.has(Quirk::SoftmaxBroadcastsMasks);
        let heeded = mask_of(x).filter(|_| !context.has(Quirk::SoftmaxIgnoresMasks));
        let mask = heeded.map(|mask| if is_broadcast { Ok(mask.clone()) } else { aligned_mask(mask, x) });
        let axes = Axes::or_all(self.axis.as_ref(), x.shape())?;
        masked_softmax(x, &axes, mask.transpose()?.as_ref(), MaskRule::of_softmax(context)).into_tensors()
    }
}

/// The score that leaves a masked entry no weight.
pub(super) fn very_negative(dtype: DType) -> f64 {
    if dtype == DType::Float16 { -3e4 } else { -1e9 }
}

/// How a softmax leaves out masked entries. The ways differ only in a row that is all masked.
#[derive(Clone, Copy, Default)]
pub(super) struct MaskRule {
    /// Whether the scores are lowered rather than replaced, so that they have a gradient in training.
    pub lowers_scores: bool,
    /// Whether the weights are zero rather than even.
    pub zeroes_weights: bool,
}

impl MaskRule {
    pub(super) fn of_softmax(context: &CallContext) -> Self {
        Self {
            lowers_scores: context.training() && context.has(Quirk::SoftmaxLowersMaskedScores),
            zeroes_weights: context.has(Quirk::SoftmaxZeroesMaskedWeights),
        }
    }
}

pub(super) fn masked_softmax(scores: &Tensor, axes: &Axes, mask: Option<&Tensor>, rule: MaskRule) -> Result<Tensor> {
    let lowest = very_negative(scores.dtype());
    let x = match mask {
        Some(mask) if rule.lowers_scores => tf::where_(mask, scores, scores + lowest)?,
        Some(mask) => tf::where_(mask, scores, lowest)?,
        None => scores.clone(),
    };
    let weights = match axes.0[..] {
        [axis] => with_logits(&nn::softmax(&x, axis)?, x)?,
        _ => tf::exp(&x - tf::reduce_logsumexp(&x, axes.kept()))?,
    };
    match mask.filter(|_| rule.zeroes_weights) {
        Some(mask) => tf::where_(mask, weights, 0),
        None => Ok(weights),
    }
}
