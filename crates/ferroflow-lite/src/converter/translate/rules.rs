//! The builtin for each op, with the dtypes and ranks that LiteRT's kernel for it takes.

use DType::{Bool, Complex64, Float16, Float32, Float64, Int8, Int16, Int32, Int64, String, UInt8};

use super::node::Node;
use super::{products, windows};
use crate::converter::graph::{Field, Options, fixed_sizes};
use crate::prelude::{DType, Result};

const FLOATS: &[DType] = &[Float32];
const NARROW: &[DType] = &[Float32, Int32];
const NUMBERS: &[DType] = &[Float32, Int32, Int64];
const PIXELS: &[DType] = &[Float32, Int32, Int64, UInt8];
const PLAIN: &[DType] = &[Float32, Int32, Int64, UInt8, Int8, Int16, Bool];
const PLAIN_OR_TEXT: &[DType] = &[Float32, Int32, Int64, UInt8, Int8, Int16, Bool, String];
const CASTABLE: &[DType] = &[Float32, Int32, Int64, UInt8, Int8, Int16, Bool, Float16, Float64, Complex64];
const ANY: &[DType] = &[Float32, Int32, Int64, UInt8, Int8, Int16, Bool, String, Float16, Float64, Complex64];

/// Gives the builtin's options. It may also change the node's inputs, and its builtin.
type Adjust = fn(&mut Node) -> Result<Options>;

pub(super) struct Rule {
    builtin: &'static str,
    /// The input that `dtypes` and `most_axes` speak of.
    data: usize,
    dtypes: &'static [DType],
    most_axes: usize,
    /// The inputs that the builtin takes only as int32.
    indices: &'static [usize],
    adjust: Adjust,
}

fn to(builtin: &'static str, dtypes: &'static [DType]) -> Rule {
    Rule { builtin, data: 0, dtypes, most_axes: usize::MAX, indices: &[], adjust: |_| Ok(Options::default()) }
}

impl Rule {
    fn data(self, data: usize) -> Self {
        Self { data, ..self }
    }

    fn most_axes(self, most_axes: usize) -> Self {
        Self { most_axes, ..self }
    }

    fn indices(self, indices: &'static [usize]) -> Self {
        Self { indices, ..self }
    }

    fn with(self, adjust: Adjust) -> Self {
        Self { adjust, ..self }
    }

    /// An error of the kind `Unimplemented` says why the builtin cannot do what this call asks.
    pub(super) fn apply(&self, node: &mut Node) -> Result<Options> {
        let data = node.graph.spec(node.inputs[self.data]);
        node.require(self.dtypes.contains(&data.dtype()), format_args!("on {}", data.dtype()))?;
        node.require(data.shape().rank() <= Some(self.most_axes), format_args!("on over {} axes", self.most_axes))?;
        self.indices.iter().try_for_each(|&input| node.narrow(input))?;
        node.builtin = self.builtin;
        (self.adjust)(node)
    }
}

pub(super) fn find(op: &str) -> Option<Rule> {
    elementwise(op).or_else(|| moving(op)).or_else(|| reducing(op)).or_else(|| weighted(op)).or_else(|| other(op))
}

