"""Records what real Keras 3 computes for every layer, loss, metric, optimizer and application.

Usage: python tools/keras_records.py crates/ferroflow/tests/keras/records
"""

import gzip
import json
import sys
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers as L
from keras import losses, metrics, optimizers

RNG = np.random.default_rng(0)
FIRST: dict[str, Any] = {"data_format": "channels_first"}
TEXTS = np.array(["The cat sat, on the mat!", "a dog; THE cat", "zebra", "the end of a cat"])
WORDS = np.array([["b", "a", "zz"], ["", "c", "a"]])
IDS = np.array([[3, 1, 0, 2], [2, 2, 7, 0]])


def floats(*shape: int) -> Any:
    return RNG.normal(size=shape).round(2).astype("float32")


def stored(value: Any) -> dict[str, Any]:
    array = np.asarray(tf.convert_to_tensor(value))
    if array.dtype.kind in "OSU":
        return {"dtype": "string", "shape": array.shape, "values": [text.decode() for text in array.ravel()]}
    values = [float(f"{number:.7g}") for number in array.ravel()]
    return {"dtype": array.dtype.name, "shape": array.shape, "values": values}


def record(layer: Any, *inputs: Any, masked: bool = False, adapt: Any = None, **call: Any) -> dict[str, Any]:
    """A model of the layer. A tuple among the inputs is the shape of random ones, without the batch."""
    arrays = [floats(2, *each) if isinstance(each, tuple) else each for each in inputs]
    if adapt is not None:
        layer.adapt(adapt)
    symbols = [keras.Input(x.shape[1:], dtype="string" if x.dtype.kind == "U" else x.dtype.name) for x in arrays]
    given = list(symbols)
    if masked:
        arrays[-1][0, -1] = arrays[-1][1, 1] = 0
        given[-1] = L.Masking()(given[-1])
    if isinstance(layer, L.MultiHeadAttention | L.GroupQueryAttention):
        outputs = layer(*given, **call)
    elif isinstance(layer, L.RNN | L.Bidirectional) and len(given) > 1:
        outputs = layer(given[-1], initial_state=given[:-1])
    else:
        outputs = layer(given if len(given) > 1 else given[0], **call)
    model = keras.Model(symbols, keras.tree.flatten(outputs))
    for weight in model.weights if adapt is None else []:
        values = floats(*weight.shape) / 2
        weight.assign(np.abs(values) + 0.5 if "variance" in weight.name else values)
    weights, tensors = [stored(each) for each in model.get_weights()], [tf.constant(x) for x in arrays]

    def run(tensors: list[Any]) -> tuple[Any, Any]:
        sources = [x for x in tensors if x.dtype.is_floating] + [weight.value for weight in model.trainable_weights]
        with tf.GradientTape() as tape:
            tape.watch(sources)
            outputs = keras.tree.flatten(model(tensors, training=call.get("training", False)))
            total = sum(tf.reduce_sum(tf.sin(y)) for y in outputs if y.dtype.is_floating)
        return outputs, tape.gradient(total, sources, unconnected_gradients="zero") if tf.is_tensor(total) else []

    try:
        outputs, gradients = run(tensors)
    except (tf.errors.OpError, ValueError):
        # On a CPU only XLA has kernels for some layouts and dilations.
        outputs, gradients = tf.function(run, jit_compile=True)(tensors)
    return {
        "name": layer.name,
        "model": json.loads(model.to_json()),
        "training": call.get("training", False),
        "adapt": None if adapt is None else stored(adapt),
        "weights": weights,
        "inputs": [stored(x) for x in tensors],
        "outputs": [stored(y) for y in outputs],
        "gradients": [stored(gradient) for gradient in gradients],
    }


