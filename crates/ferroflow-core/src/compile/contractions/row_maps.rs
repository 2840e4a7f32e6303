//! The elementwise nodes before and after a product, as a formula on the rows of a matrix.

use std::collections::BTreeSet;

use ferroflow_ir::{Broadcast, RowMap, Size};
use rustc_hash::FxHashMap;

use super::Taken;
use crate::DType;
use crate::compile::analysis::Analysis;
use crate::compile::elementwise::{Elementwise, FormulaBuilder, Slot};
use crate::graph::Edge;

/// More nodes than this keep more blocks alive than the first-level cache holds.
const MOST_NODES: usize = 16;

/// Elementwise nodes that lead from one matrix to another, and whose other values nothing else reads.
pub(super) struct Mapping {
    pub source: Edge,
    /// The node that gives the result.
    pub last: usize,
    pub map: RowMap,
    pub operands: Vec<Edge>,
}

impl Mapping {
    /// Takes the most nodes after `source` that come together in one value.
    pub(super) fn after(old: &Analysis, source: Edge, columns: Size, taken: &mut Taken) -> Option<Self> {
        let (mut nodes, mut complete) = (Vec::new(), 0);
        let mut waiting: BTreeSet<usize> = old.users(source).iter().copied().collect();
        while let Some(next) = waiting.pop_first().filter(|&next| old.is_fusable_user(next) && !taken.contains(&next)) {
            let is_inside = |edge: Edge| edge == source || nodes.contains(&edge.node);
            if nodes.len() == MOST_NODES || !can_map(old, next, source, columns, &is_inside) {
                break;
            }
            nodes.push(next);
            if waiting.is_empty() && old.dtype(Edge::first(next)) == DType::Float32 {
                complete = nodes.len();
            }
            waiting.extend(old.users(Edge::first(next)));
        }
        Self::of(old, source, columns, &nodes[..complete], taken)
    }

    /// Takes the line of nodes that leads to `result`, of which each reads one whole matrix.
    pub(super) fn before(old: &Analysis, result: Edge, taken: &mut Taken) -> Option<Self> {
        let columns = *old.sizes(result).last().filter(|columns| columns.fixed().is_some())?;
        let (mut nodes, mut source) = (Vec::new(), result);
        while nodes.len() < MOST_NODES && old.only_user(source).is_some() && !taken.contains(&source.node) {
            let Some(function) = Elementwise::of(old, source.node).filter(|_| !old.is_invariant(source.node)) else {
                break;
            };
            let is_whole = |edge: &&Edge| old.count(**edge) == old.count(result);
            let &[&whole] = &Vec::from_iter(function.operands(old.node(source.node)).iter().filter(is_whole))[..]
            else {
                break;
            };
            let is_matrix = old.dtype(whole) == DType::Float32 && old.sizes(whole).last() == Some(&columns);
            if !is_matrix || !can_map(old, source.node, whole, columns, &|edge| edge == whole) {
                break;
            }
            nodes.insert(0, source.node);
            source = whole;
        }
        Self::of(old, source, columns, &nodes, taken)
    }

    fn of(old: &Analysis, source: Edge, columns: Size, nodes: &[usize], taken: &mut Taken) -> Option<Self> {
        let mut builder = FormulaBuilder::<(Edge, Option<Broadcast>)>::default();
        let mut slots = FxHashMap::<Edge, Slot>::from_iter([(source, builder.input((source, None)))]);
        for &index in nodes {
            let (function, result) = (Elementwise::of(old, index)?, Edge::first(index));
            let slot = |&edge: &Edge| {
                let outside = || builder.input((edge, broadcast_over(old, edge, old.sizes(result), columns)));
                slots.get(&edge).copied().unwrap_or_else(outside)
            };
            let sources = function.operands(old.node(index)).iter().map(slot).collect();
            slots.insert(result, builder.call(function, sources));
        }
        let last = *nodes.last()?;
        let formula =
            Some(builder.finish([slots[&Edge::first(last)]])).filter(|formula| !formula.instructions.is_empty())?;
        let (operands, broadcasts): (_, Vec<_>) = builder.inputs[1..].iter().copied().unzip();
        let map = RowMap { formula, operands: broadcasts.into_iter().collect::<Option<_>>()? };
        taken.extend(nodes);
        Some(Self { source, last, map, operands })
    }
}

