"""Trains tiny SentencePiece models, and records what TensorFlow Text's tokenizers give, in crates/ferroflow/tests/api/text.

Usage: pip install sentencepiece && python -m tools.text_fixtures
"""

import io
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import sentencepiece
import tensorflow as tf
import tensorflow_text as text
from sentencepiece.sentencepiece_model_pb2 import ModelProto

FOLDER = Path(__file__).parents[1] / "crates/ferroflow/tests/api/text"
SENTENCES = ["the quick brown fox jumps over the lazy dog", "a fine cafe opens at nine", "the other foxes rest there"]
TEXTS = ["The ﬁne  Café's foxes!", "", "  the<sep>other 日本 dog\t", "[unused1] ##s rest\u200bthere", "   "]
PIECES = "[UNK] the fine cafe Café ' s ##s ##es fox ! 日 dog rest ##t there [unused1] o ##ther # ##[UNK]".split()
UNNORMALIZED = [
    "",
    "The ﬁne Cafe\u0301's ½ é\u0323é",
    "a\u0301\u0323ﬁ\u0301 q\u0307\u0323z b\u0301\u0316 x\u0301ﬁ\u0323",
    "株式会社ＫＡ\u0301 ｶﾞか\u3099㍿",
    "한\u1112\u1161\u11abﬁ",
    "\u0301\u212bq\u0301\u0340 \u0958\u09c7\u09be \u0627\u0653ﷺ",
]

# From code points to code points. SentencePiece's own rules take 240 KB.
RULES = "FB01\t66 69\n54\t74\n9\t20\n200B\t\n"
MODELS: dict[str, dict[str, Any]] = {
    "unigram": {"user_defined_symbols": ["<sep>"]},
    "bpe": {"vocab_size": 310, "byte_fallback": True, "remove_extra_whitespaces": False},
    "word": {},
    "char": {"treat_whitespace_as_suffix": True},
}
SENTENCEPIECE_OPTIONS: list[dict[str, Any]] = [{}, {"add_bos": True, "add_eos": True, "reverse": True}]
BERT_OPTIONS: list[dict[str, Any]] = [
    {},
    {"lower_case": True},
    {"normalization_form": "NFKC", "keep_whitespace": True, "preserve_unused_token": True},
    {"split_unknown_characters": True, "max_chars_per_token": 3},
    {"unknown_token": "", "max_bytes_per_word": 4},
]


def train(model_type: str) -> bytes:
    model = io.BytesIO()
    with tempfile.TemporaryDirectory() as folder:
        rules = Path(folder) / "rules.tsv"
        rules.write_text(RULES)
        settings = {"vocab_size": 50, "hard_vocab_limit": False, "minloglevel": 2} | MODELS[model_type]
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(SENTENCES * 5),
            model_writer=model,
            model_type=model_type,
            normalization_rule_tsv=str(rules),
            **settings,
        )
    trained = ModelProto.FromString(model.getvalue())
    trained.normalizer_spec.ClearField("normalization_rule_tsv")
    return bytes(trained.SerializeToString())


def vocabulary() -> Any:
    entries = tf.lookup.KeyValueTensorInitializer(PIECES, tf.range(len(PIECES), dtype=tf.int64))
    return tf.lookup.StaticVocabularyTable(entries, 1)


def flat(tensor: Any) -> list[Any]:
    values = getattr(tensor, "flat_values", tensor).numpy().tolist()
    return [value.decode() if isinstance(value, bytes) else value for value in values]


def results(for_ids: Any, for_pieces: Any) -> dict[str, Any]:
    ids, starts, ends = for_ids.tokenize_with_offsets(TEXTS)
    outputs = {"ids": ids, "starts": starts, "ends": ends, "pieces": for_pieces.tokenize(TEXTS)}
    outputs |= {"splits": ids.nested_row_splits[-1], "detokenized": for_ids.detokenize(ids)}
    return {name: flat(output) for name, output in outputs.items()}


def sentencepiece_cases() -> Iterator[dict[str, Any]]:
    for name in MODELS:
        model = train(name)
        (FOLDER / f"{name}.model").write_bytes(model)
        several = [{"return_nbest": True, "nbest_size": 3}] if name == "unigram" else []
        for options in SENTENCEPIECE_OPTIONS + several:
            pair = [text.SentencepieceTokenizer(model, dtype, **options) for dtype in (tf.int32, tf.string)]
            yield {"model": name, "options": options} | results(*pair)


def bert_cases() -> Iterator[dict[str, Any]]:
    for options in BERT_OPTIONS:
        pair = [text.BertTokenizer(vocabulary(), token_out_type=dtype, **options) for dtype in (tf.int64, tf.string)]
        yield {"options": options} | results(*pair)


def offset_cases() -> Iterator[dict[str, Any]]:
    """Where each offset in a normal form comes from, and one beyond either end."""
    for form in ("NFC", "NFD", "NFKC", "NFKD"):
        for source in UNNORMALIZED:
            normal, offsets_map = text.normalize_utf8_with_offsets_map([source], form)
            offsets = text.find_source_offsets(offsets_map, [list(range(-1, len(normal.numpy()[0]) + 2))])
            yield {"form": form, "source": source, "normal": flat(normal)[0], "offsets": flat(offsets)[0]}


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    (FOLDER / "offsets.json").write_text(json.dumps(list(offset_cases())) + "\n")
    (FOLDER / "vocab.txt").write_text("\n".join(PIECES) + "\n")
    cases = {"texts": TEXTS, "sentencepiece": list(sentencepiece_cases()), "bert": list(bert_cases())}
    (FOLDER / "expected.json").write_text(json.dumps(cases, ensure_ascii=False) + "\n")
    fast = text.FastSentencepieceTokenizer(train("unigram"))
    (FOLDER / "fast_encoder.bin").write_bytes(fast._converted_model.numpy().tobytes())
    (FOLDER / "fast_decoder.bin").write_bytes(fast._converted_model_detokenizer.numpy().tobytes())
    wordpiece = text.FastWordpieceTokenizer(PIECES, no_pretokenization=True, support_detokenization=True)
    (FOLDER / "fast_wordpiece.bin").write_bytes(wordpiece._model.numpy().tobytes())


if __name__ == "__main__":
    main()
