"""Records what real Keras does with mixed precision and with quantised layers.

Usage: python tools/keras_policy_records.py crates/ferroflow/tests/keras/records
"""

import gzip
import json
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
import tf_keras
from keras import layers as L
from keras import quantizers as Q
from keras_records import RNG, floats

Record = dict[str, Any]
IDS = np.array([[3, 1, 0, 2], [2, 5, 6, 0]], "int32")


def stored(value: Any) -> Record:
    """With all digits, since codes and scales are compared exactly."""
    array = np.asarray(tf.convert_to_tensor(value))
    return {"dtype": array.dtype.name, "shape": array.shape, "values": array.astype(float).ravel().tolist()}


def array_of(record: Record) -> Any:
    return np.array(record["values"]).astype(record["dtype"].replace("string", "str")).reshape(record["shape"])


def randomized(model: Any) -> Any:
    for weight in model.trainable_weights:
        weight.assign(RNG.normal(0, 0.4, weight.shape))
    return model


def model_of(body: Callable[[Any], Any], x: Any) -> Any:
    symbol = keras.Input(x.shape[1:], dtype=x.dtype.name)
    return randomized(keras.Model(symbol, body(symbol)))


def with_policy(config: Any, policy: str) -> Any:
    """The config of a model whose float32 layers have the policy. Its inputs stay as they are."""
    if isinstance(config, list):
        return [with_policy(item, policy) for item in config]
    if not isinstance(config, dict):
        return config
    if config.get("class_name") == "DTypePolicy" and config["config"]["name"] == "float32":
        return config | {"config": {"name": policy}}
    return {key: with_policy(value, policy) for key, value in config.items()}


def output_dtypes(folder: Path) -> list[list[str] | None]:
    """For each layer that other tools have recorded, its dtypes under mixed_float16. None if Keras cannot run it so."""
    found: list[list[str] | None] = []
    for file in ("records.json.gz", "layers.json.gz"):
        for record in json.loads(gzip.decompress((folder / file).read_bytes()))["layers"]:
            try:
                model = keras.models.model_from_json(json.dumps(with_policy(record["model"], "mixed_float16")))
                outputs = model([tf.constant(array_of(x)) for x in record["inputs"]], training=record["training"])
                found.append([output.dtype.name for output in keras.tree.flatten(outputs)])
            except Exception:
                found.append(None)
    return found


def pictures(x: Any) -> Any:
    h = L.ReLU()(L.BatchNormalization()(L.Conv2D(3, 2)(x)))
    return L.Activation("softmax", dtype="float32")(L.Dense(2)(L.LSTM(4)(L.Reshape((3, 9))(h))))


def words(x: Any) -> Any:
    h = L.Embedding(7, 6)(x)
    h = L.LayerNormalization()(h + L.MultiHeadAttention(2, 3)(h, h))
    return L.Dense(2, "softmax")(L.Bidirectional(L.GRU(3))(h))


def mixed_record(policy: str, body: Callable[[Any], Any], x: Any) -> Record:
    """Predictions, and two steps of training."""
    keras.mixed_precision.set_global_policy(policy)
    model, y = model_of(body, x), np.eye(2, dtype="float32")
    record = {"name": f"{body.__name__}_{policy}", "policy": policy, "model": json.loads(model.to_json())}
    record |= {
        "weights": [stored(w) for w in model.weights],
        "x": stored(x),
        "y": stored(y),
        "output": stored(model(x)),
    }
    model.compile(keras.optimizers.SGD(0.05), "categorical_crossentropy", run_eagerly=True)
    if policy == "mixed_float16":
        # The first scale would overflow.
        model.optimizer.initial_scale = 256.0
    losses = [model.fit(x, y, verbose=0, shuffle=False).history["loss"][0] for _ in range(2)]
    keras.mixed_precision.set_global_policy("float32")
    return record | {"losses": losses, "trained": [stored(w) for w in model.weights]}


