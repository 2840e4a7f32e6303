//! The operations that take ragged tensors.

use super::Operation;
use crate::engine::RaggedRule;
use crate::engine::ragged::{Pooling, Rows};
use crate::layers::Axes;
use crate::ops::Arguments;
use crate::prelude::*;

fn pooling(class: &str) -> Option<Pooling> {
    match class {
        "Sum" => Some(Pooling::Sum),
        "Mean" => Some(Pooling::Mean),
        "Max" | "Amax" => Some(Pooling::Max),
        "Min" | "Amin" => Some(Pooling::Min),
        _ => None,
    }
}

impl Operation {
    pub(super) fn rule_for(&self, x: &Tensor) -> RaggedRule {
        let given = |name: &str| self.bound.get(name).filter(|value| !value.is_null());
        let axes = given("axis").and_then(|axis| Axes::from_json(axis).ok());
        match (self.definition.class, axes) {
            _ if self.definition.is_elementwise() => RaggedRule::EachStep,
            (class, Some(axes)) if pooling(class).is_some() && given("initial").is_none() => {
                RaggedRule::along_or_within_rows(&axes, x)
            }
            ("All" | "Any" | "Glu" | "LogSoftmax" | "Softmax" | "Sparsemax", Some(axes)) => RaggedRule::along(&axes, x),
            _ => RaggedRule::Refused,
        }
    }
}

/// A reduction within each of the rows.
pub(super) fn pooled(arguments: &Arguments, rows: &Rows) -> Result<Tensor> {
    let how = pooling(arguments.definition.class).ok_or_else(|| error!(Internal, "the operation is no reduction"))?;
    let values = match how {
        Pooling::Sum => arguments.widened(),
        Pooling::Mean => arguments.float(),
        Pooling::Max | Pooling::Min => arguments.x(),
    };
    rows.pooled(&values?, None, how, arguments.or("keepdims", false)?)
}
