"""Recording each tick's readings, and looking them up when a label comes."""

from __future__ import annotations

import math

from streamrbf.core.compiler import inlined, kernel
from streamrbf.core.process.sensor.state import CHANNELS, SPANS, Sensor
from streamrbf.core.scaling import has_lasted, is_far, widen
from streamrbf.core.state import LARGEST, Net
from streamrbf.core.survey import FEWEST_TO_DOUBT, REACH

LONGEST_HOLD = 3  # Ticks for which the last good reading stands in for a bad one.


@inlined
def _average_in(sensor: Sensor, i: int, value: float) -> None:
    """The network can doubt a spike, but not its trace in an average. So leave spikes out."""
    ranges, averages = sensor.ranges, sensor.averages
    averages[0, i] = value
    if is_far(ranges, i, value) and not has_lasted(ranges, i, sensor.ticks):
        return
    widen(ranges, i, value)
    if sensor.ticks >= FEWEST_TO_DOUBT:
        ranges.reach[i] = REACH * (ranges.high[i] - ranges.low[i])
    for channel in range(1, CHANNELS):
        old = averages[channel, i]
        averages[channel, i] = old + (value - old) / SPANS[channel] if old == old else value


@kernel
def record_tick(sensor: Sensor, time: float) -> None:
    row = sensor.ticks % sensor.depth
    sensor.times[row] = time
    for i in range(sensor.n_inputs):
        if abs(sensor.reading[i]) <= LARGEST:
            sensor.missed[i] = 0.0
            _average_in(sensor, i, sensor.reading[i])
        else:
            sensor.missed[i] += 1.0
        known = sensor.missed[i] <= LONGEST_HOLD
        for channel in range(CHANNELS):
            value = sensor.averages[channel, i] if known else math.nan
            sensor.channels[row * CHANNELS + channel, i] = value
    sensor.ticks += 1


@inlined
def _channel_row(sensor: Sensor, tick: int, tap: int) -> int:
    """Before the first tick, readings are taken to have been the same as at it."""
    row = max(tick - int(sensor.tap_lag[tap]), 0) % sensor.depth
    return row * CHANNELS + int(sensor.tap_channel[tap])


@kernel
def load_features(sensor: Sensor, net: Net, tick: int) -> None:
    for j in range(net.n_inputs):
        row = _channel_row(sensor, tick, int(sensor.chosen_tap[j]))
        net.inputs[j] = sensor.channels[row, int(sensor.chosen_input[j])]


@kernel
def record_label(sensor: Sensor, tick: int, value: float) -> None:
    """Keep every tap beside the label, as any of them may be chosen later."""
    slot = sensor.labels % sensor.memory
    sensor.label_tick[slot], sensor.label_value[slot] = float(tick), value
    for tap in range(sensor.n_taps):
        row = _channel_row(sensor, tick, tap)
        for i in range(sensor.n_inputs):
            sensor.label_taps[slot * sensor.n_taps + tap, i] = sensor.channels[row, i]
    sensor.labels += 1
