//! The rule for each operator, which dispatches it as TensorFlow's ops.

pub(crate) mod builtins;
pub(crate) mod control;
mod custom;
mod detection;
mod embedding;
mod landmarks;
mod lookup;
mod random;
mod recurrent;
mod segmentation;
mod stablehlo;
mod suppression;
pub(crate) mod tensorflow;
mod text;
pub(crate) mod variables;
pub(crate) mod windows;

use tf::internal::ops::OpDef;

use crate::prelude::*;

tf::register_ops!(definitions);

/// The ops for what TensorFlow's cannot say.
fn definitions() -> Vec<OpDef> {
    let own = [detection::definition(), embedding::definition(), random::definition(), text::definition()];
    own.into_iter().chain(crate::integer::definitions()).map(|def| def.not_differentiable().internal()).collect()
}

pub(crate) enum Rule {
    /// An op with the same inputs and no options.
    Same(&'static str),
    /// Likewise, followed by the activation in field 0.
    Activated(&'static str),
    Reduction(&'static str),
    /// An elementwise operation of StableHLO.
    StableHlo(&'static str),
    One(fn(&Node) -> Result<Tensor>),
    Many(fn(&Node) -> Result<Tensors>),
}

impl Rule {
    pub(crate) fn run(&self, node: &Node) -> Result<Tensors> {
        match *self {
            Self::Same(name) => node.call(name)?.outputs(),
            Self::Activated(name) => node.activated(0, node.call(name)?.output()).into_tensors(),
            Self::Reduction(name) => builtins::reduce(node, name, node.input(0)?).into_tensors(),
            Self::StableHlo(name) => stablehlo::elementwise(node, name).into_tensors(),
            Self::One(rule) => rule(node).into_tensors(),
            Self::Many(rule) => rule(node),
        }
    }
}

pub(crate) fn find(operator: &tflite::Operator) -> Option<Rule> {
    if operator.is_custom { custom::find(operator) } else { builtins::find(&operator.name) }
}
