//! Einstein summation as transposes, reshapes and one product of matrices.

use super::{Lowered, one, size_of};
use crate::prelude::*;

type Label = u8;

/// The labels of an ellipsis's axes count up from here, from its last axis backwards.
const UNNAMED: Label = 128;

/// A tensor with a label for each axis.
struct Labelled {
    tensor: Tensor,
    labels: Vec<Label>,
}

/// An equation that takes a diagonal has no rule.
pub(super) fn lower(equation: &str, inputs: &[Tensor]) -> Lowered {
    let Some((mut operands, result)) = labelled(equation, inputs) else { return Ok(None) };
    let first = operands.remove(0);
    let Some(second) = operands.pop() else { return one(first.summed_but(&result)?.ordered(&result)) };
    let (first_needs, second_needs) = ([&result[..], &second.labels].concat(), [&result[..], &first.labels].concat());
    let (first, second) = (first.summed_but(&first_needs)?, second.summed_but(&second_needs)?);

    // Weights go on the right, where Lite packs them. Otherwise the order is the one that spares the result a
    // transpose.
    let leading = result.iter().find(|label| first.labels.contains(label) != second.labels.contains(label));
    let second_leads = leading.is_some_and(|label| second.labels.contains(label));
    let swaps = !first.tensor.is_symbolic() || (second.tensor.is_symbolic() && second_leads);
    let (left, right) = if swaps { (second, first) } else { (first, second) };
    one(product(&left, &right, &result)?.ordered(&result))
}

fn labelled(equation: &str, inputs: &[Tensor]) -> Option<(Vec<Labelled>, Vec<Label>)> {
    let (terms, result) = equation.split_once("->")?;
    let spelled = |term: &str, unnamed: usize| match term.split_once("...") {
        Some((before, after)) => {
            let unnamed = (0..unnamed).rev().map(|back| UNNAMED + back as Label);
            before.bytes().chain(unnamed).chain(after.bytes()).collect()
        }
        None => Vec::from(term),
    };
    let (mut operands, mut most_unnamed) = (Vec::new(), 0);
    for (term, tensor) in terms.split(',').zip(inputs) {
        let unnamed = tensor.rank()? - term.bytes().filter(|&label| label != b'.').count();
        most_unnamed = most_unnamed.max(unnamed);
        operands.push(Labelled { tensor: tensor.clone(), labels: spelled(term, unnamed) });
    }
    let result = spelled(result, most_unnamed);
    let are_distinct = |labels: &[Label]| (0..labels.len()).all(|at| !labels[..at].contains(&labels[at]));
    (are_distinct(&result) && operands.iter().all(|operand| are_distinct(&operand.labels)))
        .then_some((operands, result))
}

fn only(labels: &[Label], keep: impl Fn(&Label) -> bool) -> Vec<Label> {
    labels.iter().copied().filter(keep).collect()
}

impl Labelled {
    fn axis(&self, label: Label) -> usize {
        self.labels.iter().position(|&own| own == label).unwrap_or_default()
    }

    fn size(&self, label: Label) -> Result<Tensor> {
        size_of(&self.tensor, self.axis(label))
    }

    fn summed_but(self, kept: &[Label]) -> Result<Self> {
        let summed = only(&self.labels, |label| !kept.contains(label));
        if summed.is_empty() {
            return Ok(self);
        }
        let axes = Vec::from_iter(summed.iter().map(|&label| self.axis(label) as i32));
        let tensor = op("Sum").input(&self.tensor).input(axes).output()?;
        Ok(Self { tensor, labels: only(&self.labels, |label| kept.contains(label)) })
    }

    fn ordered(&self, order: &[Label]) -> Result<Tensor> {
        if self.labels == order {
            return Ok(self.tensor.clone());
        }
        tf::transpose(&self.tensor, Vec::from_iter(order.iter().map(|&label| self.axis(label) as i32)))
    }

    /// The tensor with an axis for each of `outer`, and then one for each of two groups of labels.
    fn as_matrices(&self, outer: &[Label], groups: [&[Label]; 2]) -> Result<Tensor> {
        let ordered = self.ordered(&[outer, groups[0], groups[1]].concat())?;
        if groups.iter().all(|group| group.len() == 1) {
            return Ok(ordered);
        }
        let count = |group: &[Label]| group.iter().map(|&label| self.size(label)).reduce(tf::multiply);
        let counts = groups.map(|group| count(group).unwrap_or_else(|| tf::constant(1)));
        tf::reshape(ordered, tf::stack(outer.iter().map(|&label| self.size(label)).chain(counts), 0))
    }
}

/// Each label of an operand is in the other one, or in the result.
fn product(left: &Labelled, right: &Labelled, result: &[Label]) -> Result<Labelled> {
    let is_shared = |label: &Label| left.labels.contains(label) && right.labels.contains(label);
    let batch = only(result, is_shared);
    let summed = only(&left.labels, |label| !result.contains(label));
    let rows = only(result, |label| !right.labels.contains(label));
    let columns = only(result, |label| !left.labels.contains(label));

    // One matrix on the right multiplies the last axis of a tensor of any rank, so the rows need not be joined.
    let (outer, inner_rows) = match rows.split_last() {
        Some((_, leading)) if batch.is_empty() => rows.split_at(leading.len()),
        _ => (&batch[..], &rows[..]),
    };
    let is_transposed = right.labels.last().is_some_and(|label| summed.contains(label));
    let right_groups: [&[Label]; 2] = if is_transposed { [&columns, &summed] } else { [&summed, &columns] };
    let call = op("BatchMatMulV2").input(left.as_matrices(outer, [inner_rows, &summed]));
    let mut tensor = call.input(right.as_matrices(&batch, right_groups)).attr("adj_y", is_transposed).output()?;

    if inner_rows.len() != 1 || columns.len() != 1 {
        let outer_sizes = (0..outer.len()).map(|axis| size_of(&tensor, axis));
        let row_sizes = inner_rows.iter().map(|&label| left.size(label));
        let sizes = Vec::from_iter(outer_sizes.chain(row_sizes).chain(columns.iter().map(|&label| right.size(label))));
        tensor = if sizes.is_empty() { tf::reshape(tensor, [0; 0]) } else { tf::reshape(tensor, tf::stack(sizes, 0)) }?;
    }
    Ok(Labelled { tensor, labels: [batch, rows, columns].concat() })
}