fn elementwise(op: &str) -> Option<Rule> {
    Some(match op {
        "Add" | "AddV2" => to("ADD", NUMBERS),
        "Sub" => to("SUB", NUMBERS),
        "Mul" => to("MUL", &[Float32, Int32, Int64, Complex64]),
        "Div" | "RealDiv" => to("DIV", NARROW),
        "TruncateDiv" => to("DIV", &[Int32]),
        "FloorDiv" => to("FLOOR_DIV", NARROW),
        "FloorMod" => to("FLOOR_MOD", NUMBERS),
        "Pow" => to("POW", NARROW),
        "Maximum" => to("MAXIMUM", PIXELS),
        "Minimum" => to("MINIMUM", PIXELS),
        "SquaredDifference" => to("SQUARED_DIFFERENCE", NARROW),
        "Atan2" => to("ATAN2", FLOATS),
        "Neg" => to("NEG", NUMBERS),
        "Abs" => to("ABS", NARROW),
        "Sign" => to("SIGN", NARROW),
        "Square" => to("SQUARE", FLOATS),
        "Sqrt" => to("SQRT", FLOATS),
        "Rsqrt" => to("RSQRT", FLOATS),
        "Exp" => to("EXP", FLOATS),
        "Log" => to("LOG", FLOATS),
        "Sin" => to("SIN", FLOATS),
        "Cos" => to("COS", FLOATS),
        "Floor" => to("FLOOR", FLOATS),
        "Ceil" => to("CEIL", FLOATS),
        "Round" | "Rint" => to("ROUND", FLOATS),
        "Real" => to("REAL", &[Complex64]),
        "Imag" => to("IMAG", &[Complex64]),
        "ComplexAbs" => to("COMPLEX_ABS", &[Complex64]),

        "Relu" => to("RELU", FLOATS),
        "Relu6" => to("RELU6", FLOATS),
        "Elu" => to("ELU", FLOATS),
        "Tanh" => to("TANH", FLOATS),
        "Sigmoid" => to("LOGISTIC", FLOATS),
        "FusedGelu" => to("GELU", FLOATS),
        "LeakyRelu" => to("LEAKY_RELU", FLOATS).with(|node| node.copied(&[("alpha", "alpha")])),
        "Softmax" => to("SOFTMAX", FLOATS).with(|_| Ok(Options::default().with("beta", Field::Float(1.)))),
        "LogSoftmax" => to("LOG_SOFTMAX", FLOATS),

        "Equal" => to("EQUAL", &[Float32, Int32, Int64, Bool, String]),
        "NotEqual" => to("NOT_EQUAL", &[Float32, Int32, Int64, Bool, String]),
        "Less" => to("LESS", NUMBERS),
        "LessEqual" => to("LESS_EQUAL", NUMBERS),
        "Greater" => to("GREATER", NUMBERS),
        "GreaterEqual" => to("GREATER_EQUAL", NUMBERS),
        "LogicalAnd" => to("LOGICAL_AND", &[Bool]),
        "LogicalOr" => to("LOGICAL_OR", &[Bool]),
        "LogicalNot" => to("LOGICAL_NOT", &[Bool]),
        "BitwiseXor" => to("BITWISE_XOR", &[Int32, Int16, Int8, UInt8]).most_axes(4),
        "RightShift" => to("RIGHT_SHIFT", &[Int32, Int16, Int8, UInt8]).most_axes(4),
        "Select" => to("SELECT", PLAIN).data(1),
        "SelectV2" => to("SELECT_V2", PLAIN).data(1),
        "Cast" => to("CAST", CASTABLE).with(|node| {
            let dtype = node.graph.dtype(node.outputs[0]);
            node.require(CASTABLE.contains(&dtype), format_args!("to {dtype}")).map(|()| Options::default())
        }),
        _ => return None,
    })
}

