//! Each builtin operator in TensorFlow's ops. The numbers are the fields of its options in the file's schema.

use std::collections::BTreeSet;

use super::{Rule, control, lookup, random, recurrent, stablehlo, suppression, text, variables, windows};
use crate::import::folded;
use crate::prelude::*;

/// The ops whose names differ from the operators' only in their case and underscores.
const ALIKE: &str = "Abs AddN Atan2 BatchToSpaceND BitwiseXor BroadcastArgs BroadcastTo Ceil Cos Elu Equal Exp \
    ExpandDims Fill Floor FloorMod GatherNd Greater GreaterEqual Less LessEqual Log LogSoftmax LogicalAnd LogicalNot \
    LogicalOr MatrixDiag MatrixSetDiag Maximum Minimum Neg NotEqual Pow Range Rank Relu Relu6 ReverseV2 \
    RightShift Round Rsqrt ScatterNd SegmentSum SelectV2 Sign Sin Slice SpaceToBatchND Sqrt Square \
    SquaredDifference Tanh Tile Transpose Where ZerosLike";

pub(super) fn find(name: &str) -> Option<Rule> {
    use Rule::{Activated, Many, One, Reduction, Same, StableHlo};
    Some(match name {
        "ADD" => Activated("AddV2"),
        "SUB" => Activated("Sub"),
        "MUL" => Activated("Mul"),
        "DIV" => Activated("Div"),
        "SUM" => Reduction("Sum"),
        "MEAN" => One(mean),
        "REDUCE_PROD" => Reduction("Prod"),
        "REDUCE_MAX" => Reduction("Max"),
        "REDUCE_MIN" => Reduction("Min"),
        "REDUCE_ANY" => Reduction("Any"),
        "REDUCE_ALL" => Reduction("All"),
        "FLOOR_DIV" => One(floor_div),
        "LOGISTIC" => Same("Sigmoid"),
        "QUANTIZE" | "DEQUANTIZE" => One(|node| folded(node.input(0)?, |x| tf::cast(x, DType::Float32))),
        // A sparse constant is made dense as it is read.
        "DENSIFY" => One(|node| node.input(0).cloned()),
        "FAKE_QUANT" => One(|node| {
            let call = node.call("FakeQuantWithMinMaxArgs")?.attr("min", node.float(0)?).attr("max", node.float(1)?);
            call.attr("num_bits", node.int(2)?).attr("narrow_range", node.flag(3)?).output()
        }),
        "CAST" => One(cast),
        "BITCAST" => One(|node| tf::bitcast(node.stored(0), node.output_dtype(0)?)),
        "REAL" => One(|node| math::real(node.input(0)?)),
        "IMAG" => One(|node| math::imag(node.input(0)?)),
        "COMPLEX_ABS" => One(|node| tf::abs(node.input(0)?)),

        "RELU_N1_TO_1" => One(|node| tf::clip_by_value(node.input(0)?, -1, 1)),
        "RELU_0_TO_1" => One(|node| tf::clip_by_value(node.input(0)?, 0, 1)),
        "LEAKY_RELU" => One(|node| nn::leaky_relu(node.input(0)?, f64::from(node.float(0)?))),
        "PRELU" => One(|node| tf::where_(node.input(0)?.less(0), node.input(0)? * node.input(1)?, node.input(0)?)),
        "HARD_SWISH" => One(|node| (node.input(0)? * nn::relu6(node.input(0)? + 3) / 6).eval()),
        "GELU" => One(|node| nn::gelu(node.input(0)?, node.flag(0)?)),
        "SOFTMAX" => One(|node| nn::softmax(node.input(0)? * node.float(0)?, ())),
        "L2_NORMALIZATION" => One(|node| node.activated(0, nn::l2_normalize(node.input(0)?, -1))),
        "LOCAL_RESPONSE_NORMALIZATION" => One(|node| {
            let call = node.call("LRN")?.attr("depth_radius", node.int(0)?).attr("bias", node.float(1)?);
            call.attr("alpha", node.float(2)?).attr("beta", node.float(3)?).output()
        }),

        "FULLY_CONNECTED" => One(fully_connected),
        "BATCH_MATMUL" => One(batch_matmul),
        "CONV_2D" => One(windows::convolution),
        "DEPTHWISE_CONV_2D" => One(windows::depthwise),
        "TRANSPOSE_CONV" => One(windows::transposed),
        "CONV_3D" => One(windows::volumetric),
        "CONV_3D_TRANSPOSE" => One(windows::transposed_volumetric),
        "MAX_POOL_2D" => One(|node| node.activated(5, windows::pool(node, "MaxPool", node.input(0)?))),
        "AVERAGE_POOL_2D" => One(|node| node.activated(5, windows::pool(node, "AvgPool", node.input(0)?))),
        "L2_POOL_2D" => {
            One(|node| node.activated(5, tf::sqrt(windows::pool(node, "AvgPool", &tf::square(node.input(0)?)?))))
        }
        "RESIZE_BILINEAR" => One(|node| windows::resize(node, "ResizeBilinear", 2)),
        "RESIZE_NEAREST_NEIGHBOR" => One(|node| windows::resize(node, "ResizeNearestNeighbor", 0)),
        "RFFT2D" => Same("RFFT2D"),

        "RNN" => One(recurrent::rnn_step),
        "UNIDIRECTIONAL_SEQUENCE_RNN" => One(recurrent::rnn),
        "BIDIRECTIONAL_SEQUENCE_RNN" => Many(recurrent::bidirectional_rnn),
        "LSTM" => Many(recurrent::lstm_step),
        "UNIDIRECTIONAL_SEQUENCE_LSTM" => One(recurrent::lstm),
        "BIDIRECTIONAL_SEQUENCE_LSTM" => Many(recurrent::bidirectional_lstm),
        "SVDF" => One(recurrent::svdf),

        "RESHAPE" => One(reshape),
        "SQUEEZE" => {
            One(|node| node.call("Squeeze")?.attr("squeeze_dims", node.operator.options.vector::<i32>(0)?).output())
        }
        "SHAPE" => One(|node| tf::shape(node.input(0)?, node.output_dtype(0)?)),
        "CONCATENATION" => One(|node| node.activated(1, tf::concat(node.inputs()?, node.int(0)?))),
        "PACK" => One(|node| tf::stack(node.inputs()?, node.int(1)?.into())),
        "UNPACK" => Many(|node| node.call("Unpack")?.attr("num", node.int(0)?).attr("axis", node.int(1)?).outputs()),
        "SPLIT" => Many(|node| {
            op("Split").input(node.scalar(0)).input(node.input(1)?).attr("num_split", node.int(0)?).outputs()
        }),
        "SPLIT_V" => Many(|node| {
            op("SplitV")
                .inputs([node.input(0)?, node.input(1)?])
                .input(node.scalar(2))
                .attr("num_split", node.int(0)?)
                .outputs()
        }),
        "STRIDED_SLICE" => One(strided_slice),
        "GATHER" => One(|node| node.call("GatherV2")?.input(node.int(0)?).attr("batch_dims", node.int(1)?).output()),
        "EMBEDDING_LOOKUP" => One(|node| tf::gather(node.input(1)?, node.input(0)?, ())),
        "PAD" | "PADV2" => One(pad),
        "MIRROR_PAD" => One(|node| {
            node.call("MirrorPad")?.attr("mode", if node.flag(0)? { "SYMMETRIC" } else { "REFLECT" }).output()
        }),
        "SPACE_TO_DEPTH" => One(|node| node.call("SpaceToDepth")?.attr("block_size", node.int(0)?).output()),
        "DEPTH_TO_SPACE" => One(|node| node.call("DepthToSpace")?.attr("block_size", node.int(0)?).output()),
        "REVERSE_SEQUENCE" => One(|node| {
            node.call("ReverseSequence")?.attr("seq_dim", node.int(0)?).attr("batch_dim", node.int(1)?).output()
        }),
        "ONE_HOT" => One(|node| {
            let call = op("OneHot").input(node.input(0)?).inputs([1, 2, 3].map(|index| node.scalar(index)));
            call.attr("axis", node.int(0)?).output()
        }),
        "CUMSUM" => One(|node| {
            let call = op("Cumsum").input(node.input(0)?).input(node.scalar(1));
            call.attr("exclusive", node.flag(0)?).attr("reverse", node.flag(1)?).output()
        }),
        "ARG_MAX" => One(|node| extreme(node, "ArgMax")),
        "ARG_MIN" => One(|node| extreme(node, "ArgMin")),
        "TOPK_V2" => Many(|node| {
            let call = op("TopKV2").input(node.input(0)?).input(node.scalar(1));
            call.attr("index_type", node.output_dtype(1)?).outputs()
        }),
        "NON_MAX_SUPPRESSION_V4" => Many(|node| suppression::non_max_suppression(node, false)),
        "NON_MAX_SUPPRESSION_V5" => Many(|node| suppression::non_max_suppression(node, true)),
        "SPARSE_TO_DENSE" => One(sparse_to_dense),
        "SELECT" => One(select),
        "UNIQUE" => Many(|node| node.call("Unique")?.attr("out_idx", node.output_dtype(1)?).outputs()),
        "BUCKETIZE" => {
            One(|node| node.call("Bucketize")?.attr("boundaries", node.operator.options.vector::<f32>(0)?).output())
        }
        "DYNAMIC_UPDATE_SLICE" => One(update_slice),

        "UNSORTED_SEGMENT_SUM" => One(|node| by_segment(node, "UnsortedSegmentSum")),
        "UNSORTED_SEGMENT_PROD" => One(|node| by_segment(node, "UnsortedSegmentProd")),
        "UNSORTED_SEGMENT_MAX" => One(|node| by_segment(node, "UnsortedSegmentMax")),
        "UNSORTED_SEGMENT_MIN" => One(|node| by_segment(node, "UnsortedSegmentMin")),

        "HASHTABLE" => One(lookup::table),
        "HASHTABLE_IMPORT" => Same("LookupTableImportV2"),
        "HASHTABLE_FIND" => One(lookup::find),
        "HASHTABLE_SIZE" => One(|node| tf::reshape(node.call("LookupTableSizeV2")?.output(), [1])),
        "HASHTABLE_LOOKUP" => Many(lookup::sorted_lookup),
        "EMBEDDING_LOOKUP_SPARSE" => One(lookup::sparse_embedding),
        "LSH_PROJECTION" => One(lookup::hash_projection),
        "SKIP_GRAM" => One(text::skip_grams),

        "RANDOM_UNIFORM" => One(|node| random::floats(node, random::UNIFORM)),
        "RANDOM_STANDARD_NORMAL" => One(|node| random::floats(node, random::NORMAL)),
        "MULTINOMIAL" => One(random::multinomial),
        "STABLEHLO_RNG_BIT_GENERATOR" => Many(random::bits),

        "STABLEHLO_ADD" => StableHlo("add"),
        "STABLEHLO_MULTIPLY" => StableHlo("multiply"),
        "STABLEHLO_MAXIMUM" => StableHlo("maximum"),
        "STABLEHLO_MINIMUM" => StableHlo("minimum"),
        "STABLEHLO_AND" => StableHlo("and"),
        "STABLEHLO_SHIFT_LEFT" => StableHlo("shift_left"),
        "STABLEHLO_PAD" => One(stablehlo::pad),
        "STABLEHLO_GATHER" => One(stablehlo::gather),
        "STABLEHLO_SCATTER" => One(stablehlo::scatter),
        "STABLEHLO_REDUCE_WINDOW" => One(stablehlo::reduce_window),
        "REDUCE_WINDOW" => One(stablehlo::reduce_plain_window),
        "DILATE" => One(stablehlo::dilate),

        "IF" => Many(control::branch),
        "WHILE" => Many(control::repeat),
        "CALL_ONCE" => Many(control::call_once),
        "STABLEHLO_CASE" => Many(control::case),
        "STABLEHLO_COMPOSITE" => Many(control::composite),
        "VAR_HANDLE" => One(variables::handle),
        "READ_VARIABLE" => One(variables::read),
        "ASSIGN_VARIABLE" => Many(variables::assign),
        _ => Same(ALIKE.split_whitespace().find(|op| op.eq_ignore_ascii_case(&name.replace('_', "")))?),
    })
}

