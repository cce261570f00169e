"""A very long stream with drift and faults: python soak.py [MILLIONS OF SAMPLES] [SOLVER].

Every million samples hold the same kinds of trouble, so their errors can be compared.
"""

import resource
import sys

import numpy as np

from streamrbf import RBFRegressor

CHUNK = 1_000_000


def million(number):
    """Return inputs and targets as read, the true targets, and which rows are scored."""
    rng, phase = np.random.default_rng(number), np.linspace(0, 2 * np.pi, CHUNK)
    x = rng.normal(size=(CHUNK, 8))
    x[300_000:400_000] = 0.3 + 1e-4 * x[300_000:400_000]  # A stay at one operating point.
    truth = (
        np.sin(x[:, 0] + phase) + (1 + 0.5 * np.sin(5 * phase)) * x[:, 1] + 0.3 * x[:, 2] * x[:, 3]
    )
    truth[600_000:700_000] += 50 - 2 * x[600_000:700_000, 4]  # Another regime.
    y, scored = truth + rng.normal(0, 0.05, CHUNK), np.ones(CHUNK, dtype=bool)
    for values, bad in ((x[:, 1], np.nan), (x[:, 2], 1e6), (y, np.nan), (y, -9999.0)):
        hit = rng.random(CHUNK) < 0.002
        values[hit], scored[hit] = bad, False
    for start, end in ((100_000, 100_500), (800_000, 800_050)):
        scored[start:end] = False
    x[100_000:100_500], y[100_000:100_500] = x[99_999], y[99_999]  # A frozen logger.
    x[800_000:800_050, 0] = -9999.0  # A dead sensor.
    return x + 1000 * np.arange(8), y, truth, scored


def main(millions=100, solver="rls"):
    model = RBFRegressor(solver=solver)
    for number in range(int(millions)):
        x, y, truth, scored = million(number)
        errors = np.abs(model.run(x, y) - truth)[scored]
        if number < 3 or number % 10 == 9:
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            print(
                f"million {number + 1}: MAE {errors.mean():.4f}, median {np.median(errors):.4f}, "
                f"{model.n_units} units, peak process memory {peak:.0f} MB",
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
