"""Each built-in layer with one option at a time off its default, on floats, on masked steps and on integers."""

import json
import re
import zipfile
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from .signatures import RULES, Options, instance, label, subclasses, variations
from .trial import Case, Command, Refusal, Trial, padded, randomized

SEQUENCE, PICTURE, COLOURS = (5, 4), (5, 6, 4), (3, 6, 3)
WINDOW = {"filters": 2, "kernel_size": 2}
TEXTS = {"words": [["a", "c", "b"], ["", "d", "a"], ["b", "b", "a"]], "texts": [["A b, É!"], ["a  b\nc a"], ["b"]]}
RANKED: dict[str, Options] = {
    "AdaptiveAveragePooling{}D AdaptiveMaxPooling{}D": {"output_size": 3},
    "AveragePooling{}D MaxPooling{}D": {"pool_size": 2},
    "Conv{}D Conv{}DTranspose LocallyConnected{}D SeparableConv{}D": WINDOW,
    "Cropping{}D": {"cropping": 1},
    "DepthwiseConv{}D": {"kernel_size": 2},
    "GlobalAveragePooling{}D GlobalMaxPooling{}D UpSampling{}D ZeroPadding{}D": {},
    "SpatialDropout{}D": {"rate": 0.5},
}
# For some classes, the shape or kind of each input and the arguments that they need.
GROUPS: dict[str, tuple[list[Any], Options]] = {
    "Activation": ([SEQUENCE], {"activation": "relu"}),
    "ActivityRegularization": ([SEQUENCE], {"l2": 0.1}),
    "Add Average Concatenate Maximum Minimum Multiply Subtract Attention AdditiveAttention": ([SEQUENCE] * 2, {}),
    "AlphaDropout Dropout GaussianDropout": ([SEQUENCE], {"rate": 0.5}),
    "AugMix AutoContrast CutMix MixUp Mosaic RandAugment RandomColorJitter RandomElasticTransform "
    "RandomErasing RandomGaussianBlur RandomGrayscale RandomInvert RandomPerspective RandomShear Solarization": (
        [COLOURS],
        {},
    ),
    "BatchNormalization LayerNormalization Normalization RMSNormalization UnitNormalization": ([SEQUENCE], {}),
    "Bidirectional": ([SEQUENCE], {"layer": lambda k: k.layers.LSTM(2, return_sequences=True)}),
    "CategoryEncoding": (["ids"], {"num_tokens": 6}),
    "CenterCrop RandomCrop Resizing": ([PICTURE], {"height": 3, "width": 2}),
    "ContrastLimitedAdaptiveHistogramEqualization": ([COLOURS], {"tile_grid_size": (2, 2)}),
    "ConvLSTM1D": ([(2, 4, 2)], WINDOW),
    "ConvLSTM2D": ([(2, 4, 4, 2)], WINDOW),
    "ConvLSTM3D": ([(2, 3, 3, 3, 2)], WINDOW),
    "Dense GRU LSTM SimpleRNN TernaryDense": ([SEQUENCE], {"units": 3}),
    "Discretization": ([(4,)], {"bin_boundaries": [-0.5, 0.0, 1.0]}),
    "Dot": ([SEQUENCE] * 2, {"axes": 2}),
    "EinsumDense": ([SEQUENCE], {"equation": "abc,cd->abd", "output_shape": (5, 3)}),
    "ELU Flatten Identity LeakyReLU Masking PReLU ReLU Softmax ThresholdedReLU": ([SEQUENCE], {}),
    "Embedding ReversibleEmbedding": (["ids"], {"input_dim": 6, "output_dim": 3}),
    "GaussianNoise": ([SEQUENCE], {"stddev": 0.5}),
    "GroupNormalization": ([SEQUENCE], {"groups": 2}),
    "GroupedQueryAttention": ([SEQUENCE] * 2, {"head_dim": 3, "num_query_heads": 4, "num_key_value_heads": 2}),
    "HashedCrossing": (["column"] * 2, {"num_bins": 5}),
    "Hashing": (["ids"], {"num_bins": 5}),
    "IntegerLookup": (["ids"], {"vocabulary": [4, 1, 2]}),
    "MaxNumBoundingBoxes": ([COLOURS], {"max_number": 2}),
    "MelSpectrogram": ([(40,)], {"fft_length": 16, "sequence_stride": 6, "num_mel_bins": 3}),
    "MultiHeadAttention": ([SEQUENCE] * 2, {"num_heads": 2, "key_dim": 3}),
    "Permute": ([SEQUENCE], {"dims": (2, 1)}),
    "Pipeline": ([COLOURS], {"layers": lambda k: [k.layers.AutoContrast(), k.layers.Dense(2)]}),
    "RandomBrightness RandomContrast RandomHeight RandomRotation RandomWidth": ([PICTURE], {"factor": 0.2}),
    "RandomColorDegeneration RandomHue RandomSaturation RandomSharpness": ([COLOURS], {"factor": 0.2}),
    "RandomPosterization": ([COLOURS], {"factor": 4}),
    "RandomFlip": ([PICTURE], {}),
    "RandomTranslation RandomZoom": ([PICTURE], {"height_factor": 0.2, "width_factor": 0.2}),
    "RepeatVector": ([(4,)], {"n": 2}),
    "Rescaling": ([SEQUENCE], {"scale": 2.0}),
    "Reshape": ([SEQUENCE], {"target_shape": (-1, 2)}),
    "RNN": ([SEQUENCE], {"cell": lambda k: [k.layers.GRUCell(2), k.layers.LSTMCell(3), k.layers.SimpleRNNCell(2)]}),
    "SpectralNormalization": ([SEQUENCE], {"layer": lambda k: k.layers.Dense(3)}),
    "STFTSpectrogram": ([(12, 2)], {"frame_length": 6}),
    "StringLookup": (["words"], {"vocabulary": ["a", "b"]}),
    "TextVectorization": (["texts"], {"vocabulary": ["a", "b", "a b", "É"]}),
    "TimeDistributed": ([SEQUENCE], {"layer": lambda k: k.layers.BatchNormalization()}),
}
for rank in (1, 2, 3):
    for names, needed in RANKED.items():
        GROUPS[names.replace("{}", str(rank))] = ([(5, 6, 4)[:rank] + (4,)], needed)