/// TensorFlow Lite clamps float32 to these three types, where TensorFlow wraps it around.
fn cast(node: &Node) -> Result<Tensor> {
    let (x, dtype) = (node.stored(0)?, node.output_dtype(0)?);
    match (x.dtype(), dtype) {
        (DType::Float32, DType::UInt8 | DType::Int16) => tf::saturate_cast(x, dtype),
        // Float32 cannot hold the greatest int32.
        (DType::Float32, DType::Int32) => tf::saturate_cast(tf::cast(x, DType::Float64), dtype),
        _ => tf::cast(x, dtype),
    }
}

/// The quotient is taken in float64, so one just below a whole number is not rounded up to it.
fn floor_div(node: &Node) -> Result<Tensor> {
    let (x, y) = (node.input(0)?, node.input(1)?);
    let wide = if x.dtype().is_floating() { DType::Float64 } else { x.dtype() };
    tf::cast(op("FloorDiv").input(tf::cast(x, wide)).input(tf::cast(y, wide)).output(), x.dtype())
}

/// Integers are summed in 64 bits, so that their mean does not overflow.
fn mean(node: &Node) -> Result<Tensor> {
    let x = node.input(0)?;
    let wide = if x.dtype().is_integer() { tf::cast(x, DType::Int64)? } else { x.clone() };
    tf::cast(reduce(node, "Mean", &wide), x.dtype())
}

