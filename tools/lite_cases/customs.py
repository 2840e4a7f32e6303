"""The custom operators of LiteRT and MediaPipe.

LiteRT runs MediaPipe's layers through XNNPACK. It has no kernels for the operators on landmarks, so their outputs are
worked out here, point by point, from MediaPipe's definitions.
"""

from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from flatbuffers import flexbuffers

from .models import RNG, Case, Graph, Operator, Tensor, case, constant, floats, given, noise

SAME, VALID = 1, 2
TEXT_MODELS = Path(__file__).parents[2] / "crates/ferroflow/tests/api/text"
# What `TextEmbedder` of MediaPipe 0.10.21 gives for the models of `sentences`.
EMBEDDINGS: dict[str, list[float]] = {
    "ngrams": [
        *(65, 53, 151, 419, 419, 419, 419, 779, 419, 560, 358, 419, 419, 257),
        *(65, 6, 42, 66, 23, 65, 55, 44, 6, 77, 43, 68, 51, 23),
    ],
    "ngrams_cut": [214, 442, 394, 689, 257],
    "kmeans": [18, 25, 34, 45, 58, 73],
    "sentence_pieces": [0, 20, 17, 16, 40, 5, 1, *[-1] * 9],
}


def named(**options: Any) -> bytes:
    return bytes(flexbuffers.Dumps(options))


def struct(*numbers: int) -> bytes:
    return bytes(np.array(numbers, "int32").tobytes())


def detections() -> Iterator[Case]:
    anchors = np.float32([[y, x, 0.5, 0.4] for y, x in product((0.3, 0.4, 0.8), (0.3, 0.4, 0.7, 0.75))])
    scales = {"y_scale": 10.0, "x_scale": 9.0, "h_scale": 5.0, "w_scale": 4.0}
    shared = {"num_classes": 3, "max_detections": 4, "nms_score_threshold": 0.2, "nms_iou_threshold": 0.4, **scales}
    by_class = {"use_regular_nms": True, "detections_per_class": 2}
    for name, columns, width, settings in [
        ("fast", 4, 4, {}),
        ("two_classes", 3, 6, {"max_classes_per_detection": 2}),
        ("regular", 4, 4, by_class),
        ("few", 3, 4, by_class | {"max_detections": 9}),
    ]:
        scores = RNG.permutation(12 * columns).reshape(1, 12, columns) / np.float32(64)
        inputs = [given(noise(1, 12, width)), given(scores, "float32"), constant(anchors)]
        options = named(**{"max_classes_per_detection": 1} | shared | settings)
        step = Operator("TFLite_Detection_PostProcess", inputs, [floats() for _ in range(4)], options)
        yield case(f"detection_{name}", step)
    inputs = [
        given(RNG.integers(0, 256, (1, 12, 4)), "uint8").quantized(1 / 64, 120),
        given(RNG.integers(0, 8, (1, 12, 4)), "uint8").quantized(1 / 8),
        constant(anchors * 200, "uint8").quantized(1 / 200),
    ]
    options = named(max_classes_per_detection=1, **shared)
    yield case(
        "detection_uint8", Operator("TFLite_Detection_PostProcess", inputs, [floats() for _ in range(4)], options)
    )


def registered_by_default() -> Iterator[Case]:
    power = floats()
    window = named(window_size=24, stride=16, magnitude_squared=True)
    bands = {"upper_frequency_limit": 3000.5, "lower_frequency_limit": 90.9}
    counts = {"filterbank_channel_count": 5, "dct_coefficient_count": 3}
    spectrogram = Operator("AudioSpectrogram", [given(noise(60, 2))], [power], window)
    cepstrum = Operator("Mfcc", [power, given([8000])], options=named(**bands, **counts))
    yield case("audio", Graph(spectrogram, cepstrum, outputs=[power, *cepstrum.outputs]))

    steps = given([3, -8, 100], "int8").quantized(0.1, 2)
    options = named(tolerance=2.0, log_if_failed=True)
    yield case("verify", Operator("NumericVerify", [steps, given([0.12, -1.01, 9.75])], options=options))
    yield case(
        "refused_verify", Operator("NumericVerify", [steps, given([0.12, -1.01, 9.5])], options=options), calls=[]
    )

    options = named(hadamard_size=8, random_binary_vector=[1] * 8)
    yield case("hadamard", Operator("aeq.hadamard_rotation", [given(noise(2, 16))], [floats(2, 16)], options))
    options = named(hadamard_size=4, random_binary_vector=[1, -1, -1, 1])
    yield case("hadamard_signs", Operator("aeq.hadamard_rotation", [given(noise(2, 3, 8))], [floats(2, 3, 8)], options))