def spatial_layers(rank: int, options: dict[str, Any]) -> list[dict[str, Any]]:
    shape = (4, *(5, 4, 4)[:rank]) if options else (*(5, 4, 4)[:rank], 2)

    def case(name: str, *args: Any, **kwargs: Any) -> dict[str, Any]:
        own = {} if rank == 1 and name[:4] in ("Crop", "UpSa") else options
        return record(getattr(L, name.format(rank))(*args, **kwargs, **own), shape)

    found = [
        case("Conv{}D", 2, 2, activation="tanh"),
        case("Conv{}D", 2, 3, strides=2, padding="same", use_bias=False),
        case("Conv{}DTranspose", 1, 3, strides=2, padding="same"),
        case("Conv{}DTranspose", 1, 2),
        case("Cropping{}D", 1),
        case("ZeroPadding{}D", (1, 0) if rank == 1 else ((1, 0),) * rank),
        case("UpSampling{}D", (1, 2, 1) if rank == 3 else 2),
        case("SpatialDropout{}D", 0.5) if rank > 1 else record(L.SpatialDropout1D(0.5), shape),
    ]
    for kind in ("Max", "Average"):
        found += [case(kind + "Pooling{}D", 2), case(kind + "Pooling{}D", 3, strides=2, padding="same")]
        found += [case("Global" + kind + "Pooling{}D", keepdims=rank == 2)]
    if rank < 3:
        found += [case("Conv{}D", 2, 2, dilation_rate=2, padding="same"), case("Conv{}D", 2, 2, groups=2)]
        found += [case("DepthwiseConv{}D", 2, depth_multiplier=2, strides=2, padding="same")]
        found += [case("SeparableConv{}D", 3, 2, depth_multiplier=2, dilation_rate=2)]
    if rank == 2:
        found += [case("UpSampling{}D", interpolation="bilinear"), case("Conv{}DTranspose", 1, 2, dilation_rate=2)]
    return found


def sequence_layers() -> list[dict[str, Any]]:
    steps, found = (4, 3), []
    everything = {"return_sequences": True, "return_state": True}
    for kind, states in ((L.SimpleRNN, 1), (L.GRU, 1), (L.LSTM, 2)):
        found += [record(kind(2), steps), record(kind(2, **everything), steps, masked=True)]
        found += [record(kind(2, go_backwards=True, **everything), *[(2,)] * states, steps, masked=True)]
        found += [record(kind(2, activation="relu", use_bias=False, zero_output_for_mask=True), steps, masked=True)]
    for mode in ("concat", "sum", "mul", "ave", None):
        found += [record(L.Bidirectional(L.LSTM(2, **everything), merge_mode=mode), steps, masked=True)]
    cells = L.StackedRNNCells([L.LSTMCell(2), L.GRUCell(3), L.SimpleRNNCell(2)])
    return [
        *found,
        record(L.GRU(2, reset_after=False), steps),
        record(L.Bidirectional(L.GRU(2)), (2,), (2,), steps),
        record(L.RNN(cells, return_sequences=True), steps, masked=True),
        record(L.ConvLSTM2D(2, 2, **everything), (3, 4, 3, 2)),
        record(L.ConvLSTM2D(1, 3, strides=2, padding="same", go_backwards=True), (3, 4, 3, 2)),
        record(L.Conv1D(2, 2, padding="causal", dilation_rate=2), steps),
        record(L.TimeDistributed(L.Dense(2)), steps, masked=True),
        record(L.GlobalAveragePooling1D(), steps, masked=True),
        record(L.Softmax(), steps),
        record(L.Attention(use_scale=True), steps, (5, 3), masked=True, return_attention_scores=True),
        record(L.Attention(score_mode="concat"), steps, steps, use_causal_mask=True),
        record(L.AdditiveAttention(), steps, (5, 3), (5, 3)),
        record(L.MultiHeadAttention(2, 2), steps, (5, 2), masked=True, return_attention_scores=True),
        record(L.MultiHeadAttention(2, 2, value_dim=3, output_shape=2), steps, steps, use_causal_mask=True),
        record(L.GroupQueryAttention(2, 4, 2), steps, steps, masked=True, return_attention_scores=True),
        record(L.MultiHeadAttention(1, 2, attention_axes=(1, 2), use_bias=False), (2, 3, 2), (2, 3, 2)),
        record(keras.Sequential([L.Embedding(8, 2, mask_zero=True), L.LSTM(2)]), IDS),
    ]


