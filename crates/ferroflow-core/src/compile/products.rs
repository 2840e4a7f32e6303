//! Einsums and batched products as one thing: two operands with a label on each axis.

use super::analysis::Analysis;
use crate::graph::Edge;
use crate::ops::products::equation::{Equation, Label, Term, distinct};

/// An operand, with a different label on each axis.
#[derive(Clone)]
pub(super) struct Labelled {
    pub edge: Edge,
    pub labels: Term,
}

impl Labelled {
    pub(super) fn axis(&self, label: Label) -> Option<usize> {
        self.labels.iter().position(|&own| own == label)
    }
}

/// The operands and the result of a node that is a product. An axis of size 1 may be broadcast.
pub(super) fn labelled(old: &Analysis, index: usize) -> Option<([Labelled; 2], Labelled)> {
    let node = old.node(index);
    let &[a, b] = &node.inputs[..] else { return None };
    let equation = match node.op.name() {
        "Einsum" => node.op.text("equation").to_owned(),
        "BatchMatMulV2" if !old.dtype(a).is_complex() => {
            let matrix = |flag: &str, plain: &'static str, flipped: &'static str| {
                if node.op.flag(flag) { flipped } else { plain }
            };
            format!("...{},...{}->...mn", matrix("adj_x", "mk", "km"), matrix("adj_y", "kn", "nk"))
        }
        _ => return None,
    };
    let Equation { inputs, output } =
        Equation::parse(&equation, 2).ok()?.for_ranks(&[old.sizes(a).len(), old.sizes(b).len()]);
    let labelled =
        |edge: Edge, labels: &Term| (distinct(labels) == *labels).then(|| Labelled { edge, labels: labels.clone() });
    Some(([labelled(a, &inputs[0])?, labelled(b, &inputs[1])?], labelled(Edge::first(index), &output)?))
}