def layers() -> Iterator[Case]:
    for name, padding, strides, window, size in [
        ("doubling", SAME, (2, 2), (2, 2), (8, 6)),
        ("overlapping", SAME, (2, 1), (4, 3), (8, 3)),
        ("valid", VALID, (1, 2), (2, 3), (5, 7)),
    ]:
        inputs = [given(noise(1, 4, 3, 3)), constant(noise(2, *window, 3)), constant(noise(2))]
        options = struct(padding, *strides[::-1])
        layer = Operator("Convolution2DTransposeBias", inputs, [floats(1, *size, 2)], options)
        yield case(f"transpose_bias_{name}", layer, needs_xnnpack=True)

    # XNNPACK keeps the positions in a form of its own, so they are not among the outputs.
    x = given(RNG.permutation(48).reshape(1, 4, 6, 2) - 30, "float32")
    greatest, positions, pool = floats(1, 2, 2, 2), floats(1, 2, 2, 2), (3, 2, 3, 2, 0, 0, 0, 0, 0)
    pooling = Operator("MaxPoolingWithArgmax2D", [x], [greatest, positions], struct(SAME, *pool))
    unpooling = Operator("MaxUnpooling2D", [greatest, positions], [floats(1, 4, 6, 2)], struct(VALID, *pool))
    yield case("unpooling", Graph(pooling, unpooling, outputs=[greatest, *unpooling.outputs]), needs_xnnpack=True)

    x = given([[[[-1.0], [-4.0], [-2.0]], [[-3.0], [7.0], [-5.0]], [[-6.0], [-8.0], [-9.0]]]])
    pooling = Operator("MaxPoolingWithArgmax2D", [x], [floats(), floats()], struct(SAME, 2, 2, 2, 2, 3, 0, 0, 0, 0))
    outputs = [np.float32(values).reshape(1, 2, 2, 1) for values in ([6, 0, 0, 0], [3.1, 0.1, 0.1, 0.1])]
    yield case("pooling_positions", pooling, calls=[outputs])


def interpolated(image: Any, x: float, y: float) -> Any:
    height, width = image.shape[:2]
    weights = np.outer(*(np.maximum(1 - abs(np.arange(size) - at), 0) for size, at in ((height, y), (width, x))))
    return np.tensordot(weights, image, 2)


def crop_matrix(points: Any, ends: Any, angle: float, scales: Any, size: Any) -> Any:
    def matrix(linear: Any = ((1, 0), (0, 1)), shift: Any = (0, 0)) -> Any:
        whole = np.eye(4)
        whole[:2, :2], whole[:2, 3] = linear, shift
        return whole

    turn = angle - np.arctan2(*(ends[1] - ends[0])[::-1])
    rotation = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
    least, greatest = (points @ rotation.T).min(0), (points @ rotation.T).max(0)
    placed = matrix(shift=rotation.T @ (least + greatest) / 2) @ matrix(rotation.T)
    return placed @ matrix(np.diag(scales * (greatest - least) / size)) @ matrix(shift=-size / 2)


