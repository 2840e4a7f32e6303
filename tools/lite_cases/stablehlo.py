"""The operators that come from StableHLO."""

from collections.abc import Iterator

from .models import Case, Graph, Operator, Tensor, case, constant, given, noise, table


def body(name: str | None, dtype: str = "float32") -> Graph:
    """A function of two scalars. Without an operator it returns the second."""
    inputs = [Tensor(dtype), Tensor(dtype)]
    if name is None:
        return Graph(inputs=inputs, outputs=inputs[1:])
    return Graph(Operator(name, inputs, [Tensor(dtype)]), inputs=inputs)


def elementwise() -> Iterator[Case]:
    pair = [given(noise(2, 3)), given(noise(2, 3))]
    names = ("ADD", "MULTIPLY", "MAXIMUM", "MINIMUM")
    yield case("stablehlo_floats", *(Operator(f"STABLEHLO_{name}", pair) for name in names))
    pair = [given([5, -3, 12]), given([1, 4, 9])]
    names = ("ADD", "MULTIPLY", "AND", "SHIFT_LEFT")
    yield case("stablehlo_integers", *(Operator(f"STABLEHLO_{name}", pair, [Tensor("int32")]) for name in names))
    pair = [given([True, True, False]), given([True, False, False])]
    yield case("stablehlo_bools", Operator("STABLEHLO_AND", pair, [Tensor("bool")]))


def layout() -> Iterator[Case]:
    x = given(noise(3, 4))
    options = table("StablehloPadOptions", edgePaddingLow=[1, -1], edgePaddingHigh=[-2, 2], interiorPadding=[2, 0])
    yield case("stablehlo_pad", Operator("STABLEHLO_PAD", [x, given(9.0)], options=options))
    yield case("dilate", Operator("DILATE", [x, given([2, 3]), given(9.0)]))

    x = given(noise(3, 4, 2))
    indices = given([[[0, 0], [1, 0], [2, 1]], [[0, 1], [1, 1], [9, 2]]], "int64")
    axes = {"offsetDims": [2, 3], "collapsedSliceDims": [0], "startIndexMap": [1, 0], "indexVectorDim": 2}
    options = table("StablehloGatherOptions", sliceSizes=[1, 2, 2], **axes)
    yield case(
        "stablehlo_gather", Operator("STABLEHLO_GATHER", [x, indices], [Tensor("float32", [2, 3, 2, 2])], options)
    )

    inputs = [x, given([[0, 2], [1, 0], [2, 1], [1, 1]], "int64"), given(noise(4, 2, 2))]
    axes = {"updateWindowDims": [1, 2], "insertedWindowDims": [0], "scatterDimsToOperandDims": [1, 0]}
    options = table("StablehloScatterOptions", indexVectorDim=1, updateComputationSubgraphIndex=1, **axes)
    for name in (None, "STABLEHLO_ADD", "STABLEHLO_MULTIPLY", "STABLEHLO_MAXIMUM", "STABLEHLO_MINIMUM"):
        scatter = Operator("STABLEHLO_SCATTER", inputs, options=options)
        yield case(f"scatter_{name}".lower(), scatter, body(name))


def windows() -> Iterator[Case]:
    x = given(noise(4, 5))
    window = {"windowDimensions": [2, 3], "windowStrides": [2, 1], "bodySubgraphIndex": 1}
    spacing = {"baseDilations": [2, 1], "windowDilations": [1, 2], "padding": [1, 0, -1, 2]}
    options = table("StablehloReduceWindowOptions", **window, **spacing)
    for name, first in [("STABLEHLO_ADD", 0.25), ("STABLEHLO_MAXIMUM", -9.0), ("STABLEHLO_MULTIPLY", 1.0)]:
        reduction = Operator("STABLEHLO_REDUCE_WINDOW", [x, given(first)], options=options)
        yield case(f"window_{name}".lower(), reduction, body(name))
    options = table("StablehloReduceWindowOptions", windowDimensions=[1, 2, 2, 1], bodySubgraphIndex=1)
    pooling = Operator("STABLEHLO_REDUCE_WINDOW", [given(noise(1, 3, 3, 2)), constant(float("-inf"))], options=options)
    yield case("window_pooling", pooling, body("MAXIMUM"))

    window_inputs = [constant(numbers, "int64") for numbers in ([2, 2], [1, 2], [2, 1])]
    flags = given(noise(4, 5) > 0)
    for number, (operand, first) in enumerate(
        [(x, 0.5), (x, 2.0), (x, 0.0), (x, 0.0), (flags, True), (flags, False)], 1
    ):
        options = table("ReduceWindowOptions", reduceFunction=number)
        reduction = Operator("REDUCE_WINDOW", [operand, given(first), *window_inputs], [Tensor(operand.dtype)], options)
        yield case(f"plain_window_{number}", reduction)


def random_bits() -> Iterator[Case]:
    for algorithm, length, dtype in [(0, 2, "uint32"), (1, 3, "int64"), (2, 2, "uint32"), (2, 2, "uint64")]:
        first = given([0x0123_4567_89AB_CDEF, 2**32 - 2, 77][:length], "uint64")
        outputs = [Tensor("uint64", [length]), Tensor(dtype, [3, 3])]
        options = table("StablehloRngBitGeneratorOptions", algorithm=algorithm)
        yield case(f"bits_{algorithm}_{dtype}", Operator("STABLEHLO_RNG_BIT_GENERATOR", [first], outputs, options))


def cases() -> Iterator[Case]:
    for family in (elementwise, layout, windows, random_bits):
        yield from family()