def einsum(equation: str, shape: tuple[int, ...], bias: str | None = None) -> Callable[[Any], Any]:
    return lambda x: L.EinsumDense(equation, shape, bias_axes=bias)(x)


def reversible(**options: Any) -> Callable[[Any], Any]:
    def body(x: Any) -> Any:
        layer = L.ReversibleEmbedding(7, 9, **options)
        return layer(layer(x), reverse=True)

    return body


# Odd sizes leave half a byte, and a last block that is short.
BODIES: dict[str, tuple[Callable[[Any], Any], Any]] = {
    "dense": (lambda x: L.Dense(5, "tanh")(x), (3, 9)),
    "heads": (einsum("abc,cde->abde", (3, 2, 3), "de"), (3, 9)),
    "two_terms": (einsum("abcd,dce->aeb", (5, 2), "e"), (2, 3, 3)),
    "terms_last": (einsum("abc,dc->abd", (3, 5)), (3, 9)),
    "swapped_columns": (einsum("ab,bcd->adc", (3, 2)), (9,)),
    "shared_axis": (einsum("abc,bcd->abd", (3, 2)), (3, 5)),
    "ellipsis": (einsum("...c,cd->...d", (5,), "d"), (2, 3, 6)),
    "attention": (lambda x: L.MultiHeadAttention(2, 3)(x, x), (3, 5)),
    "embedding": (lambda x: L.Embedding(7, 9)(x), IDS),
    "tied": (reversible(logit_soft_cap=2.0), IDS),
    "untied": (reversible(tie_weights=False), IDS),
}
CONFIGS = {
    "int8": Q.Int8QuantizationConfig(),
    "int8_weights": Q.Int8QuantizationConfig(activation_quantizer=None),
    "int8_coarse": Q.Int8QuantizationConfig(activation_quantizer=Q.AbsMaxQuantizer(value_range=(-15, 15))),
    "int4": Q.Int4QuantizationConfig(),
    "int4_by_4": Q.Int4QuantizationConfig(block_size=4),
    "int4_by_3": Q.Int4QuantizationConfig(block_size=3),
    "int4_channels": Q.Int4QuantizationConfig(block_size=None),
    "int4_rounding": Q.Int4QuantizationConfig(activation_quantizer=Q.AbsMaxQuantizer(), block_size=None),
}


def quantized_record(name: str, has_lora: bool = False) -> Record:
    """A float model, and for each config its weights, its output and the gradient of its input."""
    body, given = BODIES[name]
    x = tf.constant(floats(2, *given) if isinstance(given, tuple) else given)
    original = model_of(body, x)
    if has_lora:
        original.layers[1].enable_lora(2, 3)
        randomized(original)
    results = {}
    for key, config in CONFIGS.items():
        model = keras.models.clone_model(original)
        model.set_weights(original.get_weights())
        model.quantize(config=config, verbose=False)
        with tf.GradientTape() as tape:
            if x.dtype.is_floating:
                tape.watch(x)
            output = model(x)
            total = tf.reduce_sum(tf.sin(output))
        saved: dict[str, Any] = {}
        model.layers[1].save_own_variables(saved)
        results[key] = {
            "weights": [stored(w) for w in model.weights],
            "saved": [stored(w) for w in saved.values()] if has_lora else None,
            "output": stored(output),
            "gradient": stored(tape.gradient(total, x)) if x.dtype.is_floating else None,
        }
    record = {"name": name + "_lora" * has_lora, "model": json.loads(original.to_json()), "x": stored(x)}
    return record | {"weights": [stored(w) for w in original.weights], "results": results}


