"""What TensorFlow's converter makes of resources, Flex ops and users' own ops.

LiteRT's package cannot run Flex ops or lists, so the outputs of those models are TensorFlow's.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from .models import Case, noise


def convert(function: Callable[..., Any], x: Any, owner: Any = None, **settings: Any) -> bytes:
    concrete = tf.function(function, autograph=False).get_concrete_function(
        tf.TensorSpec(x.shape, tf.as_dtype(x.dtype))
    )
    converter = tf.lite.TFLiteConverter.from_concrete_functions([concrete], owner or tf.Module())
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS, tf.lite.OpsSet.SELECT_TF_OPS]
    converter.exclude_conversion_metadata = True
    for name, value in settings.items():
        setattr(converter, name, value)
    return bytes(converter.convert())


def flex(name: str, function: Callable[..., Any], x: Any, owner: Any = None, **settings: Any) -> Case:
    model = convert(function, x, owner, **settings)
    assert b"Flex" in model, name
    return Case(f"flex_{name}", model, [x], calls=[[function(tf.constant(x)).numpy()] for _ in range(2)])


def flex_ops() -> Iterator[Case]:
    yield flex("math", lambda x: tf.math.erf(tf.linalg.inv(x + 3 * tf.eye(3))), noise(3, 3))
    words = np.array([b"A fox", b"The Dog ran"])
    yield flex("strings", lambda x: tf.strings.length(tf.strings.split(tf.strings.lower(x)).to_tensor()), words)

    def collected(x: Any) -> Any:
        def step(index: Any, rows: Any) -> Any:
            return index + 1, rows.write(index, x * tf.cast(index, x.dtype))

        rows = tf.TensorArray(x.dtype, 0, dynamic_size=True)
        return tf.while_loop(lambda index, _: tf.cast(index, x.dtype) < x[0], step, (0, rows))[1].stack()

    yield flex("lists", collected, np.float32([2.5, 1]), _experimental_lower_tensor_list_ops=False)

    owner = tf.Module()
    owner.counts = tf.lookup.experimental.MutableHashTable(tf.int64, tf.float32, 0.5)
    owner.others = tf.lookup.experimental.MutableHashTable(tf.int64, tf.float32, 8)

    def counted(keys: Any) -> Any:
        owner.counts.insert(keys, owner.counts.lookup(keys) + 1)
        return owner.counts.lookup(keys) + owner.others.lookup(keys)

    yield flex("tables", counted, np.int64([4, 9]), owner)

    scattered = tf.Module()
    scattered.rows = tf.Variable(noise(3, 2))
    yield flex("scatter", lambda x: scattered.rows.scatter_nd_add([[2]], x) * 2, noise(1, 2), scattered)


def custom_lists() -> Iterator[Case]:
    def doubled(x: Any) -> Any:
        return tf.map_fn(lambda row: row * 2, x)

    x = noise(3, 2)
    lists = {"_experimental_lower_tensor_list_ops": False, "legalize_custom_tensor_list_ops": True}
    model = convert(doubled, x, allow_custom_ops=True, **lists)
    assert b"TensorListReserve" in model and b"Flex" not in model
    yield Case("custom_lists", model, [x], calls=[[doubled(x).numpy()]])


def variables() -> Iterator[Case]:
    owner = tf.Module()
    owner.total = tf.Variable(noise(2))

    def looped(x: Any) -> Any:
        def step(index: Any) -> Any:
            tf.cond(
                index % 2 == 0, lambda: owner.total.assign_add(x) * 1, lambda: owner.total.assign(owner.total / 2) * 1
            )
            return [index + 1]

        tf.while_loop(lambda index: index < 3, step, [0])
        return owner.total + 1

    x = noise(2)
    yield Case("variable_in_loop", convert(looped, x, owner), [x])

    keeper = tf.Module()
    keeper.rows = tf.Variable([[1.0, 2.0]], shape=[None, 2])

    def append(x: Any) -> Any:
        keeper.rows.assign(tf.concat([keeper.rows, [x]], 0))
        return keeper.rows * 2

    yield Case("refused_growth", convert(append, x, keeper), [x], calls=[])


def own_op() -> Iterator[Case]:
    """The test adds the op, and has its outputs."""
    from tensorflow.lite.python.convert import register_custom_opdefs

    kinds = {"scale": "float", "offsets": "list(int)", "mode": "string", "twice": "bool", "T": "type", "wide": "type"}
    attrs = " ".join(f"attr {{ name: '{name}' type: '{kind}' }}" for name, kind in kinds.items())
    ends = "input_arg { name: 'x' type_attr: 'T' } output_arg { name: 'y' type_attr: 'wide' }"
    register_custom_opdefs([f"name: 'Stretch' {ends} {attrs}"])
    value = tf.compat.v1.AttrValue

    def stretched(x: Any) -> Any:
        given = {"scale": value(f=1.5), "offsets": value(list={"i": [10, -300]}), "mode": value(s=b"up")}
        given |= {"twice": value(b=True), "T": value(type="DT_FLOAT"), "wide": value(type="DT_DOUBLE")}
        return tf.compat.v1.get_default_graph().create_op("Stretch", [x + 1], attrs=given).outputs[0]

    x = np.float32([1, 3])
    only_builtins = tf.lite.TargetSpec([tf.lite.OpsSet.TFLITE_BUILTINS])
    yield Case("own_op", convert(stretched, x, allow_custom_ops=True, target_spec=only_builtins), [x], calls=[])


def cases() -> Iterator[Case]:
    for family in (flex_ops, custom_lists, variables, own_op):
        yield from family()
