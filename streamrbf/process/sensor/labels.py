"""Learning one label, between reviews."""

from streamrbf.jit.compiler import allocating, inlined, kernel
from streamrbf.jit.vector import LANES
from streamrbf.network.state import LARGEST
from streamrbf.process.sensor.drift import condition, drift_now, remember, wild_variance
from streamrbf.process.sensor.issuing import calibrate, in_scales, learn_harm, unscaled
from streamrbf.process.sensor.readings import admit
from streamrbf.process.sensor.state import RECENT, Sensor
from streamrbf.process.sensor.terms import load_row, regress, set_terms
from streamrbf.signals.doubt import FREEDOM, LASTING
from streamrbf.signals.regression import reset_term


@inlined
def _confirm_readings(sensor: Sensor, row: int, miss: float) -> None:
    """Believe the doubted readings if the label is what they foretold."""
    inputs, other = sensor.inputs, sensor.tape.other[row]
    foretold = abs(miss - other) < 0.5 * abs(miss) and abs(miss) > LASTING * sensor.tape.plain[row]
    for i in range(sensor.n_inputs if foretold else 0):
        if inputs.scales.far_run[i]:
            admit(inputs, i, inputs.scales.far_value[i])


@kernel
def _add_step(sensor: Sensor, size: float) -> None:
    """The last label and this one agree on a jump. Give it a term, and look for its cause soon."""
    fit, drift, last = sensor.fit, sensor.drift, (sensor.drift.seen - 1) % RECENT
    for step in range(1, LANES):
        if fit.jumps[step] == LARGEST:
            fit.jumps[step] = min(drift.tick[last], sensor.now.tick)
            reset_term(fit.regression, step, size * size)
            for slot in range(min(drift.seen, RECENT)):
                drift.terms[slot, step] = 1.0 if drift.tick[slot] >= fit.jumps[step] else 0.0
            break
    sensor.review_at = min(sensor.review_at, sensor.labels + 2 * LASTING)


@allocating
def learn(sensor: Sensor, row: int, label: float) -> None:
    tape, fit, drift, now = sensor.tape, sensor.fit, sensor.drift, sensor.now
    if sensor.paused or tape.paused[row] or tape.label[row] == label:
        return
    corrects, tape.label[row] = tape.label[row] == tape.label[row], label
    if corrects:  # What the first one taught is undone by fitting anew.
        sensor.review_at = 0
        return
    sensor.labels += 1
    if tape.plain[row]:
        calibrate(sensor, label - tape.estimate[row], tape.spread[row], tape.plain[row])
        _confirm_readings(sensor, row, label - tape.estimate[row])

    load_row(sensor, row)
    expected = regress(sensor)
    expected += drift_now(sensor)
    value, ignorance = in_scales(sensor, label - fit.mean), in_scales(sensor, tape.ignorance[row])
    error, noise = value - expected, ignorance**2
    variance = sensor.band.level * now.variance + now.novelty + noise
    tape.expected[row] = unscaled(sensor, expected)
    tape.doubt[row] = error**2 / variance if sensor.band.seen >= LASTING else 0.0
    learn_harm(sensor, row, error)
    wild = tape.doubt[row] > FREEDOM
    if wild and abs(error - drift.wild) < 0.75 * max(abs(error), abs(drift.wild)):
        _add_step(sensor, error)
        wild, tape.doubt[row] = False, 0.0
    else:
        noise += wild_variance(error**2, variance)
    drift.wild = error if wild else 0.0
    for j in range(0 if wild else fit.n_taps):
        fit.low[j], fit.high[j] = min(fit.low[j], now.values[j]), max(fit.high[j], now.values[j])
    set_terms(sensor)
    drift_now(sensor)
    condition(sensor, remember(sensor, value, noise))
