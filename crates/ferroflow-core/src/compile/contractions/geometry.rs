//! The geometry of a node that is a float32 product or convolution.

use ferroflow_ir::{Convolution, Geometry, Matrices, Size, Window};

use crate::DType;
use crate::compile::analysis::Analysis;
use crate::graph::{Edge, Node};
use crate::ops::nn::conv::Kind;

/// With fewer channels in its result, a transposed convolution has a kernel of its own.
const FEWEST_TRANSPOSED_CHANNELS: usize = 5;

/// The geometry, the input and the weights.
pub(super) fn of(old: &Analysis, index: usize) -> Option<(Geometry, Edge, Edge)> {
    let (node, result) = (old.node(index), Edge::first(index));
    if !old.is_fusable(index) || node.outputs.first()?.dtype != DType::Float32 {
        return None;
    }
    let (geometry, input) = match (node.op.name(), &node.inputs[..]) {
        ("MatMul", &[a, _]) => (Geometry::Matrices(matrices(old, index)?), a),
        ("Conv2D", &[x, _]) => (Geometry::Convolution(convolution(old, node, Kind::Planar, x, result)?), x),
        ("DepthwiseConv2dNative", &[x, _]) => {
            (Geometry::Convolution(convolution(old, node, Kind::Depthwise, x, result)?), x)
        }
        ("Conv2DBackpropInput", &[_, _, dy]) if !old.sizes(dy).contains(&Size::Fixed(0)) => {
            let conv = convolution(old, node, Kind::Planar, result, dy)?;
            (conv.groups == 1 && conv.in_channels >= FEWEST_TRANSPOSED_CHANNELS)
                .then_some((Geometry::Transposed(conv), dy))?
        }
        _ => return None,
    };
    Some((geometry, input, node.inputs[1]))
}

fn matrices(old: &Analysis, index: usize) -> Option<Matrices> {
    let node = old.node(index);
    let (transpose_a, transpose_b) = (node.op.flag("transpose_a"), node.op.flag("transpose_b"));
    let &[m, n] = old.sizes(Edge::first(index)) else { return None };
    let k = old.sizes(node.inputs[0])[usize::from(!transpose_a)];
    // A product that is a column has a kernel of its own.
    (n != Size::ONE).then_some(Matrices { m, n, k, transpose_a, transpose_b })
}

/// The convolution of `node`'s attributes and filter that leads from `input` to `output`.
fn convolution(old: &Analysis, node: &Node, kind: Kind, input: Edge, output: Edge) -> Option<Convolution> {
    let (input, output, filter) = (old.sizes(input), old.sizes(output), old.sizes(node.inputs[1]));
    let example = kind.geometry(&node.op, &old.symbols.example(input), &old.symbols.example(filter)).ok()?;
    let has_fixed_filter = filter.iter().chain(&input[3..]).all(|size| size.fixed().is_some());
    if example.layout.channels_first || !has_fixed_filter {
        return None;
    }
    let conv = example.conv();
    let window = |example: ferroflow_kernels::window::Window, axis: usize| {
        let padding_varies = node.op.text("padding") == "SAME" && example.stride > 1 && input[axis].fixed().is_none();
        Window {
            input: input[axis],
            output: output[axis],
            size: example.size,
            stride: example.stride,
            dilation: example.dilation,
            pad_before: (!padding_varies).then_some(example.pad_before),
        }
    };
    Some(Convolution {
        batch: input[0],
        rows: window(conv.rows, 1),
        cols: window(conv.cols, 2),
        in_channels: conv.in_channels,
        out_channels: conv.out_channels,
        groups: conv.groups,
    })
}
