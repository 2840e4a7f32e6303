//! Saying the same in fewer kinds of op, so that the fusions have few patterns to know, and in cheaper ones.

use super::rewriter::Rewriter;
use crate::graph::analysis::Analysis;
use crate::graph::{Edge, Node};
use crate::ops::lists::List;
use crate::value::shape::dim;
use crate::{DType, Result, Tensor, TensorShape, math, nn, op, reshape};

type Rule = fn(&Rewriter, usize, &Node) -> Option<Result<Tensor>>;

pub(super) fn to_fewer_ops(rewriter: &mut Rewriter) -> Result<()> {
    let (old, mut lstm_steps) = (rewriter.old, super::lstm::Steps::of(rewriter.old));
    for (index, node) in old.steps() {
        if lstm_steps.fuse(rewriter, index, node)? {
            continue;
        }
        let rule: Rule = match node.op.name() {
            "TensorListStack" => |rewriter, _, node| {
                listed_items(rewriter.old, node).map(|items| crate::stack(rewriter.values(&items), 0))
            },
            _ if !node.is_checked
                || node.outputs.first().is_none_or(|spec| spec.shape.num_elements().unwrap_or(0) == 0) =>
            {
                |_, _, _| None
            }
            "Squeeze" | "ExpandDims" => |rewriter, _, node| Some(Ok(rewriter.value(node.inputs[0]))),
            "Transpose" => transpose_of_ones,
            "Einsum" => {
                |rewriter, index, node| einsum(rewriter, node).or_else(|| super::attention::fuse(rewriter, index, node))
            }
            "MatMul" => product_of_rows,
            "TensorListGetItem" => |rewriter, _, node| {
                listed_row(rewriter.old, node).map(|(rows, row)| rewriter.value(rows).slice(crate::s![row]))
            },
            "BatchMatMul" | "BatchMatMulV2" => tall_product,
            "FusedBatchNorm" | "FusedBatchNormV2" | "FusedBatchNormV3" => batch_norm,
            "AddV2" => layer_norm,
            "Mul" => super::gelu::fuse,
            "ReluGrad" => relu_before_pool,
            "BiasAddGrad" => bias_before_pool,
            "AddN" => |rewriter, _, node| rewriter.values(&node.inputs).into_iter().map(Ok).reduce(math::add),
            _ => |_, _, _| None,
        };
        match rule(rewriter, index, node) {
            Some(value) => rewriter.replace(index, value?)?,
            None => rewriter.copy(index)?,
        }
    }
    Ok(())
}

/// A transpose that moves only axes of size 1 is a reshape.
fn transpose_of_ones(rewriter: &Rewriter, _: usize, node: &Node) -> Option<Result<Tensor>> {
    let (dims, order) = (rewriter.old.dims(node.inputs[0]), rewriter.old.node(node.inputs[1].node).constant()?.ints());
    let moved = order.iter().map(|&axis| axis.rem_euclid(dims.len() as i64) as usize).filter(|&axis| dims[axis] != 1);
    moved.is_sorted().then(|| Ok(rewriter.value(node.inputs[0])))
}

/// `a` as a matrix of rows `inner` long, times `b` as one of that many rows.
fn flat_product(rewriter: &Rewriter, node: &Node, inner: usize) -> Result<Tensor> {
    let (a, b) = (rewriter.value(node.inputs[0]), rewriter.value(node.inputs[1]));
    crate::matmul(reshape(a, [-1, inner as i64]), reshape(b, [inner as i64, -1]), ())
}

/// An equation such as `abc,cde->abde`, in which no axis has to move.
fn einsum(rewriter: &Rewriter, node: &Node) -> Option<Result<Tensor>> {
    let (operands, output) = node.op.text("equation").split_once("->")?;
    let (a, b) = operands.split_once(',').filter(|_| operands.is_ascii() && !operands.contains(['.', ' ']))?;
    let (summed, (left, right)) =
        (b.chars().take_while(|&letter| !output.contains(letter)).count(), (node.inputs[0], node.inputs[1]));
    let (rows, inner) = (a.strip_suffix(&b[..summed])?, &rewriter.old.dims(right)[..summed]);
    let letters: rustc_hash::FxHashSet<_> = rows.chars().chain(b.chars()).collect();
    let is_plain = output.strip_prefix(rows) == Some(&b[summed..]) && letters.len() == rows.len() + b.len();
    (is_plain && rewriter.old.dims(left).ends_with(inner) && dim::product(inner) > 0)
        .then(|| flat_product(rewriter, node, dim::product(inner)))
}

