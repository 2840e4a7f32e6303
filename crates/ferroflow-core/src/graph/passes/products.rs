//! Products and convolutions take over what is done to their result: scales are folded into steady weights, which are
//! packed once, and a bias, a residual and a ReLU are applied to each tile while it is in registers.

use ferroflow_kernels::Activation;
use ferroflow_kernels::conv::Conv;
use rustc_hash::{FxHashMap, FxHashSet};

use super::rewriter::Rewriter;
use crate::graph::analysis::Analysis;
use crate::graph::{Edge, Node};
use crate::ops::compiled::{Contraction, FusedProduct, PackWeights, Pipeline};
use crate::ops::nn::conv::Kind;
use crate::ops::products::matmul;
use crate::value::shape::dim;
use crate::{DType, Result, Tensor, math, reshape};

struct Match {
    product: usize,
    contraction: Contraction,
    input: Edge,
    /// In order: each op's name, and its operand with a value for each column or one for all.
    affine: Vec<(&'static str, Edge)>,
    residual: Option<Edge>,
    activation: Activation,
    /// The nodes that it replaces, of which the last gives the result.
    nodes: Vec<usize>,
}

/// Each tensor of weights with its packed forms, which all the steps of an unrolled loop share.
type Packs = FxHashMap<crate::value::tensor::TensorId, (Tensor, Vec<(Contraction, Tensor)>)>;

pub(super) fn fuse(rewriter: &mut Rewriter) -> Result<()> {
    let (old, mut taken, mut by_last) = (rewriter.old, FxHashSet::default(), FxHashMap::default());
    // Of two products that meet in a sum, the later can take the earlier as its residual.
    for (index, node) in old.steps().rev() {
        if let Some(found) = Match::at(old, index, node).map(|found| found.extended(old, &taken)) {
            taken.extend(found.nodes.iter().copied());
            by_last.insert(found.nodes[found.nodes.len() - 1], found);
        }
    }
    let mut pipelines = FxHashMap::<usize, Vec<Match>>::default();
    for (index, _) in old.steps() {
        if let Some(found) = by_last.remove(&index) {
            let is_only_reader = old.only_user(found.input).is_some_and(|(user, _)| found.nodes.contains(&user));
            let is_continued =
                is_only_reader && pipelines.get(&found.input.node).is_some_and(|stages| continues(stages, &found));
            let earlier = is_continued.then(|| pipelines.remove(&found.input.node)).flatten();
            pipelines.insert(index, earlier.into_iter().flatten().chain([found]).collect());
        }
    }
    let mut packs = Packs::default();
    for (index, _) in old.steps() {
        match pipelines.get(&index) {
            Some(stages) => rewriter.replace(index, emit(rewriter, stages, &mut packs)?)?,
            None if taken.contains(&index) => {}
            None => rewriter.copy(index)?,
        }
    }
    Ok(())
}

/// Whether a convolution should run band by band with those before it. That pays around a depthwise one, which does
/// little with a wide tensor, if there are enough lines to share out.
fn continues(stages: &[Match], next: &Match) -> bool {
    const FEWEST_LINES: usize = 12;
    let (Some(before), Some(conv)) = (stages[stages.len() - 1].direct(), next.direct()) else { return false };
    let is_depthwise = |conv: Conv| conv.groups > 1 && conv.groups == conv.in_channels;
    let has_depthwise = stages.iter().filter_map(Match::direct).any(is_depthwise);
    let is_next =
        [before.batch, before.rows.output, before.cols.output] == [conv.batch, conv.rows.input, conv.cols.input];
    is_next
        && conv.batch * conv.rows.output >= FEWEST_LINES
        && if is_depthwise(conv) { !has_depthwise } else { is_depthwise(before) && conv.rows.size == 1 }
}

fn emit(rewriter: &Rewriter, stages: &[Match], packs: &mut Packs) -> Result<Tensor> {
    let (mut inputs, mut kernels) = (vec![rewriter.value(stages[0].input)], Vec::new());
    for stage in stages {
        kernels.push(stage.kernel(rewriter, &mut inputs, packs)?);
    }
    let outputs = match stages {
        [only] => rewriter.emit(only.product, kernels.remove(0), inputs),
        _ => rewriter.emit(
            stages[0].product,
            Pipeline(stages.iter().filter_map(Match::direct).zip(kernels).collect()),
            inputs,
        ),
    };
    Ok(outputs?.remove(0))
}

impl Match {
    fn at(old: &Analysis, index: usize, node: &Node) -> Option<Self> {
        let is_usable = |&edge: &Edge| old.program.spec(edge).dtype == DType::Float32 && !old.dims(edge).contains(&0);
        let (&[mut input, weights], true) = (&node.inputs[..], node.is_checked && !old.steady[index]) else {
            return None;
        };
        [input, weights, Edge { node: index, output: 0 }].iter().all(is_usable).then_some(())?;
        let mut nodes = vec![index];
        let kind = match node.op.name() {
            "MatMul" => None,
            "Conv2D" => Some(Kind::Planar),
            "DepthwiseConv2dNative" => Some(Kind::Depthwise),
            _ => return None,
        };
        let contraction = match kind {
            // A product that is a column has a kernel of its own.
            None => Contraction::Matrices(
                matmul::product(&node.op, old.dims(input), old.dims(weights)).ok().filter(|product| product.n > 1)?,
            ),
            Some(kind) => {
                let geometry = kind
                    .geometry(&node.op, old.dims(input), old.dims(weights))
                    .ok()
                    .filter(|geometry| !geometry.layout.channels_first)?;
                let mut conv = geometry.conv();
                if let Some(pad) = old.made_by(input, &["Pad"]).filter(|pad| is_usable(&pad.inputs[0]))
                    && let Some([0, 0, top, _, left, _, 0, 0]) =
                        old.node(pad.inputs[1].node).constant().map(Tensor::ints).as_deref()
                {
                    nodes.splice(..0, old.only_user(input).map(|_| input.node));
                    input = pad.inputs[0];
                    (conv.rows.input, conv.cols.input) = (old.dims(input)[1], old.dims(input)[2]);
                    (conv.rows.pad_before, conv.cols.pad_before) =
                        (conv.rows.pad_before + *top as usize, conv.cols.pad_before + *left as usize);
                }
                Contraction::Convolution(conv)
            }
        };
        Some(Self {
            product: index,
            contraction,
            input,
            affine: Vec::new(),
            residual: None,
            activation: Activation::None,
            nodes,
        })
    }