fn moving(op: &str) -> Option<Rule> {
    Some(match op {
        "Reshape" => to("RESHAPE", ANY).with(|node| as_fixed_reshape(node, |node| narrowed(node, 1))),
        "ExpandDims" => to("EXPAND_DIMS", ANY).with(|node| as_fixed_reshape(node, |node| narrowed(node, 1))),
        "Squeeze" => to("SQUEEZE", ANY).with(|node| as_fixed_reshape(node, squeeze)),
        "Transpose" => to("TRANSPOSE", PLAIN).most_axes(6).indices(&[1]),
        "ConcatV2" => to("CONCATENATION", PLAIN)
            .with(|node| Ok(Options::default().with("axis", node.take_axis(node.inputs.len() - 1)?))),
        "Pack" => to("PACK", &[Float32, Int32, Int64, UInt8, Int8, Int16]).with(|node| {
            Ok(node.copied(&[("axis", "axis")])?.with("values_count", Field::Int(node.inputs.len() as i32)))
        }),
        "Unpack" => to("UNPACK", &[Float32, Int32, UInt8, Int8, Int16, Bool])
            .with(|node| node.copied(&[("num", "num"), ("axis", "axis")])),
        "Split" => to("SPLIT", PIXELS).data(1).with(|node| node.copied(&[("num_splits", "num_split")])),
        "SplitV" => to("SPLIT_V", PIXELS).indices(&[1]).with(|node| node.copied(&[("num_splits", "num_split")])),
        "Slice" => to("SLICE", PLAIN_OR_TEXT).most_axes(5).indices(&[1, 2]),
        "StridedSlice" => to("STRIDED_SLICE", PLAIN_OR_TEXT).most_axes(5).indices(&[1, 2, 3]).with(|node| {
            let masks = ["begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"];
            node.copied(&masks.map(|mask| (mask, mask)))
        }),
        "GatherV2" => to("GATHER", PLAIN_OR_TEXT).with(|node| {
            if node.graph.dtype(node.inputs[1]) != Int64 {
                node.narrow(1)?;
            }
            Ok(node.copied(&[("batch_dims", "batch_dims")])?.with("axis", node.take_axis(2)?))
        }),
        "GatherNd" => to("GATHER_ND", PLAIN_OR_TEXT).indices(&[1]),
        "ScatterNd" => to("SCATTER_ND", PIXELS).data(1).indices(&[0, 2]),
        "XlaDynamicUpdateSlice" => to("DYNAMIC_UPDATE_SLICE", &[Float32, Int32, Int64, Int8, Bool]).indices(&[2]),
        "Pad" => to("PAD", PIXELS).most_axes(5).indices(&[1]),
        "PadV2" => to("PADV2", PIXELS).most_axes(5).indices(&[1]),
        "MirrorPad" => to("MIRROR_PAD", PIXELS).indices(&[1]).with(|node| {
            Ok(Options::default().with("mode", Field::Case((node.op.text("mode") == "SYMMETRIC").into())))
        }),
        "Tile" => to("TILE", &[Float32, Int32, Int64, UInt8, Bool, String]).indices(&[1]),
        "BroadcastTo" => to("BROADCAST_TO", PLAIN).most_axes(8).indices(&[1]),
        "ReverseV2" => to("REVERSE_V2", PLAIN).with(reverse),
        "ReverseSequence" => to("REVERSE_SEQUENCE", PIXELS)
            .with(|node| node.copied(&[("seq_dim", "seq_dim"), ("batch_dim", "batch_dim")])),
        "SpaceToDepth" => to("SPACE_TO_DEPTH", PIXELS).with(|node| node.copied(&[("block_size", "block_size")])),
        "DepthToSpace" => to("DEPTH_TO_SPACE", PIXELS).with(|node| node.copied(&[("block_size", "block_size")])),
        "SpaceToBatchND" => to("SPACE_TO_BATCH_ND", PIXELS).most_axes(4).indices(&[1, 2]).with(windows::blocks),
        "BatchToSpaceND" => to("BATCH_TO_SPACE_ND", PIXELS).most_axes(4).indices(&[1, 2]).with(windows::blocks),
        _ => return None,
    })
}

