"""The fused recurrent cells of TensorFlow 1, and its `Print`."""

from collections.abc import Iterator

import tensorflow as tf

from ..calls import Call, call, normal


def calls() -> Iterator[Call]:
    cell = {"cs_prev": 3 * normal(2, 3), "h_prev": normal(2, 3), "w": normal(5, 12), "b": normal(12)}
    cell |= {"wci": normal(3), "wcf": normal(3), "wco": normal(3)}
    for peephole in (False, True):
        yield call("LSTMBlockCell", x=normal(2, 2), use_peephole=peephole, **cell)
        for op in ("BlockLSTM", "BlockLSTMV2"):
            yield call(op, seq_len_max=4, x=normal(4, 2, 2), use_peephole=peephole, **cell).without_gradients()
    yield call("BlockLSTM", seq_len_max=2, x=normal(4, 2, 2), **cell).without_gradients().unspecified(0, 2, 3, 4, 5)
    yield call("LSTMBlockCell", x=normal(2, 1), **cell)
    gru = {"w_ru": normal(5, 6), "w_c": normal(5, 3), "b_ru": normal(6), "b_c": normal(3)}
    yield call("GRUBlockCell", x=normal(2, 2), h_prev=normal(2, 3), **gru)
    yield call("Print", input=normal(2), data=[1], first_n=0)
    yield call("FakeParam", dtype=tf.float32, shape=[0, 2])
