//! Variables: constants if no signature assigns them, and otherwise read and assigned whole.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

use tf::internal::graphs::Program;
use tf::internal::{Op, TensorId};
use tf::{Gather, Variable};

use super::{Lowered, one};
use crate::prelude::*;

/// What becomes of the variables of all the signatures.
#[derive(Default)]
pub(in crate::converter) struct Variables {
    /// The handles that some op writes through.
    written: HashSet<TensorId>,
    /// The others' values, which all their reads share.
    frozen: RefCell<HashMap<TensorId, Tensor>>,
}

impl Variables {
    /// Notes what a program writes to, in its own nodes or in its functions.
    pub(in crate::converter) fn survey(&mut self, program: &Program) {
        for node in program.nodes.iter().filter(|node| node.op.def.has_effect()) {
            node.op.functions().for_each(|function| self.survey(function.program()));
            let sources = node.inputs.iter().map(|edge| &program.nodes[edge.node].op);
            let constants = sources.filter(|source| source.name() == "Const").map(|source| source.tensor_attr("value"));
            self.written.extend(constants.filter(|value| value.dtype() == DType::Resource).map(Tensor::id));
        }
    }

    /// Whether a call may change what later calls give.
    pub(in crate::converter) fn are_written(&self) -> bool {
        !self.written.is_empty()
    }

    /// The constant that stands for a read of a variable or for the size of a table, if that is never written.
    pub(super) fn frozen_read(&self, op: &Op, inputs: &[Tensor]) -> Result<Option<Tensor>> {
        let [handle] = inputs else { return Ok(None) };
        let is_read = matches!(op.name(), "ReadVariableOp" | "LookupTableSizeV2");
        if !is_read || handle.is_symbolic() || self.written.contains(&handle.id()) {
            return Ok(None);
        }
        let value = tf::init_scope(|| op.apply(inputs))?.remove(0);
        Ok(Some(self.frozen.borrow_mut().entry(handle.id()).or_insert(value).clone()))
    }
}

/// Says the ops on a variable in reads and assignments.
pub(super) fn lower(called: &Op, inputs: &[Tensor]) -> Lowered {
    let Some(variable) = inputs.first().and_then(Variable::from_handle) else { return Ok(None) };
    let assigned = |value: Result<Tensor>| {
        op("AssignVariableOp").input(&inputs[0]).input(value).run()?;
        Ok(Some(Vec::new()))
    };
    match called.name() {
        "ResourceGather" => {
            one(tf::gather(variable.read_value(), &inputs[1], Gather::new().batch_dims(called.int("batch_dims"))))
        }
        "ResourceGatherNd" => one(tf::gather_nd(variable.read_value(), &inputs[1])),
        "VariableShape" => one(tf::shape(variable.read_value(), called.dtype("out_type"))),
        "AssignAddVariableOp" => assigned(tf::add(variable.read_value(), &inputs[1])),
        "AssignSubVariableOp" => assigned(tf::subtract(variable.read_value(), &inputs[1])),
        _ => Ok(None),
    }
}
