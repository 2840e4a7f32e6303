//! Each builtin operator in TensorFlow's ops. The numbers are the fields of its options in the file's schema.

use crate::import::folded;
use crate::prelude::*;
use crate::{recurrent, suppression, windows};

pub(crate) enum Builtin {
    /// An op with the same inputs and no options.
    Same(&'static str),
    /// Likewise, followed by the activation in field 0.
    Activated(&'static str),
    Reduction(&'static str),
    One(fn(&Node) -> Result<Tensor>),
    Many(fn(&Node) -> Result<Tensors>),
}

impl Builtin {
    pub(crate) fn run(&self, node: &Node) -> Result<Tensors> {
        match *self {
            Self::Same(name) => node.call(name)?.outputs(),
            Self::Activated(name) => node.activated(0, node.call(name)?.output()).into_tensors(),
            Self::Reduction(name) => node.call(name)?.attr("keep_dims", node.flag(0)?).outputs(),
            Self::One(rule) => rule(node).into_tensors(),
            Self::Many(rule) => rule(node),
        }
    }
}

/// The ops whose names differ from the operators' only in their case and underscores.
const ALIKE: &str = "Abs AddN Atan2 BatchToSpaceND BitwiseXor BroadcastArgs BroadcastTo Ceil Cos Elu Equal Exp ExpandDims Fill Floor \
    FloorMod GatherNd Greater GreaterEqual Imag Less LessEqual Log LogSoftmax LogicalAnd LogicalNot LogicalOr MatrixDiag \
    MatrixSetDiag Maximum Minimum Neg NotEqual Pad PadV2 Pow Range Rank Real Relu Relu6 ReverseV2 RightShift Round Rsqrt ScatterNd \
    SegmentSum Select SelectV2 Sign Sin Slice SpaceToBatchND Sqrt Square SquaredDifference Tanh Tile Transpose \
    UnsortedSegmentMax UnsortedSegmentMin UnsortedSegmentProd UnsortedSegmentSum Where ZerosLike";

pub(crate) fn find(name: &str) -> Option<Builtin> {
    use Builtin::{Activated, Many, One, Reduction, Same};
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
        "CAST" => One(cast),
        "BITCAST" => One(|node| tf::bitcast(node.input(0)?, node.output_dtype(0)?)),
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
        "BATCH_MATMUL" => {
            One(|node| node.call("BatchMatMulV2")?.attr("adj_x", node.flag(0)?).attr("adj_y", node.flag(1)?).output())
        }
        "CONV_2D" => One(windows::convolution),
        "DEPTHWISE_CONV_2D" => One(windows::depthwise),
        "TRANSPOSE_CONV" => One(windows::transposed),
        "CONV_3D" => One(windows::volumetric),
        "MAX_POOL_2D" => One(|node| node.activated(5, windows::pool(node, "MaxPool", node.input(0)?))),
        "AVERAGE_POOL_2D" => One(|node| node.activated(5, windows::pool(node, "AvgPool", node.input(0)?))),
        "L2_POOL_2D" => {
            One(|node| node.activated(5, tf::sqrt(windows::pool(node, "AvgPool", &tf::square(node.input(0)?)?))))
        }
        "RESIZE_BILINEAR" => One(|node| windows::resize(node, "ResizeBilinear", 2)),
        "RESIZE_NEAREST_NEIGHBOR" => One(|node| windows::resize(node, "ResizeNearestNeighbor", 0)),
        "UNIDIRECTIONAL_SEQUENCE_LSTM" => One(recurrent::lstm),
        "UNIDIRECTIONAL_SEQUENCE_RNN" => One(recurrent::rnn),
        "RFFT2D" => One(|node| node.call("RFFT2D")?.output()),

        "RESHAPE" => One(|node| match node.optional(1).filter(|shape| shape.rank() == Some(1)) {
            Some(shape) => tf::reshape(node.input(0)?, shape),
            None => tf::reshape(node.input(0)?, node.operator.options.vector::<i32>(0)?),
        }),
        "SQUEEZE" => {
            One(|node| node.call("Squeeze")?.attr("squeeze_dims", node.operator.options.vector::<i32>(0)?).output())
        }
        "SHAPE" => One(|node| tf::shape(node.input(0)?, node.output_dtype(0)?)),
        "CONCATENATION" => One(|node| node.activated(1, tf::concat(node.inputs()?, node.int(0)?))),
        "PACK" => One(|node| tf::stack(node.inputs()?, node.int(1)?.into())),
        "UNPACK" => Many(|node| node.call("Unpack")?.attr("num", node.int(0)?).attr("axis", node.int(1)?).outputs()),
        "SPLIT" => Many(|node| {
            op("Split").input(scalar(node, 0)).input(node.input(1)?).attr("num_split", node.int(0)?).outputs()
        }),
        "SPLIT_V" => Many(|node| {
            op("SplitV")
                .inputs([node.input(0)?, node.input(1)?])
                .input(scalar(node, 2))
                .attr("num_split", node.int(0)?)
                .outputs()
        }),
        "STRIDED_SLICE" => One(strided_slice),
        "GATHER" => One(|node| node.call("GatherV2")?.input(node.int(0)?).attr("batch_dims", node.int(1)?).output()),
        "EMBEDDING_LOOKUP" => One(|node| tf::gather(node.input(1)?, node.input(0)?, ())),
        "MIRROR_PAD" => One(|node| {
            node.call("MirrorPad")?.attr("mode", if node.flag(0)? { "SYMMETRIC" } else { "REFLECT" }).output()
        }),
        "SPACE_TO_DEPTH" => One(|node| node.call("SpaceToDepth")?.attr("block_size", node.int(0)?).output()),
        "DEPTH_TO_SPACE" => One(|node| node.call("DepthToSpace")?.attr("block_size", node.int(0)?).output()),
        "REVERSE_SEQUENCE" => One(|node| {
            node.call("ReverseSequence")?.attr("seq_dim", node.int(0)?).attr("batch_dim", node.int(1)?).output()
        }),
        "ONE_HOT" => One(|node| node.call("OneHot")?.attr("axis", node.int(0)?).output()),
        "CUMSUM" => {
            One(|node| node.call("Cumsum")?.attr("exclusive", node.flag(0)?).attr("reverse", node.flag(1)?).output())
        }
        "ARG_MAX" => One(|node| extreme(node, "ArgMax")),
        "ARG_MIN" => One(|node| extreme(node, "ArgMin")),
        "TOPK_V2" => Many(|node| {
            let call = op("TopKV2").input(node.input(0)?).input(scalar(node, 1));
            call.attr("index_type", node.output_dtype(1)?).outputs()
        }),
        "NON_MAX_SUPPRESSION_V4" => Many(|node| suppression::non_max_suppression(node, false)),
        "NON_MAX_SUPPRESSION_V5" => Many(|node| suppression::non_max_suppression(node, true)),
        "SPARSE_TO_DENSE" => One(|node| node.call("SparseToDense")?.attr("validate_indices", node.flag(0)?).output()),
        "UNIQUE" => Many(|node| node.call("Unique")?.attr("out_idx", node.output_dtype(1)?).outputs()),
        "BUCKETIZE" => {
            One(|node| node.call("Bucketize")?.attr("boundaries", node.operator.options.vector::<f32>(0)?).output())
        }
        "DYNAMIC_UPDATE_SLICE" => One(update_slice),

        "IF" => Many(|node| {
            let arguments =
                (1..node.operator.inputs.len()).map(|index| node.stored(index)).collect::<Result<Vec<_>>>()?;
            tf::cond(scalar(node, 0), || node.subgraph(0, &arguments), || node.subgraph(1, &arguments))
        }),
        "WHILE" => Many(|node| {
            let first = (0..node.operator.inputs.len()).map(|index| node.stored(index)).collect::<Result<Vec<_>>>()?;
            tf::while_loop(
                |state: &Tensors| tf::reshape(node.subgraph(0, state), [0; 0]),
                |state| node.subgraph(1, &state),
                first,
            )
        }),
        "CALL_ONCE" => Many(|node| {
            let is_first = node.loaded.initialized.lock().insert(node.int(0)? as usize);
            if is_first { tf::init_scope(|| node.subgraph(0, &[])) } else { Ok(Tensors::new()) }
        }),
        // A variable's handle is its name.
        "VAR_HANDLE" => {
            One(|node| tf::constant(node.operator.options.text(0)? + "/" + &node.operator.options.text(1)?))
        }
        "READ_VARIABLE" => One(|node| variable(node, None)?.read_value()),
        "ASSIGN_VARIABLE" => {
            Many(|node| variable(node, node.optional(1))?.assign(node.input(1)?).map(|()| Tensors::new()))
        }
        _ => Same(ALIKE.split_whitespace().find(|op| op.eq_ignore_ascii_case(&name.replace('_', "")))?),
    })
}

/// An input of one element, which the file may give any rank.
fn scalar(node: &Node, index: usize) -> Result<Tensor> {
    tf::reshape(node.input(index)?, [0; 0])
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
    tf::cast(op("Mean").input(wide).input(node.input(1)?).attr("keep_dims", node.flag(0)?).output(), x.dtype())
}

fn extreme(node: &Node, name: &str) -> Result<Tensor> {
    op(name).input(node.input(0)?).input(scalar(node, 1)).attr("output_type", node.output_dtype(0)?).output()
}

fn fully_connected(node: &Node) -> Result<Tensor> {
    ensure!(!node.flag(1)?, "shuffled weights are not supported");
    let (x, weights) = (node.input(0)?, node.input(1)?);
    let rows = tf::reshape(x, [-1, weights.shape().dim(1)? as i64]);
    let product = tf::matmul(rows, weights, tf::linalg::MatMul::new().transpose_b(true));
    let output = node.activated(0, node.optional(2).into_iter().fold(product, tf::add))?;
    if !node.flag(2)? {
        return Ok(output);
    }
    tf::reshape(output, tf::concat([tf::shape(x, ())?.slice(s![..-1]), tf::shape(weights, ())?.slice(s![..1])], 0))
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

/// The variable that input 0 names. Its first assignment makes it.
fn variable(node: &Node, assigned: Option<&Tensor>) -> Result<tf::Variable> {
    let (name, mut variables) =
        (node.input(0)?.item::<tf::ByteString>()?.to_str()?.to_owned(), node.loaded.variables.lock());
    if let Some(first) = assigned.filter(|_| !variables.contains_key(&name)) {
        let options = tf::VariableOptions::new().name(&*name).trainable(false);
        variables.insert(
            name.clone(),
            tf::init_scope(|| tf::Variable::with_options(tf::zeros(first.shape(), first.dtype()), options))?,
        );
    }
    variables
        .get(&name)
        .cloned()
        .ok_or_else(|| error!(FailedPrecondition, "variable {name:?} is read before it is assigned"))
}
