"""Telling a wandering bias from the inputs' effects, which it would otherwise blur.

The bias follows b(k+1) = b(k) + g e(k), where e is the error after the bias: a local level model.
"""

import numpy as np

from streamrbf.jit.vector import Array
from streamrbf.process.sensor.selection import standardized

GAINS = (0.0, 0.1, 0.25, 0.5, 0.8)
WORTHWHILE = 0.8  # Allowing for a bias must cut the squared error to this share.


def _bias(errors: Array, gain: float) -> Array:
    """Return the bias as it was known before each row. It starts at the first row's error."""
    from scipy.signal import lfilter

    return errors[0] + lfilter([0.0, gain], [1.0, gain - 1.0], errors - errors[0], axis=0)


def without_spikes(errors: Array) -> Array:
    """Replace each error that stands far from both its neighbors. A jump stays."""
    padded = np.pad(errors, 1, mode="reflect")
    middle = np.median([padded[:-2], errors, padded[2:]], axis=0)
    steps = np.abs(np.diff(errors))
    return np.where(np.abs(errors - middle) > 5.0 * np.median(steps), middle, errors)


def wandering_bias(table: Array, values: Array) -> tuple[float, Array]:
    """Return the gain, and the bias before each row, that suit a linear model best."""
    design = np.column_stack([standardized(table), np.ones(len(values))])
    size = np.abs(values - np.median(values)).max() + 1e-300
    target = (values - np.median(values)) / size
    first = target - design @ np.linalg.lstsq(design, target)[0]
    target = target + without_spikes(first) - first
    fits = []
    for gain in GAINS:
        both = np.column_stack([design, target])
        both -= _bias(both, gain) if gain else 0.0
        weights = np.linalg.lstsq(both[:, :-1], both[:, -1])[0]
        squares = np.sum((both[:, -1] - both[:, :-1] @ weights) ** 2)
        fits.append((squares * (1.0 if gain else WORTHWHILE), gain, weights))
    _, gain, weights = min(fits, key=lambda fit: fit[0])
    bias = _bias(target - design @ weights, gain) * size
    return gain, bias - bias[-1]


def least_error(errors: Array) -> float:
    """Return the mean absolute error of the later half, after the bias that does best on it."""
    errors = without_spikes(errors[len(errors) // 2 :])
    return min(np.abs(errors - (_bias(errors, gain) if gain else 0.0)).mean() for gain in GAINS)
