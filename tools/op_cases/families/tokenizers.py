"""The ops of TensorFlow Text that take no resource. Run tools.text_fixtures first."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_text as text

from ..calls import Call, call, longs

MODELS = Path(__file__).parents[3] / "crates/ferroflow/tests/api/text"
TEXTS = ["The ﬁne  Café's foxes!", "", " ᾼ Straße\u00ad ½\u3000日本, e\u0301\t", b"a\xe6\x97 dog\xff", "##s rest 12 34"]


def model(name: str) -> Any:
    return np.fromfile(MODELS / f"{name}.bin", "uint8")


def ints(values: Any) -> Any:
    return np.array(values, "int32")


def normalizers() -> Iterator[Call]:
    yield call("CaseFoldUTF8", input=TEXTS)
    for form in ("NFC", "NFD", "nfkc", "NFKD", "NFX"):
        yield call("NormalizeUTF8", input=[TEXTS], normalization_form=form)
    table = text.FastBertNormalizer()._model.numpy()
    for get_offsets in (False, True):
        yield call("FastBertNormalize", input_values=TEXTS, fast_bert_normalizer_model=table, get_offsets=get_offsets)


def splitters() -> Iterator[Call]:
    for delimiter, kept in ((r"(\s+|\p{P})", r"(\p{P})"), ("(e)", ""), (r"\d(\d)", "(4)"), ("(", "")):
        yield call("RegexSplitWithOffsets", input=TEXTS, delim_regex_pattern=delimiter, keep_delim_regex_pattern=kept)
    config = text.WhitespaceTokenizer()._config
    yield call("TFText>WhitespaceTokenizeWithOffsetsV2", input_values=TEXTS, input_config=config)
    points = tf.strings.unicode_decode(TEXTS, "UTF-8")
    rows = {"input_values": points.flat_values.numpy(), "input_splits": points.row_splits.numpy()}
    yield call("WhitespaceTokenizeWithOffsets", **rows)
    for keep_whitespace in (False, True):
        yield call("UnicodeScriptTokenizeWithOffsets", keep_whitespace=keep_whitespace, **rows)
    yield call("TFText>ByteSplitWithOffsets", input_values=["é!", "", "a"])
    spans = {"input_start_offsets": ints([0, 2, 1]), "input_end_offsets": ints([2, 5, 2])}
    yield call("TFText>ByteSplitByOffsets", input_values=["hello", "ab"], input_row_splits=longs([0, 2, 3]), **spans)


def fast_tokenizers() -> Iterator[Call]:
    words = ["foxes", "others", "", "##s", "##", "foxy", "Cafés", "[UNK]", "s" * 101]
    yield call("FastWordpieceTokenizeWithOffsets", input_values=words, wp_model=model("fast_wordpiece"))
    rows = {"input_values": ints([7, 9, 8, 1, 0]), "input_row_splits": longs([0, 3, 3, 5])}
    yield call("TFText>FastWordpieceDetokenize", wp_model=model("fast_wordpiece"), **rows)
    for flag in (False, True):
        settings = {"nbest_size": 0, "alpha": 0.0, "add_bos": flag, "add_eos": flag, "reverse": flag}
        yield call("TFText>FastSentencepieceTokenize", sp_model=model("fast_encoder"), input=TEXTS, **settings)
    rows = {"input_values": ints([4, 5, 0, 6, 7, 8]), "input_splits": ints([0, 4, 4, 6])}
    yield call("TFText>FastSentencepieceDetokenize", sp_model=model("fast_decoder"), **rows)


def sequences() -> Iterator[Call]:
    joining = {"width": 2, "axis": -1, "string_separator": "|"}
    yield call("TFText>NgramsStringJoin", input_values=[list("abc"), list("def")], input_row_splits=[], **joining)
    nested = [longs([0, 2, 3]), longs([0, 3, 4, 6])]
    yield call("TFText>NgramsStringJoin", input_values=list("abcdef"), input_row_splits=nested, **joining)
    segments = {"input_values": [ints(range(7)), ints(range(10, 18))]}
    splits = [longs([0, 4, 5, 7]), longs([0, 3, 7, 8])]
    for op in ("TFText>RoundRobinTrim", "TFText>RoundRobinGenerateMasks"):
        for budget in (0, 3, 4, 99):
            yield call(op, max_sequence_length=budget, input_row_splits=splits, **segments)


def calls() -> Iterator[Call]:
    for family in (normalizers, splitters, fast_tokenizers, sequences):
        yield from family()
