//! Saying the same in fewer kinds of op, and in cheaper ones. Each rule looks at one node.

use ferroflow_ir::{Binary, Size};

use super::analysis::Analysis;
use super::elementwise::emit_binary;
use super::products::{Labelled, labelled};
use super::rewriter::Rewriter;
use super::symbols::Sizes;
use crate::dispatch::OpBuilder;
use crate::graph::{Edge, Node};
use crate::ops::products::equation::{Label, Term};
use crate::{DType, IntoTensor, Result, Tensor, math, nn, op};

/// What stands for a node's first output, if the rule applies.
type Rule = fn(&Rewriter, usize, &Node) -> Option<Result<Tensor>>;

pub(super) fn canonicalize(rewriter: &mut Rewriter) -> Result<()> {
    let old = rewriter.old;
    for (index, node) in old.steps() {
        rewriter.name_after(index);
        let rule = rule_for(node.op.name()).filter(|_| old.is_fusable(index));
        match rule.and_then(|rule| rule(rewriter, index, node)) {
            Some(value) => rewriter.replace(index, value?)?,
            None => rewriter.copy(index)?,
        }
    }
    Ok(())
}

fn rule_for(op: &str) -> Option<Rule> {
    Some(match op {
        "Add" | "BiasAdd" | "AddN" => sum,
        "Div" => quotient,
        "RealDiv" => super::statistics::quotient,
        "Mul" | "Pow" => power,
        "Select" => select,
        "LeakyRelu" => leaky_relu,
        "Squeeze" | "ExpandDims" => |rewriter, _, node| Some(Ok(rewriter.value(node.inputs[0]))),
        "Transpose" => transpose_of_ones,
        "ZerosLike" | "OnesLike" => filled,
        "BatchMatMul" | "BatchMatMulV3" => batched_product,
        "Einsum" | "BatchMatMulV2" => matrix_product,
        "FusedBatchNorm" | "FusedBatchNormV2" | "FusedBatchNormV3" => batch_norm,
        _ => return None,
    })
}

/// Another op on a node's inputs.
fn as_op(name: &str, rewriter: &Rewriter, node: &Node) -> OpBuilder {
    op(name).inputs(rewriter.values(&node.inputs))
}

fn is_float32(node: &Node) -> bool {
    node.outputs[0].dtype == DType::Float32
}

fn sum(rewriter: &Rewriter, _: usize, node: &Node) -> Option<Result<Tensor>> {
    let is_plain = is_float32(node) && (node.op.name() != "BiasAdd" || node.op.text("data_format") == "NHWC");
    rewriter.values(&node.inputs).into_iter().filter(|_| is_plain).map(Ok).reduce(math::add)
}

fn quotient(rewriter: &Rewriter, _: usize, node: &Node) -> Option<Result<Tensor>> {
    is_float32(node).then(|| as_op("RealDiv", rewriter, node).output())
}

/// `x * x`, and `x` to the power of 2 or 3.
fn power(rewriter: &Rewriter, _: usize, node: &Node) -> Option<Result<Tensor>> {
    let (x, other) = (rewriter.value(node.inputs[0]), node.inputs[1]);
    let exponent = match node.op.name() {
        "Mul" if other == node.inputs[0] && is_float32(node) => 2.,
        "Pow" => rewriter.old.scalar(other)?,
        _ => return None,
    };
    match exponent {
        2. => Some(math::square(x)),
        3. => Some(math::multiply(math::square(&x), x)),
        _ => None,
    }
}

fn select(rewriter: &Rewriter, index: usize, node: &Node) -> Option<Result<Tensor>> {
    let is_elementwise = rewriter.old.sizes(node.inputs[0]) == rewriter.old.sizes(Edge::first(index));
    is_elementwise.then(|| as_op("SelectV2", rewriter, node).output())
}

fn leaky_relu(rewriter: &Rewriter, index: usize, node: &Node) -> Option<Result<Tensor>> {
    let emit =
        || emit_binary(rewriter, index, Binary::LeakyRelu, node.inputs[0], node.op.float("alpha").into_tensor()?);
    (is_float32(node) && !rewriter.old.is_invariant(index)).then(emit)
}

/// A transpose that moves only axes of size 1 is a reshape.
fn transpose_of_ones(rewriter: &Rewriter, _: usize, node: &Node) -> Option<Result<Tensor>> {
    let (sizes, order) = (rewriter.old.sizes(node.inputs[0]), rewriter.old.ints(node.inputs[1])?);
    let axes = order.iter().map(|&axis| axis.rem_euclid(sizes.len() as i64) as usize);
    axes.filter(|&axis| sizes[axis] != Size::ONE).is_sorted().then(|| Ok(rewriter.value(node.inputs[0])))
}

