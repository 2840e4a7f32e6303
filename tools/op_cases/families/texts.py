"""Strings and Unicode."""

from collections.abc import Iterator

import numpy as np

from ..calls import Call, call


def calls() -> Iterator[Call]:
    words = ["", " a,b,, c ", "wörld", b"\xe6\x97", "a\x01"]
    for skip_empty in (False, True):
        yield call("StringSplit", input=words, delimiter=", ", skip_empty=skip_empty)
    yield call("StringSplitV2", input=[*words, "x "], sep="", maxsplit=1)
    yield call("UnicodeDecodeWithOffsets", input=words, input_encoding="UTF-8", replace_control_characters=True)
    yield call("UnicodeTranscode", input=words, input_encoding="UTF-8", output_encoding="UTF-32-BE", errors="ignore")
    yield call("Substr", input=["wörld", "ab"], pos=[[1], [-2]], len=[[-1], [1]])
    yield call("AsString", input=[0.5, np.nan, -np.inf], width=6, precision=1, fill="0")
    yield call("AsString", input=np.array([1 + 2.5j], "complex64"))
    yield call("StringToNumber", string_tensor=["1e-3", "-inf", "+2 ", ".5"])
    pads = {"separator": "|", "left_pad": "<", "right_pad": ">", "preserve_short_sequences": True}
    for pad_width in (-1, 0, 1):
        rows = {"data": list("abcd"), "data_splits": [0, 1, 1, 4]}
        yield call("StringNGrams", ngram_widths=[2, 4], pad_width=pad_width, **rows, **pads)