/// Unlike TensorFlow, TensorFlow Lite lets an axis be named twice, and takes any axes of a scalar.
pub(super) fn reduce(node: &Node, name: &str, x: &Tensor) -> Result<Tensor> {
    let mut axes = node.input(1)?.clone();
    match (x.rank(), axes.as_slice::<i32>()) {
        (Some(0), _) => return Ok(x.clone()),
        (Some(rank), Ok(given)) => {
            let from_start = |&axis: &i32| if (-(rank as i32)..0).contains(&axis) { axis + rank as i32 } else { axis };
            axes = tf::constant(Vec::from_iter(BTreeSet::from_iter(given.iter().map(from_start))))?;
        }
        _ => {}
    }
    let reduced = op(name).input(x).input(axes).attr("keep_dims", node.flag(0)?).output();
    // The greatest or least of no floats is finite there.
    let may_be_empty = x.dtype() == DType::Float32 && x.shape().num_elements().is_none_or(|count| count == 0);
    match name {
        "Max" if may_be_empty => tf::maximum(reduced, f32::MIN),
        "Min" if may_be_empty => tf::minimum(reduced, f32::MAX),
        _ => reduced,
    }
}

/// Both operators take a value to pad with, and neither needs one.
fn pad(node: &Node) -> Result<Tensor> {
    let inputs = [node.input(0)?, node.input(1)?];
    match node.optional(2) {
        Some(_) => op("PadV2").inputs(inputs).input(node.scalar(2)).output(),
        None => op("Pad").inputs(inputs).output(),
    }
}

