//! The equations of Einstein summation.

use std::fmt;

use smallvec::SmallVec;

use crate::ops::prelude::*;

/// An ASCII letter or digit, [`ELLIPSIS`], or one of the axes that an ellipsis stands for.
pub(crate) type Label = u8;
/// The labels of one operand or of the result.
pub(crate) type Term = SmallVec<[Label; 8]>;

pub(crate) const ELLIPSIS: Label = b'.';
/// The label of an ellipsis's last axis. Those of the axes before it count up from here.
const LAST_BROADCAST: Label = 128;

pub(crate) struct Equation {
    pub inputs: SmallVec<[Term; 2]>,
    pub output: Term,
}

/// The labels of `term` for which `keep` holds.
pub(crate) fn only(term: &[Label], keep: impl Fn(&Label) -> bool) -> Term {
    term.iter().copied().filter(keep).collect()
}

/// Each label once, in order of first appearance.
pub(crate) fn distinct(term: &[Label]) -> Term {
    (0..term.len()).filter(|&at| !term[..at].contains(&term[at])).map(|at| term[at]).collect()
}

fn parse_term(text: &str) -> Result<Term> {
    let (before, after) = text.split_once("...").map_or((text, None), |(before, after)| (before, Some(after)));
    let labels = |part: &str| {
        let is_valid = part.bytes().all(|label| label.is_ascii_alphanumeric());
        ensure!(is_valid, "{text:?} must be letters with at most one ellipsis");
        Ok(Term::from_slice(part.as_bytes()))
    };
    let mut term: Result<Term> = labels(before);
    if let (Ok(term), Some(after)) = (&mut term, after) {
        term.push(ELLIPSIS);
        term.extend(labels(after)?);
    }
    term
}

/// `term` with `labels` in place of its ellipsis.
fn substitute(term: &[Label], labels: &[Label]) -> Term {
    term.iter()
        .flat_map(|label| if *label == ELLIPSIS { labels } else { std::slice::from_ref(label) })
        .copied()
        .collect()
}

fn broadcast_labels(count: usize) -> Term {
    (0..count).rev().map(|back| LAST_BROADCAST + back as Label).collect()
}

impl Equation {
    /// Without `->`, the result has the ellipsis and then, sorted, the labels that appear once.
    pub(crate) fn parse(text: &str, operands: usize) -> Result<Self> {
        let (left, right) = text.split_once("->").map_or((text, None), |(left, right)| (left, Some(right)));
        let inputs: SmallVec<[Term; 2]> = left.split(',').map(parse_term).collect::<Result<_>>()?;
        ensure!(inputs.len() == operands, "{text:?} is for {} operands, not {operands}", inputs.len());
        let uses = |label: &Label| inputs.iter().flatten().filter(|other| *other == label).count();
        let output = right.map(parse_term).transpose()?.unwrap_or_else(|| {
            let mut labels = only(&distinct(&inputs.concat()), |label| *label == ELLIPSIS || uses(label) == 1);
            labels.sort_unstable();
            labels
        });
        if let Some(&stray) = output.iter().find(|&label| *label != ELLIPSIS && uses(label) == 0) {
            bail!("label {:?} of the result of {text:?} is in no operand", char::from(stray));
        }
        Ok(Self { inputs, output })
    }