def files(folder: Path) -> Record:
    """Files that Keras wrote, each with its output for `IDS`."""

    def transformer(x: Any, policies: Any = None) -> Any:
        h = L.Embedding(7, 6, dtype=policies, name="table")(x)
        return L.Dense(3, dtype=policies, name="last")(L.MultiHeadAttention(2, 3, dtype=policies, name="heads")(h, h))

    folder.mkdir(exist_ok=True)
    outputs = {}
    # Keras cannot open these two, whose configs take the attention for a float one.
    for name in ("int8", "int4_by_4"):
        model = model_of(transformer, IDS)
        model.quantize(config=CONFIGS[name], verbose=False)
        model.save(folder / f"{name}.keras")
        outputs[f"{name}.keras"] = stored(model(IDS))

    policies = keras.dtype_policies.DTypePolicyMap()
    model = model_of(lambda x: transformer(x, policies), IDS)
    model.quantize("int8", filters="table|query", verbose=False)
    model.quantize(config=CONFIGS["int4_by_4"], filters="last|output", verbose=False)
    for name in ("mapped.keras", "mapped.h5"):
        model.save(folder / name)
        outputs[name] = stored(keras.models.load_model(folder / name)(IDS))

    keras.mixed_precision.set_global_policy("mixed_bfloat16")
    model = model_of(lambda x: L.Dense(3)(L.Embedding(7, 6)(x)), IDS)
    keras.mixed_precision.set_global_policy("float32")
    model.quantize("int8", verbose=False)
    model.save(folder / "int8_bfloat16.keras")
    return outputs | {"int8_bfloat16.keras": stored(model(IDS))}


def scaled_files(folder: Path) -> Record:
    """Models with loss scaling after a few steps, and their weights after one more."""
    x, y = floats(2, 3) / 8, floats(2, 1) / 8
    found: dict[str, Record] = {}
    scaling, legacy = tf_keras.mixed_precision.LossScaleOptimizer, tf_keras.optimizers.legacy
    cases = {
        "dynamic_keras2.h5": (tf_keras, scaling(legacy.SGD(0.1, momentum=0.9), initial_scale=64), 64),
        "fixed_keras2.h5": (tf_keras, scaling(legacy.SGD(0.1, momentum=0.9), dynamic=False, initial_scale=64), 64),
        # The compile settings of these two say nothing of the scaling.
        "automatic_keras2.keras": (tf_keras, tf_keras.optimizers.SGD(0.1, momentum=0.9), 32768),
        "automatic_keras3.keras": (keras, keras.optimizers.SGD(0.1, momentum=0.9), None),
    }
    for name, (k, optimizer, scale) in cases.items():
        k.mixed_precision.set_global_policy("mixed_float16")
        model = k.Sequential([k.Input((3,)), k.layers.Dense(1)])
        k.mixed_precision.set_global_policy("float32")
        model.compile(optimizer, "mse", run_eagerly=True)
        if scale is None:
            # This step overflows, so the file has another scale than the first.
            model.train_on_batch(x, y + 100)
        model.train_on_batch(x, y)
        model.save(folder / name)
        found[name] = {"x": stored(x), "y": stored(y), "scale": scale or float(model.optimizer.dynamic_scale.numpy())}
        model.train_on_batch(x, y)
        found[name]["trained"] = [stored(w) for w in model.get_weights()]
    return found


def main() -> None:
    folder = Path(sys.argv[1])
    warnings.simplefilter("ignore")
    keras.utils.set_random_seed(0)
    bodies = ((pictures, floats(2, 4, 4, 2)), (words, IDS))
    with_lora = ("dense", "heads", "terms_last", "embedding", "tied")
    records = {
        "mixed": [mixed_record(policy, *body) for policy in ("mixed_float16", "mixed_bfloat16") for body in bodies],
        "quantized": [quantized_record(name) for name in BODIES] + [quantized_record(name, True) for name in with_lora],
        "ids": stored(IDS),
        "files": files(folder / "policies"),
        "scaled_files": scaled_files(folder / "policies"),
        "output_dtypes": output_dtypes(folder),
    }
    (folder / "policies.json.gz").write_bytes(gzip.compress(json.dumps(records).encode(), mtime=0))


if __name__ == "__main__":
    main()
