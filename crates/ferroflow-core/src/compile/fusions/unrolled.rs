//! What the steps of an unrolled recurrence have in common.

use std::collections::hash_map::Entry;

use ferroflow_ir::{Size, Step};
use rustc_hash::FxHashMap;

use super::{Fusion, require_private};
use crate::compile::pattern::Match;
use crate::compile::report::{Attempt, require};
use crate::compile::rewriter::Rewriter;
use crate::compile::specialize::lstm_pattern;
use crate::dispatch::Outputs;
use crate::graph::Edge;
use crate::{Result, Tensor, op};

pub(super) fn fusions() -> Vec<Fusion> {
    vec![Fusion { pattern: lstm_pattern(), rewrite: lstm_gates }]
}

/// One step's gates, which also give the new carry.
fn lstm_gates(rewriter: &mut Rewriter, found: &Match) -> Attempt<Tensor> {
    const ODD_GATES: &str = "the gates are not the quarters of one matrix, in Keras's order";
    let (old, carry, new_carry) = (rewriter.old, found["carry"], found["new_carry"]);
    require_private(old, found, Some(new_carry))?;
    let gates = ["input", "forget", "candidate", "output"].map(|name| found[name]);
    let split = old.made_by(gates[0], &["Split"]).filter(|split| split.outputs.len() == 4).ok_or(ODD_GATES)?;
    require(gates.iter().zip(0..).all(|(&gate, output)| gate == Edge { output, ..gates[0] }), ODD_GATES)?;

    let (sums, state) = (split.inputs[1], old.sizes(found.root));
    let is_by_columns =
        matches!((old.sizes(sums), state), (&[rows, width], &[own_rows, units]) if rows == own_rows && width != units);
    require(is_by_columns && old.sizes(carry) == state && old.sizes(gates[0]) == state, ODD_GATES)?;
    let outputs = vec![old.output_like(found.root); 2];
    let mut states = rewriter.emit(found.root.node, Step::LstmGates, &rewriter.values(&[sums, carry]), outputs)?;
    rewriter.set(new_carry.node, states.pop());
    Ok(states.remove(0))
}

/// Where each step multiplies its row of a sequence by one matrix, all the rows are multiplied at once.
#[derive(Default)]
pub(super) struct HoistedProducts(FxHashMap<(Edge, Edge, bool), Outputs>);

impl HoistedProducts {
    /// The row of such a product that stands for a node.
    pub(super) fn row_of(&mut self, rewriter: &Rewriter, index: usize) -> Option<Result<Tensor>> {
        let old = rewriter.old;
        let product = old.made_by(Edge::first(index), &["MatMul"]).filter(|product| !product.op.flag("transpose_a"))?;
        let (row, weights) = (product.inputs[0], product.inputs[1]);
        let sequence = old.made_by(row, &["Unpack"]).filter(|unpack| unpack.op.int("axis") == 0)?.inputs[0];
        let &[steps @ Size::Fixed(count), batch, features] = old.sizes(sequence) else { return None };
        if old.users(weights).len() < count {
            return None;
        }
        let multiply = || {
            let rows = rewriter.reshape(rewriter.value(sequence), &[old.symbols.product(&[steps, batch]), features]);
            let products = op("MatMul").input(rows).input(rewriter.value(weights)).attrs_of(&product.op).output()?;
            let by_step = rewriter.reshape(products, &[steps, batch, old.sizes(Edge::first(index))[1]]);
            op("Unpack").input(by_step).attr("num", count).run()
        };
        let rows = match self.0.entry((sequence, weights, product.op.flag("transpose_b"))) {
            Entry::Occupied(rows) => Ok(rows.into_mut()),
            Entry::Vacant(place) => multiply().map(|rows| place.insert(rows)),
        };
        Some(rows.map(|rows| rows[row.output].clone()))
    }
}
