//! Sums, differences and products of two int8 tensors.

use super::bytes::Origin;
use super::ops::{Attributes, Rows};
use super::{ByteGrid, Bytes, Site};
use crate::prelude::*;

/// With shorter rows, as when one operand has a value for each colour, floats are faster.
const SHORTEST_ROW: usize = 16;

pub(super) fn combine(site: &mut Site, grid: ByteGrid, name: &str) -> Result<Option<Bytes>> {
    if !matches!(name, "ADD" | "SUB" | "MUL") {
        return Ok(None);
    }
    let (Some(a), Some(b), Some(saturation)) = (site.bytes(0)?, site.bytes(1)?, site.saturation(0, grid)?) else {
        return Ok(None);
    };
    let (Ok(a_dims), Ok(b_dims)) = (a.tensor.shape().dims(), b.tensor.shape().dims()) else { return Ok(None) };
    if a_dims != b_dims && Rows::of([a_dims, b_dims]).is_none_or(|rows| rows.len < SHORTEST_ROW) {
        return Ok(None);
    }
    // A convolution that nothing else reads adds the other operand itself, and its own result is then never computed.
    for (index, own, other) in [(1, &b, &a), (0, &a, &b)] {
        if let ("ADD", Origin::Convolved(convolution)) = (name, &own.origin)
            && a_dims == b_dims
            && site.values.has_one_reader(site.node.input_tensor(index))
            && let Some(sum) = convolution.plus(own.grid, other, grid, saturation)
        {
            return Ok(Some(Bytes::new(sum, grid)));
        }
    }
    let b_scale = match name {
        "ADD" => b.grid.scale / grid.scale,
        "SUB" => -b.grid.scale / grid.scale,
        _ => b.grid.scale,
    };
    let call = op("LiteCombine").inputs([&a.tensor, &b.tensor]).attr("multiplies", name == "MUL");
    let call = call.grids([a.grid.scale / grid.scale, b_scale], [a.grid.zero_point, b.grid.zero_point]);
    Ok(Some(Bytes::new(call.saturation(saturation).output()?, grid)))
}