fn reducing(op: &str) -> Option<Rule> {
    let reduction =
        |builtin, dtypes| to(builtin, dtypes).indices(&[1]).with(|node| node.copied(&[("keep_dims", "keep_dims")]));
    let extreme = |builtin| {
        let rule = to(builtin, &[Float32, Int32, UInt8, Int8, Bool]).indices(&[1]);
        rule.with(|node| Ok(Options::default().with("output_type", node.output_type(0)?)))
    };
    Some(match op {
        "Sum" => reduction("SUM", NUMBERS),
        "Mean" => reduction("MEAN", NUMBERS),
        "Prod" => reduction("REDUCE_PROD", NUMBERS),
        "Max" => reduction("REDUCE_MAX", NUMBERS),
        "Min" => reduction("REDUCE_MIN", NUMBERS),
        "Any" => reduction("REDUCE_ANY", &[Bool]),
        "All" => reduction("REDUCE_ALL", &[Bool]),
        "ArgMax" => extreme("ARG_MAX"),
        "ArgMin" => extreme("ARG_MIN"),
        "TopKV2" => to("TOPK_V2", PIXELS).indices(&[1]).with(|node| {
            let dtype = node.graph.dtype(node.outputs[1]);
            node.require(dtype == Int32, format_args!("with {dtype} indices")).map(|()| Options::default())
        }),
        "Cumsum" => to("CUMSUM", NUMBERS)
            .indices(&[1])
            .with(|node| node.copied(&[("exclusive", "exclusive"), ("reverse", "reverse")])),
        "SegmentSum" => to("SEGMENT_SUM", NARROW).indices(&[1]),
        "UnsortedSegmentSum" => to("UNSORTED_SEGMENT_SUM", NARROW).indices(&[1, 2]),
        "UnsortedSegmentProd" => to("UNSORTED_SEGMENT_PROD", NARROW).indices(&[1, 2]),
        "UnsortedSegmentMax" => to("UNSORTED_SEGMENT_MAX", NARROW).indices(&[1, 2]),
        "UnsortedSegmentMin" => to("UNSORTED_SEGMENT_MIN", NARROW).indices(&[1, 2]),
        _ => return None,
    })
}

/// Products, and the ops that slide a window.
fn weighted(op: &str) -> Option<Rule> {
    Some(match op {
        "MatMul" => to("BATCH_MATMUL", FLOATS).with(|node| products::product(node, ["transpose_a", "transpose_b"])),
        "BatchMatMul" | "BatchMatMulV2" | "BatchMatMulV3" => {
            to("BATCH_MATMUL", FLOATS).with(|node| products::product(node, ["adj_x", "adj_y"]))
        }
        "Conv2D" => to("CONV_2D", FLOATS).with(windows::convolution),
        "DepthwiseConv2dNative" => to("DEPTHWISE_CONV_2D", FLOATS).with(windows::depthwise),
        "Conv2DBackpropInput" => to("TRANSPOSE_CONV", FLOATS).data(2).with(windows::transposed),
        "Conv3D" => to("CONV_3D", FLOATS).with(windows::volumetric),
        "Conv3DBackpropInputV2" => to("CONV_3D_TRANSPOSE", FLOATS).data(2).indices(&[0]).with(windows::volumetric),
        "MaxPool" => to("MAX_POOL_2D", FLOATS).with(windows::pool),
        "AvgPool" => to("AVERAGE_POOL_2D", FLOATS).with(windows::pool),
        "ResizeBilinear" => to("RESIZE_BILINEAR", FLOATS).with(windows::resize),
        "ResizeNearestNeighbor" => to("RESIZE_NEAREST_NEIGHBOR", &[Float32, UInt8]).with(windows::resize),
        "LRN" => to("LOCAL_RESPONSE_NORMALIZATION", FLOATS).with(|node| {
            node.copied(&[("radius", "depth_radius"), ("bias", "bias"), ("alpha", "alpha"), ("beta", "beta")])
        }),
        _ => return None,
    })
}

