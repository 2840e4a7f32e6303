//! Recognising an LSTM as Keras writes it: the gates of a step, and a run of steps from an unrolled loop.

use rustc_hash::FxHashMap;

use super::lower::{either, listed_row};
use super::rewriter::Rewriter;
use crate::graph::analysis::Analysis;
use crate::graph::{Edge, Node};
use crate::ops::compiled::FusedGates;
use crate::{DType, Result, Tensor, math, op, reshape, s};

/// A step's gates: the sums that go into them, and the old and new `c`.
#[derive(Clone, Copy)]
struct Gates {
    sums: Edge,
    before: Edge,
    c: Edge,
}

/// What all the steps of a run share.
#[derive(Clone, Copy, PartialEq)]
struct Operands {
    inputs: Edge,
    kernel: Edge,
    recurrent: Edge,
    bias: Option<Edge>,
}

/// Steps of which each takes the next row of the inputs, and the states of the one before.
struct Run {
    operands: Operands,
    first_row: usize,
    first_states: [Edge; 2],
    /// The nodes of each step's `h` and `c`.
    states: Vec<[usize; 2]>,
    /// All steps' `h` and `c`, once they have been emitted.
    histories: Vec<Tensor>,
}

/// The steps of a program, by the nodes that are their `h`.
#[derive(Default)]
pub(super) struct Steps {
    gates: FxHashMap<usize, Gates>,
    runs: Vec<Run>,
    /// Which run a step is in, and where.
    places: FxHashMap<usize, (usize, usize)>,
}

impl Steps {
    pub(super) fn of(old: &Analysis) -> Self {
        let mut steps = Self::default();
        for (index, gates) in old.steps().filter_map(|(index, node)| Some((index, gates(old, node)?))) {
            steps.gates.insert(index, gates);
            let Some((operands, row, h)) = recurrence(old, gates.sums) else { continue };
            let is_continued = |&own: &usize| {
                let run = &steps.runs[own];
                (run.operands, run.first_row + run.states.len()) == (operands, row)
                    && run.states.last() == Some(&[h.node, gates.before.node])
            };
            let own = steps.places.get(&h.node).map(|&(run, _)| run).filter(is_continued).unwrap_or(steps.runs.len());
            if own == steps.runs.len() {
                let (states, histories) = Default::default();
                steps.runs.push(Run { operands, first_row: row, first_states: [h, gates.before], states, histories });
            }
            steps.places.insert(index, (own, steps.runs[own].states.len()));
            steps.runs[own].states.push([index, gates.c.node]);
        }
        steps
    }

    /// Replaces a node that is a step's `h`, and with it the step's `c`, and says whether it was one.
    pub(super) fn fuse(&mut self, rewriter: &mut Rewriter, index: usize, node: &Node) -> Result<bool> {
        let Some(&Gates { sums, before, c }) = self.gates.get(&index) else { return Ok(false) };
        let states = match self.places.get(&index).filter(|&&(run, _)| self.runs[run].states.len() > 1) {
            Some(&(run, step)) => self.runs[run].states_after(rewriter, step)?,
            None => {
                rewriter.emit(index, FusedGates(node.outputs[0].clone()), rewriter.values(&[sums, before]))?.into_vec()
            }
        };
        [index, c.node].into_iter().zip(states).try_for_each(|(node, state)| rewriter.replace(node, state))?;
        Ok(true)
    }
}

