"""Candidate samplers, but for what they draw at random."""

from collections.abc import Iterator


from ..calls import Call, call, longs


def calls() -> Iterator[Call]:
    true = {"true_classes": longs([[0, 3], [4, 3]]), "num_true": 2}
    yield call("AllCandidateSampler", num_sampled=5, unique=True, **true)
    drawn = {"num_sampled": 3, "unique": False, **true}
    for op in ("UniformCandidateSampler", "LogUniformCandidateSampler"):
        yield call(op, range_max=6, **drawn).unspecified(0, 2)
    counts = {"unigrams": [1.0, 5, 2, 9], "distortion": 0.75, "num_reserved_ids": 1}
    for size in (5, 6):
        yield call("FixedUnigramCandidateSampler", range_max=size, **drawn, **counts).unspecified(0, 2)
    yield call("UniformCandidateSampler", range_max=5, num_sampled=6, unique=True, **true)
    yield call("ComputeAccidentalHits", sampled_candidates=longs([3, 1, 0]), **true)
    yield call("ComputeAccidentalHits", sampled_candidates=longs([7]), **true)