RECIPES = {name: recipe for names, recipe in GROUPS.items() for name in names.split()}
# These are tried inside others, or hold code or a path.
PARTS = {"GRUCell", "InputLayer", "LSTMCell", "Lambda", "SimpleRNNCell", "StackedRNNCells", "TFSMLayer"}
# Keras cannot put this one into a functional model by itself.
PARTS.add("Equalization")
# Options with which a random layer always does the same in training.
REPEATABLE: dict[str, Options] = {
    "Pipeline": {"layers": lambda k: [k.layers.Equalization(), k.layers.Equalization((0, 300), 16)]},
    "RandomBrightness": {"factor": (0.2, 0.2)},
    "RandomColorDegeneration": {"factor": (0.3, 0.3)},
    "RandomColorJitter": {"brightness_factor": (0.1, 0.1), "hue_factor": (1, 1)},
    "RandomErasing": {"factor": (1, 1), "scale": (1, 1), "fill_value": 7.0},
    "RandomGaussianBlur": {"factor": (1, 1), "sigma": (0.7, 0.7)},
    "RandomGrayscale": {"factor": 1.0},
    "RandomHeight": {"factor": (0.5, 0.5)},
    "RandomHue": {"factor": (1, 1)},
    "RandomInvert": {"factor": (1, 1)},
    "RandomPosterization": {"factor": (3, 3)},
    "RandomRotation": {"factor": (0.1, 0.1)},
    "RandomSaturation": {"factor": (0.4, 0.4)},
    "RandomSharpness": {"factor": (0.8, 0.8)},
    "RandomTranslation": {"height_factor": (0.3, 0.3), "width_factor": (-0.2, -0.2)},
    "RandomWidth": {"factor": (-0.3, -0.3)},
    "RandomZoom": {"height_factor": (0.33, 0.33), "width_factor": (-0.23, -0.23)},
    "Solarization": {"addition_factor": 0.0, "threshold_factor": 0.0},
}
# Where Keras 3 contradicts its own documentation, which docs/keras-files.md lists.
DEPARTURES = r"keras\.layers\.(RandomCrop|RandomColorJitter\(data_format|(GroupedQuery|MultiHead)Attention\(activity)"


def classes(k: Any) -> list[type]:
    return [cls for cls in subclasses(k.layers, k.layers.Layer) if cls.__name__ in RECIPES]


def uncovered_classes(k: Any, command: Command) -> list[str]:
    """The layers without a recipe that Ferroflow does not refuse by name."""
    others = [cls.__name__ for cls in subclasses(k.layers, k.layers.Layer) if cls.__name__ not in {*RECIPES, *PARTS}]
    k.Sequential([k.Input((1,)), k.layers.Dense(1)]).save(str(command.folder / "frame.keras"))
    with (
        zipfile.ZipFile(command.folder / "frame.keras") as frame,
        zipfile.ZipFile(command.folder / "others.keras", "w") as filled,
    ):
        config = json.loads(frame.read("config.json"))
        config["config"]["layers"] += [{"module": "keras.layers", "class_name": name, "config": {}} for name in others]
        for name in frame.namelist():
            filled.writestr(name, json.dumps(config) if name == "config.json" else frame.read(name))
    message = ""
    try:
        command("convert", "others.keras", "unused.keras")
    except Refusal as refusal:
        message = str(refusal)
    return [f"the layer {k.__name__}.layers.{name}" for name in others if f'"{name}"' not in message]


