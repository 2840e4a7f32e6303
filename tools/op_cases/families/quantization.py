"""Rounding floats to quantised levels."""

from collections.abc import Iterator

import numpy as np

from ..calls import Call, call, normal, unit


def calls() -> Iterator[Call]:
    x = 2 * normal(2, 3, 4)
    lows, highs = np.float32([-1, 0, 0.3, -2]), np.float32([1.5, 0, 2, -0.5])
    for levels in ({}, {"num_bits": 3, "narrow_range": True}):
        yield call("FakeQuantWithMinMaxArgs", inputs=x, min=-0.7, max=1.9, **levels)
        yield call("FakeQuantWithMinMaxVars", inputs=x, min=-1.0, max=1.0, **levels)
        yield call("FakeQuantWithMinMaxVarsPerChannel", inputs=x, min=lows, max=highs, **levels)
        for op in ("QuantizeAndDequantizeV2", "QuantizeAndDequantizeV4"):
            for given in (False, True):
                yield call(op, input=x, input_min=-1.0, input_max=2.0, range_given=given, **levels)
    # Of TensorFlow 2.21's kernels, only this one takes a range for each channel.
    for given in (False, True):
        bounds = {"input_min": [-1.0, -3, 0], "input_max": [1.0, 0.5, 2], "range_given": given}
        yield call("QuantizeAndDequantizeV3", input=x, num_bits=4, axis=1, signed_input=given, **bounds)
    yield call("FakeQuantWithMinMaxVars", inputs=x, min=0.0, max=0.0)
    yield call("FakeQuantWithMinMaxArgs", inputs=x, min=1.0, max=1.0)
    yield call("FakeQuantWithMinMaxArgs", inputs=x, num_bits=17)
    yield call("FakeQuantWithMinMaxArgsGradient", gradients=normal(4), inputs=4 * normal(4), min=-2.0)
    yield call("FakeQuantWithMinMaxVarsGradient", gradients=unit(2, 3, 4), inputs=x, min=-1.0, max=2.0)
    yield call("FakeQuantWithMinMaxVarsPerChannelGradient", gradients=unit(2, 3, 4), inputs=x, min=lows, max=highs)
    ties = {"input": [-2.5, -1.5, -0.5, 0.5, 1.5, 2.5], "input_min": -128.0, "input_max": 127.0, "range_given": True}
    for mode in ("HALF_UP", "HALF_TO_EVEN"):
        yield call("QuantizeAndDequantizeV2", round_mode=mode, **ties)
    yield call("QuantizeAndDequantizeV2", input=[0.0, 0.0], input_min=0.0, input_max=0.0)
    yield call("QuantizeAndDequantizeV2", input=x, input_min=1.0, input_max=0.0, range_given=True)
    for bits in (4, 0):
        yield call("QuantizeAndDequantizeV3", input=x, input_min=-1.0, input_max=1.0, num_bits=bits)
    yield call(
        "QuantizeAndDequantizeV4Grad", gradients=unit(2, 3, 4), input=x, input_min=-1.0, input_max=1.0
    ).without_gradients()
