//! A product or a convolution, with its prologue and its epilogue.

use ferroflow_ir::{self as ir, Contraction, Formula, Instruction, Unary};
use ferroflow_kernels::chain::Chain;
use ferroflow_kernels::conv::{Conv, Winograd};
use ferroflow_kernels::matmul::{Product, Prologue, matmul_fused};
use ferroflow_kernels::reduce::{Reduction, reduce};
use ferroflow_kernels::{Activation, Epilogue, MapOperand, Packed, RowMap, Weights};
use smallvec::SmallVec;

use super::{Kernel, allocate};
use crate::backend::geometry::{Shape, name_of};
use crate::dispatch::Outputs;
use crate::{Result, Tensor, TensorSpec};

pub(super) type MapOperands<'a> = SmallVec<[MapOperand<'a>; 4]>;

fn map_operands<'a>(map: Option<&ir::RowMap>, tensors: &'a [Tensor], sizes: &[usize]) -> MapOperands<'a> {
    let spreads = map.map_or(&[][..], |map| &map.operands);
    let operand = |(tensor, spread): (&'a Tensor, &ir::Broadcast)| MapOperand {
        values: tensor.data(),
        repeat: spread.repeat.given(sizes),
        is_wide: spread.is_wide,
    };
    tensors[tensors.len() - spreads.len()..].iter().zip(spreads).map(operand).collect()
}

pub(super) fn weights(tensor: &Tensor) -> Weights<'_> {
    tensor.object::<Packed>().map_or_else(|| Weights::Plain(tensor.data()), Weights::Packed)
}

/// A first clamp, which a register tile can apply, and the rest of the formula.
fn without_clamp(formula: &Formula) -> (Activation, Option<Formula>) {
    let is_only_reader =
        formula.instructions[1..].iter().all(|instruction| instruction.sources().all(|source| source != 0));
    let activation = match formula.instructions[0] {
        Instruction::Unary(Unary::Relu, 0) if is_only_reader => Activation::Relu,
        Instruction::Unary(Unary::Relu6, 0) if is_only_reader => Activation::Relu6,
        _ => return (Activation::None, Some(formula.clone())),
    };
    // The clamped value becomes the first input, and the later values move up.
    let renumber = |value: usize| if value == formula.inputs { 0 } else { value - usize::from(value > formula.inputs) };
    let instructions: Vec<_> =
        formula.instructions[1..].iter().map(|instruction| instruction.with_sources(renumber)).collect();
    let results = formula.results.iter().copied().map(renumber).collect();
    (activation, (!instructions.is_empty()).then_some(Formula { inputs: formula.inputs, instructions, results }))
}

pub(super) struct ContractionKernel {
    pub step: Contraction,
    prologue: Option<Chain>,
    activation: Activation,
    /// What is left of the epilogue after the activation.
    map: Option<Chain>,
}

impl ContractionKernel {
    pub(super) fn new(step: &Contraction) -> Self {
        let (activation, rest) =
            step.epilogue.as_ref().map_or((Activation::None, None), |map| without_clamp(&map.formula));
        let prologue = step.prologue.as_ref().map(|prologue| Chain::new(prologue.map.formula.clone()));
        Self { step: step.clone(), prologue, activation, map: rest.map(Chain::new) }
    }

