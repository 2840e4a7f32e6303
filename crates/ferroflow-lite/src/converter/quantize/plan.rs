//! Which operators compute in int8, and which range each value's grid covers.

use super::grid::Range;
use super::kernels::Kernel;
use super::sensitive::must_stay_floats;
use crate::converter::graph::{Graph, Id, Operator};

pub(super) struct Plan {
    /// For each operator, its int8 kernel if it is to use that.
    pub kernels: Vec<Option<Kernel>>,
    /// For each value.
    pub ranges: Vec<Range>,
}

pub(super) fn floats_among<'a>(graph: &'a Graph, ids: &'a [Id]) -> impl Iterator<Item = Id> + Clone + 'a {
    ids.iter().copied().filter(|&id| graph.is_float(id))
}

impl Plan {
    pub(super) fn new(graph: &Graph, ranges: Vec<Range>) -> Self {
        let must_stay = must_stay_floats(graph, &ranges);
        let kernel = |operator: &Operator| {
            let mut floats = floats_among(graph, &operator.inputs).chain(floats_among(graph, &operator.outputs));
            let takes_floats = floats_among(graph, &operator.inputs).next().is_some();
            let kernel = Kernel::of(operator.name).filter(|_| takes_floats && !floats.any(|id| must_stay[id]))?;
            let is_ready = match kernel {
                Kernel::Weighted(layout) => graph.constant(operator.inputs[layout.weights]).is_some(),
                _ => true,
            };
            is_ready.then_some(kernel)
        };
        let mut plan = Self { kernels: graph.operators.iter().map(kernel).collect(), ranges };
        plan.spare_idle_conversions(graph);
        plan.share_joined_ranges(graph);
        plan
    }

    /// An operator that only moves values is no reason to round them: it is int8 if they are already, or are about to
    /// be.
    fn spare_idle_conversions(&mut self, graph: &Graph) {
        let only_moves = |kernel: Kernel| matches!(kernel, Kernel::Moving | Kernel::Joining);
        let mut is_wanted = vec![false; graph.values.len()];
        for (operator, kernel) in graph.operators.iter().zip(&self.kernels).rev() {
            let wants = match *kernel {
                None | Some(Kernel::Inspecting) => false,
                Some(kernel) => !only_moves(kernel) || operator.outputs.iter().any(|&output| is_wanted[output]),
            };
            operator.inputs.iter().for_each(|&input| is_wanted[input] |= wants);
        }

        let mut is_rounded = vec![false; graph.values.len()];
        for (operator, kernel) in graph.operators.iter().zip(&mut self.kernels) {
            let mut computed = floats_among(graph, &operator.inputs).filter(|&input| graph.constant(input).is_none());
            let has_rounded_inputs = computed.clone().next().is_some() && computed.all(|input| is_rounded[input]);
            let has_use = floats_among(graph, &operator.outputs).any(|output| is_wanted[output]);
            let needs_reason = kernel.is_some_and(|kernel| only_moves(kernel) || matches!(kernel, Kernel::Inspecting));
            if needs_reason && !has_rounded_inputs && !has_use {
                *kernel = None;
            }
            operator.outputs.iter().for_each(|&output| is_rounded[output] = kernel.is_some());
        }
    }

    /// A value that only a joining operator reads is made on that one's grid, and so is rounded once rather than twice.
    fn share_joined_ranges(&mut self, graph: &Graph) {
        let readers = graph.reader_counts();
        let mut is_joined = vec![false; graph.values.len()];
        for (operator, kernel) in graph.operators.iter().zip(&self.kernels).rev() {
            let passes_back = match (kernel, &operator.outputs[..]) {
                (Some(Kernel::Joining), _) => true,
                // These do not average, so what the output's range cuts off the input cannot show.
                (Some(Kernel::Moving), &[output]) => {
                    is_joined[output] && matches!(operator.name, "RESHAPE" | "MAX_POOL_2D")
                }
                _ => false,
            };
            for input in floats_among(graph, &operator.inputs).filter(|&input| passes_back && readers[input] == 1) {
                self.ranges[input] = self.ranges[operator.outputs[0]];
                is_joined[input] = true;
            }
        }
    }
}
