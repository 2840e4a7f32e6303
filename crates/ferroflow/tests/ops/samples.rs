//! Samples for the gradient rules that no recorded call reaches.

use std::rc::Rc;

use ferroflow::linalg::MatMul;
use ferroflow::raw_ops::{OpBuilder, op};
use ferroflow::{self as tf, DType, IntoTensor, Result, Tensor, Variable, math};

use crate::finite_differences::Sample;

/// Ops whose inputs must stand in some relation to each other, so that only a written sample will do.
pub const NEED_SPECIAL_INPUTS: &[&str] = &[
    "FusedBatchNormGrad",
    "FusedBatchNormGradV2",
    "FusedBatchNormGradV3",
    "FusedAttention",
    "FusedAttentionGrad",
    "FusedGRU",
    "FusedGRUGrad",
    "FusedGroupNormGrad",
    "FusedLSTM",
    "FusedLSTMGrad",
    "FusedQuantizedMatMul",
    "SoftmaxCrossEntropyWithLogits",
    "LRNGrad",
    "Cholesky",
    "CropAndResize",
    "ImageProjectiveTransformV2",
    "ImageProjectiveTransformV3",
    "RGBToHSV",
    "MatrixSolveLs",
    "LogMatrixDeterminant",
    "Svd",
    "SelfAdjointEigV2",
    "Qr",
];

/// Ops with further outputs, such as running statistics, through which TensorFlow passes no gradient.
pub const FIRST_OUTPUT_ONLY: &[&str] = &["FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3", "CTCLoss"];

/// Ops that have no second derivative, in TensorFlow either.
pub const FIRST_ORDER_ONLY: &[&str] = &["CTCLoss", "Dilation2D", "Igamma", "Igammac"];

/// Ops that round, and whose gradients are estimates by design. The recorded calls compare them with TensorFlow's.
pub fn is_straight_through(op: &str) -> bool {
    op.starts_with("FakeQuant") || op.starts_with("QuantizeAndDequantize")
}

/// Ops whose rule is to refuse.
pub const REFUSE: &[&str] = &["PreventGradient"];

/// Float inputs for which TensorFlow defines no gradient.
pub fn inputs_without_gradients(op: &str) -> &'static [usize] {
    match op {
        "FusedBatchNorm" | "FusedBatchNormV2" | "FusedBatchNormV3" => &[3, 4],
        "Polygamma" | "MaxPoolGradWithArgmax" => &[0],
        "Betainc" => &[0, 1],
        "ScaleAndTranslate" | "ScaleAndTranslateGrad" => &[2, 3],
        _ => &[],
    }
}