impl Run {
    fn states_after(&mut self, rewriter: &Rewriter, step: usize) -> Result<Vec<Tensor>> {
        if step == 0 {
            let (Operands { inputs, kernel, recurrent, bias }, steps) = (self.operands, self.states.len());
            let (batch, sizes) = (rewriter.old.dims(inputs)[1], rewriter.old.dims(kernel));
            let rows = rewriter.value(inputs).slice(s![self.first_row..self.first_row + steps]);
            let shares = crate::matmul(reshape(rows, [steps * batch, sizes[0]]), rewriter.value(kernel), ())?;
            let shares = bias.map(|bias| rewriter.value(bias)).into_iter().try_fold(shares, math::add);
            let call =
                op("FusedLSTM").input(reshape(shares, [steps, batch, sizes[1]])).input(rewriter.value(recurrent));
            let (unmasked, undropped) = (crate::zeros([0], DType::Bool), crate::zeros([0], DType::Float32));
            let call = call.input(unmasked).input(undropped).inputs(rewriter.values(&self.first_states));
            self.histories = call.attr("is_training", true).outputs()?.into();
        }
        let is_last = step + 1 == self.states.len();
        let c = if is_last { self.histories[2].clone() } else { self.histories[3].slice(s![-1, step + 1])? };
        Ok(vec![self.histories[0].slice(s![step])?, c])
    }
}

fn gates(old: &Analysis, h: &Node) -> Option<Gates> {
    let spec = h.outputs.first().filter(|spec| h.is_checked && h.op.name() == "Mul" && spec.dtype == DType::Float32)?;
    // In training the gradient reads the activations, and then they must be kept.
    let argument = |edge, function| Some(old.private(edge, &[function])?.inputs[0]);
    either(h, |opened, squashed| {
        let (last, c) = (argument(opened, "Sigmoid")?, argument(squashed, "Tanh")?);
        let split = old.made_by(last, &["Split"]).filter(|split| split.outputs.len() == 4 && last.output == 3)?;
        let is_gate = |edge, function, output| argument(edge, function) == Some(Edge { output, ..last });
        let before = either(old.made_by(c, &["AddV2", "Add"])?, |kept, added| {
            either(old.private(added, &["Mul"])?, |gate, new| {
                (is_gate(gate, "Sigmoid", 0) && is_gate(new, "Tanh", 2)).then_some(())
            })?;
            either(old.private(kept, &["Mul"])?, |gate, before| is_gate(gate, "Sigmoid", 1).then_some(before))
        })?;
        let (&[rows @ (1..), units @ (1..)], sums) = (spec.shape.raw(), split.inputs[1]) else { return None };
        let fits =
            old.dims(sums) == [rows, 4 * units] && [before, last].iter().all(|&edge| old.dims(edge) == [rows, units]);
        fits.then_some(Gates { sums, before, c })
    })
}

/// The operands, the row and the `h` of sums that are `inputs[row] · kernel + h · recurrent`, perhaps plus a bias.
fn recurrence(old: &Analysis, sums: Edge) -> Option<(Operands, usize, Edge)> {
    let addition = |edge| old.private(edge, &["AddV2", "Add", "BiasAdd"]);
    let (&[batch, width], whole) = (old.dims(sums), addition(sums)?) else { return None };
    let biased =
        either(whole, |products, bias| (old.dims(bias) == [width]).then_some((addition(products)?, Some(bias))));
    let (products, bias) = biased.unwrap_or((whole, None));
    let factors = |edge| {
        let is_plain = |node: &&Node| !node.op.flag("transpose_a") && !node.op.flag("transpose_b");
        let product = old.private(edge, &["MatMul"]).filter(is_plain).filter(|_| old.dims(edge) == [batch, width])?;
        Some((product.inputs[0], product.inputs[1]))
    };
    either(products, |projected, recalled| {
        let ((x, kernel), (h, recurrent)) = (factors(projected)?, factors(recalled)?);
        let unstacked = old.made_by(x, &["Unpack"]).filter(|unpack| unpack.op.int("axis") == 0);
        let (inputs, row) = match unstacked {
            Some(unpack) => (unpack.inputs[0], x.output),
            None => listed_row(old, old.made_by(x, &["TensorListGetItem"])?)?,
        };
        (old.dims(h) == [batch, width / 4]).then_some((Operands { inputs, kernel, recurrent, bias }, row, h))
    })
}
