"""Records TensorFlow's answers to op calls in crates/ferroflow/tests/ops/data/more.jsonl.xz."""

import base64
import json
import lzma
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

OUTPUT = Path(__file__).parent.parent / "crates/ferroflow/tests/ops/data/more.jsonl.xz"
RNG = np.random.default_rng(0)

Call = tuple[str, dict[str, Any]]


def call(op: str, **arguments: Any) -> Call:
    return op, arguments


def normal(*shape: int, dtype: str = "float32") -> Any:
    values = RNG.normal(size=shape)
    return (values + 1j * RNG.normal(size=shape) if "complex" in dtype else values).astype(dtype)


def unit(*shape: int) -> Any:
    return RNG.random(shape).astype("float32")


def longs(values: Any) -> Any:
    return np.array(values, "int64")


def matrices() -> Iterator[Call]:
    for dtype in ("float64", "complex128"):
        square, rhs = normal(2, 3, 3, dtype=dtype), normal(2, 3, 2, dtype=dtype)
        for adjoint in (False, True):
            yield call("MatrixInverse", input=square, adjoint=adjoint)
            yield call("MatrixSolve", matrix=square, rhs=rhs, adjoint=adjoint)
            yield call("MatrixTriangularSolve", matrix=square[0], rhs=rhs, adjoint=adjoint, lower=adjoint)
        yield call("Cholesky", input=square @ square.conj().swapaxes(1, 2))
    yield call("MatrixInverse", input=np.ones((2, 2)))
    yield call("Cholesky", input=-np.eye(2))
    yield call("LogMatrixDeterminant", input=np.zeros((2, 0, 0)))
    yield call("SelfAdjointEigV2", input=normal(2, 3, 3), compute_v=False)
    yield call("Svd", input=normal(2, 4, 3), compute_uv=False)
    for align in ("LEFT_RIGHT", "RIGHT_LEFT"):
        yield call("MatrixDiagPartV3", input=normal(2, 3, 4), k=[-1, 2], padding_value=9.0, align=align)
        yield call("MatrixSetDiagV3", input=normal(4, 3), diagonal=normal(3, 3), k=[-2, 0], align=align)
        yield call(
            "MatrixDiagV3", diagonal=normal(2, 2), k=[1, 2], num_rows=2, num_cols=4, padding_value=9.0, align=align
        )
    yield call("MatrixDiagPartV2", input=normal(3, 4), k=[-1, 1], padding_value=0.0)
    yield call("MatrixSetDiagV2", input=normal(3, 3), diagonal=normal(2), k=1)
    yield call("MatrixDiagV2", diagonal=normal(2), k=-1, num_rows=-1, num_cols=-1, padding_value=0.0)
    yield call("MatrixDiag", diagonal=normal(2, 3))
    yield call("MatrixDiagPart", input=normal(2, 3))
    yield call("MatrixSetDiag", input=normal(3, 2), diagonal=normal(2))
    yield call("Diag", diagonal=normal(2, 2))
    yield call("DiagPart", input=normal(3, 3))


def numbers() -> Iterator[Call]:
    yield call("Polygamma", a=np.array([[0.0], [1], [4]]), x=np.array([0.1, 2.5, 40]))
    yield call("Digamma", x=np.array([-3.3, -0.5, 1e-3, 1, 200]))
    yield call("Lgamma", x=np.array([-3.3, 0.5, 7]))
    for op in ("BitwiseOr", "BitwiseXor", "LeftShift", "RightShift"):
        yield call(op, x=np.array([[-77], [100]], "int8"), y=np.array([-1, 0, 3, 9], "int8"))
    yield call("Invert", x=np.array([0, 5], "uint16"))
    yield call("PopulationCount", x=[-1, 6])
    key = {"key": np.array([7], "uint64"), "counter": np.array([2**64 - 1, 3], "uint64"), "alg": 1}
    for dtype in (tf.float16, tf.float32, tf.float64):
        for name in ("RandomUniform", "RandomNormal", "TruncatedNormal"):
            yield call(f"Stateless{name}", shape=[11], seed=[-1, 2], dtype=dtype)
    yield call("StatelessRandomUniformInt", shape=[5], seed=[1, 2], minval=longs(-9), maxval=longs(2**40))
    yield call("StatelessRandomUniformFullIntV2", shape=[5], dtype=tf.int64, **key)
    yield call("StatelessShuffle", value=np.arange(9), **key)
    yield call("StatelessMultinomial", logits=normal(1, 4), num_samples=9, seed=[1, 2])


