"""Operations on sets."""

from collections.abc import Iterator


from ..calls import RNG, Call, call, sparse_parts


def calls() -> Iterator[Call]:
    a, b = RNG.integers(-3, 3, (2, 2, 4), "int32"), RNG.integers(-3, 3, (2, 2, 3), "int32")
    a[1, 0] = 0
    first = sparse_parts(a, "set1_indices", "set1_values", "set1_shape")
    second = sparse_parts(b, "set2_indices", "set2_values", "set2_shape")
    for operation in ("a-b", "b-a", "intersection", "union"):
        yield call("DenseToDenseSetOperation", set1=a, set2=b, set_operation=operation)
        yield call("DenseToSparseSetOperation", set1=a, set_operation=operation, **second)
        yield call("SparseToSparseSetOperation", set_operation=operation, **first, **second)
    yield call("DenseToDenseSetOperation", set1=[["b", "a", ""]], set2=[["c", "a"]], set_operation="union")
    yield call("DenseToDenseSetOperation", set1=[[1]], set2=[[2]], set_operation="intersection")
    yield call("DenseToSparseSetOperation", set1=a[:1], set_operation="union", **second)
    sets = sparse_parts(a, "set_indices", "set_values", "set_shape")
    yield call("SetSize", **sets)
    yield call("SetSize", **sets | {"set_indices": sets["set_indices"][::-1]})