    /// A label for each axis of the operands and of the result, and the result's sizes.
    pub(super) fn bind(&self, operands: &[Tensor]) -> Inferred<(Self, Dims)> {
        let mut sizes = SmallVec::<[(Label, usize); 12]>::new();
        let (mut inputs, mut broadcast_rank) = (SmallVec::new(), 0);
        for (index, (term, operand)) in self.inputs.iter().zip(operands).enumerate() {
            let (is_open, shape) = (term.contains(&ELLIPSIS), operand.shape());
            let named = term.len() - usize::from(is_open);
            let rank = shape.rank().or((!is_open).then_some(named)).ok_or_else(Stop::unknown)?;
            let fits =
                if is_open { (named..named + usize::from(LAST_BROADCAST)).contains(&rank) } else { rank == named };
            ensure!(fits, "operand {index} of shape {shape} does not fit its labels in \"{self}\"");
            broadcast_rank = broadcast_rank.max(rank - named);
            let labels = substitute(term, &broadcast_labels(rank - named));
            for (axis, &label) in labels.iter().enumerate() {
                let size = shape.raw().get(axis).copied().unwrap_or(dim::UNKNOWN);
                match sizes.iter_mut().find(|(seen, _)| *seen == label) {
                    None => sizes.push((label, size)),
                    Some((_, seen)) if label >= LAST_BROADCAST => {
                        *seen = crate::value::shape::broadcast(&[*seen], &[size])?[0]
                    }
                    Some((_, seen)) => {
                        let label = char::from(label);
                        ensure!(dim::agree(*seen, size), "label {label:?} of \"{self}\" has sizes {seen} and {size}");
                        *seen = size.min(*seen);
                    }
                }
            }
            inputs.push(labels);
        }
        let keeps_ellipsis = broadcast_rank == 0 || self.output.contains(&ELLIPSIS);
        ensure!(keeps_ellipsis, "the result of \"{self}\" needs an ellipsis for {broadcast_rank} broadcast axes");
        let output = substitute(&self.output, &broadcast_labels(broadcast_rank));
        let dims = output.iter().filter_map(|label| Some(sizes.iter().find(|(seen, _)| seen == label)?.1)).collect();
        Ok((Self { inputs, output }, dims))
    }

    /// The equation with a label for each axis, for operands of these ranks, which must have been checked.
    pub(crate) fn for_ranks(&self, ranks: &[usize]) -> Self {
        let unnamed = |(term, rank): (&Term, &usize)| rank - only(term, |&label| label != ELLIPSIS).len();
        let counts: Vec<_> = self.inputs.iter().zip(ranks).map(unnamed).collect();
        let inputs =
            self.inputs.iter().zip(&counts).map(|(term, &count)| substitute(term, &broadcast_labels(count))).collect();
        Self { inputs, output: substitute(&self.output, &broadcast_labels(counts.into_iter().max().unwrap_or(0))) }
    }

    /// The same equation with spare letters for the ellipsis, if only one operand has one and its rank is known.
    pub(super) fn with_named_ellipsis(&self, operands: &[Tensor]) -> Option<Self> {
        let mut open = self.inputs.iter().zip(operands).filter(|(term, _)| term.contains(&ELLIPSIS));
        let ((term, operand), None) = (open.next()?, open.next()) else { return None };
        let (count, used) = (operand.rank()? + 1 - term.len(), self.inputs.concat());
        let spare: Term = (b'a'..=b'z').chain(b'A'..=b'Z').filter(|label| !used.contains(label)).take(count).collect();
        let inputs = self.inputs.iter().map(|term| substitute(term, &spare)).collect();
        (spare.len() == count).then(|| Self { inputs, output: substitute(&self.output, &spare) })
    }
}

/// Calls the `Einsum` op on one or two operands, each with its labels.
#[track_caller]
pub(crate) fn contract(operands: &[(&[Label], &Tensor)], output: &[Label]) -> Result<Tensor> {
    let inputs = operands.iter().map(|(term, _)| Term::from_slice(term)).collect();
    let equation = Equation { inputs, output: Term::from_slice(output) };
    op("Einsum").inputs(operands.iter().map(|(_, operand)| *operand)).attr("equation", equation.to_string()).output()
}

impl fmt::Display for Equation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let show = |term: &Term| String::from_utf8_lossy(term).replace('.', "...");
        write!(f, "{}->{}", self.inputs.iter().map(show).collect::<Vec<_>>().join(","), show(&self.output))
    }
}
