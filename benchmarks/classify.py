"""Race RBFClassifier against River's adaptive random forest, predicting and then learning.

Usage: python benchmarks/classify.py [ROWS]
"""

from __future__ import annotations

import itertools
import math
import sys
import time

from river import base, datasets, forest

from streamrbf import RBFClassifier

TURN = 250  # The models take turns, so that a busy machine slows both alike.
LEAST_PROBABILITY = 1e-3  # A tree often gives the true class 0, whose log loss is infinite.


def race(samples: list, models: list[base.Classifier]) -> list[tuple[float, float, float]]:
    """Return each model's seconds, error rate and log loss."""
    seconds, answers = [0.0] * len(models), [[] for _ in models]
    for first in range(0, len(samples), TURN):
        for index, model in enumerate(models):
            start = time.perf_counter()
            for x, y in samples[first : first + TURN]:
                answers[index].append(model.predict_proba_one(x))
                model.learn_one(x, y)
            seconds[index] += time.perf_counter() - start
    results = []
    for spent, answer in zip(seconds, answers, strict=True):
        pairs = [(p, y) for p, (_, y) in zip(answer, samples, strict=True)]
        wrong = sum(max(p, key=p.get, default=None) != y for p, y in pairs)
        loss = -sum(math.log(max(p.get(y, 0.0), LEAST_PROBABILITY)) for p, y in pairs)
        results.append((spent, wrong / len(pairs), loss / len(pairs)))
    return results


def main(rows: int = 5000) -> None:
    race(list(datasets.Phishing().take(50)), [RBFClassifier()])  # Compile outside the race.
    print(f"{'data':14}{'speed / ARF':>12}{'error':>8}{'ARF':>7}{'log loss':>10}{'ARF':>7}")
    for dataset in (
        datasets.Bananas(),
        datasets.Phishing(),
        datasets.ImageSegments(),
        datasets.Shuttle(),
        datasets.synth.Waveform(seed=1),
    ):
        samples = list(itertools.islice(dataset, rows))
        ours, theirs = race(samples, [RBFClassifier(), forest.ARFClassifier(seed=1)])
        print(
            f"{type(dataset).__name__:14}{theirs[0] / ours[0]:11.1f}x"
            f"{ours[1]:8.3f}{theirs[1]:7.3f}{ours[2]:10.3f}{theirs[2]:7.3f}"
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