def preprocessing_layers() -> list[dict[str, Any]]:
    found = [
        record(L.Normalization(), (3,), adapt=floats(9, 3)),
        record(L.Normalization(axis=None, mean=1.0, variance=4.0, invert=True), (3,)),
        record(L.Discretization(num_bins=4), (3,), adapt=floats(700)),
        record(L.Discretization([-0.5, 0.5], output_mode="count"), (3,)),
        record(L.Hashing(5), WORDS),
        record(L.Hashing(5, mask_value="", salt=[3, 4], output_mode="multi_hot"), WORDS),
        record(L.Hashing(4, mask_value=0), IDS),
        record(L.StringLookup(vocabulary=["a", "b"], mask_token="", num_oov_indices=3), WORDS),
        record(L.StringLookup(vocabulary=["a", "b"], invert=True), IDS),
        record(L.StringLookup(vocabulary=["a", "b"], output_mode="tf_idf", idf_weights=[0.5, 2.0]), WORDS),
        record(L.IntegerLookup(vocabulary=[2, 1], mask_token=0, num_oov_indices=2), IDS),
        record(L.IntegerLookup(vocabulary=[20, 10], invert=True), IDS),
        record(L.TextVectorization(output_sequence_length=5, max_tokens=6), TEXTS, adapt=TEXTS),
        record(L.TextVectorization(split="character", standardize="lower"), TEXTS[:, None], adapt=TEXTS[:2]),
        record(L.TextVectorization(ngrams=2, output_mode="tf_idf"), TEXTS, adapt=TEXTS[:3]),
        record(L.TextVectorization(20, output_mode="count", pad_to_max_tokens=True), TEXTS, adapt=TEXTS),
        record(L.Rescaling([1.0, 2.0], 0.5), (3, 2)),
        record(L.Resizing(3, 7), (5, 4, 2)),
        record(L.Resizing(2, 3, "nearest", crop_to_aspect_ratio=True, **FIRST), (1, 5, 4)),
        record(L.Resizing(3, 3, pad_to_aspect_ratio=True), (6, 2, 1)),
        record(L.CenterCrop(2, 3), (5, 4, 2)),
        record(L.CenterCrop(6, 3), (5, 4, 1)),
        record(L.RandomFlip(), (3, 3, 1)),
        record(L.RandomCrop(3, 3), (3, 3, 1)),
    ]
    for mode in ("one_hot", "multi_hot", "count"):
        found += [
            record(L.CategoryEncoding(8, mode), IDS),
            record(L.IntegerLookup(output_mode=mode), IDS, adapt=IDS[0]),
        ]
        found += [record(L.StringLookup(output_mode=mode, mask_token=""), WORDS, adapt=WORDS[1])]
    # A range of one value makes a random layer repeatable.
    fixed = [
        L.RandomRotation((0.1, 0.1)),
        L.RandomTranslation((0.3, 0.3), (-0.2, -0.2), fill_mode="constant", fill_value=2.0),
        L.RandomZoom((0.4, 0.4), fill_mode="nearest"),
        L.RandomBrightness((0.25, 0.25), value_range=(-1, 1)),
        L.RandomContrast((0, 0), value_range=(-1, 1)),
    ]
    return found + [record(layer, (5, 4, 2), training=True) for layer in fixed]


def layer_records() -> list[dict[str, Any]]:
    activations = "relu relu6 sigmoid hard_sigmoid tanh softmax softplus softsign elu selu swish mish exponential gelu"
    plain = [
        *(L.Activation(name) for name in [*activations.split(), "log_softmax", "linear"]),
        *(L.ELU(0.5), L.LeakyReLU(), L.PReLU(shared_axes=[1]), L.ReLU(1.0, 0.1, 0.2), L.Softmax(axis=[1, 2])),
        *(L.Dense(2, "relu"), L.EinsumDense("abc,cde->abde", (3, 2, 2), bias_axes="de"), L.Masking()),
        *(L.Dropout(0.5), L.AlphaDropout(0.5), L.GaussianDropout(0.5), L.GaussianNoise(1.0)),
        *(L.BatchNormalization(), L.LayerNormalization(), L.LayerNormalization(axis=[1, 2], center=False)),
        *(L.GroupNormalization(2), L.GroupNormalization(-1, axis=1), L.UnitNormalization(), L.RMSNormalization()),
        *(L.Flatten(), L.Flatten(**FIRST), L.Identity(), L.Permute((2, 1)), L.Reshape((-1, 2))),
    ]
    merging = [L.Add(), L.Average(), L.Maximum(), L.Minimum(), L.Multiply(), L.Subtract(), L.Concatenate(1)]
    return [
        *(record(layer, (3, 4)) for layer in plain),
        *(record(layer, (3, 4), (3, 4)) for layer in [*merging, L.Dot(2), L.Dot((1, 1), normalize=True)]),
        record(L.Add(), (3, 4), (1, 4)),
        record(L.RepeatVector(2), (3,)),
        record(L.BatchNormalization(axis=1, scale=False), (3, 4), training=True),
        *(case for rank in (1, 2, 3) for options in ({}, FIRST) for case in spatial_layers(rank, options)),
        *sequence_layers(),
        *preprocessing_layers(),
    ]