/// The tensor and the row of it that a node reads through a list, as an unrolled loop does.
pub(super) fn listed_row(old: &Analysis, node: &Node) -> Option<(Edge, usize)> {
    let rows = old.made_by(node.inputs[0], &["TensorListFromTensor"])?.inputs[0];
    let row = usize::try_from(old.node(node.inputs[1].node).constant()?.item::<i32>().ok()?).ok()?;
    (row < old.dims(rows)[0] && old.dims(rows)[1..] == *node.outputs[0].shape.raw()).then_some((rows, row))
}

/// The items that a node stacks, where an unrolled loop has put each in its place in a list.
fn listed_items(old: &Analysis, node: &Node) -> Option<Vec<Edge>> {
    let (mut writes, mut maker) = (Vec::new(), old.node(node.inputs[0].node));
    while maker.op.name() == "TensorListSetItem" {
        let index = old.node(maker.inputs[1].node).constant()?.item::<i32>().ok()?;
        writes.push((usize::try_from(index).ok()?, maker.inputs[2]));
        maker = old.node(maker.inputs[0].node);
    }
    // The latest write to a place counts, and was met first.
    writes.sort_by_key(|&(index, _)| index);
    writes.dedup_by_key(|&mut (index, _)| index);
    let (list, item) = (maker.constant()?.object::<List>()?, old.program.spec(writes.first()?.1));
    let is_filled = writes.iter().map(|&(index, _)| index).eq(0..list.len);
    let are_alike = item.shape.is_fully_defined() && writes.iter().all(|&(_, edge)| old.program.spec(edge) == item);
    let fits = [list.dtype, node.outputs[0].dtype] == [item.dtype; 2]
        && list.shape.is_compatible_with(&item.shape)
        && node.outputs[0].shape.is_compatible_with(&TensorShape::from([list.len]).concatenate(&item.shape));
    (is_filled && are_alike && fits).then(|| writes.into_iter().map(|(_, edge)| edge).collect())
}

/// Where each step of a loop multiplies its row by one matrix, all rows are multiplied at once. Each step asks for that
/// product here, and the next pass finds that they are the same.
fn product_of_rows(rewriter: &Rewriter, _: usize, node: &Node) -> Option<Result<Tensor>> {
    let (old, weights) = (rewriter.old, node.inputs[1]);
    let (rows, row) = listed_row(old, old.made_by(node.inputs[0], &["TensorListGetItem"])?)?;
    let &[count, height, inner] = old.dims(rows) else { return None };
    let product = || {
        let call =
            op("MatMul").input(reshape(rewriter.value(rows), [count * height, inner])).input(rewriter.value(weights));
        call.attrs_of(&node.op).output()?.slice(crate::s![row * height..(row + 1) * height])
    };
    (!node.op.flag("transpose_a") && old.users(weights).len() >= count).then(product)
}

/// A batch of products with one right operand.
fn tall_product(rewriter: &Rewriter, _: usize, node: &Node) -> Option<Result<Tensor>> {
    let &[inner @ (1..), _] = rewriter.old.dims(node.inputs[1]) else { return None };
    (!node.op.flag("adj_x") && !node.op.flag("adj_y")).then(|| flat_product(rewriter, node, inner))
}

/// Outside training it is a scale and a shift, which can then be folded into a convolution.
fn batch_norm(rewriter: &Rewriter, index: usize, node: &Node) -> Option<Result<Tensor>> {
    let are_statistics_read =
        (1..node.outputs.len()).any(|output| !rewriter.old.users(Edge { node: index, output }).is_empty());
    let is_plain = !node.op.flag("is_training")
        && node.op.text("data_format").ends_with('C')
        && node.outputs[0].dtype == DType::Float32;
    let [x, scale, offset, mean, variance] = &rewriter.values(&node.inputs)[..] else { return None };
    (is_plain && !are_statistics_read)
        .then(|| nn::batch_normalization(x, mean, variance, offset, scale, node.op.float("epsilon").into()))
}

/// The first result of `find` on the two inputs of a node, in either order.
pub(super) fn either<R>(node: &Node, find: impl Fn(Edge, Edge) -> Option<R>) -> Option<R> {
    find(node.inputs[0], node.inputs[1]).or_else(|| find(node.inputs[1], node.inputs[0]))
}

/// What an edge is the mean of, over the last axis.
fn row_mean(old: &Analysis, edge: Edge) -> Option<Edge> {
    let mean = old.made_by(edge, &["Mean"]).filter(|mean| mean.op.flag("keep_dims"))?;
    let rank = old.dims(edge).len() as i64;
    matches!(old.node(mean.inputs[1].node).constant()?.ints()[..], [axis] if axis == -1 || axis == rank - 1)
        .then_some(mean.inputs[0])
}