fn other(op: &str) -> Option<Rule> {
    Some(match op {
        "Shape" => to("SHAPE", ANY).with(|node| Ok(Options::default().with("out_type", node.output_type(0)?))),
        "Rank" => to("RANK", ANY),
        "BroadcastArgs" => to("BROADCAST_ARGS", &[Int32, Int64]),
        "Fill" => to("FILL", &[Float32, Int32, Int64, Int8, Int16, Bool, String]).data(1).indices(&[0]),
        "Range" => to("RANGE", NUMBERS),
        "Where" => to("WHERE", &[Bool, Float32, Int32, Int64]),
        "OneHot" => to("ONE_HOT", &[Float32, Int32, Int64, Bool])
            .data(2)
            .indices(&[0])
            .with(|node| node.copied(&[("axis", "axis")])),
        "Unique" => to("UNIQUE", PIXELS).with(|node| Ok(Options::default().with("idx_out_type", node.output_type(1)?))),
        "SparseToDense" => to("SPARSE_TO_DENSE", NUMBERS).data(2).indices(&[0, 1]),
        "Bucketize" => to("BUCKETIZE", NUMBERS).with(|node| {
            Ok(Options::default().with("boundaries", Field::Floats(node.op.float_list("boundaries").to_vec())))
        }),
        "RFFT2D" => to("RFFT2D", FLOATS).with(|node| {
            let lengths = node.graph.ints(node.inputs[1]).unwrap_or_default();
            let fit = lengths.iter().all(|&len| (len as u64).is_power_of_two());
            node.require(fit, "(or RFFT) of a length that is not a power of two").map(|()| Options::default())
        }),
        "FakeQuantWithMinMaxArgs" => to("FAKE_QUANT", FLOATS).with(|node| {
            node.require(!node.op.flag("narrow_range"), "with a narrow range")?;
            node.copied(&[("min", "min"), ("max", "max"), ("num_bits", "num_bits")])
        }),
        "NonMaxSuppressionV4" => to("NON_MAX_SUPPRESSION_V4", FLOATS).with(padded_suppression),
        "NonMaxSuppressionV5" => to("NON_MAX_SUPPRESSION_V5", FLOATS).with(padded_suppression),
        "RandomUniform" => to("RANDOM_UNIFORM", &[Int32, Int64]).indices(&[0]).with(seeds),
        "RandomStandardNormal" => to("RANDOM_STANDARD_NORMAL", &[Int32, Int64]).indices(&[0]).with(seeds),

        "ReadVariableOp" => to("READ_VARIABLE", &[DType::Resource]),
        "AssignVariableOp" => to("ASSIGN_VARIABLE", &[DType::Resource]),
        "LookupTableFindV2" => to("HASHTABLE_FIND", &[DType::Resource]).with(|node| {
            let has_one_default = node.graph.shape(node.inputs[2]).num_elements() == Some(1);
            node.require(has_one_default, "with a default for each key").map(|()| Options::default())
        }),
        _ => return None,
    })
}

fn narrowed(node: &mut Node, input: usize) -> Result<Options> {
    node.narrow(input).map(|()| Options::default())
}

/// A `RESHAPE` to constant sizes if there are such. They spare the arithmetic on shapes, and let delegates take the op.
fn as_fixed_reshape(node: &mut Node, otherwise: Adjust) -> Result<Options> {
    let Some(sizes) = fixed_sizes(node.graph.shape(node.outputs[0])) else { return otherwise(node) };
    node.builtin = "RESHAPE";
    node.inputs = vec![node.inputs[0], node.graph.add_ints("shape", &sizes)?];
    Ok(Options::default())
}

fn squeeze(node: &mut Node) -> Result<Options> {
    let axes = node.op.int_list("squeeze_dims").iter().map(|&axis| axis as i32);
    Ok(Options::default().with("squeeze_dims", Field::Ints(axes.collect())))
}

/// The builtin reverses one axis, so any others get operators of their own.
fn reverse(node: &mut Node) -> Result<Options> {
    let axes = node.graph.ints(node.inputs[1]).unwrap_or_default();
    let rank = node.graph.shape(node.inputs[0]).rank().unwrap_or_default() as i64;
    node.require(!axes.is_empty() && rank > 0, "along axes that are not known")?;
    for (index, axis) in axes.iter().enumerate() {
        if index > 0 {
            let spec = node.graph.spec(node.outputs[0]).clone();
            node.inputs[0] = node.graph.emit("REVERSE_V2", &node.inputs, Options::default(), spec);
        }
        node.inputs[1] = node.graph.add_ints("axis", &[axis.rem_euclid(rank)])?;
    }
    Ok(Options::default())
}

fn padded_suppression(node: &mut Node) -> Result<Options> {
    node.require(node.op.flag("pad_to_max_output_size"), "without pad_to_max_output_size")?;
    Ok(Options::default())
}

fn seeds(node: &mut Node) -> Result<Options> {
    let dtype = node.graph.dtype(node.outputs[0]);
    node.require(dtype == Float32, format_args!("of {dtype}"))?;
    let seed = |name| Field::Long(node.op.int(name));
    Ok(Options::default().with("seed", seed("seed")).with("seed2", seed("seed2")))
}
