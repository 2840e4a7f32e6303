"""Sparse and ragged tensors."""

from collections.abc import Iterator

import numpy as np

from ..calls import Call, call, longs, normal


def calls() -> Iterator[Call]:
    indices, values, shape = longs([[0, 1], [2, 0], [2, 3]]), normal(3), longs([4, 4])
    yield call("SparseSlice", indices=indices, values=values, shape=shape, start=longs([1, 0]), size=longs([9, 2]))
    yield call("SparseFillEmptyRows", indices=indices[::-1], values=values, dense_shape=shape, default_value=1.0)
    yield call("SparseReduceSum", input_indices=indices, input_values=values, input_shape=shape, reduction_axes=[-1])
    yield call("SparseDenseCwiseDiv", sp_indices=indices, sp_values=values, sp_shape=shape, dense=normal(4, 1))
    operands = {"a_indices": indices, "a_values": normal(3, dtype="complex64"), "a_shape": shape}
    yield call("SparseTensorDenseMatMul", b=normal(2, 4, dtype="complex64"), adjoint_b=True, **operands)
    yield call("Bucketize", input=[np.nan, -1, 0.5, 9], boundaries=[0.5, 0.5, 2])
    splits = [longs([0, 2, 3]), longs([0, 1, 1, 3])]
    rows = {"params_nested_splits": splits, "params_dense_values": normal(3, 2)}
    yield call("RaggedGather", indices=[[1, 0], [0, 0]], OUTPUT_RAGGED_RANK=3, **rows)
    yield call("RaggedTensorToSparse", rt_nested_splits=splits, rt_dense_values=normal(3, 2))
    partitions = {"row_partition_tensors": splits, "row_partition_types": ["ROW_SPLITS"] * 2}
    yield call("RaggedTensorToTensor", shape=[3, 1, -1, 2], values=normal(3, 2), default_value=normal(2), **partitions)
