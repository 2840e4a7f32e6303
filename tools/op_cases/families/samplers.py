"""Candidate samplers, but for what they draw at random."""

from collections.abc import Iterator


from ..calls import Call, call, longs


def calls() -> Iterator[Call]:
    true = {"true_classes": longs([[0, 3], [4, 3]]), "num_true": 2}
    yield call("AllCandidateSampler", num_sampled=5, unique=True, **true)
    drawn = {"num_sampled": 3, "unique": False, **true}
    for kind in ("Uniform", "LogUniform", "LearnedUnigram", "ThreadUnsafeUnigram"):
        yield call(f"{kind}CandidateSampler", range_max=6, **drawn).unspecified(0, 2)
    counts = {"unigrams": [1.0, 5, 2, 9], "distortion": 0.75, "num_reserved_ids": 1}
    for size in (5, 6):
        yield call("FixedUnigramCandidateSampler", range_max=size, **drawn, **counts).unspecified(0, 2)
    yield call("FixedUnigramCandidateSampler", range_max=5, **drawn)
    for reserved, shard, size in ((0, 0, 6), (0, 1, 5), (3, 0, 8), (3, 1, 7), (2, 0, 6), (2, 1, 6)):
        sharded = {"unigrams": [float(count) for count in range(1, 12)], "num_shards": 2, "shard": shard}
        fixed = call("FixedUnigramCandidateSampler", range_max=size, num_reserved_ids=reserved, **drawn, **sharded)
        yield fixed.unspecified(0, 2)
    yield call("UniformCandidateSampler", range_max=5, num_sampled=6, unique=True, **true)
    yield call("ComputeAccidentalHits", sampled_candidates=longs([3, 1, 0]), **true)
    yield call("ComputeAccidentalHits", sampled_candidates=longs([7]), **true)