    /// `operands` are those from the weights on.
    pub(super) fn epilogue_operands<'a>(&self, operands: &'a [Tensor], sizes: &[usize]) -> MapOperands<'a> {
        map_operands(self.step.epilogue.as_ref(), operands, sizes)
    }

    /// `operands` are those from the weights on.
    pub(super) fn epilogue<'a>(&'a self, operands: &'a [Tensor], of_map: &'a [MapOperand<'a>]) -> Epilogue<'a> {
        Epilogue {
            bias: self.step.has_bias.then(|| operands[1].data()),
            residual: self.step.has_residual.then(|| operands[1 + usize::from(self.step.has_bias)].data()),
            activation: self.activation,
            map: self.map.as_ref().map(|chain| RowMap { chain, operands: of_map, first_row: 0 }),
        }
    }

    fn matmul(
        &self,
        product: Product,
        before: &[Tensor],
        weights: Weights,
        epilogue: &Epilogue,
        sizes: &[usize],
        out: &mut [f32],
    ) {
        let Some((prologue, chain)) = self.step.prologue.as_ref().zip(self.prologue.as_ref()) else {
            return matmul_fused(product, before[0].data(), weights, epilogue, out);
        };
        let parts: SmallVec<[&[f32]; 8]> = before[..prologue.parts.len()].iter().map(Tensor::data).collect();
        let operands = map_operands(Some(&prologue.map), before, sizes);
        Prologue { parts: &parts, map: RowMap { chain, operands: &operands, first_row: 0 } }
            .matmul(product, weights, epilogue, out);
    }
}

impl Kernel for ContractionKernel {
    fn name(&self) -> &'static str {
        name_of(&self.step.geometry)
    }

    fn run(&self, inputs: &mut [Tensor], sizes: &[usize], outputs: &[TensorSpec]) -> Result<Outputs> {
        let (before, operands) = inputs.split_at(self.step.weights_position());
        let of_map = self.epilogue_operands(operands, sizes);
        let (epilogue, mut result) = (self.epilogue(operands, &of_map), allocate(&outputs[0])?);
        let (x, out) = (before[0].data(), result.data_mut());
        match (Shape::of(&self.step.geometry, sizes), operands[0].object::<Winograd>()) {
            (Shape::Matrices(product), _) => self.matmul(product, before, weights(&operands[0]), &epilogue, sizes, out),
            (Shape::Convolution(conv), Some(filter)) => filter.forward(&conv, x, &epilogue, out),
            (Shape::Convolution(conv), None) => convolve(&conv, x, weights(&operands[0]), &epilogue, out),
            (Shape::Transposed(conv), _) => convolve_transposed(&conv, x, weights(&operands[0]), &epilogue, out),
        }
        let means = outputs.get(1).map(|spec| means_of_pixels(&result, spec)).transpose()?;
        Ok([result].into_iter().chain(means).collect())
    }

    fn multiply_adds(&self, _: &[Tensor], sizes: &[usize]) -> usize {
        Shape::of(&self.step.geometry, sizes).multiply_adds()
    }
}

/// A filter that is being trained is transformed anew for each call, where Winograd's method pays.
fn convolve(conv: &Conv, x: &[f32], filter: Weights, epilogue: &Epilogue, out: &mut [f32]) {
    match (filter, conv.winograd_patch()) {
        (Weights::Plain(filter), Some(patch)) => conv.forward_by_winograd(patch, x, filter, epilogue, out),
        _ => conv.forward_fused(x, filter, epilogue, out),
    }
}

fn convolve_transposed(conv: &Conv, x: &[f32], filter: Weights, epilogue: &Epilogue, out: &mut [f32]) {
    match (filter, conv.turned_round().and_then(|plain| plain.winograd_patch())) {
        (Weights::Plain(filter), Some(patch)) => {
            conv.as_plain(filter, |plain, turned| plain.forward_by_winograd(patch, x, turned, epilogue, out));
        }
        _ => conv.transposed_fused(x, filter, epilogue, out),
    }
}

/// For images that are too small to run in bands, and so are still in the cache.
fn means_of_pixels(images: &Tensor, spec: &TensorSpec) -> Result<Tensor> {
    let (dims, mut means) = (images.dims(), allocate(spec)?);
    let pixels = dims[1] * dims[2];
    reduce(Reduction::Sum, images.data(), [dims[0], pixels, dims[3]], means.data_mut());
    means.data_mut::<f32>().iter_mut().for_each(|sum| *sum /= pixels as f32);
    Ok(means)
}
