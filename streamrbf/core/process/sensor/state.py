"""Everything a soft sensor holds beside its network.

A channel is the readings or one of their moving averages. A tap is a channel at a lag. A feature is
a tap of one input, and the network is given a few chosen features.
"""

from __future__ import annotations

from streamrbf.core.record import Record, array, count, nested, real, setting
from streamrbf.core.state import Scaling
from streamrbf.core.vector import Array

SPANS = (1.0, 4.0, 16.0, 64.0)  # Of each channel's average, in ticks.
CHANNELS = len(SPANS)
MOST_FEATURES = 24
RECENT = 64  # Labels that the drift correction rests on.
SMOOTHERS = 4
HINTS = 8
# A row of `issued` holds the hints, and then:
NETWORK, ESTIMATE, EXPECTED_SQUARE, PAUSED, LABELS_KNOWN = range(HINTS, HINTS + 5)
ISSUED = HINTS + 5


class Level(Record):
    """A running mean of squared errors."""

    seen: int = count()
    mean: float = real()
    quick: float = real()


class Drift(Record):
    """A ring of the latest labels, and the blend that corrects the network by them."""

    offset: float = real()  # A wandering bias, which is kept out of what the network learns.
    gain: float = real()  # The share of each error that the offset takes.
    filled: int = count()
    tick: Array = array("recent")
    value: Array = array("recent")  # With any wild error taken out.
    error: Array = array("recent")  # The network's.
    features: Array = array("features", "recent")
    bumps: Array = array("smoothers", "recent")
    newest: int = count(most="last_recent")  # By the time of sampling,
    previous: int = count(most="last_recent")  # and the one before it.
    spacing: float = real()  # Ticks between labels.
    gram: Array = array("hints", "issued")  # The blend's normal equations.
    shares: Array = array("hints")
    live: Level = nested(Level)  # Of the estimates that were issued,
    hindsight: Level = nested(Level)  # and of those made again as each label came.
    wild: float = real()  # The last label's error, if it was implausible.
    histogram: Array = array("one", "bins")
    increment: float = real()
    hints: Array = array("hints", saved=False)
    distance: Array = array("recent", saved=False)


class Sensor(Record):
    """Rings of ticks and of labels. Tick k is in row k % depth, and label k in row k % memory."""

    n_inputs: int = setting()
    n_taps: int = setting()
    depth: int = setting()
    memory: int = setting()
    tap_channel: Array = array("taps", saved=False)
    tap_lag: Array = array("taps", saved=False)
    reading: Array = array("inputs", saved=False)

    paused: int = count(most="one")
    ticks: int = count()
    times: Array = array("depth")
    channels: Array = array("channel_rows", "inputs", gaps=True)
    issued: Array = array("depth", "issued")
    averages: Array = array("channels", "inputs", gaps=True)
    missed: Array = array("inputs")  # Ticks since each input had a reading.
    ranges: Scaling = nested(Scaling, columns="inputs")

    labels: int = count()
    review_at: int = count()  # The count of labels at which the features are chosen again.
    label_tick: Array = array("memory")
    label_value: Array = array("memory")
    label_taps: Array = array("tap_rows", "inputs", gaps=True)
    chosen_tap: Array = array("features")
    chosen_input: Array = array("features")
    drift: Drift = nested(Drift)
