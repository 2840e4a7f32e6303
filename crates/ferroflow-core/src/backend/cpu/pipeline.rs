//! Convolutions that run together, a band of lines at a time.
//!
//! That pays around a depthwise convolution, which does little with a wide tensor: the tensor then never leaves the cache.

use ferroflow_ir::{Contraction, Convolution, Geometry, Step};
use ferroflow_kernels::conv::pipeline::{self, Stage};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::contraction::{ContractionKernel, MapOperands, weights};
use super::packing::Packer;
use super::{Kernel, allocate};
use crate::backend::geometry::bound;
use crate::compile::{Analysis, Rewriter, work_of};
use crate::dispatch::Outputs;
use crate::{Result, Tensor, TensorSpec};

/// With fewer lines there are too few to share out.
const FEWEST_LINES: usize = 12;

/// A convolution that could be a stage.
#[derive(Clone, Copy)]
pub(super) struct Candidate<'a> {
    index: usize,
    step: &'a Contraction,
    conv: Convolution,
}

impl<'a> Candidate<'a> {
    fn at(old: &Analysis<'a>, index: usize) -> Option<Self> {
        let Step::Contraction(step) = work_of(old.node(index))? else { return None };
        let Contraction { geometry: Geometry::Convolution(conv), prologue: None, .. } = &**step else { return None };
        let example = old.symbols.with_example(|sizes| bound(conv, sizes));
        let has_lines = example.batch * example.rows.output >= FEWEST_LINES;
        (has_lines && example.winograd_patch().is_none()).then_some(Self { index, step, conv: *conv })
    }

    /// Whether this should join the stages that make its input: the one before a depthwise convolution, and the one after.
    fn continues(&self, stages: &[Self]) -> bool {
        let (before, conv) = (stages[stages.len() - 1], self.conv);
        let has_same_images = [before.conv.batch, before.conv.rows.output, before.conv.cols.output]
            == [conv.batch, conv.rows.input, conv.cols.input];
        let pays = match conv.is_depthwise() {
            true => !stages.iter().any(|stage| stage.conv.is_depthwise()),
            false => before.conv.is_depthwise() && conv.rows.size == 1,
        };
        has_same_images && !before.step.has_means && pays
    }
}

/// The pipelines of a program.
#[derive(Default)]
pub(super) struct Pipelines<'a> {
    by_last: FxHashMap<usize, Vec<Candidate<'a>>>,
    inner: FxHashSet<usize>,
}

impl<'a> Pipelines<'a> {
    pub(super) fn of(old: &Analysis<'a>) -> Self {
        let mut pipelines = Self::default();
        for stage in old.steps().filter_map(|(index, _)| Candidate::at(old, index)) {
            let input = old.node(stage.index).inputs[0];
            let earlier = pipelines.by_last.get(&input.node).filter(|_| old.only_user(input).is_some());
            let mut stages = Vec::new();
            if earlier.is_some_and(|earlier| stage.continues(earlier)) {
                stages = pipelines.by_last.remove(&input.node).unwrap_or_default();
                pipelines.inner.insert(input.node);
            }
            stages.push(stage);
            pipelines.by_last.insert(stage.index, stages);
        }
        // A lone convolution runs in bands only to add them up while they are at hand.
        pipelines
            .by_last
            .retain(|_, stages| stages.len() > 1 || (stages[0].step.has_means && stages[0].conv.is_depthwise()));
        pipelines
    }

    pub(super) fn ending_at(&self, index: usize) -> Option<&[Candidate<'a>]> {
        self.by_last.get(&index).map(Vec::as_slice)
    }

    pub(super) fn is_inner_stage(&self, index: usize) -> bool {
        self.inner.contains(&index)
    }
}

/// It takes the first stage's input, and then each stage's other operands.
pub(super) struct PipelineKernel(Vec<(Convolution, ContractionKernel)>);

impl PipelineKernel {
    /// The kernel and its inputs.
    pub(super) fn lower(rewriter: &Rewriter, stages: &[Candidate], packer: &mut Packer) -> Result<(Self, Vec<Tensor>)> {
        let mut inputs = vec![rewriter.value(rewriter.old.node(stages[0].index).inputs[0])];
        for stage in stages {
            inputs.extend(packer.operands_from_weights(rewriter, stage.index, stage.step, false)?);
        }
        Ok((Self(stages.iter().map(|stage| (stage.conv, ContractionKernel::new(stage.step))).collect()), inputs))
    }
}

impl Kernel for PipelineKernel {
    fn name(&self) -> &'static str {
        "FusedConvPipeline"
    }

    fn run(&self, inputs: &mut [Tensor], sizes: &[usize], outputs: &[TensorSpec]) -> Result<Outputs> {
        let (x, mut rest) = (inputs[0].data(), &inputs[1..]);
        let mut operands = SmallVec::<[(&[Tensor], MapOperands); 3]>::new();
        for (_, kernel) in &self.0 {
            let own = rest.split_off(..kernel.step.operand_count() - 1).expect("each stage has its operands");
            operands.push((own, kernel.epilogue_operands(own, sizes)));
        }
        let mut stages = SmallVec::<[Stage; 3]>::new();
        for ((conv, kernel), (own, of_map)) in self.0.iter().zip(&operands) {
            stages.push(Stage {
                conv: bound(conv, sizes),
                weights: weights(&own[0]),
                epilogue: kernel.epilogue(own, of_map),
            });
        }
        let mut results = outputs.iter().map(allocate).collect::<Result<Outputs>>()?;
        match &mut results[..] {
            [result, means] => pipeline::run_with_means(&stages, x, result.data_mut(), means.data_mut()),
            only => pipeline::run(&stages, x, only[0].data_mut()),
        }
        Ok(results)
    }

    fn multiply_adds(&self, inputs: &[Tensor], sizes: &[usize]) -> usize {
        self.0.iter().map(|(_, kernel)| kernel.multiply_adds(inputs, sizes)).sum()
    }
}