    fn weights(&self, old: &Analysis) -> Edge {
        old.node(self.product).inputs[1]
    }

    /// Follows the result for as long as one op alone reads it, and the product can do that op's work.
    fn extended(mut self, old: &Analysis, taken: &FxHashSet<usize>) -> Self {
        let mut result = Edge { node: self.product, output: 0 };
        let (len, columns) = (dim::product(old.dims(result)), self.contraction.columns());
        while let Some((index, node)) = old.only_user(result).filter(|(index, _)| !taken.contains(index)) {
            let other = node.inputs.iter().copied().find(|&edge| edge != result).unwrap_or(result);
            let (is_first, count) = (node.inputs[0] == result, dim::product(old.dims(other)));
            let trailing = &old.dims(other)[old.dims(other).iter().take_while(|&&size| size == 1).count()..];
            let is_by_column = (count == 1 || count == columns) && old.dims(result).ends_with(trailing);
            let is_affine = is_by_column && other != result;
            let can_scale =
                is_affine && self.residual.is_none() && old.steady[other.node] && old.steady[self.weights(old).node];
            match node.op.name() {
                _ if node.outputs.first().and_then(|spec| spec.shape.num_elements()) != Some(len) => break,
                "Reshape" if is_first => {}
                _ if self.activation != Activation::None => break,
                "Relu" => self.activation = Activation::Relu,
                "Relu6" => self.activation = Activation::Relu6,
                "BiasAdd" if is_affine && is_first && node.op.text("data_format") == "NHWC" => {
                    self.affine.push(("AddV2", other))
                }
                "Add" | "AddV2" if is_affine && (count < len || old.steady[other.node]) => {
                    self.affine.push(("AddV2", other))
                }
                "Add" | "AddV2" if count == len && self.residual.is_none() => self.residual = Some(other),
                "Sub" if is_affine && is_first => self.affine.push(("Sub", other)),
                "Mul" if can_scale => self.affine.push(("Mul", other)),
                _ => break,
            }
            self.nodes.push(index);
            result = Edge { node: index, output: 0 };
        }
        self
    }

    /// The convolution, if it is one that is computed directly.
    fn direct(&self) -> Option<Conv> {
        let Contraction::Convolution(conv) = self.contraction else { return None };
        conv.winograd_patch().is_none().then_some(conv)
    }

    /// The kernel, whose operands after the input are added to `inputs`.
    fn kernel(&self, rewriter: &Rewriter, inputs: &mut Vec<Tensor>, packs: &mut Packs) -> Result<FusedProduct> {
        let (old, columns) = (rewriter.old, self.contraction.columns());
        let (mut weights, mut bias) = (rewriter.value(self.weights(old)), None::<Tensor>);
        for &(name, operand) in &self.affine {
            let operand = crate::broadcast_to(reshape(rewriter.value(operand), [-1]), [columns])?;
            bias = match (name, bias) {
                ("Mul", bias) => {
                    weights = self.scaled(weights, &operand)?;
                    bias.map(|bias| math::multiply(bias, operand)).transpose()?
                }
                ("Sub", None) => Some(math::negative(operand)?),
                (_, None) => Some(operand),
                (name, Some(bias)) => Some(crate::op(name).input(bias).input(operand).output()?),
            };
        }
        if old.steady[self.weights(old).node] {
            let (_, known) = packs.entry(weights.id()).or_insert_with(|| (weights.clone(), Vec::new()));
            let position =
                known.iter().position(|(contraction, _)| *contraction == self.contraction).unwrap_or(known.len());
            if position == known.len() {
                known.push((
                    self.contraction,
                    rewriter.emit(self.product, PackWeights(self.contraction), vec![weights])?.remove(0),
                ));
            }
            weights = known[position].1.clone();
        }
        let kernel = FusedProduct {
            contraction: self.contraction,
            has_bias: bias.is_some(),
            has_residual: self.residual.is_some(),
            activation: self.activation,
            output: old.node(self.nodes[self.nodes.len() - 1]).outputs[0].clone(),
        };
        inputs.extend([weights].into_iter().chain(bias).chain(self.residual.map(|edge| rewriter.value(edge))));
        Ok(kernel)
    }

    /// The weights for a result whose columns are multiplied by `scales`.
    fn scaled(&self, weights: Tensor, scales: &Tensor) -> Result<Tensor> {
        match self.contraction {
            Contraction::Matrices(product) if product.transpose_b => math::multiply(weights, reshape(scales, [-1, 1])),
            _ => math::multiply(reshape(weights, [-1, self.contraction.columns() as i64]), scales),
        }
    }
}
