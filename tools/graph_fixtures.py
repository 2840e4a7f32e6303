"""Writes small SavedModels and GraphDefs with TensorFlow, each with inputs and the outputs that TensorFlow gives.

Usage: python tools/graph_fixtures.py
"""

import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

DATA = Path(__file__).resolve().parent.parent / "crates/ferroflow/tests/api/graphs"
X = np.array([[1, -2], [0.5, 3], [-1, 0]], "float32")
WORDS = np.array([b"cat", b"bird", b"dog"])
v1 = tf.compat.v1


def record(name: str, inputs: dict[str, Any], outputs: dict[str, Any]) -> None:
    np.savez(DATA / f"{name}.inputs.npz", **inputs)
    np.savez(DATA / f"{name}.outputs.npz", **{key: np.asarray(value) for key, value in outputs.items()})


def vocabulary_table(scratch: Path) -> Any:
    (scratch / "words.txt").write_text("dog\ncat\n")
    index = tf.lookup.TextFileIndex
    source = tf.lookup.TextFileInitializer(
        str(scratch / "words.txt"), tf.string, index.WHOLE_LINE, tf.int64, index.LINE_NUMBER
    )
    return tf.lookup.StaticHashTable(source, -1)


def recurrence(x: Any, weights: Any) -> Any:
    """A loop over the rows that fills an array, with a branch and another loop inside."""

    def step(i: Any, state: Any, rows: Any) -> tuple[Any, Any, Any]:
        row = x[i][None]
        state = tf.cond(row[0, 0] > 0, lambda: tf.tanh(state + row @ weights), lambda: state - row)
        state = tf.while_loop(lambda j, _: j < i, lambda j, halved: (j + 1, halved / 2), (0, state))[1]
        return i + 1, state, rows.write(i, state[0])

    count = tf.shape(x)[0]
    start = (0, tf.zeros([1, 2]), tf.TensorArray(tf.float32, count))
    return tf.while_loop(lambda i, *_: i < count, step, start)[2].stack()


def write_version_1(scratch: Path) -> None:
    """Reference and partitioned variables, frames, a tensor array, an asset, and an op that Ferroflow lacks."""
    v1.disable_control_flow_v2()
    with tf.Graph().as_default(), v1.Session() as session:
        x, words = v1.placeholder(tf.float32, [None, 2], "x"), v1.placeholder(tf.string, [None], "words")
        weights = v1.Variable([[0.5, -1], [2, 0.25]], name="weights", use_resource=False)
        parts = v1.fixed_size_partitioner(2)
        bias = v1.get_variable("bias", [2], initializer=tf.ones_initializer(), partitioner=parts)
        calls = v1.Variable(0, name="calls", trainable=False, use_resource=False)
        rows = tf.add(recurrence(tf.identity(x, "entry"), weights), bias, "rows")
        outputs = {"rows": rows, "ids": vocabulary_table(scratch).lookup(words)}
        signatures = {
            "serving_default": ({"x": x, "words": words}, outputs),
            "count": ({"x": x}, {"calls": v1.assign_add(calls, tf.shape(x)[0])}),
            "unsupported": ({"x": x}, {"y": tf.raw_ops.BesselY0(x=tf.raw_ops.Dawsn(x=x), name="bessel")}),
        }
        session.run([v1.global_variables_initializer(), v1.tables_initializer()])
        builder = v1.saved_model.Builder(str(DATA / "version_1"))
        builder.add_meta_graph_and_variables(
            session,
            ["serve"],
            {key: v1.saved_model.predict_signature_def(*sides) for key, sides in signatures.items()},
            assets_collection=v1.get_collection(v1.GraphKeys.ASSET_FILEPATHS),
            main_op=v1.tables_initializer(),
        )
        builder.save()
        record("version_1", {"x": X, "words": WORDS}, session.run(outputs, {x: X, words: WORDS}))
        tf.add(session.graph.get_tensor_by_name("bessel:0"), 1.0, "after_bessel")
        frozen = v1.graph_util.convert_variables_to_constants(session, session.graph_def, ["rows", "after_bessel"])
        (DATA / "version_1.pb").write_bytes(frozen.SerializeToString())
    v1.enable_control_flow_v2()