/// The `x`, mean and `epsilon` of an edge that is `rsqrt(variance of x + epsilon)`.
fn inverse_deviation(old: &Analysis, edge: Edge) -> Option<(Edge, Edge, f32)> {
    either(old.made_by(old.made_by(edge, &["Rsqrt"])?.inputs[0], &["AddV2"])?, |variance, epsilon| {
        let squares = old.made_by(row_mean(old, variance)?, &["SquaredDifference"])?;
        either(squares, |x, mean| (row_mean(old, mean)? == x).then_some((x, mean, old.scalar(epsilon)?)))
    })
}

/// `(x - mean) * gain + beta` or `x * gain + (beta - mean * gain)`, with `gain = gamma / deviation`: the ways in which
/// Keras has written a layer norm.
fn layer_norm(rewriter: &Rewriter, _: usize, node: &Node) -> Option<Result<Tensor>> {
    let old = rewriter.old;
    let (x, gamma, beta, epsilon) = either(node, |scaled, shift| {
        either(old.made_by(scaled, &["Mul"])?, |values, gain| {
            let deviation = |inverse, gamma| Some((inverse_deviation(old, inverse)?, gamma));
            let ((x, mean, epsilon), gamma) = either(old.made_by(gain, &["Mul"])?, deviation)?;
            if values != x {
                return (old.made_by(values, &["Sub"])?.inputs[..] == [x, mean]).then_some((x, gamma, shift, epsilon));
            }
            let times_gain =
                |edge| either(old.made_by(edge, &["Mul"])?, |other, factor| (factor == gain).then_some(other));
            let beta = match old.made_by(shift, &["Sub"]) {
                Some(difference) => (times_gain(difference.inputs[1])? == mean).then_some(difference.inputs[0]),
                None => either(old.made_by(shift, &["AddV2"])?, |term, beta| {
                    (old.made_by(times_gain(term)?, &["Neg"])?.inputs[0] == mean).then_some(beta)
                }),
            };
            Some((x, gamma, beta?, epsilon))
        })
    })?;
    let is_row = |edge| {
        old.dims(edge).last() == old.dims(x).last() && old.dims(edge).last() == Some(&dim::product(old.dims(edge)))
    };
    let row = |edge| reshape(rewriter.value(edge), [-1]);
    let call = || {
        op("FusedLayerNorm")
            .input(rewriter.value(x))
            .input(row(gamma))
            .input(row(beta))
            .attr("epsilon", epsilon)
            .output()
    };
    (is_row(gamma) && is_row(beta) && node.outputs[0].dtype == DType::Float32).then(call)
}

/// The pooling's gradient and the ReLU's output, where `node` is the gradient of a ReLU that feeds only a maximum.
fn pool_after_relu<'a>(old: &Analysis<'a>, node: &Node) -> Option<&'a Node> {
    let pool = old.made_by(node.inputs[0], &["MaxPoolGrad"]).filter(|_| node.op.name() == "ReluGrad")?;
    let is_its_output =
        old.made_by(pool.inputs[1], &["MaxPool"]).is_some_and(|forward| forward.inputs[0] == pool.inputs[0]);
    (pool.inputs[0] == node.inputs[1] && is_its_output).then_some(pool)
}

fn pooled_gradient(rewriter: &Rewriter, pool: &Node) -> Result<Tensor> {
    op("ReluGrad").input(rewriter.value(pool.inputs[2])).input(rewriter.value(pool.inputs[1])).output()
}

/// Only maxima get a gradient, so the ReLU's can be taken on the smaller, pooled tensor.
fn relu_before_pool(rewriter: &Rewriter, _: usize, node: &Node) -> Option<Result<Tensor>> {
    let pool = pool_after_relu(rewriter.old, node)?;
    Some(
        op("MaxPoolGrad")
            .inputs(rewriter.values(&pool.inputs[..2]))
            .input(pooled_gradient(rewriter, pool))
            .attrs_of(&pool.op)
            .output(),
    )
}

/// Likewise the bias's, since the pooling's gradient only moves values within a channel.
fn bias_before_pool(rewriter: &Rewriter, _: usize, node: &Node) -> Option<Result<Tensor>> {
    let pool = pool_after_relu(rewriter.old, rewriter.old.made_by(node.inputs[0], &["ReluGrad"])?)?;
    let is_alike = pool.op.text("data_format") == node.op.text("data_format");
    is_alike.then(|| op("BiasAddGrad").input(pooled_gradient(rewriter, pool)).attrs_of(&node.op).output())
}
