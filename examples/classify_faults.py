"""Tell the faults of a simulated stirred-tank reactor apart, one of which turns up mid-stream.

The classifier learns while it runs. It is judged on another run, whose labels it never sees:
during a fault, repeating the last label would score well without telling anything apart.
"""

from __future__ import annotations

import random
from collections.abc import Iterator, Sequence

from river import compose, metrics

from streamrbf import RBFClassifier, SlidingWindow
from streamrbf.plants import Reactor

# A sticking valve is left out: without a flow meter it looks much like a richer feed.
KNOWN = ("normal", "fouling", "feed", "sensor")
LATE = "catalyst"
EPISODE = 60  # Samples of one condition.


def operate(conditions: Sequence[str], rounds: int, seed: int) -> Iterator[tuple[dict, str]]:
    """Yield measurements and the true condition, while the coolant flow keeps changing."""
    reactor, chance = Reactor(seed=seed), random.Random(seed)
    for _ in range(rounds):
        for condition in chance.sample(conditions, len(conditions)):
            for fault in reactor.faults:
                reactor.set_fault(fault, float(fault == condition))
            for step in range(EPISODE):
                if step % 20 == 0:
                    flow = chance.uniform(92.0, 98.0)
                yield {"coolant_flow": flow, **reactor.step(flow)}, condition


def judge(classifier: RBFClassifier) -> metrics.ConfusionMatrix:
    window, matrix = SlidingWindow(lags=3), metrics.ConfusionMatrix()
    for x, condition in operate((*KNOWN, LATE), rounds=4, seed=3):
        matrix.update(condition, classifier.predict_one(window.transform_one(x)))
        window.learn_one(x)
    return matrix


def main() -> list[metrics.ConfusionMatrix]:
    classifier = RBFClassifier(tracking=False)
    model, results = compose.Pipeline(SlidingWindow(lags=3), classifier), []
    for title, stream in (
        (f"Before any {LATE} fault", operate(KNOWN, rounds=8, seed=1)),
        (f"After four {LATE} faults", operate((*KNOWN, LATE), rounds=4, seed=2)),
    ):
        for x, condition in stream:
            model.learn_one(x, condition)
        matrix = judge(classifier)
        accuracy = matrix.total_true_positives / matrix.total_weight
        print(f"{title}: {accuracy:.1%} right with {classifier.n_units} units.")
        print(f"Rows are true conditions, and columns predicted ones.\n{matrix}\n")
        results.append(matrix)
    return results


if __name__ == "__main__":
    main()
