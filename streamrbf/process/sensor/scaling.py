"""Measuring the inputs on the tape: their ranges, their scales, and how each can be guessed."""

import numpy as np

from streamrbf.jit.vector import Array
from streamrbf.process.sensor.state import Sensor
from streamrbf.signals.doubt import FEWEST_TO_DOUBT, LASTING, REACH

SAMPLED = 2000  # Rows that correlations are taken from.
RIDGE = 0.05


def _without_spikes(signal: Array) -> Array:
    """Erase what hindsight shows to be far from all else, and return the values that are left."""
    known = signal[~np.isnan(signal)]
    if len(known) < FEWEST_TO_DOUBT:
        return known
    low, high = np.partition(known, (LASTING - 1, -LASTING))[[LASTING - 1, -LASTING]]
    reach = REACH * LASTING * (high - low) if high > low else np.inf
    signal[(signal < low - reach) | (signal > high + reach)] = np.nan
    return known[(known >= low - reach) & (known <= high + reach)]


def measure_inputs(sensor: Sensor) -> None:
    inputs, tape, d = sensor.inputs, sensor.tape, sensor.n_inputs
    scales, values = inputs.scales, tape.values[:, : tape.filled]
    first = int(np.searchsorted(tape.tick[: tape.filled], sensor.reach))
    mean, scale, low, high = scales.mean, scales.scale, scales.low, scales.high
    for i, signal in enumerate(values):
        if len(known := _without_spikes(signal[first:])):
            signal[:first] = signal[first]
            low[i], high[i] = known.min(), known.max()
            span = high[i] - low[i] if high[i] - low[i] > 1e-290 else 0.0
            share = (known - low[i]) / (span or 1.0)
            mean[i], scale[i] = low[i] + span * share.mean(), span * share.std()
    scales.inverse[:] = 1.0 / np.where(scale > 0.0, scale, np.inf)
    seasoned = inputs.repeats.seen >= FEWEST_TO_DOUBT
    scales.reach[:] = REACH * np.maximum(high - low, 0.0) * seasoned

    rows = np.arange(first, tape.filled, -(-(tape.filled - first) // SAMPLED))
    z, before = np.nan_to_num((values.T[[rows, rows - 1]] - mean[:d]) * scales.inverse[:d])
    inputs.persistence[:d] = (1.0 - 0.5 * ((z - before) ** 2).mean(axis=0)).clip(0.0, 0.9999)
    precision = np.linalg.inv(z.T @ z / len(z) + (RIDGE + d / len(z)) * np.eye(d))
    inputs.slopes[:, :d] = np.eye(d) - precision / np.diag(precision)[:, None]


def center_and_scale(labels: Array) -> tuple[float, float]:
    """Return figures that one typing error among three labels does not move."""
    center = float(np.quantile(labels, 0.5, method="lower"))
    distances = np.abs(labels - center)
    if not len(distances := distances[distances > 1e-290]):
        return center, 1e-3 * abs(center) if abs(center) > 1e-280 else 1.0
    return center, float(np.quantile(distances, 0.7, method="lower"))