/// The shape is known, so the input need not be computed for it.
fn filled(rewriter: &Rewriter, index: usize, node: &Node) -> Option<Result<Tensor>> {
    /// A fill of a fixed shape is kept between calls.
    const LARGEST: usize = 1 << 16;
    let (old, sizes) = (rewriter.old, rewriter.old.sizes(Edge::first(index)));
    let is_small = old.symbols.example(sizes).into_iter().product::<usize>() <= LARGEST;
    let fill = || {
        let value = crate::cast(i32::from(node.op.name() == "OnesLike"), node.outputs[0].dtype);
        op("Fill").input(rewriter.shape_vector(sizes, DType::Int64)).input(value).output()
    };
    (is_small && matches!(node.outputs[0].dtype, DType::Float32 | DType::Bool)).then(fill)
}

fn batched_product(rewriter: &Rewriter, _: usize, node: &Node) -> Option<Result<Tensor>> {
    let are_float32 = is_float32(node) && node.inputs.iter().all(|&edge| rewriter.old.dtype(edge) == DType::Float32);
    let product = || {
        as_op("BatchMatMulV2", rewriter, node).attr("adj_x", node.op.flag("adj_x")).attr("adj_y", node.op.flag("adj_y"))
    };
    are_float32.then(|| product().output())
}

/// An operand of a product as a matrix.
struct AsMatrix {
    edge: Edge,
    kept: Term,
    summed: Term,
    summed_sizes: Sizes,
    /// Its rows and columns as it is stored.
    sizes: [Size; 2],
    is_summed_first: bool,
}

impl AsMatrix {
    /// `None` unless the axes that are summed lie together at one end.
    fn of(old: &Analysis, operand: &Labelled, result: &Labelled) -> Option<Self> {
        let is_kept = |label: &Label| result.labels.contains(label);
        let is_summed_first = operand.labels.first().is_some_and(|label| !is_kept(label));
        let first_len = operand.labels.iter().take_while(|label| is_kept(label) != is_summed_first).count();
        let (first, second) = operand.labels.split_at(first_len);
        let (first_sizes, second_sizes) = old.sizes(operand.edge).split_at(first_len);
        let (kept, summed, summed_sizes) =
            if is_summed_first { (second, first, first_sizes) } else { (first, second, second_sizes) };
        second.iter().all(|label| is_kept(label) == is_summed_first).then(|| Self {
            edge: operand.edge,
            kept: kept.into(),
            summed: summed.into(),
            summed_sizes: summed_sizes.into(),
            sizes: [first_sizes, second_sizes].map(|sizes| old.symbols.product(sizes)),
            is_summed_first,
        })
    }
}

/// A product such as `abc,cde->abde` or `abc,abd->dc`, in which no axis has to move, is one of two matrices.
fn matrix_product(rewriter: &Rewriter, index: usize, _: &Node) -> Option<Result<Tensor>> {
    let (old, ([a, b], result)) = (rewriter.old, labelled(rewriter.old, index)?);
    let (a, b) = (AsMatrix::of(old, &a, &result)?, AsMatrix::of(old, &b, &result)?);
    let gives_result =
        |(left, right): &(&AsMatrix, &AsMatrix)| *result.labels == [&left.kept[..], &right.kept].concat();
    let (left, right) = [(&a, &b), (&b, &a)].into_iter().find(gives_result)?;
    let product = || {
        let call = op("MatMul")
            .inputs([left, right].map(|operand| rewriter.reshape(rewriter.value(operand.edge), &operand.sizes)));
        call.attr("transpose_a", left.is_summed_first).attr("transpose_b", !right.is_summed_first).output()
    };
    (a.summed == b.summed && a.summed_sizes == b.summed_sizes).then(product)
}

/// Outside training it is a scale and a shift, which can then be folded into a convolution.
fn batch_norm(rewriter: &Rewriter, index: usize, node: &Node) -> Option<Result<Tensor>> {
    let is_read = |output: usize| !rewriter.old.users(Edge { node: index, output }).is_empty();
    let is_plain = !node.op.flag("is_training") && node.op.text("data_format").ends_with('C') && is_float32(node);
    let [x, scale, offset, mean, variance] = &rewriter.values(&node.inputs)[..] else { return None };
    (is_plain && !(1..node.outputs.len()).any(is_read))
        .then(|| nn::batch_normalization(x, mean, variance, offset, scale, node.op.float("epsilon").into()))
}