fn select(node: &Node) -> Result<Tensor> {
    let is_lone = node.input(0)?.shape().num_elements() == Some(1);
    let condition = if is_lone { node.scalar(0) } else { node.input(0).cloned() };
    op("Select").input(condition).inputs([node.input(1)?, node.input(2)?]).output()
}

fn sparse_to_dense(node: &Node) -> Result<Tensor> {
    let indices = node.input(0)?;
    let call = op("SparseToDense").input(indices).input(tf::cast(node.input(1)?, indices.dtype()));
    call.input(node.input(2)?).input(node.scalar(3)).attr("validate_indices", node.flag(0)?).output()
}

/// A product of int8 matrices may be asked for as int32, in steps of both their grids.
fn batch_matmul(node: &Node) -> Result<Tensor> {
    let is_widened = node.output_dtype(0)? == DType::Int32 && node.output(0)?.scales.is_empty();
    let operand = |index| {
        let x = node.input(index)?;
        match node.grid(index)? {
            _ if !is_widened => Ok(x.clone()),
            Some(grid) => tf::cast(tf::round(x / &grid.scale), DType::Int32),
            None => tf::cast(x, DType::Int32),
        }
    };
    op("BatchMatMulV2").inputs([0, 1].map(operand)).attr("adj_x", node.flag(0)?).attr("adj_y", node.flag(1)?).output()
}