/// The ops that a function is there for, the shapes of its float64 inputs, and the function. It gets the first name.
type Row = (&'static str, &'static [&'static [usize]], fn(OpBuilder, &[Variable]) -> Result<Tensor>);

const IMAGE_AND_TWO_VECTORS: &[&[usize]] = &[&[2, 2, 2, 2], &[2], &[2]];

const GRU_OPERANDS: &[&[usize]] = &[&[3, 2, 6], &[2, 6], &[2, 2], &[6]];

const ROWS: &[Row] = &[
    ("Acosh", &[&[3]], |op, x| op.input(tf::square(&x[0])? + 1.5).output()),
    ("RaggedTensorToVariant RaggedTensorFromVariant RaggedTensorToVariantGradient", &[&[3, 2]], |to_variant, x| {
        let rows = to_variant.input([0i64, 1, 3]).input(&x[0]).attr("batched_input", true).output();
        let call = op("RaggedTensorFromVariant").input(rows).attr("Tvalues", DType::Float64);
        second(call.attr("input_ragged_rank", 0).attr("output_ragged_rank", 1))
    }),
    ("TopK", &[&[2, 4]], |op, x| Ok(op.inputs(x).attr("k", 2).outputs()?[0].clone())),
    ("Atanh", &[&[3]], |op, x| op.input(tf::sin(&x[0])? * 0.9).output()),
    ("BatchMatMul", &[&[2, 2, 3], &[2, 3, 2]], plain),
    ("BatchMatMulV3", &[&[2, 2, 3], &[3, 2]], |op, x| plain(op.attr("Tout", DType::Float64), x)),
    ("CheckNumerics", &[&[3]], |op, x| plain(op.attr("message", ""), x)),
    ("ClipByValue", &[&[9], &[9], &[9]], |op, x| {
        op.input(&x[0]).input(-tf::exp(&x[1])?).input(tf::exp(&x[2])).output()
    }),
    ("Cholesky", &[&[3, 3]], |op, x| {
        op.input(tf::matmul(&x[0], &x[0], MatMul::new().adjoint_a(true))? + tf::eye(3, DType::Float64)).output()
    }),
    ("CropAndResize", &[&[1, 2, 2, 1], &[1, 4]], |op, x| {
        op.input(&x[0]).input(narrow(tf::sigmoid(&x[1]))).input([0]).input([2, 3]).output()
    }),
    ("ImageProjectiveTransformV2", &[&[1, 2, 3, 1]], |op, x| quarter_turn(op, x).output()),
    ("ImageProjectiveTransformV3", &[&[1, 2, 3, 1]], |op, x| quarter_turn(op, x).input(0f32).output()),
    ("LogMatrixDeterminant", &[&[2, 3, 3]], |op, x| second(op.inputs(x))),
    ("MatrixSolveLs", &[&[3, 2], &[3, 2]], |op, x| op.inputs(x).input(0.5).output()),
    ("MatrixSolveLs", &[&[2, 3], &[2, 1]], |op, x| op.inputs(x).input(0.5).output()),
    ("Qr", &[&[3, 2]], |op, x| all(op.inputs(x))),
    ("Qr", &[&[2, 3]], |op, x| all(op.inputs(x))),
    ("Qr", &[&[3, 2], &[3, 2]], |op, x| sizes(op, x)),
    ("SelfAdjointEigV2", &[&[3, 3]], |op, x| all(op.inputs(x))),
    ("Svd", &[&[3, 2]], |op, x| all(op.inputs(x))),
    ("Svd", &[&[2, 3]], |op, x| all(op.inputs(x))),
    ("Svd", &[&[3, 2], &[3, 2]], |op, x| sizes(op, x)),
    ("Concat", &[&[2, 1], &[2, 2]], |op, x| plain(op.input(1), x)),
    ("ConjugateTranspose", &[&[2, 3], &[2, 3]], |op, x| op.input(tf::complex(&x[0], &x[1])).input([1, 0]).output()),
    ("Digamma", &[&[3]], |op, x| op.input(tf::exp(&x[0])? + 0.5).output()),
    ("Div", &[&[2, 3], &[3]], plain),
    ("EnsureShape", &[&[3]], |op, x| plain(op.attr("shape", [3]), x)),
    ("FusedBatchNorm FusedBatchNormGrad", IMAGE_AND_TWO_VECTORS, batch_norm),
    ("FusedBatchNormV2 FusedBatchNormGradV2", IMAGE_AND_TWO_VECTORS, batch_norm),
    ("FusedBatchNormV3 FusedBatchNormGradV3", IMAGE_AND_TWO_VECTORS, batch_norm),
    ("Gather", &[&[3, 2]], |op, x| op.inputs(x).input([2, 0, 2]).output()),
    ("Inv", &[&[3]], |op, x| op.input(tf::exp(&x[0])).output()),
    ("FusedGelu FusedGeluGrad", &[&[5]], |op, x| op.input(narrow(&x[0])).output()),
    ("FusedQuantizedMatMul", &[&[2, 3]], |op, x| {
        let weights =
            [tf::constant([[1i8, -2], [3, 4], [-5, 6]]), tf::constant([0.5f32, 0.25]), tf::zeros([0], DType::Int8)];
        op.input(narrow(&x[0])).inputs(weights).attr("columns", 2).output()
    }),
    ("FusedLayerNorm FusedLayerNormGrad", &[&[2, 4], &[4], &[4]], |op, x| {
        op.inputs(x.iter().map(narrow)).attr("epsilon", 0.1).output()
    }),
    ("FusedGroupNorm FusedGroupNormGrad", &[&[2, 2, 4], &[4], &[4]], |op, x| group_norm(op.attr("groups", 2), x)),
    ("FusedGroupNorm", &[&[3, 2], &[2], &[2]], |op, x| group_norm(op.attr("groups", 2).attr("across_batch", true), x)),
    ("FusedRMSNorm FusedRMSNormGrad", &[&[2, 4], &[4]], |op, x| {
        op.inputs(x.iter().map(narrow)).attr("epsilon", 0.1).output()
    }),
    ("FusedLSTM FusedLSTMGrad", &[&[3, 2, 8], &[2, 8], &[2, 2], &[2, 2]], recurrence),
    ("FusedGRU FusedGRUGrad", GRU_OPERANDS, |op, x| recurrence(op.attr("reverse", true), x)),
    ("FusedGRU", GRU_OPERANDS, |op, x| recurrence(op.attr("reset_after", false).attr("is_training", true), x)),
    ("FusedLSTM", &[&[2, 3, 8], &[2, 8], &[2, 2], &[2, 2]], |op, x| {
        let call = op.inputs(x[..2].iter().map(narrow)).input([[true, true, false], [false, true, true]]);
        let call = call.input(tf::zeros([0], ())).inputs(x[2..].iter().map(narrow));
        Ok(call.attr("time_major", false).attr("zeroes_masked", true).outputs()?[0].clone())
    }),
    ("FusedAttention FusedAttentionGrad", &[&[1, 3, 2, 2], &[1, 3, 1, 2], &[1, 3, 1, 2]], |op, x| {
        let call = op.inputs(x.iter().map(narrow)).input([[[[true, false, true]]]]).input(tf::zeros([0], ()));
        let call = call.input([[[1, 2, 3], [4, 5, 6]]]).attr("dropout", 0.25).attr("causal", true);
        Ok(call.outputs()?[0].clone())
    }),
    ("TensorListFromTensor TensorListGetItem TensorListSetItem TensorListStack TensorListAdd", &[&[3, 2]], |_, x| {
        let list = tf::TensorArray::from_tensor(tf::square(&x[0]))?;
        list.write(0, list.read(1) * list.read(2)?)?.stack()
    }),
    ("TensorListScatterIntoExistingList TensorListGather TensorListResize", &[&[3, 2], &[2, 2]], |_, x| {
        tf::square(tf::TensorArray::from_tensor(&x[0])?.scatter([3, 0], &x[1])?.gather([0, 1, 3, 0]))
    }),
    ("TensorListScatter", &[&[2, 2]], |op, x| stacked(op.inputs(x).input([1, 0]).input(-1))),
    ("TensorListScatterV2", &[&[2, 2]], |op, x| stacked(op.inputs(x).input([2, 0]).input(-1).input(3))),
    ("TensorListSplit TensorListConcatV2", &[&[3, 2]], |op, x| {
        tf::square(
            tf::Tensors::from(op.inputs(x).input(-1).input([1i64, 2]).output()?).unpack::<tf::TensorArray>()?.concat(),
        )
    }),
    ("TensorListPushBack TensorListPopBack", &[&[2, 2], &[2]], |push, x| {
        let longer = push.input(op("TensorListFromTensor").input(&x[0]).input(-1).output()).input(&x[1]).output();
        let popped = op("TensorListPopBack").input(longer).input(-1).attr("element_dtype", DType::Float64).outputs()?;
        tf::multiply(stacked(op("Identity").input(&popped[0])), &popped[1])
    }),
    ("Gather", &[&[3, 2]], |op, x| op.inputs(x).input([2, 0, 2]).output()),
    ("Inv", &[&[3]], plain),
    ("LRN LRNGrad", &[&[1, 1, 2, 4]], |op, x| op.input(narrow(&x[0])).attr("depth_radius", 1).output()),
    ("MaxPoolV2", &[&[1, 3, 3, 1]], |op, x| {
        op.inputs(x).inputs([[1, 2, 2, 1], [1; 4]]).attr("padding", "SAME").output()
    }),
    ("Mod", &[&[2, 3], &[3]], plain),
    ("MulNoNan", &[&[2, 3], &[3]], plain),
    ("ParallelDynamicStitch", &[&[2], &[2]], |op, x| plain(op.inputs([[3, 0], [1, 2]]), x)),
    ("PlaceholderWithDefault", &[&[3]], |op, x| plain(op.attr("shape", [3]), x)),
    ("RaggedGather", &[&[3, 2]], |op, x| {
        second(op.input([0, 1, 3]).inputs(x).input([1, 1]).attr("OUTPUT_RAGGED_RANK", 1))
    }),
    ("RaggedTensorToSparse", &[&[3, 2]], |op, x| second(op.input([0, 1, 3]).inputs(x))),
    ("RaggedTensorToTensor", &[&[3, 2], &[2]], |op, x| {
        op.input(-1).inputs(x).input([0, 1, 3]).attr("row_partition_types", ["ROW_SPLITS"]).output()
    }),
    ("SparseAdd", &[&[3], &[1]], |op, x| {
        second(sparse(op, x).input([[2i64, 1]]).input(&x[1]).input([3i64, 2]).input(0.))
    }),
    ("SparseConcat", &[&[3], &[3]], |op, x| {
        second(op.inputs([INDICES; 2]).inputs(x).inputs([[3i64, 2]; 2]).attr("concat_dim", 1))
    }),
    ("SparseDenseCwiseAdd", &[&[3], &[2]], with_dense),
    ("SparseDenseCwiseDiv", &[&[3], &[3, 1]], with_dense),
    ("SparseDenseCwiseMul", &[&[3], &[]], with_dense),
    ("SparseFillEmptyRows", &[&[3], &[]], |op, x| second(sparse(op, x).input(&x[1]))),
    ("SparseReduceSum", &[&[3]], |op, x| sparse(op, x).input(-1).output()),
    ("SparseSlice", &[&[3]], |op, x| second(sparse(op, x).inputs([[1i64, 0], [2, 2]]))),
    ("SparseTensorDenseAdd", &[&[3], &[3, 2]], with_dense),
    ("SparseTensorDenseMatMul", &[&[3], &[4, 3]], |op, x| {
        with_dense(op.attr("adjoint_a", true).attr("adjoint_b", true), x)
    }),
    ("ReadVariableOp", &[&[3]], |_, x| (&x[0] * &x[0]).eval()),
    ("ResourceGather", &[&[3, 2]], |_, x| tf::square(x[0].sparse_read([2, 0, 2]))),
    ("ResourceGatherNd", &[&[3, 2]], |op, x| {
        // Only a read makes the tapes watch a variable.
        x[0].read_value()?;
        tf::square(op.input(x[0].handle()).input([[2, 1]]).attr("dtype", DType::Float64).output())
    }),
    ("Polygamma", &[&[3]], |op, x| op.input([0., 1., 2.]).input(tf::exp(&x[0])? + 1).output()),
    ("RGBToHSV", &[&[4, 3]], |op, x| op.input(tf::sigmoid(&x[0])).output()),
    ("Roll", &[&[2, 3]], |op, x| op.inputs(x).input(1).input(1).output()),
    ("SegmentProd", &[&[3, 2]], |op, x| op.inputs(x).input([0, 0, 2]).output()),
    ("Snapshot", &[&[3]], plain),
    ("SoftmaxCrossEntropyWithLogits", &[&[2, 3]], |op, x| {
        Ok(op.inputs(x).input([[0.2, 0.3, 0.5], [0., 1., 0.]]).outputs()?[0].clone())
    }),
    ("SparseSegmentMeanWithNumSegments", &[&[3, 2]], |op, x| segments(op, x).input(4).output()),
    ("SparseSegmentSqrtN", &[&[3, 2]], |op, x| segments(op, x).output()),
    ("SparseSegmentSqrtNWithNumSegments", &[&[3, 2]], |op, x| segments(op, x).input(4).output()),
    ("SparseSegmentSumWithNumSegments", &[&[3, 2]], |op, x| segments(op, x).input(4).output()),
    ("TensorScatterMax", &[&[3, 4], &[2, 4]], scatter),
    ("TensorScatterMin", &[&[3, 4], &[2, 4]], scatter),
    ("TensorScatterSub", &[&[3, 4], &[2, 4]], scatter),
    ("TensorStridedSliceUpdate", &[&[5], &[2]], |op, x| op.input(&x[0]).inputs([[1], [5], [2]]).input(&x[1]).output()),
    ("UnsortedSegmentMax", &[&[3, 2]], |op, x| op.inputs(x).input([1, 0, 1]).input(2).output()),
    ("UnsortedSegmentMin", &[&[3, 2]], |op, x| op.inputs(x).input([1, 0, 1]).input(2).output()),
    ("UnsortedSegmentProd", &[&[3, 2]], |op, x| op.inputs(x).input([1, 0, 1]).input(2).output()),
    ("Xlog1py", &[&[3], &[3]], |op, x| op.input(&x[0]).input(math::exp(&x[1])).output()),
];

fn plain(op: OpBuilder, x: &[Variable]) -> Result<Tensor> {
    op.inputs(x).output()
}

fn group_norm(op: OpBuilder, x: &[Variable]) -> Result<Tensor> {
    Ok(op.inputs(x.iter().map(narrow)).attr("epsilon", 0.1).outputs()?[0].clone())
}

/// The outputs and the last states of a masked sequence with dropout.
fn recurrence(op: OpBuilder, x: &[Variable]) -> Result<Tensor> {
    let (mask, dropout) = ([[true, false], [true, true], [false, true]], [[2f32, 0.], [2., 2.]]);
    let call = op.inputs(x[..2].iter().map(narrow)).input(mask).input(dropout);
    let results = call.inputs(x[2..].iter().map(narrow)).outputs()?;
    tf::concat(results[..results.len() - 1].iter().map(|result| tf::reshape(result, -1)), 0)
}

fn stacked(list: OpBuilder) -> Result<Tensor> {
    tf::square(op("TensorListStack").input(list.output()).input(-1).attr("element_dtype", DType::Float64).output())
}

fn second(op: OpBuilder) -> Result<Tensor> {
    Ok(op.outputs()?[1].clone())
}

/// All the outputs, as one vector.
fn all(op: OpBuilder) -> Result<Tensor> {
    tf::concat(op.outputs()?.iter().map(|output| tf::reshape(output, -1)), 0)
}

/// The sizes of the factors of a complex matrix, whose phases are arbitrary.
fn sizes(op: OpBuilder, x: &[Variable]) -> Result<Tensor> {
    let factors = all(op.input(tf::complex(&x[0], &x[1])))?;
    math::real(&factors * math::conj(&factors))
}

const INDICES: [[i64; 2]; 3] = [[0, 1], [2, 0], [2, 1]];

fn sparse(op: OpBuilder, x: &[Variable]) -> OpBuilder {
    op.input(INDICES).input(&x[0]).input([3i64, 2])
}

fn with_dense(op: OpBuilder, x: &[Variable]) -> Result<Tensor> {
    sparse(op, x).input(&x[1]).output()
}

fn narrow(x: impl IntoTensor) -> Result<Tensor> {
    tf::cast(x, DType::Float32)
}

fn batch_norm(op: OpBuilder, x: &[Variable]) -> Result<Tensor> {
    Ok(op.inputs(x.iter().map(narrow)).inputs([[0f32; 0]; 2]).outputs()?[0].clone())
}

fn segments(op: OpBuilder, x: &[Variable]) -> OpBuilder {
    op.inputs(x).input([2, 0, 2]).input([0, 0, 2])
}

fn scatter(op: OpBuilder, x: &[Variable]) -> Result<Tensor> {
    op.input(&x[0]).input([[2], [0]]).input(&x[1]).output()
}

pub fn written() -> Result<Vec<(&'static str, Sample)>> {
    let mut samples = Vec::new();
    for &(names, shapes, function) in ROWS {
        tf::random::set_seed(0);
        let first = names.split(' ').next().unwrap();
        // Of a few points, some lie well away from poles and corners.
        for name in names.split(' ').flat_map(|name| [name; 3]) {
            let point = shapes.iter().map(|&shape| tf::random::normal(shape, DType::Float64)).collect::<Result<_>>()?;
            samples.push((name, Sample { function: Rc::new(move |x| Ok(vec![function(op(first), x)?])), point }));
        }
    }
    Ok(samples)
}

/// TensorFlow's gradient of a projective transform is exact only where whole pixels move.
fn quarter_turn(op: OpBuilder, x: &[Variable]) -> OpBuilder {
    op.input(narrow(&x[0])).input([[0f32, -1., 2., 1., 0., 0., 0., 0.]]).input([3, 2]).attr("interpolation", "BILINEAR")
}
