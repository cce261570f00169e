"""From the tape to the regression's terms: taps, steps and radial units."""

from typing import Any

from streamrbf.jit.compiler import inlined, kernel
from streamrbf.jit.lanes import clipped, exp, lanes, or_zero
from streamrbf.jit.linalg import clip, dot
from streamrbf.jit.vector import LANES, Array, block, blocks, positions, splat, total, where
from streamrbf.process.sensor.state import CURVED, FAR, FILTER, INPUT, LAG, Sensor
from streamrbf.signals.doubt import FREEDOM

CAUTION = 4.0  # An extrapolation of two standard errors is followed half way.


@inlined
def filtered(sensor: Sensor, tap: Array, signal: Array, now: int, mean: float, by: float) -> float:
    """Return Σ h(k) (signal[now - lag - k] - mean) · by, where a gap counts as the mean."""
    which, last = int(tap[FILTER]), now - int(tap[LAG])
    if not which:
        value = (signal[last] - mean) * by
        return clip(value, FAR) if value == value else 0.0
    length, sums = int(sensor.lengths[which]), splat(0.0)
    window = signal[last + 1 - length :]
    for k in blocks(length):
        sums += sensor.filters[which, k] * clipped(or_zero((window[k] - mean) * by), splat(FAR))
    return total(sums)


@kernel
def read_taps(sensor: Sensor, taps: Array, n: int, row: int, out: Array) -> None:
    scales = sensor.inputs.scales
    for j in range(n):
        i = int(taps[j, INPUT])
        signal = sensor.tape.values[i]
        out[j] = filtered(sensor, taps[j], signal, row, scales.mean[i], scales.inverse[i])


@inlined
def curve(value: Any) -> Any:
    """A bounded stand-in for the square, by which an effect without a slope is found."""
    return 4.0 * value * value / (4.0 + value * value)


@kernel
def set_terms(sensor: Sensor) -> None:
    """Turn `now.values` into terms. The part beyond a tap's range goes to `now.excess`."""
    fit, now, terms = sensor.fit, sensor.now, sensor.fit.regression.terms
    terms[block(0)] = where(lanes(fit.jumps) <= now.tick, splat(1.0), 0.0)
    for j in range(fit.n_taps):
        inside = min(max(now.values[j], fit.low[j]), fit.high[j])
        now.excess[j] = 0.0 if fit.taps[j, CURVED] else now.values[j] - inside
        terms[sensor.first_tap + j] = curve(inside) if fit.taps[j, CURVED] else inside
    for p in range(fit.n_places):
        j = int(fit.places[p])
        now.place[p] = min(max(now.values[j], fit.low[j]), fit.high[j])
    units = terms[LANES:]
    for k in blocks(sensor.first_tap - LANES):
        squares = splat(0.0)
        for p in range(fit.n_places if fit.n_units else 0):
            offset = now.place[p] - fit.centers[p, k]
            squares += fit.sharpness[p, k] * offset * offset
        units[k] = where(positions(k) < float(fit.n_units), exp(-0.5 * squares), 0.0)


@kernel
def regress(sensor: Sensor) -> float:
    """Return the regression's output. Beyond the labels' range it follows the line, as far as
    that is known."""
    fit, now, regression = sensor.fit, sensor.now, sensor.fit.regression
    set_terms(sensor)
    beyond = variance = 0.0
    for j in range(fit.n_taps):
        if now.excess[j]:
            beyond += fit.line[j] * now.excess[j]
            variance += now.excess[j] * dot(fit.line_covariance[j], now.excess, fit.n_taps)
    variance = max(variance, 0.0)
    followed = beyond * beyond**2 / (beyond**2 + CAUTION * variance + 1e-300)
    now.novelty = variance + (beyond - followed) ** 2 + beyond**2 / FREEDOM
    return followed + dot(regression.weights[0], regression.terms, len(regression.terms))


@inlined
def load_row(sensor: Sensor, row: int) -> None:
    sensor.now.tick = sensor.tape.tick[row]
    read_taps(sensor, sensor.fit.taps, sensor.fit.n_taps, row, sensor.now.values)
