"""Recording each tick's readings, and looking them up when a label comes."""

import math

from streamrbf.jit.compiler import inlined, kernel
from streamrbf.jit.linalg import copy
from streamrbf.network.state import LARGEST, Net
from streamrbf.process.sensor.state import CHANNELS, SPANS, Sensor
from streamrbf.signals.doubt import FEWEST_TO_DOUBT, REACH, believe, has_lasted, is_far
from streamrbf.signals.ring import gather

LONGEST_HOLD = 3  # Ticks for which the last good reading stands in for a bad one.


@inlined
def _average_in(sensor: Sensor, i: int, value: float) -> None:
    """The network can doubt a spike, but not its trace in an average. So leave spikes out."""
    ranges, averages = sensor.ranges, sensor.averages
    averages[0, i] = value
    if is_far(ranges, i, value) and not has_lasted(ranges, i, value):
        return
    believe(ranges, i, value)
    if sensor.ticks >= FEWEST_TO_DOUBT:
        ranges.reach[i] = REACH * (ranges.high[i] - ranges.low[i])
    for channel in range(1, CHANNELS):
        old = averages[channel, i]
        averages[channel, i] = old + (value - old) / SPANS[channel] if old == old else value


@kernel
def record_tick(sensor: Sensor, time: float) -> None:
    row = sensor.ticks % sensor.depth
    sensor.times[row], sensor.paused_ticks[row] = time, float(sensor.paused)
    for i in range(sensor.n_inputs):
        if abs(sensor.reading[i]) <= LARGEST:
            sensor.missed[i] = 0.0
            _average_in(sensor, i, sensor.reading[i])
        else:
            sensor.missed[i] += 1.0
        known = sensor.missed[i] <= LONGEST_HOLD
        for channel in range(CHANNELS):
            value = sensor.averages[channel, i] if known else math.nan
            sensor.channels[row, i * CHANNELS + channel] = value
    for before in range(0 if sensor.ticks else sensor.longest_lag):  # Taken to have been the same.
        copy(sensor.channels[0], sensor.channels[sensor.depth - 1 - before])
    sensor.ticks += 1


@kernel
def load_features(sensor: Sensor, net: Net, tick: int) -> None:
    gather(sensor.channels, tick, sensor.depth, sensor.features, net.n_inputs, net.inputs)


@kernel
def record_label(sensor: Sensor, tick: int, value: float) -> None:
    """Keep every tap beside the label, as any of them may be chosen later."""
    slot = sensor.labels % sensor.memory
    sensor.label_tick[slot], sensor.label_value[slot] = float(tick), value
    taps = sensor.label_taps[slot]
    gather(sensor.channels, tick, sensor.depth, sensor.offered, sensor.n_offered, taps)
    sensor.labels += 1
