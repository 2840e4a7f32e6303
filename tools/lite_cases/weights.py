"""Weights that are sparse, packed, shuffled or quantised in blocks."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .models import RNG, Case, Graph, Operator, Tensor, case, constant, floats, given, noise, table

DENSE = table("FullyConnectedOptions")


def sparse(dense: Any, block: Sequence[int], order: Sequence[int], index_type: str = "Int32") -> Tensor:
    """Cuts the axes whose `block` is above 1, walks the others in `order`, and compresses the last of those."""
    cut = [axis for axis, size in enumerate(block) if size > 1]
    halves = dense.reshape([part for size, inner in zip(dense.shape, block) for part in (size // inner, inner)])
    walked = halves.transpose([2 * axis for axis in order] + [2 * axis + 1 for axis in range(dense.ndim)])
    rows = walked.reshape(-1, walked.shape[dense.ndim - 1], np.prod(block))
    is_kept = rows.any(-1)
    kind = ["Int32", "Uint16", "Uint8"].index(index_type) + 1
    compressed = table(
        "DimensionMetadata",
        format=1,
        arraySegmentsType=kind,
        arraySegments=table(f"{index_type}Vector", values=[0, *is_kept.sum(1).cumsum()]),
        arrayIndicesType=kind,
        arrayIndices=table(f"{index_type}Vector", values=list(is_kept.nonzero()[1])),
    )
    outer = [table("DimensionMetadata", denseSize=size) for size in walked.shape[: dense.ndim - 1]]
    inner = [table("DimensionMetadata", denseSize=block[axis]) for axis in cut]
    traversal = [*order, *range(dense.ndim, dense.ndim + len(cut))]
    layout = table(
        "SparsityParameters", traversalOrder=traversal, blockMap=cut, dimMetadata=[*outer, compressed, *inner]
    )
    return Tensor(dense.dtype.name, dense.shape, data=rows[is_kept].tobytes(), fields={"sparsity": layout})


def pruned(shape: Sequence[int], block: Sequence[int]) -> Any:
    is_kept = RNG.random([size // inner for size, inner in zip(shape, block)]) < 0.5
    return noise(*shape) * np.kron(is_kept, np.ones(block)).astype("float32")


def sparse_weights() -> Iterator[Case]:
    for name, dtype, shape, block, order, index_type in [
        ("rows", "float32", [3, 5], [1, 1], [0, 1], "Int32"),
        ("columns", "float32", [3, 5], [1, 1], [1, 0], "Uint16"),
        ("blocks", "float16", [4, 6], [2, 3], [0, 1], "Uint8"),
        ("filter", "int8", [4, 1, 2, 4], [2, 1, 1, 1], [0, 1, 2, 3], "Uint8"),
    ]:
        stored = sparse((pruned(shape, block) * 16).astype(dtype), block, order, index_type)
        yield case(f"densify_{name}", Operator("DENSIFY", [stored], [Tensor(dtype, shape)]))
    vast = np.zeros((4, 70_000), "float32")
    vast[2, 9] = 1
    yield case("densify_vast", Operator("DENSIFY", [sparse(vast, [1, 1], [0, 1])], [floats(*vast.shape)]), calls=[])
    for width in (1, 4):
        inputs = [given(noise(2, 8)), sparse(pruned([3, 8], [1, width]), [1, width], [0, 1]), constant(noise(3))]
        yield case(f"sparse_dense_{width}", Operator("FULLY_CONNECTED", inputs, options=DENSE, version=8))


def packed(bits: int, *shape: int) -> Tensor:
    numbers = RNG.integers(1 - 2 ** (bits - 1), 2 ** (bits - 1), shape).ravel() % 2**bits
    per_byte = np.pad(numbers, (0, -len(numbers) % (8 // bits))).reshape(-1, 8 // bits)
    return Tensor(f"int{bits}", shape, data=np.uint8((per_byte << np.arange(0, 8, bits)).sum(1)).tobytes())


def packed_weights() -> Iterator[Case]:
    for bits in (4, 2):
        yield case(f"dequantize_int{bits}", Operator("DEQUANTIZE", [packed(bits, 3, 3).quantized(0.25)], version=7))
    scales = [0.5, 0.25, 0.125]
    inputs = [given([2, 0]), packed(4, 3, 4).quantized(scales)]
    yield case("embedding_int4", Operator("EMBEDDING_LOOKUP", inputs, version=4))
    inputs = [given(noise(2, 16)), packed(4, 3, 16).quantized(scales), constant(noise(3))]
    yield case("dense_int4", Operator("FULLY_CONNECTED", inputs, options=DENSE, version=12), tolerance=0.05)

    small = Tensor("int4", [6]).quantized(0.125, 1)
    there = Operator("QUANTIZE", [given([-3, -0.51, 0.1, 0.3, 0.74, 3])], [small], version=4)
    yield case("quantize_int4", there, Operator("DEQUANTIZE", [small], version=6))

    blocked = packed(4, 3, 64)
    blocked.blocks = (constant(RNG.integers(1, 8, (3, 2)) / 64, "float16"), 32)
    yield case("embedding_blocks", Operator("EMBEDDING_LOOKUP", [given([2, 1]), blocked], version=5))
    product = Operator("FULLY_CONNECTED", [given(noise(2, 64)), blocked, None], [floats(2, 3)], DENSE, version=13)
    yield case("dense_blocks", product, tolerance=0.03, needs_xnnpack=True)

    inputs = [
        given(RNG.integers(0, 256, (4, 32)), "uint8").quantized(1 / 128, 128),
        constant(RNG.integers(1, 256, (8, 32)), "uint8").quantized(1 / 512, 128),
        constant(RNG.integers(-999, 999, 8), "int32").quantized(1 / 65536),
    ]
    result, workspace = Tensor("int16").quantized(1 / 4096), Tensor("uint8", [4, 32])
    shuffled = Operator("FULLY_CONNECTED", inputs, [result, workspace], table("FullyConnectedOptions", weightsFormat=1))
    yield case("dense_shuffled", Graph(shuffled, outputs=[result]), tolerance=1)


def cases() -> Iterator[Case]:
    yield from sparse_weights()
    yield from packed_weights()
