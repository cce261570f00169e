"""Everything a soft sensor holds beside its network.

A channel is the readings or one of their moving averages. A tap is a channel at a lag. A feature is
a tap of one input, and the network is given a few chosen features.
"""

from streamrbf.jit.record import Record, array, count, nested, real, setting
from streamrbf.jit.vector import Array
from streamrbf.signals.doubt import Scales

SPANS = (1.0, 4.0, 16.0, 64.0)  # Of each channel's average, in ticks.
CHANNELS = len(SPANS)
MOST_FEATURES = 24
RECENT = 64  # Labels that the drift correction rests on.
SMOOTHERS = 4
HINTS = 8
# A row of `issued` holds the hints, and then:
NETWORK, ESTIMATE, EXPECTED_SQUARE, LABELS_KNOWN = range(HINTS, HINTS + 4)
ISSUED = HINTS + 4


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

    owned = {  # noqa: RUF012
        "paused": "paused",
        "ticks": "ticks",
        "times": "times",
        "ticks paused": "paused_ticks",
        "readings and averages": "channels",
        "labels": "labels",
        "label ticks": "label_tick",
        "label values": "label_value",
        "label taps": "label_taps",
        "features": "features",
        "bias": "drift.offset",
        "bias gain": "drift.gain",
    }

    n_inputs: int = setting()
    n_offered: int = setting()
    depth: int = setting()
    longest_lag: int = setting()
    memory: int = setting()
    # Of each input at each tap, input by input. Column i * CHANNELS + c is channel c of input i.
    offered: Array = array("two", "offered", saved=False)
    reading: Array = array("inputs", saved=False)

    paused: int = count(most="one")
    ticks: int = count()
    times: Array = array("depth")
    channels: Array = array("depth", "columns", gaps=True)
    paused_ticks: Array = array("depth")
    issued: Array = array("depth", "issued")
    averages: Array = array("channels", "inputs", gaps=True)
    missed: Array = array("inputs")  # Ticks since each input had a reading.
    ranges: Scales = nested(Scales, columns="inputs")

    labels: int = count()
    review_at: int = count()  # The count of labels at which the features are chosen again.
    label_tick: Array = array("memory")
    label_value: Array = array("memory")
    label_taps: Array = array("memory", "offered", gaps=True)
    features: Array = array("two", "features")  # The network's inputs, out of those offered.
    drift: Drift = nested(Drift)