class Recurrence(tf.Module):
    def __init__(self, scratch: Path) -> None:
        self.weights = tf.Variable([[0.5, -1], [2, 0.25]])
        self.gain = tf.Variable(3.0, trainable=False)
        self.table = vocabulary_table(scratch)

    def serve(self, x: Any, words: Any) -> dict[str, Any]:
        return {"rows": recurrence(x, self.weights) * self.gain, "ids": self.table.lookup(words)}


def write_version_2(scratch: Path) -> None:
    """Functions, loops and branches with lists, a table, a traced Python flag, and ops that touch files."""
    module, x, path = Recurrence(scratch), tf.TensorSpec([None, 2]), tf.TensorSpec([], tf.string)
    serve = tf.function(module.serve).get_concrete_function(x, tf.TensorSpec([None], tf.string))
    module.scale = tf.function(lambda x, training: x * (2 * module.gain if training else module.gain))
    for training in (True, False):
        module.scale.get_concrete_function(x, training)
    module.look_up = tf.function(module.table.lookup, input_signature=[tf.TensorSpec([None], tf.string)])

    def write(path: Any) -> Any:
        tf.io.write_file(path, "written")
        return path

    read = tf.function(lambda path: tf.io.read_file(path)).get_concrete_function(path)
    signatures = {"serving_default": serve, "read": read, "write": tf.function(write).get_concrete_function(path)}
    tf.saved_model.save(module, str(DATA / "version_2"), signatures)
    with tf.GradientTape() as tape:
        outputs = serve(tf.constant(X), tf.constant(WORDS))
        total = tf.reduce_sum(outputs["rows"])
    record("version_2", {"x": X, "words": WORDS}, outputs)
    np.save(DATA / "version_2.gradient.npy", tape.gradient(total, module.weights))
    rows = tf.function(lambda x: recurrence(x, module.weights) * module.gain).get_concrete_function(x)
    (DATA / "version_2.pb").write_bytes(
        convert_variables_to_constants_v2(rows).graph.as_graph_def().SerializeToString()
    )


def write_traces() -> None:
    """Functions that were each traced for several Python values."""
    x, module = tf.constant(1.0), tf.Module()
    module.times = tf.function(lambda x, k=2: x * k, autograph=False)
    module.no_default = tf.function(lambda x, *, k: x * k, autograph=False)
    for k in (3, 2):
        module.times(x, k)
        module.no_default(x, k=k)
    module.flags = tf.function(
        lambda x, negate=True, training=False: (-x if negate else x) + float(training), autograph=False
    )
    for negate in (False, True):
        for training in (True, False):
            module.flags(x, negate, training)
    module.minus = tf.function(lambda y, x=0.5: y - x, autograph=False)
    module.minus(x, x)
    module.total = tf.function(lambda x: tf.reduce_sum(x), autograph=False)
    module.total(x)
    module.total(tf.ragged.constant([[1.0], [2.0, 3.0]]))
    tf.saved_model.save(module, str(DATA / "traces"))


def write_mixed() -> None:
    """A model in which ops that only TensorFlow's runtime has stand between native ones."""
    module = tf.Module()
    module.kernel = tf.Variable([[2.0, 0.5], [-1.0, 1.0]])
    module.table = tf.lookup.experimental.DenseHashTable(tf.string, tf.float32, -1.0, "empty", "deleted")
    module.table.insert(["cat", "dog"], [1.5, 2.5])

    def serve(x: Any, words: Any) -> dict[str, Any]:
        hidden = tf.tanh(x @ module.kernel)
        root = tf.linalg.sqrtm(tf.matmul(hidden, hidden, transpose_a=True) + tf.eye(2))
        return {"y": tf.nn.relu(tf.math.special.dawsn(hidden) @ root), "values": 2 * module.table.lookup(words)}

    specs = tf.TensorSpec([None, 2], tf.float32, "x"), tf.TensorSpec([None], tf.string, "words")
    tf.saved_model.save(module, str(DATA / "mixed"), tf.function(serve).get_concrete_function(*specs))
    record("mixed", {"x": X, "words": WORDS}, serve(tf.constant(X), tf.constant(WORDS)))


