"""What the soft sensor calls: one tick, or a stretch of ticks and labels."""

import math

from streamrbf.jit.compiler import allocating, entry, inlined, kernel, threaded_entry
from streamrbf.jit.linalg import clip, dot, fill, zero_row
from streamrbf.jit.vector import Array
from streamrbf.network.forward import predict
from streamrbf.network.state import Net
from streamrbf.network.step import learn
from streamrbf.process.sensor.drift import (
    FEWEST_LABELS,
    HUGE,
    add_label,
    believed,
    interval_ratio,
    issue,
    judge,
    set_hints,
)
from streamrbf.process.sensor.history import load_features, record_label, record_tick
from streamrbf.process.sensor.state import (
    ESTIMATE,
    EXPECTED_SQUARE,
    HINTS,
    ISSUED,
    LABELS_KNOWN,
    SMOOTHERS,
    Sensor,
)

DUE, SAMPLED, VALUE = range(3)  # A row of labels. It is learned just before tick DUE.


@inlined
def _predict(sensor: Sensor, net: Net) -> None:
    predict(net, False)
    net.prediction[0] += sensor.drift.offset


@kernel
def _observe(sensor: Sensor, net: Net, time: float) -> float:
    tick = sensor.ticks
    record_tick(sensor, time)
    load_features(sensor, net, tick)
    _predict(sensor, net)
    issued = sensor.issued[tick % sensor.depth]
    issued[LABELS_KNOWN] = float(sensor.labels)
    return issue(sensor.drift, net, tick, issued)


@kernel
def _bounds(sensor: Sensor, level: float) -> tuple[float, float]:
    ratio, issued = (
        interval_ratio(sensor.drift, level),
        sensor.issued[(sensor.ticks - 1) % sensor.depth],
    )
    half = ratio * math.sqrt(issued[EXPECTED_SQUARE]) if ratio < math.inf else ratio
    return issued[ESTIMATE] - half, issued[ESTIMATE] + half


@allocating
def _label(sensor: Sensor, net: Net, tick: int, value: float) -> None:
    drift, issued = sensor.drift, sensor.issued[tick % sensor.depth]
    if sensor.paused or sensor.paused_ticks[tick % sensor.depth]:
        return
    load_features(sensor, net, tick)
    _predict(sensor, net)
    net.targets[0], net.weight = value - drift.offset, 1.0
    if sensor.labels >= FEWEST_LABELS:
        set_hints(drift, net, tick)
        expected = net.prediction[0] + dot(drift.shares, drift.hints, HINTS)
        error = clip(value - expected, HUGE)
        credit = believed(drift, error)
        trusted = value if credit == error else expected + credit
        if issued[LABELS_KNOWN] >= FEWEST_LABELS:
            judge(drift, issued, value, trusted)
        add_label(drift, net, tick, trusted)
        if drift.wild and trusted == value:  # The plant has changed, and the model may have to.
            sensor.review_at = min(sensor.review_at, sensor.labels + FEWEST_LABELS)
    record_label(sensor, tick, value)
    learn(net, True)


@entry
def observe(sensor: Sensor, net: Net, time: float) -> float:
    """Take `sensor.reading` as the next tick, and return its estimate."""
    return _observe(sensor, net, time)


@entry
def bounds(sensor: Sensor, level: float) -> tuple[float, float]:
    """Return the latest tick's interval."""
    return _bounds(sensor, level)


@threaded_entry
def play(
    sensor: Sensor, net: Net, rows: Array, times: Array, labels: Array, level: float, out: Array
) -> tuple[int, int]:
    """Go through ticks and the labels that fall due, and stop early for a review.

    `out` gets each estimate and, if `level` is not 0, its bounds. Returns how many rows and
    labels were used.
    """
    row = used = 0
    while sensor.labels < sensor.review_at:
        if used < len(labels) and labels[used, DUE] <= sensor.ticks:
            _label(sensor, net, int(labels[used, SAMPLED]), labels[used, VALUE])
            used += 1
        elif row < len(rows):
            for i in range(sensor.n_inputs):
                sensor.reading[i] = rows[row, i]
            out[row, 0] = _observe(sensor, net, times[row])
            if level:
                out[row, 1], out[row, 2] = _bounds(sensor, level)
            row += 1
        else:
            break
    return row, used


@entry
def restart_drift(
    sensor: Sensor, net: Net, features: Array, ticks: Array, values: Array, judged: bool
) -> None:
    """Start the correction, and if told the intervals, from what a network leaves unexplained."""
    drift, issued = sensor.drift, zero_row(ISSUED)
    drift.filled = 0
    for smoother in range(SMOOTHERS):
        fill(drift.bumps[smoother], 0.0)
    for row in range(len(values)):
        for i in range(net.n_inputs):
            net.inputs[i] = features[row, i]
        _predict(sensor, net)
        issue(drift, net, int(ticks[row]), issued)
        if judged:
            believed(drift, clip(values[row] - issued[ESTIMATE], HUGE))
            judge(drift, issued, values[row], values[row])
        add_label(drift, net, int(ticks[row]), values[row])
