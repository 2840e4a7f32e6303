//! An elementwise function of one int8 tensor is a table of 256 entries, however many operators spell it.
//!
//! The entries come from running the operator's usual rule on what each byte stands for. Swish, which is a `LOGISTIC` and a
//! `MUL`, thus becomes one look-up that is rounded at each step as the file says.

use super::bytes::at_once;
use super::{ByteGrid, Bytes, Site};
use crate::prelude::*;

const ELEMENTWISE: &str = "ABS ADD COS DIV ELU EXP GELU HARD_SWISH LEAKY_RELU LOG LOGISTIC MAXIMUM MINIMUM MUL NEG PRELU \
    QUANTIZE RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 RSQRT SIN SQRT SQUARE SQUARED_DIFFERENCE SUB TANH";

pub(super) fn tabulate(site: &mut Site, grid: ByteGrid, name: &str) -> Result<Option<Bytes>> {
    if !ELEMENTWISE.split_whitespace().any(|known| known == name) {
        return Ok(None);
    }
    let (mut source, mut tables, mut least_rank) = (None::<Tensor>, Vec::new(), 0);
    for index in 0..site.node.operator.inputs.len() {
        let Some(input) = site.bytes(index)? else { return Ok(None) };
        if !input.tensor.is_symbolic() && input.tensor.count() == 1 {
            least_rank = least_rank.max(input.tensor.dims().len());
            tables.push(Bytes::new(at_once(|| tf::reshape(&input.tensor, [1]))?, input.grid));
            continue;
        }
        let (own, table) = input.as_table()?;
        if source.get_or_insert_with(|| own.clone()).id() != own.id() {
            return Ok(None);
        }
        tables.push(table);
    }
    // A constant with more axes than the source would change the result's shape.
    let Some(source) = source.filter(|source| source.rank().unwrap_or(0) >= least_rank) else { return Ok(None) };
    let entries = at_once(|| {
        let reals = tables.iter().map(|table| table.real().map(Some)).collect::<Result<_>>()?;
        let results = site.node.with_values(reals).run()?;
        Bytes::from_real(&tf::broadcast_to(&results[0], [256])?, grid)
    })?;
    Bytes::from_table(source, entries.tensor, grid).map(Some)
}