def landmarks() -> Iterator[Case]:
    image, coarse, fine = noise(1, 6, 7, 2), noise(1, 6, 3) * 2 + 3, noise(1, 4, 3) + 2
    subset, size = [0, 2, 3, 5, 4], {"output_width": 5, "output_height": 4}
    want = crop_matrix(coarse[0, subset, :2], coarse[0, [1, 4], :2], 0.3, np.array([1.5, 1.25]), np.array([5, 4]))
    sources = [(want @ [x + 0.5, y + 0.5, 0, 1])[:2] - 0.5 for y, x in product(range(4), range(5))]
    crop = [interpolated(image[0], x, y) * (0 <= x <= 6 and 0 <= y <= 5) for x, y in sources]
    moved = [(want @ [*point, 1])[:3] for point in fine[0]]

    matrix = floats()
    ends = {"left_rotation_idx": 1, "right_rotation_idx": 4, "target_rotation_radians": 0.3}
    options = named(subset_idxs=subset, scale_x=1.5, scale_y=1.25, **ends, **size)
    operators = [
        Operator("Landmarks2TransformMatrix", [given(coarse)], [matrix], options, 2),
        Operator("TransformTensorBilinear", [given(image), matrix], options=named(**size), version=2),
        Operator("TransformLandmarks", [given(fine), matrix], options=b"", version=2),
    ]
    outputs = [np.float32([want]), np.float32(crop).reshape(1, 4, 5, 2), np.float32([moved])]
    graph = Graph(*operators, outputs=[operator.outputs[0] for operator in operators])
    yield case("landmarks", graph, calls=[outputs])

    images, warps = noise(2, 3, 4, 2), noise(2, 3, 4, 2) * 3 + 1
    sampled = [[interpolated(image, x, y) for x, y in warp.reshape(-1, 2)] for image, warp in zip(images, warps)]
    resampler = Operator("Resampler", [given(images), given(warps)], options=b"")
    yield case("resampler", resampler, calls=[[np.float32(sampled).reshape(images.shape)]])


def sentences() -> Iterator[Case]:
    """Each model has a string as its input and a row of floats as its output, so MediaPipe's `TextEmbedder` runs it."""

    def as_row(name: str, sentence: str, numbers: Tensor, *operators: Operator) -> Case:
        cast = floats()
        flatten = Operator("RESHAPE", [cast, constant([1, -1])], [floats(1, len(EMBEDDINGS[name]))])
        operators = (*operators, Operator("CAST", [numbers], [cast]), flatten)
        operators[0].inputs = [tensor or given([sentence.encode()]) for tensor in operators[0].inputs]
        return case(name, Graph(*operators, outputs=flatten.outputs), calls=[[np.float32([EMBEDDINGS[name]])]])

    def hashing(hashes: Tensor, lengths: list[int], sizes: list[int], **others: Any) -> Operator:
        options = flexbuffers.Builder()
        with options.Map():
            options.UInt("seed", 2**63 + 5)
            options.TypedVectorFromElements("ngram_lengths", lengths)
            options.TypedVectorFromElements("vocab_sizes", sizes)
            for key, value in others.items():
                options.Add(key, value)
        return Operator("NGramHash", [None], [hashes], bytes(options.Finish()))

    hashes = Tensor("int32")
    yield as_row("ngrams", "Él, 2 कि日İ!", hashes, hashing(hashes, [1, 9], [1000, 77]))
    cased = hashing(hashes, [2], [1000], max_splits=5, lowercase_input=False)
    yield as_row("ngrams_cut", "AbCdEf", hashes, cased)

    tokens, row, mean = Tensor("int32"), Tensor("int32"), floats()
    table = constant(np.arange(12).reshape(6, 2) * 3 % 4, "uint8")
    lookup = Operator("KmeansEmbeddingLookup", [tokens, table, constant(np.arange(12).reshape(4, 3) ** 2, "float32")])
    lookup.outputs, lookup.options = [mean], b""
    flatten = Operator("RESHAPE", [hashes, constant([1, -1])], [row])
    with_zeros = Operator("SUB", [row, constant([1])], [tokens])
    yield as_row("kmeans", "some more words", mean, hashing(hashes, [2], [6]), flatten, with_zeros, lookup)

    ids, splits, padded = Tensor("int32"), Tensor("int32"), Tensor("int32")
    settings = [constant(value) for value in (0, 1.0, True, False, True)]
    encoder = constant(np.fromfile(TEXT_MODELS / "fast_encoder.bin", "uint8"))
    tokenize = Operator("TFSentencepieceTokenizeOp", [encoder, None, *settings], [ids, splits], b"")
    options = flexbuffers.Builder()
    with options.Map():
        options.TypedVectorFromElements("row_partition_types", ["ROW_SPLITS"])
    parts = [constant([1, 16]), ids, constant(-1), splits]
    pad = Operator("RaggedTensorToTensor", parts, [padded], bytes(options.Finish()))
    yield as_row("sentence_pieces", "The ﬁne foxes!", padded, tokenize, pad)


def cases() -> Iterator[Case]:
    for family in (detections, registered_by_default, layers, landmarks, sentences):
        yield from family()
