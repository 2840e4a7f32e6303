"""Runs a call in TensorFlow, and gives it with its answer in the JSON of the `raw_op` example."""

import base64
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.compiler.tf2xla.ops import gen_xla_ops
from tensorflow.python.framework import op_def_library

from .calls import Call, normal

REFUSALS = (tf.errors.InvalidArgumentError, tf.errors.OutOfRangeError, tf.errors.FailedPreconditionError)


def encode(value: Any) -> dict[str, Any]:
    array = np.asarray(value, object if isinstance(value, bytes) else None)
    if array.dtype == object:
        return {"dtype": "string", "shape": array.shape, "data": [base64.b64encode(s).decode() for s in array.flat]}
    return {"dtype": array.dtype.name, "shape": array.shape, "data": base64.b64encode(array.tobytes()).decode()}


def plain(item: Any) -> Any:
    if isinstance(item, bytes):
        return item.decode()
    if hasattr(item, "unknown_rank"):
        return None if item.unknown_rank else [axis.size for axis in item.dim]
    return item.name if isinstance(item, tf.DType) else item


def attribute(node: Any, declared: Any) -> dict[str, Any]:
    value = node.get_attr(declared.name)
    if isinstance(value, list):
        return {declared.type.removeprefix("list(").replace(")", "s"): [plain(item) for item in value]}
    return {declared.type: plain(value)}


def is_continuous(tensor: Any) -> bool:
    return bool(tensor.dtype.is_floating or tensor.dtype.is_complex)


def apply(call: Call) -> Any:
    function = getattr(gen_xla_ops if call.op.startswith("Xla") else tf.raw_ops, call.op, None)
    # The ops of TensorFlow Text are only in the registry.
    return function(**call.arguments) if function else op_def_library.apply_op(call.op, **call.arguments)


def compiled_by_xla(call: Call) -> list[Any]:
    """The outputs, from a graph of their own in which no node lacks a kernel."""
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        compiled = tf.function(lambda: tf.nest.flatten(apply(call)), jit_compile=True, autograph=False)
        return list(session.run(compiled()))


def record(call: Call) -> dict[str, Any]:
    with tf.Graph().as_default() as graph, tf.compat.v1.Session() as session:
        apply(call)
        node = graph.get_operations()[-1]
        attrs = {declared.name: attribute(node, declared) for declared in node.op_def.attr}
        inputs = [encode(tf.get_static_value(tensor)) for tensor in node.inputs]
        case: dict[str, Any] = {"op": call.op, "attrs": attrs, "inputs": inputs}
        results = node.outputs
        try:
            outputs = compiled_by_xla(call) if call.needs_xla else session.run(results)
        except REFUSALS as refusal:
            return case | {"error": type(refusal).__name__}
        kept = [i for i in range(len(outputs)) if i not in call.unspecified_outputs]
        case["outputs"] = [encode(output) if i in kept else None for i, output in enumerate(outputs)]
        seeds = {i: normal(*outputs[i].shape, dtype=outputs[i].dtype.name) for i in kept if is_continuous(results[i])}
        if call.needs_xla or not call.has_gradients or not seeds:
            return case
        try:
            found = tf.gradients([results[i] for i in seeds], list(node.inputs), list(seeds.values()))
        except (LookupError, NotImplementedError):
            return case
        dense = [None if gradient is None else session.run(tf.convert_to_tensor(gradient)) for gradient in found]
        case["cotangents"] = [encode(seeds[i]) if i in seeds else None for i in range(len(outputs))]
        return case | {"gradients": [None if gradient is None else encode(gradient) for gradient in dense]}