def signals() -> Iterator[Call]:
    for length in (5, 8):
        yield call("RFFT", input=normal(2, length), fft_length=[length])
        yield call("IRFFT", input=normal(2, length // 2 + 1, dtype="complex64"), fft_length=[length])
        yield call("RFFT2D", input=normal(2, 3, length), fft_length=[3, length])
        yield call("IRFFT2D", input=np.fft.rfft2(normal(3, length)).astype("complex64"), fft_length=[3, length])
    yield call("RFFT3D", input=normal(2, 3, 4), fft_length=[2, 3, 4])
    yield call("IRFFT3D", input=np.fft.rfftn(normal(2, 3, 4)).astype("complex64"), fft_length=[2, 3, 4])
    yield call("AudioSpectrogram", input=normal(30, 2), window_size=12, stride=5)
    yield call("Mfcc", spectrogram=unit(1, 2, 129), sample_rate=16000)
    sound = tf.audio.encode_wav(unit(3, 2), 8000).numpy()
    yield call("DecodeWav", contents=sound, desired_channels=3, desired_samples=5)
    yield call("DecodeWav", contents=sound[:-3])


def images() -> Iterator[Call]:
    batch = unit(2, 5, 6, 2)
    for kernel in ("lanczos1", "lanczos3", "lanczos5", "gaussian", "box", "triangle", "keyscubic", "mitchellcubic"):
        place = {"size": [4, 9], "scale": [0.6, 1.5], "translation": [0.3, -1.0]}
        yield call("ScaleAndTranslate", images=batch, kernel_type=kernel, antialias=kernel != "lanczos1", **place)
    yield call("ResizeArea", images=batch, size=[3, 8], align_corners=True)
    for mode in ("CONSTANT", "REFLECT", "WRAP", "NEAREST"):
        for interpolation in ("NEAREST", "BILINEAR"):
            warp = {"transforms": [[1.7, -2.1, 0.33, 2.3, 1.9, -7.77, 0.01, 0.02]], "fill_value": 0.5}
            style = {"interpolation": interpolation, "fill_mode": mode}
            yield call("ImageProjectiveTransformV3", images=batch, output_shape=[8, 9], **warp, **style)
    for padding in ("SAME", "VALID"):
        window = {"ksizes": [1, 2, 3, 1], "strides": [1, 2, 1, 1], "rates": [1, 1, 2, 1]}
        yield call("ExtractImagePatches", images=batch, padding=padding, **window)
    crops = {"boxes": [[-0.2, 0.1, 0.9, 1.3], [0.8, 0.7, 0.1, 0.25]], "box_ind": [1, 0]}
    yield call("CropAndResize", image=batch, crop_size=[1, 4], extrapolation_value=7.0, **crops)
    yield call("CropAndResize", image=batch, crop_size=[3, 3], **crops)
    for op in ("ExtractGlimpse", "ExtractGlimpseV2"):
        for centered in (False, True):
            flags = {"centered": centered, "normalized": not centered, "uniform_noise": False, "noise": "zero"}
            yield call(op, input=batch, size=[3, 4], offsets=[[0.1, 0.9], [-0.7, 0.4]], **flags)
    yield call("DrawBoundingBoxes", images=unit(1, 6, 6, 3), boxes=[[[0.2, -0.5, 0.7, 0.8], [0.4, 0.4, 1.5, 1.0]]])
    best = {"scores": unit(12), "max_output_size": 10}
    yield call("NonMaxSuppression", boxes=unit(12, 4), iou_threshold=0.1, **best)
    yield call("NonMaxSuppressionV2", boxes=unit(12, 4), iou_threshold=0.1, **best)
    limits = {"iou_threshold": 0.2, "score_threshold": 0.3}
    yield call("NonMaxSuppressionV4", boxes=unit(12, 4), pad_to_max_output_size=True, **limits, **best)
    yield call("NonMaxSuppressionV5", boxes=unit(12, 4), soft_nms_sigma=0.05, **limits, **best)
    yield call("NonMaxSuppressionWithOverlaps", overlaps=unit(12, 12), overlap_threshold=0.7, score_threshold=0, **best)
    sizes = {"max_output_size_per_class": 2, "max_total_size": 9, "pad_per_class": True}
    yield call("CombinedNonMaxSuppression", boxes=normal(2, 6, 3, 4), scores=unit(2, 6, 3), **sizes, **limits)
    for given in (1, 2, 3, 4):
        png = tf.io.encode_png(RNG.integers(256, size=(2, 3, given), dtype="uint8")).numpy()
        yield call("DecodePng", contents=png, channels=3)
    yield call("DecodePng", contents=png[:40])
    yield call("DecodeImage", contents=tf.io.encode_png(np.array([[[513], [65535]]], "uint16")).numpy())


def texts() -> Iterator[Call]:
    words = ["", " a,b,, c ", "wörld", b"\xe6\x97", "a\x01"]
    for skip_empty in (False, True):
        yield call("StringSplit", input=words, delimiter=", ", skip_empty=skip_empty)
    yield call("StringSplitV2", input=[*words, "x "], sep="", maxsplit=1)
    yield call("UnicodeDecodeWithOffsets", input=words, input_encoding="UTF-8", replace_control_characters=True)
    yield call("UnicodeTranscode", input=words, input_encoding="UTF-8", output_encoding="UTF-32-BE", errors="ignore")
    yield call("Substr", input=["wörld", "ab"], pos=[[1], [-2]], len=[[-1], [1]])
    yield call("AsString", input=[0.5, np.nan, -np.inf], width=6, precision=1, fill="0")
    yield call("AsString", input=np.array([1 + 2.5j], "complex64"))
    yield call("StringToNumber", string_tensor=["1e-3", "-inf", "+2 ", ".5"])
    pads = {"separator": "|", "left_pad": "<", "right_pad": ">", "preserve_short_sequences": True}
    for pad_width in (-1, 0, 1):
        rows = {"data": list("abcd"), "data_splits": [0, 1, 1, 4]}
        yield call("StringNGrams", ngram_widths=[2, 4], pad_width=pad_width, **rows, **pads)


def sparse() -> Iterator[Call]:
    indices, values, shape = longs([[0, 1], [2, 0], [2, 3]]), normal(3), longs([4, 4])
    yield call("SparseSlice", indices=indices, values=values, shape=shape, start=longs([1, 0]), size=longs([9, 2]))
    yield call("SparseFillEmptyRows", indices=indices[::-1], values=values, dense_shape=shape, default_value=1.0)
    yield call("SparseReduceSum", input_indices=indices, input_values=values, input_shape=shape, reduction_axes=[-1])
    yield call("SparseDenseCwiseDiv", sp_indices=indices, sp_values=values, sp_shape=shape, dense=normal(4, 1))
    operands = {"a_indices": indices, "a_values": normal(3, dtype="complex64"), "a_shape": shape}
    yield call("SparseTensorDenseMatMul", b=normal(2, 4, dtype="complex64"), adjoint_b=True, **operands)
    yield call("Bucketize", input=[np.nan, -1, 0.5, 9], boundaries=[0.5, 0.5, 2])
    splits = [longs([0, 2, 3]), longs([0, 1, 1, 3])]
    rows = {"params_nested_splits": splits, "params_dense_values": normal(3, 2)}
    yield call("RaggedGather", indices=[[1, 0], [0, 0]], OUTPUT_RAGGED_RANK=3, **rows)
    yield call("RaggedTensorToSparse", rt_nested_splits=splits, rt_dense_values=normal(3, 2))
    partitions = {"row_partition_tensors": splits, "row_partition_types": ["ROW_SPLITS"] * 2}
    yield call("RaggedTensorToTensor", shape=[3, 1, -1, 2], values=normal(3, 2), default_value=normal(2), **partitions)


def encode(value: Any) -> dict[str, Any]:
    array = np.asarray(value, object if isinstance(value, bytes) else None)
    if array.dtype == object:
        return {"dtype": "string", "shape": array.shape, "data": [base64.b64encode(s).decode() for s in array.flat]}
    return {"dtype": array.dtype.name, "shape": array.shape, "data": base64.b64encode(array.tobytes()).decode()}


def attribute(node: Any, declared: Any) -> dict[str, Any]:
    def plain(item: Any) -> Any:
        return item.decode() if isinstance(item, bytes) else item.name if isinstance(item, tf.DType) else item

    value = node.get_attr(declared.name)
    if isinstance(value, list):
        return {declared.type.removeprefix("list(").replace(")", "s"): [plain(item) for item in value]}
    return {declared.type: plain(value)}


def is_continuous(tensor: Any) -> bool:
    return bool(tensor.dtype.is_floating or tensor.dtype.is_complex)


# TensorFlow has no gradient for these, or one that only approximates the true one.
WITHOUT_GRADIENTS = {"ImageProjectiveTransformV3", "Polygamma", "RFFT3D", "IRFFT3D"}
# Outputs that TensorFlow leaves unspecified in the calls above.
UNSPECIFIED = {"Svd": (1, 2), "SelfAdjointEigV2": (1,)}


def record(op: str, arguments: dict[str, Any]) -> dict[str, Any]:
    with tf.Graph().as_default() as graph, tf.compat.v1.Session() as session:
        getattr(tf.raw_ops, op)(**arguments)
        node = graph.get_operations()[-1]
        attrs = {declared.name: attribute(node, declared) for declared in node.op_def.attr}
        case: dict[str, Any] = {"op": op, "attrs": attrs, "inputs": list(map(encode, session.run(list(node.inputs))))}
        try:
            outputs = session.run(node.outputs)
        except (tf.errors.InvalidArgumentError, tf.errors.OutOfRangeError) as refusal:
            return case | {"error": type(refusal).__name__}
        kept = [i for i in range(len(outputs)) if i not in UNSPECIFIED.get(op, ())]
        case["outputs"] = [encode(output) if i in kept else None for i, output in enumerate(outputs)]
        seeds = {
            i: normal(*outputs[i].shape, dtype=outputs[i].dtype.name) for i in kept if is_continuous(node.outputs[i])
        }
        if op in WITHOUT_GRADIENTS or not seeds:
            return case
        try:
            found = tf.gradients([node.outputs[i] for i in seeds], list(node.inputs), list(seeds.values()))
        except LookupError:
            return case
        dense = [None if gradient is None else session.run(tf.convert_to_tensor(gradient)) for gradient in found]
        case["cotangents"] = [encode(seeds[i]) if i in seeds else None for i in range(len(outputs))]
        return case | {"gradients": [None if gradient is None else encode(gradient) for gradient in dense]}


def main() -> None:
    calls = [item for family in (matrices, numbers, signals, images, texts, sparse) for item in family()]
    lines = [json.dumps({"id": f"more-{i}"} | record(*item)) + "\n" for i, item in enumerate(calls)]
    OUTPUT.write_bytes(lzma.compress("".join(lines).encode()))


if __name__ == "__main__":
    main()