fn by_segment(node: &Node, name: &str) -> Result<Tensor> {
    op(name).inputs([node.input(0)?, node.input(1)?]).input(node.scalar(2)).output()
}

fn reshape(node: &Node) -> Result<Tensor> {
    let x = node.input(0)?;
    if let Some(shape) = node.optional(1).filter(|shape| shape.rank() == Some(1)) {
        return tf::reshape(x, shape);
    }
    // Old files spell the shape of a scalar as one zero.
    let shape = node.operator.options.vector::<i32>(0)?;
    tf::reshape(x, if shape == [0] { Vec::new() } else { shape })
}

fn extreme(node: &Node, name: &str) -> Result<Tensor> {
    op(name).input(node.input(0)?).input(node.scalar(1)).attr("output_type", node.output_dtype(0)?).output()
}

fn fully_connected(node: &Node) -> Result<Tensor> {
    let x = node.input(0)?;
    let weights = &if node.flag(1)? { unshuffled(node)? } else { node.input(1)?.clone() };
    let rows = tf::reshape(x, [-1, weights.shape().dim(1)? as i64]);
    let product = tf::matmul(rows, weights, tf::linalg::MatMul::new().transpose_b(true));
    let output = node.activated(0, node.optional(2).into_iter().fold(product, tf::add))?;
    like_input_rows(node, output, x, weights.shape().dim(0)?)
}

/// A dense layer's matrix of results, with the leading axes of its input `x` if the options ask to keep those.
pub(crate) fn like_input_rows(node: &Node, rows: Tensor, x: &Tensor, units: usize) -> Result<Tensor> {
    if !node.flag(2)? {
        return Ok(rows);
    }
    tf::reshape(rows, tf::concat([tf::shape(x, ())?.slice(s![..-1]), tf::constant([units as i32])], 0))
}

/// Weights that are stored in tiles of 4 by 16, with their top bits flipped.
fn unshuffled(node: &Node) -> Result<Tensor> {
    let [units, width] = node.sizes(1)?;
    let grid = node.grid(1)?.ok_or_else(|| error!(InvalidArgument, "shuffled weights must be quantised"))?;
    folded(node.input(1)?, |weights| {
        let tiles = tf::reshape(tf::bitwise::bitwise_xor(grid.integers(weights), 0x80), [units / 4, width / 16, 4, 16]);
        grid.real(&tf::reshape(tf::transpose(tiles, [0, 2, 1, 3]), [units, width])?)
    })
}

fn strided_slice(node: &Node) -> Result<Tensor> {
    let end = if node.flag(5)? { math::add(node.input(1)?, node.input(2)?)? } else { node.input(2)?.clone() };
    let call = op("StridedSlice").inputs([node.input(0)?, node.input(1)?, &end, node.input(3)?]);
    let mut masks =
        ["begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"].into_iter().enumerate();
    masks.try_fold(call, |call, (field, mask)| node.int(field).map(|bits| call.attr(mask, bits)))?.output()
}

fn update_slice(node: &Node) -> Result<Tensor> {
    let (whole, part) = (node.input(0)?, node.input(1)?);
    let sizes = tf::shape(part, ())?;
    let begin = tf::minimum(tf::maximum(tf::cast(node.input(2)?, DType::Int32), 0), tf::shape(whole, ()) - &sizes)?;
    op("TensorStridedSliceUpdate")
        .input(whole)
        .input(&begin)
        .input(&begin + &sizes)
        .input(tf::ones_like(sizes))
        .input(part)
        .output()
}
