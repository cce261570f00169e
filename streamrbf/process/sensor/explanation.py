"""What a soft sensor has learned, in the plant's units."""

from collections.abc import Hashable

import numpy as np

from streamrbf.jit.vector import Array
from streamrbf.process.sensor import loops
from streamrbf.process.sensor.search import values_of
from streamrbf.process.sensor.state import CURVED, FILTERS, INPUT, LENGTHS, TIME_CONSTANTS, Sensor
from streamrbf.tables.lags import lag_name

CLEAR = 3.0  # Standard errors.
BEGUN, RISEN = 0.15, 1.0 - 1.0 / np.e  # Shares of a step response.


def taps_of(sensor: Sensor) -> Array:
    return sensor.fit.taps[: sensor.fit.n_taps, :4].astype(int)


def swapped(sensor: Sensor, values: Array, others: Array, ticks: Array) -> Array:
    """Return what each input adds to each row's output, against having the other values."""
    moves = np.empty((len(values), sensor.n_inputs))
    loops.swap_inputs(sensor, *map(np.ascontiguousarray, (values, others, ticks)), moves)
    return moves


def moves_since(sensor: Sensor, row: int) -> Array:
    """Return how far each input has moved the estimate since a row of the tape."""
    rows = np.array([sensor.tape.filled - 1, row])
    values = values_of(sensor, taps_of(sensor), rows)
    moves = swapped(sensor, values, values[::-1], sensor.tape.tick[rows[[0, 0]]])
    return 0.5 * (moves[0] - moves[1]) * sensor.fit.scale


def inputs_that_matter(sensor: Sensor) -> Array:
    """Return those with a clear gain or dead time, or an effect above the noise, in order."""
    fit, inputs = sensor.fit, taps_of(sensor)[:, INPUT]
    gain, error = _scaled_gains(sensor)
    influence = np.bincount(inputs, fit.influence[: len(inputs)], sensor.n_inputs)
    clear = (np.abs(gain) > CLEAR * error) | (influence**2 > CLEAR * fit.variances.noise)
    clear[inputs[len(inputs) - fit.n_found :]] = True
    order = np.argsort(-influence, kind="stable")
    return order[clear[order]]


def _scaled_gains(sensor: Sensor) -> tuple[Array, Array]:
    taps, fit, n = taps_of(sensor), sensor.fit, sensor.fit.n_taps
    sums = (taps[:, INPUT] == np.arange(sensor.n_inputs)[:, None]) * (1.0 - taps[:, CURVED])
    variances = ((sums @ fit.line_covariance[:n, :n]) * sums).sum(axis=1)
    return sums @ fit.line[:n], np.sqrt(np.abs(variances))


def gains(sensor: Sensor) -> Array:
    """Return each input's gain, its standard error, its dead time and its time constant."""
    fit, taps = sensor.fit, taps_of(sensor)
    responses = np.zeros((sensor.n_inputs, sensor.reach))
    for (i, lag, which, _), weight in zip(taps, fit.line, strict=False):
        responses[i, lag : lag + LENGTHS[which]] += weight * FILTERS[which, : LENGTHS[which]][::-1]
    rise = np.abs(responses.cumsum(axis=1))
    peak = rise.max(axis=1, keepdims=True)
    begun, risen = (rise >= BEGUN * peak).argmax(axis=1), (rise >= RISEN * peak).argmax(axis=1)
    # A first-order response takes ln(1 - share) time constants to reach a share.
    constant = (risen - begun) / (1.0 + np.log1p(-BEGUN))
    dead_time = np.maximum(np.rint(risen - constant), 0.0)
    units = fit.scale * sensor.inputs.scales.inverse[: sensor.n_inputs]
    return np.column_stack([*(part * units for part in _scaled_gains(sensor)), dead_time, constant])


def feature_names(sensor: Sensor, names: list[Hashable], all_of_them: bool) -> list[Hashable]:
    """Name the taps that have a clear weight, or that lead among those of an input that matters."""
    fit, taps, n = sensor.fit, taps_of(sensor), sensor.fit.n_taps
    leading = np.zeros(sensor.n_inputs)
    np.maximum.at(leading, taps[:, INPUT], fit.influence[:n])
    clear = fit.line[:n] ** 2 > CLEAR**2 * np.diag(fit.line_covariance)[:n]
    clear |= fit.influence[:n] == leading[taps[:, INPUT]]
    shown = all_of_them | clear & np.isin(taps[:, INPUT], inputs_that_matter(sensor))
    features = []
    for i, lag, which, _ in sorted(taps[shown].tolist()):
        name = lag_name(names[i], lag)
        features.append(f"mean{TIME_CONSTANTS[which]}({name})" if which else name)
    return list(dict.fromkeys(features))
