//! How many of TensorFlow's public CPU ops run natively, and why each of the others does not.

use std::collections::BTreeSet;

use ferroflow::internal::{is_lowered, op_summaries};

/// A reason, and the ops that it covers. A `*` stands for any text, and an op belongs to the first group that has it.
const GROUPS: &[(&str, &str)] = &[
    (
        "Input pipelines inside a graph. `tf::data` builds them in Rust",
        "*Dataset* *Iterator* *MemoryCache *SeedGenerator *StatsAggregator* *ThreadPoolHandle *ompressElement
        ComputeBatchSize DistributedSave DummyIterationCounter GetElementAtIndex GetOptions MapDefun WindowOp",
    ),
    (
        "Version 1's queues, readers, staging areas, accumulators and session handles, which coordinate its threads",
        "*Queue* *Reader* RecordInput Barrier* *Accumulator* Map* OrderedMap* Stage* Unstage Batch Unbatch* *Mutex*
        *SessionHandle* *SessionTensor *TensorsMap *CountUpTo *TemporaryVariable",
    ),
    ("Messages between devices and hosts", "Collective* Send Recv RemoteCall SyncDevice DeviceIndex CheckPinned Copy*"),
    (
        "Arithmetic on TensorFlow's quantised dtypes. Quantised models are deployed as `.tflite` files, which do run",
        "Quantize* Dequantize Requanti* Uniform*uantize*",
    ),
    ("Summaries and debugging. `tf::summary` writes the same event files", "*Summary* ImportEvent Debug* Abort Fact"),
    ("Calls into Python", "*PyFunc*"),
    (
        "Files and checkpoints. Loading reads a model's own, and `tf::train` and `tf::io` write them",
        "Save* Restore* Sharded* MergeV2Checkpoints MatchingFiles ImmutableConst FileSystemSetConfiguration
        LoadAndRemapMatrix GenerateVocabRemapping",
    ),
    (
        "Old versions that TensorFlow has replaced",
        "BatchCholesky* BatchMatrix* BatchSelfAdjointEig* BatchSvd SelfAdjointEig AdjustContrast PlaceholderV2
        RandomCrop SampleDistortedBoundingBox Stack* TensorArray* TensorListConcat For RefSelect ParallelConcat
        Conv3DBackpropFilter Conv3DBackpropInput RngSkip",
    ),
    (
        "Parts of TensorFlow's own gradients. Ferroflow differentiates the forward ops by its own rules",
        "*Grad *GradV2 CropAndResizeGrad* SymbolicGradient",
    ),
    ("Training of linear and clustering estimators", "Sdca* KMC2* Kmeans* NearestNeighbors"),
    ("Not written yet: sparse matrices in CSR form", "*CSRSparseMatrix* SparseMatrix*"),
    ("Not written yet: special functions", "Bessel* Dawsn Expint Fresnel* Spence Zeta"),
    (
        "Not written yet: matrix functions",
        "BandedTriangularSolve MatrixExponential MatrixLogarithm MatrixSquareRoot Tridiagonal*",
    ),
    (
        "Not written yet: random numbers",
        "Stateful* Stateless* NonDeterministicInts ParameterizedTruncatedNormal
        RandomIndexShuffle SobolSample",
    ),
    (
        "Not written yet: others",
        "CompositeTensorVariant* Conv DataFormat*
        DecodeJSONExample DecodeJxl DecodeProtoV2 EncodeProto DestroyResourceOp *TensorMap*
        IsotonicRegression MutableDenseHashTable TensorListPushBackBatch",
    ),
];

fn matches(pattern: &str, name: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == name };
    name.strip_prefix(start).is_some_and(|tail| (0..=tail.len()).any(|skipped| matches(rest, &tail[skipped..])))
}

/// The section of the docs. It fails if an op that does not run is in no group.
pub fn section() -> String {
    let registered: BTreeSet<_> = op_summaries().into_iter().map(|op| op.name).collect();
    let all: Vec<_> = include_str!("data/cpu_ops.txt").lines().collect();
    let (native, mut rest): (Vec<&str>, Vec<&str>) =
        all.iter().partition(|op| registered.contains(*op) || is_lowered(op));
    let only_in_files: Vec<_> = native.iter().copied().filter(|op| !registered.contains(op)).collect();
    let mut text = format!(
        "## Coverage\n\nOf TensorFlow 2.21's {} public ops that have a CPU kernel, {} run natively ({}%). The others:\n\n",
        all.len(),
        native.len(),
        100 * native.len() / all.len()
    );
    text += "| Reason | Count | Ops |\n|---|---|---|\n";
    for (reason, patterns) in GROUPS {
        let belongs = |op: &mut &str| patterns.split_whitespace().any(|pattern| matches(pattern, op));
        let members: Vec<_> = rest.extract_if(.., belongs).collect();
        assert!(!members.is_empty(), "no op is left for the reason {reason:?}");
        text += &format!("| {reason} | {} | {} |\n", members.len(), members.join(", "));
    }
    assert!(rest.is_empty(), "these ops do not run, and are in no group: {rest:?}");
    text + &format!(
        "\nThese run in loaded models, but not through `raw_ops::op`: {}.\n\n## The ops\n\n",
        only_in_files.join(", ")
    )
}
