"""Operators on int8 and uint8, and those on floats whose weights are quantised.

A case whose name starts with `integer_` must stay in integers from end to end. Where its tolerance is zero, the bytes
are XNNPACK's.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .models import RNG, Case, Operator, Tensor, case, constant, floats, given, noise, table

SAME, VALID = 0, 1
RELU, RELU6 = 1, 3


def codes(dtype: str, *shape: int) -> Any:
    return RNG.integers(np.iinfo(dtype).min + 1, np.iinfo(dtype).max + 1, shape).astype(dtype)


def on_grid(tensor: Tensor, scale: float, zero_point: int) -> Tensor:
    """The zero point is given as for int8."""
    return tensor.quantized(scale, zero_point + 128 * (tensor.dtype == "uint8"))


def some(dtype: str, *shape: int) -> Tensor:
    return on_grid(given(codes(dtype, *shape)), 0.02, -17)


def result(dtype: str, shape: Sequence[int], scale: float = 0.05, zero_point: int = 9) -> Tensor:
    return on_grid(Tensor(dtype, shape), scale, zero_point)


def weighted(x: Tensor, shape: Sequence[int], axis: int = 0) -> list[Tensor]:
    """The input, weights and a bias. int8 has a scale for each channel, and uint8 one scale and a zero point."""
    is_signed = x.dtype == "int8"
    scales = np.float32(RNG.uniform(0.001, 0.003, shape[axis] if is_signed else 1))
    weights = constant(codes(x.dtype, *shape)).quantized(scales, 0 if is_signed else 121)
    weights.fields["quantization"].quantizedDimension = axis if is_signed else 0
    bias = constant(RNG.integers(-9999, 9999, shape[axis]), "int32").quantized(scales * np.float32(0.02))
    return [x, weights, bias]


def window(kind: str, padding: int, stride: int = 1, **fields: Any) -> Any:
    return table(f"{kind}Options", padding=padding, strideW=stride, strideH=stride, **fields)


def products(dtype: str) -> Iterator[tuple[str, Sequence[Operator]]]:
    options = window("Conv2D", SAME, 2, fusedActivationFunction=RELU6)
    inputs = weighted(some(dtype, 2, 7, 6, 3), [19, 3, 3, 3])
    yield "convolution", [Operator("CONV_2D", inputs, [result(dtype, [2, 4, 3, 19])], options)]

    options = window("Conv2D", SAME, dilationWFactor=2, dilationHFactor=3)
    inputs = weighted(some(dtype, 1, 7, 6, 5), [4, 2, 3, 5])
    yield "dilated", [Operator("CONV_2D", inputs, [result(dtype, [1, 7, 6, 4])], options)]

    padded = result(dtype, [1, 7, 11, 20], 0.02, -17)
    pad = Operator("PAD", [some(dtype, 1, 6, 8, 20), constant([[0, 0], [0, 1], [2, 1], [0, 0]])], [padded])
    options = window("DepthwiseConv2D", VALID, 2, depthMultiplier=1, fusedActivationFunction=RELU)
    inputs = weighted(padded, [1, 3, 3, 20], axis=3)
    yield "depthwise", [pad, Operator("DEPTHWISE_CONV_2D", inputs, [result(dtype, [1, 3, 5, 20], 0.01)], options)]

    options = table("FullyConnectedOptions", keepNumDims=True)
    inputs = weighted(some(dtype, 2, 3, 37), [10, 37])
    yield "dense", [Operator("FULLY_CONNECTED", inputs, [result(dtype, [2, 3, 10])], options)]


def others(dtype: str) -> Iterator[tuple[str, Sequence[Operator]]]:
    images = [2, 5, 4, 16]
    for name, shape in [("ADD", images), ("SUB", [16]), ("MUL", [2, 1, 1, 16])]:
        inputs = [some(dtype, *images), on_grid(given(codes(dtype, *shape)), 0.013, 30)]
        options = table(f"{name.title()}Options", fusedActivationFunction=RELU * (name == "ADD"))
        yield name.lower(), [Operator(name, inputs, [result(dtype, images, 0.03)], options)]

    for name in ("MAX", "AVERAGE"):
        options = window("Pool2D", SAME, 2, filterWidth=3, filterHeight=2)
        pooled = result(dtype, [2, 3, 2, 16], 0.02, -17)
        yield name.lower(), [Operator(f"{name}_POOL_2D", [some(dtype, *images)], [pooled], options)]
    inputs = [some(dtype, *images), constant([2, 1])]
    yield "mean", [Operator("MEAN", inputs, [result(dtype, [2, 16], 0.007)], table("ReducerOptions"))]

    x, branch = some(dtype, *images), result(dtype, images)
    convolution = Operator("CONV_2D", weighted(x, [16, 3, 3, 16]), [branch], window("Conv2D", SAME))
    options = table("AddOptions", fusedActivationFunction=RELU)
    yield "residual", [convolution, Operator("ADD", [x, branch], [result(dtype, images, 0.07)], options)]

    x, gate = some(dtype, *images), result(dtype, images, 1 / 256, -128)
    swish = Operator("MUL", [x, gate], [result(dtype, images, 0.012, -100)], table("MulOptions"))
    yield "swish", [Operator("LOGISTIC", [x], [gate]), swish]

    joined, turned = result(dtype, [2, 7], 0.02, -17), result(dtype, [7, 2], 0.02, -17)
    parts = [some(dtype, 2, 3), on_grid(given(codes(dtype, 2, 4)), 0.02 if dtype == "int8" else 0.01, -17)]
    join = Operator("CONCATENATION", parts, [joined], table("ConcatenationOptions", axis=1))
    other = result("uint8" if dtype == "int8" else "int8", [7, 2], 0.03)
    turn = Operator("TRANSPOSE", [joined, constant([1, 0])], [turned])
    yield "moves", [join, turn, Operator("QUANTIZE", [turned], [other])]


def float_inputs() -> Iterator[Case]:
    def weights(*shape: int) -> Tensor:
        return constant(codes("int8", *shape)).quantized(RNG.uniform(0.001, 0.003, shape[0]))

    def uneven(*shape: int) -> Tensor:
        return given(RNG.normal(0.5, 1, shape), "float32")

    options = table("FullyConnectedOptions", fusedActivationFunction=RELU, asymmetricQuantizeInputs=True)
    for rows in (1, 9):
        inputs = [uneven(rows, 40), weights(12, 40), constant(noise(12))]
        dense = Operator("FULLY_CONNECTED", inputs, [floats(rows, 12)], options, version=12)
        yield case(f"small_dynamic_dense_{rows}", dense, needs_xnnpack=True)
    inputs = [uneven(2, 5, 4, 3), weights(7, 3, 3, 3), constant(noise(7))]
    convolution = Operator("CONV_2D", inputs, [floats(2, 5, 4, 7)], window("Conv2D", SAME), version=5)
    yield case("small_dynamic_convolution", convolution, needs_xnnpack=True)
    inputs = [uneven(1, 3, 4, 20), weights(7, 1, 1, 20), constant(noise(7))]
    pointwise = Operator("CONV_2D", inputs, [floats(1, 3, 4, 7)], window("Conv2D", SAME), version=5)
    yield case("small_dynamic_pointwise", pointwise, needs_xnnpack=True)

    for name, stored in [("float16", constant(noise(12, 40), "float16")), ("int8", weights(12, 40))]:
        wide = floats(12, 40)
        dense = Operator("FULLY_CONNECTED", [uneven(3, 40), wide, None], [floats(3, 12)], options)
        yield case(f"small_{name}_weights", Operator("DEQUANTIZE", [stored], [wide], version=5), dense)
        product = Operator("BATCH_MATMUL", [uneven(2, 3, 40), wide], options=table("BatchMatMulOptions", adjY=True))
        yield case(f"small_{name}_batched", Operator("DEQUANTIZE", [stored], [wide], version=5), product)
        gather = Operator("GATHER", [wide, given([[11, 0, 3]])], options=table("GatherOptions"))
        yield case(f"rows_of_{name}", Operator("DEQUANTIZE", [stored], [wide], version=5), gather)


def cases() -> Iterator[Case]:
    for dtype in ("int8", "uint8"):
        for name, operators in products(dtype):
            yield case(f"integer_{dtype}_{name}", *operators, needs_xnnpack=True)
        for name, operators in others(dtype):
            yield case(f"integer_{dtype}_{name}", *operators, tolerance=1)
    yield from float_inputs()

    padded = result("int8", [1, 1, 604, 5], 0.02, -17)
    pad = Operator("PAD", [some("int8", 1, 1, 4, 5), constant([[0, 0], [0, 0], [600, 0], [0, 0]])], [padded])
    options = window("Conv2D", VALID, dilationWFactor=300)
    causal = Operator("CONV_2D", weighted(padded, [6, 1, 3, 5]), [result("int8", [1, 1, 4, 6], 0.01)], options)
    yield case("integer_int8_causal", pad, causal, needs_xnnpack=True)
    inputs = [some("int8", 2, 3), constant([[0, 1], [2, 0]]), on_grid(constant(5, "int8"), 0.02, -17)]
    yield case("integer_int8_pad_value", Operator("PAD", inputs, [result("int8", [3, 5], 0.02, -17)]))

    # A value in the file does not stand in for an argument.
    x = some("int8", 6)
    x.data = codes("int8", 6).tobytes()
    wanted = (x.given.astype("float32") + 17) * np.float32(0.02)
    yield case("int8_input_with_a_buffer", Operator("DEQUANTIZE", [x], version=2), calls=[[wanted]])

    # These have no integer kernel, and go through floats.
    options = window("DepthwiseConv2D", SAME, depthMultiplier=2)
    inputs = weighted(some("int8", 1, 4, 4, 3), [1, 3, 3, 6], axis=3)
    doubling = Operator("DEPTHWISE_CONV_2D", inputs, [result("int8", [1, 4, 4, 6], 0.01)], options)
    yield case("int8_depth_multiplier", doubling, tolerance=1)
    x, wide, bias = weighted(some("int8", 1, 2, 2, 64), [64, 2, 2, 64])
    # One row of weights, repeated, compresses well.
    wide.data = wide.data[:251] * 65 + wide.data[:69]
    inputs, doubled = [constant([1, 4, 4, 64]), wide, x, bias], result("int8", [1, 4, 4, 64])
    transposed = Operator("TRANSPOSE_CONV", inputs, [doubled], window("TransposeConv", SAME, 2), version=3)
    yield case("widened_transposed", transposed, tolerance=1)
    inputs = weighted(some("int8", 1, 1, 200, 1), [1, 200, 1, 1])
    tall = Operator("CONV_2D", inputs, [result("int8", [1, 1, 200, 1], 0.01)], window("Conv2D", SAME))
    yield case("int8_mostly_padding", tall, tolerance=1)
    inputs = [some("int8", 3, 4, 20), some("int8", 3, 1, 1)]
    yield case(
        "int8_short_rows", Operator("ADD", inputs, [result("int8", [3, 4, 20])], table("AddOptions")), tolerance=1
    )
