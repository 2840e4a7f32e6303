"""The ops of XLA that functions call directly."""

from collections.abc import Iterator


from ..calls import Call, call, normal


def calls() -> Iterator[Call]:
    x = normal(3, 4, 2)
    for starts in ([1, 1, 0], [-2, 9, 1]):
        yield call("XlaDynamicSlice", input=x, start_indices=starts, size_indices=[2, 2, 1]).through_xla()
        for sizes in ((2, 1, 2), (1, 2, 1), (3, 4, 2), (0, 1, 1)):
            yield call("XlaDynamicUpdateSlice", input=x, update=normal(*sizes), indices=starts).through_xla()
    yield call("XlaDynamicUpdateSlice", input=x, update=normal(4, 1, 1), indices=[0, 0, 0]).through_xla()
    yield call("XlaDynamicSlice", input=x, start_indices=[0, 0, 0], size_indices=[4, 1, 1]).through_xla()
    margins = {"padding_low": [1, -1, 0], "padding_high": [0, 2, -1], "padding_interior": [1, 2, 0]}
    yield call("XlaPad", input=x, padding_value=7.0, **margins).through_xla()
    yield call("XlaSort", input=normal(2, 5)).through_xla()
