//! What a rule sees of one op, and changes into a builtin's call.

use std::collections::HashMap;
use std::fmt::Display;

use tf::TensorSpec;
use tf::internal::Op;

use crate::converter::graph::{Field, Graph, Id, Options, type_field};
use crate::prelude::*;

pub(super) struct Node<'a> {
    pub graph: &'a mut Graph,
    /// What each value has been transposed to, so that weights that many ops share stay shared.
    pub transposes: &'a mut HashMap<(Id, Vec<i64>), Id>,
    pub op: &'a Op,
    pub builtin: &'static str,
    pub inputs: Vec<Id>,
    pub outputs: Vec<Id>,
}

impl Node<'_> {
    /// Refuses the op unless a condition holds. The reason reads on from the op's name.
    pub(super) fn require(&self, holds: bool, reason: impl Display) -> Result<()> {
        if holds { Ok(()) } else { Err(error!(Unimplemented, "{reason}")) }
    }

    /// The size of an input's axis, which must be known.
    pub(super) fn size(&self, input: usize, axis: i64) -> Result<usize> {
        let size = self.graph.shape(self.inputs[input]).get(axis);
        size.ok_or_else(|| error!(Unimplemented, "where the size of axis {axis} of input {input} is unknown"))
    }

    /// Removes an input that the builtin takes as an option, and returns its value.
    pub(super) fn take_axis(&mut self, input: usize) -> Result<Field> {
        let axis = self.graph.ints(self.inputs.remove(input)).and_then(|ints| ints.first().copied());
        axis.map(|axis| Field::Int(axis as i32)).ok_or_else(|| error!(Unimplemented, "along an axis that is computed"))
    }

    /// Makes an input of sizes or indices int32.
    pub(super) fn narrow(&mut self, input: usize) -> Result<()> {
        let id = self.inputs[input];
        if self.graph.dtype(id) == DType::Int32 {
            return Ok(());
        }
        self.inputs[input] = match self.graph.constant(id).cloned() {
            // The end of a slice may be the greatest int64.
            Some(wide) => self.graph.add_constant("indices", tf::saturate_cast(wide, DType::Int32))?,
            None => {
                let spec = TensorSpec::new(self.graph.shape(id), DType::Int32);
                self.graph.emit("CAST", &[id], Options::default(), spec)
            }
        };
        Ok(())
    }

    /// Reorders the axes of an input.
    pub(super) fn transpose(&mut self, input: usize, order: &[i64]) -> Result<()> {
        let key = (self.inputs[input], order.to_vec());
        let source = self.graph.values[key.0].clone();
        let transposed = match (self.transposes.get(&key), source.constant) {
            (Some(&known), _) => known,
            (None, Some(constant)) => self.graph.add_constant(source.name, tf::transpose(constant, order.to_vec()))?,
            (None, None) => {
                let sizes = Vec::from_iter(order.iter().map(|&axis| source.spec.shape().get(axis)));
                let inputs = [key.0, self.graph.add_ints("order", order)?];
                self.graph.emit("TRANSPOSE", &inputs, Options::default(), TensorSpec::new(sizes, source.spec.dtype()))
            }
        };
        self.transposes.insert(key, transposed);
        self.inputs[input] = transposed;
        Ok(())
    }

    /// Gives an input another shape.
    pub(super) fn reshape(&mut self, input: usize, sizes: &[usize]) -> Result<()> {
        let source = self.graph.values[self.inputs[input]].clone();
        let operand = Vec::from_iter(sizes.iter().map(|&size| size as i64));
        self.inputs[input] = match source.constant {
            Some(constant) => self.graph.add_constant(source.name, tf::reshape(constant, operand))?,
            None => {
                let inputs = [self.inputs[input], self.graph.add_ints("shape", &operand)?];
                self.graph.emit("RESHAPE", &inputs, Options::default(), TensorSpec::new(sizes, source.spec.dtype()))
            }
        };
        Ok(())
    }

    /// Appends a bias of zeros, into which later additions are folded.
    pub(super) fn add_bias(&mut self, channels: usize) -> Result<()> {
        let name = format!("{};bias", self.graph.values[self.outputs[0]].name);
        self.inputs.push(self.graph.add_constant(name, Tensor::zeros(DType::Float32, &[channels]))?);
        Ok(())
    }

    /// The schema's code for the dtype of an output.
    pub(super) fn output_type(&self, output: usize) -> Result<Field> {
        let dtype = self.graph.dtype(self.outputs[output]);
        self.require(matches!(dtype, DType::Int32 | DType::Int64), format_args!("to {dtype}"))?;
        Ok(type_field(dtype))
    }

    /// Options from the attributes that are integers, floats or flags, each with the option's name and then its own.
    pub(super) fn copied(&self, names: &[(&'static str, &str)]) -> Result<Options> {
        let field = |attr: &str| match self.op.attr(attr) {
            Some(&tf::AttrValue::Bool(flag)) => Ok(Field::Flag(flag)),
            Some(&tf::AttrValue::Float(float)) => Ok(Field::Float(float)),
            Some(&tf::AttrValue::Int(int)) => Ok(Field::Int(int as i32)),
            _ => Err(error!(Internal, "{} has no plain attribute {attr}", self.op.name())),
        };
        names.iter().try_fold(Options::default(), |options, &(name, attr)| Ok(options.with(name, field(attr)?)))
    }
}