def sample(rng: np.random.Generator, shape: Any, setting: str) -> Any:
    if isinstance(shape, str):
        return np.array(TEXTS[shape]) if shape in TEXTS else rng.integers(0, 6, (3, 1 if shape == "column" else 4))
    if setting == "integers":
        return rng.integers(0, 256, (3, *shape), "uint8")
    if setting == "training" or shape == COLOURS:
        return rng.integers(0, 256, (3, *shape)).astype("float32")
    x = rng.normal(size=(3, *shape)).astype("float32")
    return padded(rng, x) if setting == "masked" else x


def is_trained(name: str, options: Options) -> bool:
    """Whether the case shows something only in training, and draws no random numbers there."""
    has_rule = any(option.split("_")[-1] in RULES for option in options)
    return has_rule or name in ("BatchNormalization", "SpectralNormalization", "TimeDistributed")


def trial(k: Any, cls: type, options: Options, setting: str, rng: np.random.Generator) -> Trial:
    shapes, needed = RECIPES[cls.__name__]
    xs = [sample(rng, shape, setting) for shape in shapes]
    if setting == "integers" and cls.__name__.endswith("Normalization"):
        # Results are cast back, and a negative number has no defined uint8.
        xs[0] = xs[0].astype("int32")
    if setting == "integers" and len(xs) > 1:
        xs[1] = xs[1].astype("float32")
    batch_size = len(xs[0]) if options.get("stateful") else None
    inputs = [k.Input(x.shape[1:], batch_size, dtype="string" if x.dtype.kind == "U" else x.dtype.name) for x in xs]
    given = [k.layers.Masking()(x) for x in inputs] if setting == "masked" else inputs
    if setting == "training":
        layer = instance(k, cls, needed | options | REPEATABLE[cls.__name__])
        return Trial(k.Model(inputs, layer(*given, training=True)), xs)
    layer = instance(k, cls, needed | options)
    takes_list = len(given) > 1 and cls.__name__ not in ("GroupedQueryAttention", "MultiHeadAttention")
    outputs = tf.nest.flatten(layer(given) if takes_list else layer(*given))
    trains = is_trained(cls.__name__, options)
    if setting == "masked" and len(outputs[0].shape) == 3 and not trains:
        # This shows the mask that the layer passes on.
        outputs.append(k.layers.GlobalAveragePooling1D()(outputs[0]))
    model = randomized(k.Model(inputs, outputs if len(outputs) > 1 else outputs[0]), rng)
    if not trains:
        # What Keras 3 has left of these two layers fails on integers.
        is_unreadable = setting == "integers" and cls.__name__ in ("RandomHeight", "RandomWidth")
        return Trial(model, xs, is_read_back=not options and not is_unreadable)
    model.compile(k.optimizers.SGD(0.1), "mse", run_eagerly=True)
    return Trial(model, xs, [sample(rng, tuple(outputs[0].shape[1:]), "")])


def settings(name: str, options: Options) -> list[str]:
    first_shape = RECIPES[name][0][0]
    heeds_masks = re.search("RNN|LSTM$|GRU|Bidirectional|Attention", name)
    masked = ["masked"] if first_shape == SEQUENCE and (heeds_masks or not options) else []
    integers = ["integers"] if not isinstance(first_shape, str) and options.keys() <= {"interpolation"} else []
    training = ["training"] if name in REPEATABLE and not options.keys() & REPEATABLE[name].keys() else []
    return ["", *masked, *integers, *training]


def cases(k: Any) -> Iterator[Case]:
    for cls in classes(k):
        tried = list(variations(cls))
        if cls.__name__ == "Activation":
            functions = [name for name in dir(k.activations) if not re.match("_|get|serialize|deserialize", name)]
            tried += [{"activation": name} for name in functions]
        for options in tried:
            for setting in settings(cls.__name__, options):
                for ending in (".keras",) if options else (".keras", ".h5"):
                    name = f"{k.__name__}.layers.{label(k, cls, options)} {setting}{ending}"
                    if not re.match(DEPARTURES, name):
                        yield Case(name, k, partial(trial, k, cls, options, setting), ending)
