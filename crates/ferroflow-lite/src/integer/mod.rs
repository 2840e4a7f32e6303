//! The operators that run on integer kernels, and those whose weights stay as small as the file has them.
//!
//! Each rule may decline an operator, which then computes on real numbers like any other.

mod arithmetic;
mod bytes;
mod convolutions;
mod movement;
mod ops;
mod pooling;
mod small_weights;
mod tables;

pub(crate) use bytes::{ByteGrid, Bytes};
use ferroflow_kernels::integer::Saturation;
pub(crate) use ops::definitions;

use crate::prelude::*;
use crate::values::Values;

/// An operator that a rule is asked about. Its node has the options, and no values.
struct Site<'a, 'b> {
    node: &'a Node<'a>,
    values: &'a mut Values<'b>,
}

/// Sets the operator's outputs, unless no rule takes it.
pub(crate) fn run(node: &Node, values: &mut Values) -> Result<bool> {
    let (site, name) = (&mut Site { node, values }, &*node.operator.name);
    let Some(&output) = node.operator.outputs.first().filter(|&&output| output >= 0 && !node.operator.is_custom) else {
        return Ok(false);
    };
    let Some(grid) = ByteGrid::of(&node.output(0)?) else { return small_weights::run(site, name, output) };
    let result = match name {
        "CONV_2D" | "DEPTHWISE_CONV_2D" => convolutions::convolution(site, grid, name != "CONV_2D")?,
        "FULLY_CONNECTED" => convolutions::fully_connected(site, grid)?,
        "MAX_POOL_2D" | "AVERAGE_POOL_2D" => pooling::pool(site, grid, name == "MAX_POOL_2D")?,
        "MEAN" => pooling::mean(site, grid)?,
        "PAD" | "PADV2" if node.input_tensor(2) < 0 => movement::pad(site, grid)?,
        _ if movement::only_moves(name) => return movement::run(site, grid),
        _ => match tables::tabulate(site, grid, name)? {
            None => arithmetic::combine(site, grid, name)?,
            tabulated => tabulated,
        },
    };
    Ok(result.map(|bytes| site.values.set_bytes(output, bytes)).is_some())
}

impl Site<'_, '_> {
    fn bytes(&mut self, index: usize) -> Result<Option<Bytes>> {
        self.values.bytes(self.node.input_tensor(index))
    }

    fn real(&mut self, index: usize) -> Result<Option<Tensor>> {
        self.values.real(self.node.input_tensor(index), false)
    }

    fn constant(&self, index: usize) -> Result<Option<tflite::TensorInfo<'_>>> {
        self.values.constant(self.node.input_tensor(index))
    }

    /// The rounding onto `grid` that also applies the activation in an option, if that only clamps.
    fn saturation(&self, field: usize, grid: ByteGrid) -> Result<Option<Saturation>> {
        let [low, high] = match self.node.case(field)? {
            0 => [f32::NEG_INFINITY, f32::INFINITY],
            1 => [0., f32::INFINITY],
            2 => [-1., 1.],
            3 => [0., 6.],
            _ => return Ok(None),
        };
        let byte = |real: f32| Saturation::new(grid.zero_point).byte((real / grid.scale).round());
        Ok(Some(Saturation { zero_point: grid.zero_point, low: byte(low), high: byte(high) }))
    }
}
