//! What the layers with heads have in common: their projections, and the masks that a call can give them.

use super::intersection;
use crate::layers::activation::MaskRule;
use crate::layers::prelude::*;

/// [`configurable!`], with the options of projections and dropout added.
macro_rules! projecting {
    ($(#[$doc:meta])* $name:ident { new $arguments:tt options { $($options:tt)* } $($rest:tt)* }) => {
        configurable! {
            $(#[$doc])*
            $name {
                new $arguments
                options {
                    $($options)*
                    /// Lets a step see only those that are fewer than so many steps away.
                    sliding_window: usize as some = None,
                    /// Whether a learned gate, which reads the query, scales what each head has gathered.
                    use_gate: bool = false,
                    /// The dropout rate of the attention weights.
                    dropout: f64 = 0.0,
                    /// Whether the projections have biases, as they do by default.
                    use_bias: bool = true,
                    /// The kernels' first value; by default Glorot's uniform.
                    kernel_initializer: AnyInitializer as into = "glorot_uniform".into(),
                    /// The biases' first value; by default zeros.
                    bias_initializer: AnyInitializer as into = "zeros".into(),
                    /// A penalty on the kernels.
                    kernel_regularizer: AnyRegularizer as some_into = None,
                    /// A penalty on the biases.
                    bias_regularizer: AnyRegularizer as some_into = None,
                    /// What the kernels are kept to.
                    kernel_constraint: AnyConstraint as some_into = None,
                    /// What the biases are kept to.
                    bias_constraint: AnyConstraint as some_into = None,
                    /// A seed for the dropout.
                    seed: u64 as some = None,
                }
                $($rest)*
            }
        }

        impl $name {
            /// A built layer that turns the last `from` axes of its input into axes of the sizes `to`.
            fn projection(
                &self,
                name: &str,
                input: &TensorSpec,
                from: usize,
                to: &[usize],
                context: &BuildContext,
            ) -> Result<Option<AnyLayer>> {
                let letters = |first: char, count: usize| String::from_iter((first..).take(count));
                let kept = letters('a', rank_of(input.shape())? - from);
                let (summed, made) = (letters('n', from), letters('p', to.len()));
                let sizes: TensorShape = (1..kept.len()).map(|_| None).chain(to.iter().copied().map(Some)).collect();
                let dense = $crate::layers::EinsumDense {
                    bias_axes: self.use_bias.then(|| made.clone()),
                    kernel_initializer: self.kernel_initializer.clone(),
                    bias_initializer: self.bias_initializer.clone(),
                    kernel_regularizer: self.kernel_regularizer.clone(),
                    bias_regularizer: self.bias_regularizer.clone(),
                    kernel_constraint: self.kernel_constraint.clone(),
                    bias_constraint: self.bias_constraint.clone(),
                    ..$crate::layers::EinsumDense::new(format!("{kept}{summed},{summed}{made}->{kept}{made}"), sizes)
                };
                let dense = dense.name(name).policy(context.dtype_policy());
                dense.build_once([input])?;
                Ok(Some(dense.into()))
            }
        }
    };
}

pub(super) use projecting;

pub(super) fn project(dense: &Option<AnyLayer>, x: &Tensor, context: &CallContext) -> Result<Tensor> {
    built::<AnyLayer>(dense)?.call(x, context)?.into_tensor()
}

/// Scales what the heads have gathered, if the layer has a gate.
pub(super) fn gate(
    dense: &Option<AnyLayer>,
    gathered: Tensor,
    query: &Tensor,
    context: &CallContext,
) -> Result<Tensor> {
    if dense.is_none() { Ok(gathered) } else { tf::multiply(gathered, tf::sigmoid(project(dense, query, context))) }
}

/// A `[1, queries, values]` mask of the steps that are fewer than `window` apart.
fn window_mask(query: &Tensor, value: &Tensor, window: usize) -> Result<Tensor> {
    ensure!(window > 0, "sliding_window must be at least 1");
    let steps = |x| tf::range(size_of(x, 1)?);
    tf::less(tf::abs(tf::subtract(tf::reshape(steps(query), [1, -1, 1]), steps(value))), window)
}

/// The masks that come with the inputs, or as arguments of the call.
pub(super) struct GivenMasks {
    pub of_query: Option<Tensor>,
    /// Which queries may see which keys, by all of the masks together.
    pub pairs: Option<Tensor>,
}

impl GivenMasks {
    pub(super) fn new([query, value, key]: [&Tensor; 3], window: Option<usize>, context: &CallContext) -> Result<Self> {
        let given =
            |name, input| Result::<_>::Ok(context.tensors(name)?.and_then(|mask| mask.first()).or(mask_of(input)));
        let spread = |mask: Option<&Tensor>, axis| mask.map(|mask| tf::expand_dims(tf::cast(mask, DType::Bool), axis));
        let query_mask = given("query_mask", query)?;
        let pairs = intersection([
            spread(query_mask, -1),
            spread(given("value_mask", value)?, -2),
            spread(given("key_mask", key)?, -2),
            context.tensors("attention_mask")?.map(|mask| tf::cast(mask, DType::Bool)),
            window.map(|window| window_mask(query, value, window)),
        ])?;
        Ok(Self { of_query: query_mask.cloned(), pairs })
    }

    /// What becomes of a query that may see nothing. `is_plain` says that the layer has no dropout and one axis of steps.
    pub(super) fn rule(&self, is_plain: bool, context: &CallContext) -> Result<MaskRule> {
        let is_fast = is_plain && context.value("return_attention_scores")? != Some(true);
        let uses_softmax_layer = !(is_fast && context.has(Quirk::FastAttention));
        // A causal mask alone leaves each step something to attend to.
        Ok(if self.pairs.is_some() && uses_softmax_layer { MaskRule::of_softmax(context) } else { MaskRule::default() })
    }
}