def scored(scorer: Any, truth: Any, predicted: Any) -> dict[str, Any]:
    """A model that is compiled with a loss or a metric, and its figure without and with weights."""
    weights, figures = np.linspace(0.5, 2, len(truth), dtype="float32"), []
    is_metric, shaped = isinstance(scorer, metrics.Metric), weights
    by_sample = metrics.FBetaScore | metrics.MeanMetricWrapper | metrics.R2Score
    if is_metric and truth.ndim > 1 and not isinstance(scorer, by_sample):
        shaped = np.repeat(weights[:, None], 3 if isinstance(scorer, metrics.BinaryIoU) else 1, 1)
    for each in (None, shaped):
        if is_metric:
            scorer.reset_state()
        figures.append(stored(scorer(truth, predicted, sample_weight=each)))
    arrays = {"y_true": truth, "y_pred": predicted, "sample_weight": weights}
    return {"object": keras.saving.serialize_keras_object(scorer), "figures": figures} | {
        name: stored(array) for name, array in arrays.items()
    }


def scorer_records() -> dict[str, Any]:
    labels, logits, positive = RNG.integers(0, 3, 12), floats(12, 3), np.abs(floats(12, 3)) + 0.1
    hot, chances = np.eye(3, dtype="float32")[labels], np.asarray(keras.ops.softmax(logits + np.eye(3)[labels]), "f")
    shared = "MeanAbsoluteError MeanAbsolutePercentageError MeanSquaredError MeanSquaredLogarithmicError Poisson"
    shared += " CosineSimilarity KLDivergence"
    classifying = "BinaryCrossentropy CategoricalCrossentropy CategoricalHinge Hinge SquaredHinge"

    def common(module: Any) -> list[dict[str, Any]]:
        return [
            *(scored(getattr(module, name)(), positive, chances) for name in shared.split()),
            *(scored(getattr(module, name)(), hot, chances) for name in classifying.split()),
            scored(module.BinaryCrossentropy(from_logits=True, label_smoothing=0.1), hot, logits),
            scored(module.CategoricalCrossentropy(from_logits=True, label_smoothing=0.1), hot, logits),
            scored(module.SparseCategoricalCrossentropy(), labels, chances),
            scored(module.SparseCategoricalCrossentropy(from_logits=True), labels, logits),
        ]

    own_losses = [
        *(losses.BinaryFocalCrossentropy(True), losses.CategoricalFocalCrossentropy(label_smoothing=0.1)),
        *(losses.Dice(axis=1), losses.Tversky(0.3, 0.7, axis=1), losses.Huber(0.3), losses.LogCosh()),
        *(losses.MeanSquaredError(reduction) for reduction in ("sum", "none", "mean_with_sample_weight")),
    ]
    own_metrics = [
        *(metrics.BinaryAccuracy(), metrics.CategoricalAccuracy(), metrics.TopKCategoricalAccuracy(2)),
        *(metrics.LogCoshError(), metrics.RootMeanSquaredError(), metrics.BinaryIoU()),
        *(metrics.Precision([0.2, 0.6]), metrics.Recall(top_k=2), metrics.Recall(class_id=1)),
        *(metrics.TruePositives(), metrics.TrueNegatives(), metrics.FalsePositives([0.1, 0.4])),
        *(metrics.FalseNegatives(), metrics.AUC(), metrics.AUC(curve="PR"), metrics.AUC(9, "PR", "minoring")),
        *(metrics.AUC(multi_label=True, label_weights=[1, 2, 3]), metrics.AUC(from_logits=True)),
        *(metrics.AUC(thresholds=[0.2, 0.5], summation_method="majoring"), metrics.PrecisionAtRecall(0.7)),
        *(metrics.RecallAtPrecision(0.6), metrics.SensitivityAtSpecificity(0.7), metrics.SpecificityAtSensitivity(0.7)),
        *(metrics.F1Score(average) for average in (None, "micro", "macro", "weighted")),
        *(metrics.FBetaScore("macro", 2.0, 0.3), metrics.R2Score(), metrics.R2Score(None)),
        metrics.R2Score("variance_weighted_average", 2),
    ]
    guesses = chances.argmax(-1)
    return {
        "losses": [
            *common(losses),
            *(scored(loss, hot, chances) for loss in own_losses),
            scored(losses.SparseCategoricalCrossentropy(ignore_class=1), labels, chances),
            scored(losses.SparseCategoricalCrossentropy(ignore_class=1, label_smoothing=0.2), labels, chances),
            scored(losses.SparseCategoricalCrossentropy(from_logits=True, label_smoothing=0.2), labels, logits),
        ],
        "metrics": [
            *common(metrics),
            *(scored(metric, hot, chances) for metric in own_metrics),
            scored(metrics.Accuracy(), labels, guesses),
            scored(metrics.SparseCategoricalAccuracy(), labels, chances),
            scored(metrics.SparseTopKCategoricalAccuracy(2), labels, chances),
            scored(metrics.MeanIoU(4), labels, guesses),
            scored(metrics.IoU(3, [0, 2], ignore_class=1, sparse_y_pred=False), labels, chances),
        ],
    }