/// Whether a node works on all the elements of `matrix`, and those of its operands that are not inside can be spread.
fn can_map(old: &Analysis, index: usize, matrix: Edge, columns: Size, is_inside: &dyn Fn(Edge) -> bool) -> bool {
    let Some(function) = Elementwise::of(old, index) else { return false };
    let result = Edge::first(index);
    let can_spread = |edge: Edge| {
        old.dtype(edge) == DType::Float32 && broadcast_over(old, edge, old.sizes(result), columns).is_some()
    };
    old.count(result) == old.count(matrix)
        && function.operands(old.node(index)).iter().all(|&edge| is_inside(edge) || can_spread(edge))
}

/// How an operand that broadcasts to the shape `full` is spread over that, when it is seen as rows of `columns`.
pub(super) fn broadcast_over(old: &Analysis, operand: Edge, full: &[Size], columns: Size) -> Option<Broadcast> {
    if old.count(operand) == Size::ONE {
        return Some(Broadcast { repeat: Size::ONE, rows: Size::ONE, is_wide: false });
    }
    // Each axis that matters, from the last on, with whether the operand has it.
    let own = old.sizes(operand).iter().rev().copied().chain(std::iter::repeat(Size::ONE));
    let axes = full.iter().rev().zip(own).filter(|&(&size, _)| size != Size::ONE);
    let (sizes, has_axis): (Vec<Size>, Vec<bool>) = axes.map(|(&size, own)| (size, own == size)).unzip();

    let column_axes = (1..=sizes.len()).find(|&count| old.symbols.product(&sizes[..count]) == columns)?;
    let is_wide = has_axis[0];
    let run_from =
        |start: usize, value: bool| start + has_axis[start..].iter().take_while(|&&has| has == value).count();
    let repeated_end = run_from(column_axes, false);
    let rows_end = run_from(repeated_end, true);
    let is_regular = run_from(0, is_wide) >= column_axes && run_from(rows_end, false) == sizes.len();
    let rows = old.symbols.product(&sizes[repeated_end..rows_end]);
    let repeat = if rows == Size::ONE { Size::ONE } else { old.symbols.product(&sizes[column_axes..repeated_end]) };
    is_regular.then_some(Broadcast { repeat, rows, is_wide })
}

/// The tensors that lie side by side in `edge`, where it is joined along its last axis. They have fixed widths.
pub(super) fn joined_parts(old: &Analysis, edge: Edge) -> Vec<Edge> {
    /// Beyond this, each part would be too narrow a part of the work.
    const MOST_PARTS: usize = 64;
    let (mut parts, mut waiting) = (Vec::new(), vec![edge]);
    while let Some(edge) = waiting.pop() {
        match concatenated(old, edge).filter(|inner| parts.len() + waiting.len() + inner.len() <= MOST_PARTS) {
            Some(inner) => waiting.extend(inner.iter().rev()),
            None => parts.push(edge),
        }
    }
    parts
}

fn concatenated<'a>(old: &Analysis<'a>, edge: Edge) -> Option<&'a [Edge]> {
    /// A narrower part would leave most of each vector empty.
    const NARROWEST: usize = 8;
    let (&axis, parts) = old.made_by(edge, &["ConcatV2"])?.inputs.split_last()?;
    let is_last_axis = matches!(old.ints(axis)?[..], [axis] if axis == -1 || axis == old.sizes(edge).len() as i64 - 1);
    let is_wide = |&part: &Edge| old.sizes(part).last().and_then(|width| width.fixed()) >= Some(NARROWEST);
    (is_last_axis && parts.iter().all(is_wide)).then_some(parts)
}
