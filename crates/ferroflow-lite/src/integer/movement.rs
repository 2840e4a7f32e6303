//! Operators that only move elements, whose usual rules work as well on bytes.

use super::bytes::Origin;
use super::{ByteGrid, Bytes, Site};
use crate::prelude::*;

const ONLY_MOVE: &str = "BATCH_TO_SPACE_ND BROADCAST_TO CONCATENATION DEPTH_TO_SPACE EMBEDDING_LOOKUP EXPAND_DIMS GATHER \
    GATHER_ND MIRROR_PAD PACK PAD PADV2 RESHAPE RESIZE_NEAREST_NEIGHBOR REVERSE_V2 SLICE SPACE_TO_DEPTH SPLIT SPLIT_V SQUEEZE \
    STRIDED_SLICE TILE TRANSPOSE UNPACK";

pub(super) fn only_moves(name: &str) -> bool {
    ONLY_MOVE.split_whitespace().any(|known| known == name)
}

/// The inputs are brought onto the first output's grid.
pub(super) fn run(site: &mut Site, grid: ByteGrid) -> Result<bool> {
    let operator = site.node.operator;
    let has_activation = operator.name == "CONCATENATION" && site.node.case(1)? != 0;
    let grid_of = |&output: &i32| ByteGrid::of(&site.values.subgraph.tensor(output).ok()?);
    let Some(grids) = operator.outputs.iter().map(grid_of).collect::<Option<Vec<_>>>().filter(|_| !has_activation)
    else {
        return Ok(false);
    };
    let mut inputs = Vec::new();
    for index in 0..operator.inputs.len() {
        let input = match site.bytes(index)? {
            Some(bytes) => Some(bytes.onto(grid)?.tensor),
            None => site.real(index)?.filter(|indices| matches!(indices.dtype(), DType::Int32 | DType::Int64)),
        };
        if input.is_none() && operator.inputs[index] >= 0 {
            return Ok(false);
        }
        inputs.push(input);
    }
    let outputs = site.node.with_values(inputs).run()?;
    if outputs.iter().any(|output| output.dtype() != DType::Int8) {
        return Ok(false);
    }
    for ((&tensor, own), output) in operator.outputs.iter().zip(grids).zip(outputs) {
        site.values.set_bytes(tensor, Bytes::new(output, grid).onto(own)?);
    }
    Ok(true)
}

/// Pads with the zero point. A convolution that follows pads for itself instead.
pub(super) fn pad(site: &mut Site, grid: ByteGrid) -> Result<Option<Bytes>> {
    let (Some(x), Some(paddings)) = (site.bytes(0)?, site.real(1)?) else { return Ok(None) };
    let images = x.onto(grid)?.tensor;
    let tensor = op("PadV2").inputs([&images, &paddings]).input(tf::constant(grid.zero_point)).output()?;
    let amounts = (!paddings.is_symbolic()).then(|| paddings.ints());
    let origin = match amounts.and_then(|amounts| <[i64; 8]>::try_from(&amounts[..]).ok()) {
        Some(amounts @ [0, 0, _, _, _, _, 0, 0]) => Origin::Padded { images, amounts },
        _ => Origin::Other,
    };
    Ok(Some(Bytes { tensor, grid, origin }))
}
