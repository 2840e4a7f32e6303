"""Parsing sequence examples."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from ..calls import Call, call


def floats(*values: float) -> Any:
    return tf.train.Feature(float_list=tf.train.FloatList(value=values))


def words(*values: bytes) -> Any:
    return tf.train.Feature(bytes_list=tf.train.BytesList(value=values))


def example(context: dict[str, Any], **lists: list[Any]) -> Any:
    steps = tf.train.FeatureLists(
        feature_list={key: tf.train.FeatureList(feature=list_) for key, list_ in lists.items()}
    )
    message = tf.train.SequenceExample(context=tf.train.Features(feature=context), feature_lists=steps)
    return message.SerializeToString(deterministic=True)


def calls() -> Iterator[Call]:
    full = example(
        {"names": words(b"n", b"m"), "id": floats(3), "tags": words(b"a", b"b")},
        xy=[floats(1, 2), floats(3, 4)],
        v=[words(b"s"), words(), words(b"t", b"u")],
        z=[floats(7, 8, 9)],
        w=[words(), words(b"p", b"q"), words(b"r")],
    )
    short, bare = example({"tags": words(b"c")}, xy=[floats(5, 6)]), example({})
    common = {
        "context_sparse_keys": ["tags"],
        "context_sparse_types": [tf.string],
        "context_dense_keys": ["id"],
        "context_dense_shapes": [[]],
        "context_dense_defaults": [np.float32(-1)],
        "feature_list_sparse_keys": ["w"],
        "feature_list_sparse_types": [tf.string],
        "feature_list_dense_keys": ["xy"],
        "feature_list_dense_types": [tf.float32],
        "feature_list_dense_shapes": [[2]],
    }
    counts = {"Ncontext_sparse": 1, "Nfeature_list_sparse": 1, "Nfeature_list_dense": 1}
    ragged = {
        "context_ragged_keys": ["names"],
        "context_ragged_value_types": [tf.string],
        "context_ragged_split_types": [tf.int64],
        "feature_list_ragged_keys": ["v", "z"],
        "feature_list_ragged_value_types": [tf.string, tf.float32],
        "feature_list_ragged_split_types": [tf.int32, tf.int64],
    }
    unnamed = np.array([], object)
    for optional in (True, False):
        keys = ["xy"] * optional
        for serialized in ([full, short], [short, bare, full], full, bare, [b"\xff"]):
            flags = {"feature_list_dense_missing_assumed_empty": [optional], "debug_name": unnamed}
            parse = call(
                "ParseSequenceExampleV2", serialized=serialized, **common, **counts, **ragged, **flags
            ).without_gradients()
            # One example has no rows, and TensorFlow leaves the splits between examples unwritten.
            yield parse.unspecified(5, 13, 14) if isinstance(serialized, bytes) else parse
        listed = {"feature_list_dense_missing_assumed_empty": keys, "debug_name": unnamed, "Ncontext_dense": 1}
        yield call("ParseSequenceExample", serialized=[full, bare], **common, **counts, **listed).without_gradients()
        for serialized in (full, bare):
            single = {"feature_list_dense_missing_assumed_empty": np.array(keys, object), "debug_name": ""}
            yield call("ParseSingleSequenceExample", serialized=serialized, **common, **single).without_gradients()
    for wrong in ({"feature_list_dense_shapes": [[3]]}, {"feature_list_sparse_types": [tf.int64]}):
        yield call("ParseSequenceExampleV2", serialized=[full], **common | wrong, **counts, **ragged, **flags)
