"""Selection, counting, hashing, and cropped JPEG images."""

from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from ..calls import Call, call, normal


def calls() -> Iterator[Call]:
    x = normal(4, 6)
    for greatest in (False, True):
        yield call("ApproxTopK", input=x, k=3, is_max_k=greatest).through_xla()
        yield call("NthElement", input=x, n=2, reverse=greatest)
    yield call("ApproxTopK", input=x, k=2, reduction_dimension=0).through_xla()
    yield call("Cross", a=normal(2, 3), b=normal(2, 3))
    yield call("EuclideanNorm", input=x, axis=[1], keep_dims=True)
    for data in (["a", ""], [["a", "b"], ["c", ""]], [["a"]], x, [True, False]):
        yield call("Fingerprint", data=data, method="farmhash64")
    yield call("HistogramFixedWidth", values=x, value_range=[-1.0, 1.0], nbins=5)
    yield call("HistogramFixedWidth", values=[-1, 0, 4, 5, 9], value_range=[0, 5], nbins=2)
    for indices in (7, [0, 11, 5], [12]):
        yield call("UnravelIndex", indices=indices, dims=[2, 3, 2])
    for value in (0, 2.5, "", "a", [0], np.zeros(0)):
        yield call("ToBool", input=value)
    yield call("Empty", shape=[2, 1], dtype=tf.int32, init=True)
    for op in ("InplaceUpdate", "InplaceAdd", "InplaceSub"):
        yield call(op, x=x, i=[3, 0], v=normal(2, 6))
    jpeg = tf.io.encode_jpeg(np.full((9, 12, 3), 77, "uint8")).numpy()
    for contents in (jpeg, tf.io.encode_jpeg(np.zeros((3, 2, 1), "uint8")).numpy(), b"not an image"):
        yield call("ExtractJpegShape", contents=contents)
    for window in ([1, 2, 4, 5], [6, 0, 4, 4], [0, 0, 0, 1], [-1, 0, 2, 2]):
        yield call("DecodeAndCropJpeg", contents=jpeg, crop_window=window, channels=3)
