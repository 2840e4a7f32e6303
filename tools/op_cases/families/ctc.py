"""Connectionist temporal classification."""

from collections.abc import Iterator
from typing import Any


from ..calls import Call, call, longs, normal


def labelled(*rows: list[int]) -> dict[str, Any]:
    indices = [[row, column] for row, labels in enumerate(rows) for column in range(len(labels))]
    return {"labels_indices": longs(indices), "labels_values": [label for labels in rows for label in labels]}


def loss(**arguments: Any) -> Call:
    """The second output is the gradient, and is checked as that."""
    return call("CTCLoss", **arguments).unspecified(1)


def calls() -> Iterator[Call]:
    batch = {"inputs": normal(6, 3, 4), "sequence_length": [6, 4, 5]}
    for collapse in (False, True):
        for merge in (False, True):
            flags = {"preprocess_collapse_repeated": collapse, "ctc_merge_repeated": merge}
            yield loss(**batch, **labelled([0, 0, 2], [1], [2, 1, 1]), **flags)
    yield loss(**batch, **labelled([0], [2], [1, 3]))
    yield loss(**batch, **labelled([0], [1], [3, 1]))
    yield loss(**batch, **labelled([0], [1, 1, 1], [2])).without_gradients()
    for ignore in (False, True):
        yield loss(**batch, **labelled([0], [1, 2, 1, 2, 1], [2]), ignore_longer_outputs_than_inputs=ignore)
    for width, paths in ((1, 1), (3, 2), (4, 4), (100, 3), (2, 3)):
        logits = {"inputs": 2 * normal(12, 3, 5), "sequence_length": [12, 7, 2]}
        yield call("CTCBeamSearchDecoder", beam_width=width, top_paths=paths, merge_repeated=width == 3, **logits)
    for paths in (1, 2):
        yield call("CTCBeamSearchDecoder", inputs=normal(2, 1, 3), sequence_length=[0], beam_width=2, top_paths=paths)
    yield call("CTCBeamSearchDecoder", inputs=normal(2, 1, 3), sequence_length=[3], beam_width=2, top_paths=1)
