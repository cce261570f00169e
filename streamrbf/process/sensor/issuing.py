"""A tick's estimate, its band and its status, and how later labels calibrate them."""

import math

from streamrbf.jit.compiler import inlined, kernel
from streamrbf.jit.linalg import clip
from streamrbf.network.state import LARGEST
from streamrbf.process.sensor.drift import drift_now
from streamrbf.process.sensor.readings import scaled
from streamrbf.process.sensor.state import (
    CURVED,
    DOUBTED,
    EXTRAPOLATED,
    FAR,
    INPUT,
    OK,
    STARTING,
    Sensor,
)
from streamrbf.process.sensor.terms import filtered, load_row, regress
from streamrbf.signals.calibration import bin_of, fade, quantile
from streamrbf.signals.doubt import FREEDOM, LASTING

LEVEL_RATE, QUICK_RATE = 0.05, 0.3
MOST_TRAILING = 5.0
NOTABLE = 0.25  # A doubt shows in the status if it adds this share to the variance.


@inlined
def unscaled(sensor: Sensor, value: float) -> float:
    return clip(sensor.fit.mean + sensor.fit.scale * value, LARGEST)


@inlined
def in_scales(sensor: Sensor, difference: float) -> float:
    return clip(difference / sensor.fit.scale, FAR)


@inlined
def limited(sensor: Sensor, value: float) -> float:
    return min(max(value, sensor.lowest), sensor.highest)


@kernel
def _weigh_guesses(sensor: Sensor, row: int, notable: float) -> float:
    """Return the variance that guessed readings add, and let the worst of them set the status."""
    fit, inputs, tape, tick = sensor.fit, sensor.inputs, sensor.tape, sensor.now.tick
    now, other = int(tick) % sensor.reach + sensor.reach, 0.0
    for i in range(sensor.n_inputs):
        inputs.blindness[i] = 0.0
    for j in range(fit.n_taps):
        i = int(fit.taps[j, INPUT])
        if tick - inputs.last_bad[i] < sensor.reach:
            doubt = filtered(sensor, fit.taps[j], inputs.doubts[i], now, 0.0, 1.0)
            inputs.blindness[i] += fit.influence[j] * doubt
            if inputs.bad_run[i] and inputs.status[i] == DOUBTED and not fit.taps[j, CURVED]:
                read = scaled(inputs.scales, i, sensor.reading[i])
                other += fit.line[j] * (read - scaled(inputs.scales, i, tape.values[i, row]))
    tape.other[row], variance = clip(fit.scale * other, LARGEST), 0.0
    for i in range(sensor.n_inputs):
        inputs.blindness[i] = inputs.harm[i] * inputs.blindness[i] ** 2
        variance += inputs.blindness[i]
        if inputs.blindness[i] > notable:
            sensor.status, notable = int(inputs.status[i]), inputs.blindness[i]
    return variance


@kernel
def issue(sensor: Sensor, row: int) -> float:
    """Return the estimate for the tape's last row, and record what was expected of it."""
    tape, now, scale = sensor.tape, sensor.now, sensor.fit.scale
    load_row(sensor, row)
    value = regress(sensor)
    tape.estimate[row] = limited(sensor, unscaled(sensor, value + drift_now(sensor)))
    usual = sensor.band.level * now.variance
    # Until the next label, a wild one may be the start of a change.
    unusual = now.novelty + sensor.drift.wild**2
    sensor.status = DOUBTED if sensor.drift.wild else EXTRAPOLATED if unusual > usual else OK
    ignorance = _weigh_guesses(sensor, row, NOTABLE * (usual + unusual))
    if sensor.band.seen < LASTING:
        sensor.status = STARTING
    sensor.counts[sensor.status] += 1.0
    tape.ignorance[row] = min(scale * math.sqrt(ignorance), LARGEST)
    tape.spread[row] = min(scale * math.sqrt(usual + unusual + ignorance), LARGEST)
    tape.plain[row] = min(scale * math.sqrt(now.variance), LARGEST) if sensor.labels > 2 else 0.0
    return tape.estimate[row]


@kernel
def interval(sensor: Sensor, level: float) -> tuple[float, float]:
    """Return the latest tick's bounds."""
    band, row = sensor.band, sensor.tape.filled - 1
    if sensor.status == STARTING:
        return sensor.lowest, sensor.highest
    half = quantile(band.histogram[0], band.increment, level) * sensor.tape.spread[row]
    estimate = sensor.tape.estimate[row]
    return limited(sensor, estimate - half), limited(sensor, estimate + half)


@kernel
def calibrate(sensor: Sensor, miss: float, spread: float, plain: float) -> None:
    """Count an issued estimate's error. The level learns as far as nothing else explains it."""
    band = sensor.band
    square, share = clip(miss / spread, FAR) ** 2, (plain / spread) ** 2
    band.increment = fade(band.histogram, band.increment)
    band.histogram[0, bin_of(square)] += band.increment
    band.seen += 1
    weight = min(band.level * share, 1.0)
    ratio = min(weight * min(square, FREEDOM) / max(share, 1e-30), FAR)
    band.quick_level += weight * QUICK_RATE * (ratio - band.quick_level)
    band.level += weight * max(1.0 / (band.seen + 1), LEVEL_RATE) * (ratio - band.level)
    # Errors collapse when a lag is found, and the level must not trail far behind.
    band.level = max(min(band.level, MOST_TRAILING * band.quick_level), 1.0 / FAR)


@kernel
def learn_harm(sensor: Sensor, row: int, error: float) -> None:
    """Labels can show that an input is not missed, as when another has taken its place."""
    inputs, tape, latest = sensor.inputs, sensor.tape, sensor.tape.filled - 1
    if tape.ignorance[row] > 0.5 * tape.ignorance[latest]:
        variance = in_scales(sensor, tape.spread[latest]) ** 2 + 1e-300
        for i in range(sensor.n_inputs):
            share = min(inputs.blindness[i] / variance, 1.0)
            change = 1.0 + LEVEL_RATE * share * (min(error**2 / variance, FREEDOM) - 1.0)
            inputs.harm[i] = min(inputs.harm[i] * change, 1.0)
