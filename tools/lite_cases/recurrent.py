"""The operators that keep their states between calls."""

from collections.abc import Callable, Iterator

from .models import Case, Operator, Tensor, case, constant, floats, given, noise, state, table

BATCH, STEPS, WIDTH, UNITS = 2, 3, 4, 3
RELU, TANH, SIGN_BIT = 1, 4, 5

Weights = Callable[..., Tensor]


def plain(*shape: int) -> Tensor:
    return constant(noise(*shape))


def quantized(*shape: int) -> Tensor:
    return constant(noise(*shape) * 16, "int8").quantized(1 / 16)


def sequence(time_major: bool) -> Tensor:
    return given(noise(STEPS, BATCH, WIDTH) if time_major else noise(BATCH, STEPS, WIDTH))


def rnn_cell(weights: Weights = plain) -> list[Tensor | None]:
    return [weights(UNITS, WIDTH), weights(UNITS, UNITS), plain(UNITS), state(BATCH, UNITS)]


def lstm_weights(features: str, weights: Weights = plain) -> list[Tensor | None]:
    size = 2 if "projection" in features else UNITS

    def gates(make: Weights, *shape: int, count: int = 4) -> list[Tensor | None]:
        return [None if "coupled" in features else make(*shape), *(make(*shape) for _ in range(count - 1))]

    recurrent = gates(weights, UNITS) if "diagonal" in features else gates(weights, UNITS, size)
    peepholes = gates(weights, UNITS, count=3) if "peepholes" in features else [None, None, None]
    has_projection = "projection" in features
    projection: list[Tensor | None] = [weights(size, UNITS), plain(size)] if has_projection else [None, None]
    return [*gates(weights, UNITS, WIDTH), *recurrent, *peepholes, *gates(plain, UNITS), *projection]


def lstm_states(features: str) -> list[Tensor | None]:
    return [state(BATCH, 2 if "projection" in features else UNITS), state(BATCH, UNITS)]


def lstm_cell(features: str, weights: Weights = plain) -> list[Tensor | None]:
    norms = [None if "coupled" in features else plain(UNITS), *(plain(UNITS) for _ in range(3))]
    return lstm_weights(features, weights) + lstm_states(features) + (norms if "norms" in features else [])


def single_steps() -> Iterator[Case]:
    x = given(noise(BATCH, WIDTH))
    for activation in (RELU, SIGN_BIT):
        options = table("RNNOptions", fusedActivationFunction=activation)
        yield case(f"rnn_step_{activation}", Operator("RNN", [x, *rnn_cell()], options=options))
    options = table("LSTMOptions", fusedActivationFunction=TANH, cellClip=0.5, projClip=0.6)
    for features in ("plain", "peepholes_projection", "coupled_peepholes_norms"):
        yield case(f"lstm_step_{features}", Operator("LSTM", [x, *lstm_cell(features)], options=options))
    hybrid = Operator("LSTM", [x, *lstm_cell("peepholes_projection", quantized)], options=options)
    yield case("lstm_step_hybrid", hybrid, tolerance=0.02)

    options = table("LSTMOptions", fusedActivationFunction=TANH, kernelType=1)
    parameters = [plain(4 * UNITS, WIDTH + UNITS), plain(4 * UNITS)]
    for name in ("given", "kept"):
        last, carry = (given(noise(BATCH, UNITS)) if name == "given" else state(BATCH, UNITS) for _ in range(2))
        outputs = [floats() for _ in range(4)]
        yield case(f"lstm_basic_{name}", Operator("LSTM", [x, last, *parameters, carry], outputs, options, 2))

    for name, weights, tolerance in [("plain", plain, 0), ("hybrid", quantized, 0.02)]:
        inputs = [x, weights(6, WIDTH), weights(6, 3), plain(3), state(BATCH, 18)]
        options = table("SVDFOptions", rank=2, fusedActivationFunction=RELU)
        yield case(f"svdf_{name}", Operator("SVDF", inputs, options=options), tolerance=tolerance)


def sequences() -> Iterator[Case]:
    for time_major, features in [(True, "norms_projection"), (False, "coupled_peepholes"), (False, "diagonal")]:
        layout = {"timeMajor": time_major, "diagonalRecurrentTensors": features == "diagonal"}
        options = table("UnidirectionalSequenceLSTMOptions", fusedActivationFunction=TANH, **layout)
        inputs = [sequence(time_major), *lstm_cell(features)]
        yield case(f"lstm_{features}", Operator("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, options=options))
    options = table("SequenceRNNOptions", fusedActivationFunction=TANH)
    yield case("rnn", Operator("UNIDIRECTIONAL_SEQUENCE_RNN", [sequence(False), *rnn_cell()], options=options))

    # LiteRT's LSTM reads past its state if it merges the outputs of a batch whose time is not the first axis.
    for name, time_major, merged in [("alone", True, True), ("stacked", True, False), ("crossed", False, False)]:
        settings = {"fusedActivationFunction": TANH, "timeMajor": time_major, "mergeOutputs": merged}
        x, second = sequence(time_major), None if name == "alone" else sequence(time_major)
        kernels = [plain(UNITS, WIDTH) if name == "crossed" else None for _ in range(8)]
        outputs = [floats() for _ in range(1 if merged else 2)]

        inputs = [x, *rnn_cell(), *rnn_cell(), second, *kernels[:2]]
        options = table("BidirectionalSequenceRNNOptions", **settings)
        yield case(f"two_way_rnn_{name}", Operator("BIDIRECTIONAL_SEQUENCE_RNN", inputs, outputs, options))

        features = "coupled_peepholes_projection" if name == "alone" else "plain"
        cells = [*lstm_weights(features), *lstm_weights(features), *lstm_states(features), *lstm_states(features)]
        options = table("BidirectionalSequenceLSTMOptions", cellClip=0.8, **settings)
        lstm = Operator("BIDIRECTIONAL_SEQUENCE_LSTM", [x, *cells, second, *kernels], outputs, options)
        yield case(f"two_way_lstm_{name}", lstm)


def cases() -> Iterator[Case]:
    yield from single_steps()
    yield from sequences()
