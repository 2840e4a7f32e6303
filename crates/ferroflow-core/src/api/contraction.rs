//! Sums of products over any axes.

use crate::ops::products::equation::{Equation, Label, Term, contract, distinct, only};
use crate::{IntoTensor, Result, Tensor, ensure};

/// Einstein summation: multiplies the operands, and sums over each label that the result lacks.
///
/// `...` stands for any further axes, which are broadcast. Without `->`, the result has those and then, in alphabetical
/// order, the labels that appear once. Of three or more operands, the pair with the smallest product goes first.
///
/// ```
/// # use ferroflow_core as tf;
/// let m = tf::constant([[1, 2], [3, 4]])?;
/// assert_eq!(tf::einsum("ij,jk->ik", [&m, &m])?.to_vec::<i32>()?, [7, 10, 15, 22]);
/// assert_eq!(tf::einsum("ii", [&m])?.item::<i32>()?, 5);
/// # tf::Result::<()>::Ok(())
/// ```
///
/// # Errors
/// If the equation does not fit the operands' ranks, or a label stands for axes of different sizes.
#[track_caller]
pub fn einsum(equation: &str, inputs: impl IntoIterator<Item = impl IntoTensor>) -> Result<Tensor> {
    sum_products(equation, inputs.into_iter().map(IntoTensor::into_tensor).collect::<Result<_>>()?)
}

#[track_caller]
fn sum_products(equation: &str, operands: Vec<Tensor>) -> Result<Tensor> {
    let equation = equation.replace(char::is_whitespace, "");
    let Equation { inputs, output } = Equation::parse(&equation, operands.len()).map_err(|error| error.of("einsum"))?;
    let mut operands: Vec<(Term, Tensor)> = inputs.into_iter().zip(operands).collect();
    while operands.len() > 2 {
        let kept = |(i, j): (usize, usize)| {
            let is_elsewhere =
                |label: &Label| (0..operands.len()).any(|k| k != i && k != j && operands[k].0.contains(label));
            let labels = distinct(&[&operands[i].0[..], &operands[j].0].concat());
            only(&labels, |label| output.contains(label) || is_elsewhere(label))
        };
        let pairs = (0..operands.len()).flat_map(|j| (0..j).map(move |i| (i, j)));
        let (i, j) = pairs.min_by_key(|&pair| likely_size(&kept(pair), &operands)).unwrap_or((0, 1));
        let labels = kept((i, j));
        let right = operands.remove(j);
        let product = contract(&[(&operands[i].0, &operands[i].1), (&right.0, &right.1)], &labels)?;
        operands[i] = (labels, product);
    }
    contract(&operands.iter().map(|(term, operand)| (&term[..], operand)).collect::<Vec<_>>(), &output)
}

/// The number of elements under `labels`, taking a typical batch for a size that is not plain to see.
fn likely_size(labels: &[Label], operands: &[(Term, Tensor)]) -> usize {
    const TYPICAL: usize = 32;
    let size = |label: &Label| {
        let mut plain = operands.iter().filter(|(term, operand)| operand.rank() == Some(term.len()));
        plain.find_map(|(term, operand)| operand.shape().get(term.iter().position(|own| own == label)? as i64))
    };
    labels.iter().map(|label| size(label).unwrap_or(TYPICAL)).fold(1, usize::saturating_mul)
}

/// Sums the products over pairs of axes. The result has the other axes of `a`, and then those of `b`.
///
/// `axes` is a number, for that many last axes of `a` and first of `b`, or two lists of axes, such as `[[1, 2], [0, 1]]`.
///
/// # Errors
/// If a rank is unknown, an axis is out of range or given twice, or the sizes of a pair differ.
#[track_caller]
pub fn tensordot(a: impl IntoTensor, b: impl IntoTensor, axes: impl IntoTensor) -> Result<Tensor> {
    let (a, b, axes) = (a.into_tensor()?, b.into_tensor()?, axes.into_tensor()?);
    let (a_rank, b_rank) = (a.shape().as_list()?.len(), b.shape().as_list()?.len());
    let mut listed = super::constant_ints("axes", &axes)?;
    if let (Some(0), &[count]) = (axes.rank(), &listed[..]) {
        ensure!(
            (0..=a_rank.min(b_rank) as i64).contains(&count),
            "tensordot: cannot sum over {count} axes of {} and {}",
            a.shape(),
            b.shape()
        );
        listed = (-count..count).collect();
    } else {
        ensure!(
            axes.shape().get(0) == Some(2),
            "tensordot: axes must be a number or two lists, not of shape {}",
            axes.shape()
        );
    }
    let letters: Term = (b'a'..=b'z').chain(b'A'..=b'Z').take(a_rank + b_rank).collect();
    ensure!(letters.len() == a_rank + b_rank, "tensordot: the operands have more than {} axes", letters.len());
    let (left, mut right) = (&letters[..a_rank], Term::from_slice(&letters[a_rank..]));
    let (a_axes, b_axes) = listed.split_at(listed.len() / 2);
    for (&a_axis, &b_axis) in a_axes.iter().zip(b_axes) {
        let resolve = |axis, rank| crate::value::shape::resolve_axis(axis, rank).map_err(|error| error.of("tensordot"));
        let (label, b_axis) = (left[resolve(a_axis, a_rank)?], resolve(b_axis, b_rank)?);
        ensure!(
            !right.contains(&label) && !left.contains(&right[b_axis]),
            "tensordot: an axis is given twice in {listed:?}"
        );
        right[b_axis] = label;
    }
    let output = only(&letters, |label| left.contains(label) != right.contains(label));
    contract(&[(left, &a), (&right, &b)], &output)
}
