"""Runs the cases, and fails if one differs in silence or if Keras has a class or option that no case covers.

Usage: python -m tools.differential PATH_TO_FERROFLOW [--sample N] [--seed S] [--refusals] [WORD]...
"""

import argparse
import collections
import logging
import random
import re
import sys
import tempfile
import warnings
from pathlib import Path

import keras
import tf_keras

from . import graphs, layers, objectives, optimizers
from .signatures import uncovered_options
from .trial import Case, Command, Verdict, judge

FAMILIES = (layers, objectives, optimizers, graphs)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ferroflow", type=Path)
    parser.add_argument("words", nargs="*", help="run only the cases whose names have one of these")
    parser.add_argument("--sample", type=int, help="run so many cases of each family")
    parser.add_argument("--seed", type=int, default=0, help="chooses the sample and its data")
    parser.add_argument("--refusals", action="store_true", help="also print what Ferroflow refuses")
    return parser.parse_intermixed_args()


def chosen_cases(arguments: argparse.Namespace) -> list[Case]:
    chosen = []
    for family in FAMILIES:
        cases = [*family.cases(keras), *family.cases(tf_keras)]
        cases = [case for case in cases if not arguments.words or any(word in case.name for word in arguments.words)]
        chosen += random.Random(arguments.seed).sample(cases, min(arguments.sample or len(cases), len(cases)))
    return sorted(chosen, key=lambda case: case.name)


def main() -> None:
    arguments = parse_arguments()
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    counts: collections.Counter[Verdict] = collections.Counter()
    with tempfile.TemporaryDirectory() as scratch:
        command = Command(arguments.ferroflow.resolve(), Path(scratch))
        gaps = [gap for k in (keras, tf_keras) for gap in layers.uncovered_classes(k, command)]
        for k in (keras, tf_keras):
            classes = [*layers.classes(k), *objectives.classes(k), *optimizers.classes(k)]
            gaps += [gap for cls in classes for gap in uncovered_options(cls)]
        unsupported = set()
        for case in chosen_cases(arguments):
            subject = case.name.split("(")[0]
            if subject in unsupported:
                continue
            verdict, detail = judge(case, command, arguments.seed)
            if re.search(rf'unknown [\w -]+ "{subject.split(".")[-1]}"', detail):
                unsupported.add(subject)
            counts[verdict] += 1
            if verdict is Verdict.DIFFERS or verdict is Verdict.REFUSED and arguments.refusals:
                print(f"{case.name} {verdict.value}: {detail[:300]}", flush=True)
    for gap in gaps:
        print(f"no case covers {gap}")
    print(", ".join(f"{verdict.value}: {count}" for verdict, count in counts.items()))
    sys.exit(1 if gaps or counts[Verdict.DIFFERS] or not counts[Verdict.AGREES] else 0)


if __name__ == "__main__":
    main()
