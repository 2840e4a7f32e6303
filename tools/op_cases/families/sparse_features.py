"""Crossing, counting, grouping and serializing the entries of sparse and ragged tensors."""

from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from ..calls import Call, call, longs, normal, sparse_parts, unit


def crosses() -> Iterator[Call]:
    indices, shape = longs([[0, 0], [0, 1], [1, 0]]), longs([2, 2])
    sparse = {"indices": [indices] * 2, "values": [["a", "b", "c"], longs([7, -8, 2**40])], "shapes": [shape] * 2}
    dense = [[["x"], ["y"]], longs([[1, 2], [3, 4]])]
    yield call("SparseCrossV2", dense_inputs=dense, sep="+", **sparse)
    yield call("SparseCrossV2", dense_inputs=[[["x"]]], sep="+", **sparse)
    yield call("SparseCrossHashed", dense_inputs=dense, num_buckets=0, strong_hash=False, salt=[1, 2], **sparse)
    yield call("SparseCrossHashed", dense_inputs=dense[:1], num_buckets=99, strong_hash=True, salt=[1, 2], **sparse)
    inputs = {"ragged_values": [["p", "q", "r"]], "ragged_row_splits": [[0, 1, 3]], "dense_inputs": dense[1:]}
    inputs |= {"sparse_indices": [indices], "sparse_values": [longs([7, 8, 9])], "sparse_shape": [shape]}
    for dtype in (tf.string, tf.int64):
        hashing = {"hashed_output": dtype == tf.int64, "num_buckets": 1000, "hash_key": 5, "out_values_type": dtype}
        yield call("RaggedCross", input_order="DRS", out_row_splits_type=tf.int32, **inputs, **hashing)


def counts() -> Iterator[Call]:
    values, none = longs([[1, 4, 1], [0, 2, 2]]), np.zeros(0, "float32")
    for limits in ({}, {"minlength": 7}, {"maxlength": 2}):
        yield call(
            "DenseCountSparseOutput", values=values, weights=normal(2, 3), binary_output=False, **limits
        ).without_gradients()
    for row in (values[0], -values[0], values[0, :0]):
        yield call("DenseCountSparseOutput", values=row, weights=none, binary_output=True).without_gradients()
    entries = sparse_parts(values, "indices", "values", "dense_shape")
    yield call("SparseCountSparseOutput", weights=longs([]), binary_output=False, **entries)
    yield call(
        "RaggedCountSparseOutput", splits=[0, 3, 3, 6], values=values.ravel(), weights=longs([]), binary_output=False
    )


def calls() -> Iterator[Call]:
    yield from crosses()
    yield from counts()
    a, b = normal(2, 3, 4) * (unit(2, 3, 4) < 0.4), normal(2, 3, 4) * (unit(2, 3, 4) < 0.4)
    for op in ("SparseReduceMax", "SparseReduceMaxSparse", "SparseReduceSumSparse"):
        for axes, keep in (([1], False), ([-1, 0], True), ([0, 1, 2], False), ([3], False)):
            yield call(
                op,
                reduction_axes=axes,
                keep_dims=keep,
                **sparse_parts(a, "input_indices", "input_values", "input_shape"),
            )
    yield call("SparseSoftmax", **sparse_parts(a, "sp_indices", "sp_values", "sp_shape"))
    for op in ("SparseSparseMaximum", "SparseSparseMinimum"):
        yield call(
            op,
            **sparse_parts(a, "a_indices", "a_values", "a_shape"),
            **sparse_parts(b, "b_indices", "b_values", "b_shape"),
        ).without_gradients()
    for count in (3, 5):
        yield call("SparseSplit", split_dim=-1, num_split=count, **sparse_parts(a, "indices", "values", "shape"))
    guesses = sparse_parts(
        [[1, 2, 3], [0, 0, 0], [4, 0, 0], [0, 0, 0]], "hypothesis_indices", "hypothesis_values", "hypothesis_shape"
    )
    truth = sparse_parts([[2, 3], [5, 0], [0, 0]], "truth_indices", "truth_values", "truth_shape")
    for normalize in (False, True):
        yield call("EditDistance", normalize=normalize, **guesses, **truth)
    parts = sparse_parts(a, "sparse_indices", "sparse_values", "sparse_shape")
    yield call("SerializeSparse", **parts)
    yield call("SerializeManySparse", **parts)
    rows = tf.raw_ops.SerializeManySparse(**parts).numpy()
    for serialized in (rows[0], rows, np.stack([rows, rows[::-1]])):
        yield call("DeserializeSparse", serialized_sparse=serialized, dtype=tf.float32)
    for dtype in (tf.float32, tf.int32):
        yield call("DeserializeManySparse", serialized_sparse=rows, dtype=dtype)
    yield call("RaggedFillEmptyRows", value_rowids=[0, 2, 2], values=normal(3), nrows=4, default_value=1.0)
    for op in ("SparseFillEmptyRowsGrad", "RaggedFillEmptyRowsGrad"):
        yield call(op, reverse_index_map=[0, 2, 3], grad_values=normal(5))
    picks = {"grad": normal(2, 2), "indices": [3, 0, 3], "segment_ids": [0, 0, 1]}
    for kind in ("Sum", "Mean", "SqrtN"):
        yield call(f"SparseSegment{kind}Grad", output_dim0=5, **picks)
        yield call(f"SparseSegment{kind}GradV2", dense_output_dim0=5, **picks)
