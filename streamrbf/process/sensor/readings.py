"""Recording a tick's readings. A bad one is guessed, and the guess's error is recorded too."""

import math

from streamrbf.jit.compiler import inlined, kernel
from streamrbf.jit.linalg import clip, dot
from streamrbf.network.state import LARGEST
from streamrbf.process.sensor.state import DOUBTED, FAR, GUESSED, OK, STUCK, Inputs, Sensor
from streamrbf.signals.doubt import (
    FEWEST_TO_DOUBT,
    LASTING,
    REACH,
    Scales,
    believe,
    has_lasted,
    is_far,
    note_repeats,
)


@inlined
def scaled(scales: Scales, i: int, value: float) -> float:
    return clip((value - scales.mean[i]) * scales.inverse[i], FAR) if value == value else 0.0


@inlined
def admit(inputs: Inputs, i: int, value: float) -> None:
    scales = inputs.scales
    believe(scales, i, value)
    if inputs.repeats.seen[i] >= FEWEST_TO_DOUBT:
        scales.reach[i] = REACH * (scales.high[i] - scales.low[i])


@inlined
def _screen(inputs: Inputs, i: int, value: float) -> int:
    if not abs(value) <= LARGEST:
        return GUESSED
    far = is_far(inputs.scales, i, value) and not has_lasted(inputs.scales, i, value)
    # Resting on a far value is a fault, unless resting is the signal's habit.
    if far and (inputs.repeats.change[i] > 0.5 or inputs.bad_run[i] < LASTING - 1):
        return DOUBTED
    admit(inputs, i, value)
    return STUCK if note_repeats(inputs.repeats, i, value) else OK


@kernel
def _guess(sensor: Sensor, row: int, i: int) -> float:
    """z(t) = ρ z(t-1) + Σ β (x(t) - ρ x(t-1)) over the inputs x that were read, so no guess feeds
    another."""
    inputs, values, scales = sensor.inputs, sensor.tape.values, sensor.inputs.scales
    if not scales.scale[i]:
        return values[i, row - 1]
    rho = inputs.persistence[i]
    for j in range(sensor.n_inputs):
        news = scaled(scales, j, values[j, row]) - rho * scaled(scales, j, values[j, row - 1])
        inputs.news[j] = 0.0 if inputs.bad_run[j] else news
    z = rho * scaled(scales, i, values[i, row - 1])
    z += dot(inputs.slopes[i], inputs.news, sensor.n_inputs)
    return min(max(scales.mean[i] + z * scales.scale[i], scales.low[i]), scales.high[i])


@kernel
def _stand_in(sensor: Sensor, row: int, i: int) -> float:
    """Fill in a bad reading. Return the error to expect of that, in standard deviations."""
    inputs, values, scales = sensor.inputs, sensor.tape.values, sensor.inputs.scales
    read, rho = scaled(scales, i, sensor.reading[i]), inputs.persistence[i]
    if inputs.status[i] == STUCK:  # It may be true, as of a valve that was shut.
        return math.sqrt((1.0 - rho ** (2.0 * inputs.repeats.run[i])) * (1.0 + read * read))
    values[i, row] = _guess(sensor, row, i)
    error = math.sqrt(1.0 - rho ** (2.0 * inputs.bad_run[i]))
    if inputs.status[i] == DOUBTED:
        return max(error, abs(read - scaled(scales, i, values[i, row])))
    return error


@kernel
def record_tick(sensor: Sensor, time: float) -> int:
    """Put `sensor.reading` on the tape, and return its row."""
    tape, inputs, row = sensor.tape, sensor.inputs, sensor.tape.filled
    tick = tape.tick[row] = tape.tick[row - 1] + 1.0
    tape.time[row], tape.paused[row], tape.filled = time, float(sensor.paused), row + 1
    for i in range(sensor.n_inputs):
        status = _screen(inputs, i, sensor.reading[i])
        tape.values[i, row] = sensor.reading[i]
        if status == OK:
            inputs.bad_run[i], inputs.harm[i] = 0.0, 1.0
        else:
            inputs.status[i], inputs.last_bad[i] = float(status), tick
            inputs.bad_run[i] += 1.0
    slot = int(tick) % sensor.reach
    for i in range(sensor.n_inputs):
        doubt = _stand_in(sensor, row, i) if inputs.bad_run[i] else 0.0
        inputs.doubts[i, slot] = inputs.doubts[i, slot + sensor.reach] = doubt
        for before in range(row if tick == sensor.reach else 0):  # Taken to have been the same.
            tape.values[i, before] = tape.values[i, row]
    return row
