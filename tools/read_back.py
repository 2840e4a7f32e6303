"""Has real TensorFlow open the files that Ferroflow's tests wrote, and compares what they compute.

Usage: cargo test --workspace && python tools/read_back.py target/tmp/written

Each case is a file or folder, beside NAME.inputs.npz and NAME.outputs.npz with what Ferroflow computed.
"""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
import tensorflow_text  # noqa: F401  Importing it registers its ops.
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorflow.compiler.tf2xla.ops import gen_xla_ops  # noqa: F401  Importing it registers the ops of XLA.
from tensorflow.python.framework import op_def_registry

Arrays = dict[str, Any]


def saved_model(path: Path, inputs: Arrays) -> list[Arrays]:
    """The outputs through Python's objects, and through the graph that Serving runs."""
    loaded = tf.saved_model.load(str(path))
    by_objects = loaded.signatures["serving_default"](**{key: tf.constant(value) for key, value in inputs.items()})
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        signature = tf.compat.v1.saved_model.load(session, ["serve"], str(path)).signature_def["serving_default"]
        feeds = {signature.inputs[key].name: value for key, value in inputs.items()}
        by_graph = session.run({key: info.name for key, info in signature.outputs.items()}, feeds)
    return [by_objects, by_graph]


def converted_to_lite(path: Path, inputs: Arrays) -> list[Arrays]:
    """The outputs of a SavedModel, also after the converter has made it a .tflite model of builtin ops."""
    lite = tf.lite.Interpreter(model_content=tf.lite.TFLiteConverter.from_saved_model(str(path)).convert())
    return [*saved_model(path, inputs), lite.get_signature_runner("serving_default")(**inputs)]


def graph_def(path: Path, inputs: Arrays) -> list[Arrays]:
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.import_graph_def(tf.compat.v1.GraphDef.FromString(path.read_bytes()), name="")
        return [{"output_0": session.run("Identity:0", {f"{key}:0": value for key, value in inputs.items()})}]


def checkpoint(path: Path, inputs: Arrays) -> list[Arrays]:
    """Restores into variables like the inputs, which are attributes of the root."""
    variables = {key: tf.Variable(np.zeros_like(value)) for key, value in inputs.items()}
    tf.train.Checkpoint(**variables).restore(str(path.with_suffix(""))).assert_existing_objects_matched()
    return [variables]


def arrays(path: Path, _: Arrays) -> list[Arrays]:
    return [dict(np.load(path)) if path.suffix == ".npz" else {"output_0": np.load(path)}]


def keras_model(path: Path, inputs: Arrays) -> list[Arrays]:
    model, tensors = keras.saving.load_model(path), [tf.constant(value) for value in inputs.values()]
    try:
        outputs = model(tensors, training=False)
    except tf.errors.OpError:
        # On a CPU only XLA has kernels for some layouts and dilations.
        outputs = tf.function(model, jit_compile=True)(tensors, training=False)
    return [{f"output_{index}": output for index, output in enumerate(keras.tree.flatten(outputs))}]


READERS: dict[str, Callable[[Path, Arrays], list[Arrays]]] = {
    ".saved_model": saved_model,
    ".for_lite": converted_to_lite,
    ".keras": keras_model,
    ".pb": graph_def,
    ".index": checkpoint,
    ".npy": arrays,
    ".npz": arrays,
}


def check_ops(path: Path) -> None:
    """An exported function names its ops' outputs and attributes, so Ferroflow's must be TensorFlow's."""
    wrong = []
    for name, ours in json.loads(path.read_text()).items():
        theirs = op_def_registry.get(name)
        if theirs is None:
            wrong.append(f"{name} is not an op of TensorFlow")
            continue
        outputs, attrs = [arg.name for arg in theirs.output_arg], {attr.name for attr in theirs.attr}
        if ours["outputs"] != outputs or set(ours["attrs"]) != attrs:
            wrong.append(f"{name} has outputs {outputs} and attributes {sorted(attrs)}, not {ours}")
    assert not wrong, "\n".join(wrong)


def check_events(folder: Path) -> None:
    """TensorBoard's own reader finds what the test of summaries wrote."""
    for run, plugins in (("eager", "scalars histograms images text"), ("graph", "scalars histograms")):
        events = EventAccumulator(str(folder / run))
        events.Reload()
        assert all(events.PluginTagToContent(plugin) for plugin in plugins.split())
        (loss,) = events.Tensors("loss")
        assert (loss.step, tf.make_ndarray(loss.tensor_proto)) == (7, 0.25)
    assert events.Graph().node
    print("events read back")


def check_operations(path: Path) -> None:
    """Keras loads each operation as Ferroflow saves it, and computes what it did before."""

    def array(stored: dict[str, Any]) -> Any:
        return np.array(stored["values"], float).astype(stored["dtype"]).reshape(stored["shape"])

    records = json.loads(path.read_text())
    for case in records["cases"]:
        inputs = [tf.constant(array(records["inputs"][name])) for name in case["inputs"]]
        outputs = keras.tree.flatten(keras.models.model_from_json(case["model"])(inputs))
        for got, wanted in zip(outputs, case["outputs"], strict=True):
            compare(np.asarray(got), array(wanted), case["model"])
    print(f"{len(records['cases'])} operations read back")


def compare(got: Any, wanted: Any, what: str) -> None:
    if wanted.dtype.kind in "SU":
        np.testing.assert_array_equal(got.astype(wanted.dtype), wanted, what)
    else:
        np.testing.assert_allclose(got, wanted, 1e-4, 1e-5, err_msg=what)


def main() -> None:
    folder, seen = Path(sys.argv[1]), set()
    for path in sorted(folder.iterdir()):
        name, dot, kind = path.name.partition(".")
        if dot + kind in READERS:
            inputs, want = (dict(np.load(folder / f"{name}.{side}.npz")) for side in ("inputs", "outputs"))
            for got in READERS[dot + kind](path, inputs):
                for key, value in want.items():
                    compare(np.asarray(got[key]), value, f"{path.name} {key}")
            seen.add(dot + kind)
            print(f"{path.name} reads back")
    check_ops(folder / "ops.json")
    check_operations(folder / "operations.json")
    check_events(folder / "events")
    assert seen == set(READERS), f"no file of these kinds was written: {set(READERS) - seen}"


if __name__ == "__main__":
    main()