def write_older_ops() -> None:
    """A graph of ops that old or quantisation-aware models hold. Each output is named after its node."""
    raw, x = tf.raw_ops, np.random.default_rng(0).normal(size=(1, 4, 4, 2)).astype("float32")
    with tf.Graph().as_default() as graph, v1.Session() as session:
        image, two, margins = v1.placeholder(tf.float32, x.shape, "x"), [0.5, 2.0], [[1, 1], [0, 2]]
        batched = raw.SpaceToBatch(input=image, paddings=margins, block_size=2)
        words = tf.strings.as_string(tf.reshape(image, [-1, 2])[:3] > 0)
        joined = raw.UnsortedSegmentJoin(inputs=words, segment_ids=[2, 0, 2], num_segments=3, separator="-")
        outputs = [
            batched,
            raw.BatchToSpace(input=batched, crops=[[0, 1], [1, 0]], block_size=2),
            raw.InTopK(predictions=image[0, :, :, 0], targets=[0, 1, 2, 3], k=2),
            raw.Reverse(tensor=image, dims=[False, True, False, True]),
            raw.LinSpace(start=image[0, 0, 0, 0], stop=3.0, num=5),
            raw.ApproximateEqual(x=image, y=tf.zeros_like(image), tolerance=0.5),
            raw.FakeQuantWithMinMaxArgs(inputs=image, min=-0.7, max=1.1, num_bits=3),
            raw.FakeQuantWithMinMaxVars(inputs=image, min=0.2, max=1.0, narrow_range=True),
            raw.FakeQuantWithMinMaxVarsPerChannel(inputs=image, min=[-1.0, -0.3], max=two, num_bits=4),
            tf.strings.to_hash_bucket_fast(joined, 1000),
        ]
        values = {output.name: session.run(output, {image: x}) for output in outputs}
        written = graph.as_graph_def()
        # TensorFlow no longer makes this op, so its node is written by hand and its successor gives the value.
        node = written.node.add(name="norm", op="BatchNormWithGlobalNormalization", input=["x", *["two"] * 4])
        node.attr["variance_epsilon"].f, node.attr["scale_after_normalization"].b = 0.25, True
        written.node.append(tf.constant(two, name="two").op.node_def)
        values["norm:0"] = session.run(tf.nn.batch_normalization(tf.constant(x), *[tf.constant(two)] * 4, 0.25))
    (DATA / "older_ops.pb").write_bytes(written.SerializeToString())
    record("older_ops", {"x": x}, values)


def write_curvature() -> None:
    """Second derivatives as TensorFlow spells them, through a branch inside a loop."""

    def step(index: Any, value: Any) -> Any:
        return index + 1, tf.cond(index > 0, lambda: tf.tanh(value) * value, lambda: value * value)

    def serve(x: Any) -> dict[str, Any]:
        with tf.GradientTape() as outer:
            outer.watch(x)
            with tf.GradientTape() as inner:
                inner.watch(x)
                y = tf.while_loop(lambda index, _: index < 2, step, (0, x))[1]
            slope = inner.gradient(y, x)
        return {"curvature": outer.gradient(slope, x)}

    function = tf.function(serve).get_concrete_function(tf.TensorSpec([None, 2], tf.float32, "x"))
    tf.saved_model.save(tf.Module(), str(DATA / "curvature"), function)
    record("curvature", {"x": X}, function(tf.constant(X)))


def write_wrapped_keras() -> None:
    """A Keras 3 layer in a plain module, whose restore op fills only copies of the variables."""
    module = tf.Module()
    module.dense = tf.keras.layers.Dense(
        1, kernel_initializer=tf.keras.initializers.Constant(2), bias_initializer="ones"
    )
    module.dense.build((None, 2))
    serve = tf.function(lambda x: {"y": module.dense(x)})
    function = serve.get_concrete_function(tf.TensorSpec([None, 2], tf.float32, "x"))
    tf.saved_model.save(module, str(DATA / "wrapped_keras"), function)


def main() -> None:
    shutil.rmtree(DATA, ignore_errors=True)
    DATA.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        write_version_1(Path(scratch))
        write_version_2(Path(scratch))
    write_traces()
    write_mixed()
    write_older_ops()
    write_curvature()
    write_wrapped_keras()


if __name__ == "__main__":
    main()