def optimizer_records() -> list[dict[str, Any]]:
    schedules, found = optimizers.schedules, []
    rates = [
        *(schedules.ExponentialDecay(0.1, 2, 0.5, True), schedules.InverseTimeDecay(0.1, 2, 0.5)),
        *(schedules.PolynomialDecay(0.1, 3, 0.01, 2.0, True), schedules.PiecewiseConstantDecay([1], [0.1, 0.01])),
        schedules.CosineDecay(0.01, 3, 0.1, warmup_target=0.1, warmup_steps=2),
    ]
    names = ["SGD", "RMSprop", "Adam", "AdamW", "Adagrad", "Adadelta", "Adamax", "Nadam", "Lion"]
    for optimizer in [
        *(getattr(optimizers, name)(0.1) for name in names),
        *(optimizers.SGD(rate) for rate in rates),
        *(optimizers.SGD(0.1, 0.9, True), optimizers.RMSprop(0.1, momentum=0.5, centered=True)),
        *(optimizers.Adam(0.1, amsgrad=True, weight_decay=0.1), optimizers.SGD(0.1, clipnorm=1.0)),
        *(optimizers.SGD(0.1, clipvalue=0.5), optimizers.SGD(0.1, global_clipnorm=1.0)),
    ]:
        weight = keras.Variable([1.0, -2.0, 0.5])
        for _ in range(5):
            optimizer.apply_gradients([(2 * weight, weight)])
        found.append({"object": keras.saving.serialize_keras_object(optimizer), "weight": stored(weight)})
    return found


def application_records() -> dict[str, Any]:
    found = {}
    for name in ("ResNet50", "MobileNetV2", "VGG16", "EfficientNetB0"):
        keras.backend.clear_session()
        model = getattr(keras.applications, name)(weights=None, input_shape=(33, 32, 3), classes=5)
        found[name] = json.loads(model.to_json())
    return found


def save_adapted(path: Path) -> None:
    """A file whose vocabularies are in assets."""
    text, ids = keras.Input((), dtype="string"), keras.Input((4,), dtype="int64")
    vectorize, lookup = L.TextVectorization(output_mode="tf_idf"), L.IntegerLookup()
    vectorize.adapt(["a b", "b c"])
    lookup.adapt([4, 5])
    keras.Model([text, ids], [vectorize(text), lookup(ids)]).save(path)


def main() -> None:
    folder = Path(sys.argv[1])
    folder.mkdir(exist_ok=True)
    records = scorer_records() | {"layers": layer_records(), "optimizers": optimizer_records()}
    records["applications"] = application_records()
    (folder / "records.json.gz").write_bytes(gzip.compress(json.dumps(records).encode(), mtime=0))
    save_adapted(folder / "adapted.keras")


if __name__ == "__main__":
    main()
