"""The slowest steps of `learn_one` at 8 inputs, over its median: python latency.py [SAMPLES].

Each step's time is the least of three identical runs, which takes out the system's own pauses.
"""

import sys
import time

import numpy as np

from streamrbf import RBFRegressor


def step_times(rows, targets, **settings):
    model, clock, times = RBFRegressor(**settings), time.perf_counter_ns, []
    for x, y in zip(rows, targets, strict=True):
        start = clock()
        model.learn_one(x, y)
        times.append(clock() - start)
    return times


def main(samples=100_000):
    rng = np.random.default_rng(0)
    table = rng.normal(size=(int(samples), 8))
    targets = (
        np.sin(table[:, 0] * table[:, 1]) + np.tanh(table.sum(1)) + rng.normal(0, 0.02, len(table))
    )
    rows = [dict(zip("abcdefgh", row, strict=True)) for row in table.tolist()]
    for solver in ("rls", "lms"):
        runs = [step_times(rows, targets.tolist(), solver=solver) for _ in range(3)]
        times = np.min(runs, axis=0)[1:] / 1000  # The first sample allocates the model.
        median = np.median(times)
        print(
            f"{solver}: median {median:.2f} µs, 99.9th percentile "
            f"{np.quantile(times, 0.999) / median:.1f}x (bar 20x), slowest {times.max():.0f} µs = "
            f"{times.max() / median:.0f}x (bar 1,000x)"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
