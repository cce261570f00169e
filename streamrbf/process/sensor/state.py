"""Everything a soft sensor holds.

A tap is one input, scaled, delayed by a lag and smoothed by a filter. The estimate is a regression
on steps in time, radial units and taps, in that order, plus a drift that the latest labels tell.
"""

import numpy as np

from streamrbf.jit.record import Record, array, count, nested, pad, real, setting
from streamrbf.jit.vector import LANES, Array
from streamrbf.signals.calibration import BINS
from streamrbf.signals.doubt import Repeats, Scales
from streamrbf.signals.regression import Regression

TIME_CONSTANTS = (0, 2, 8, 32)  # Of the first-order filters, in ticks.
INPUT, LAG, FILTER, CURVED = range(4)  # The columns of a table of taps.
MOST_FOUND = 24  # Taps that the search adds.
MOST_SMOOTH = 160  # Taps that need no evidence of their own,
MOST_DELAYED = 24  # and more of those at the dead times that were found.
PLACES = 10  # Taps that place a tick among the units, and among the latest labels.
RECENT = 48  # Labels that the drift rests on.
STATUSES = ("ok", "starting", "extrapolated", "guessed", "doubted", "stuck")
OK, STARTING, EXTRAPOLATED, GUESSED, DOUBTED, STUCK = range(len(STATUSES))
FAR = 1e6  # Scaled values are cut here, so that sums of their squares are finite.

LENGTHS = tuple(pad(5 * constant) or 1 for constant in TIME_CONSTANTS)
FILTERS = np.zeros((len(LENGTHS), max(LENGTHS)))  # Impulse responses, the oldest tick first.
for _row, _constant, _length in zip(FILTERS, TIME_CONSTANTS, LENGTHS, strict=True):
    _row[:_length] = (_constant / (1 + _constant)) ** np.arange(_length)[::-1]
    _row /= _row.sum()


class Tape(Record):
    """Ticks in order. When it is full, those that no label needs are cut out."""

    filled: int = count(most="rows")
    tick: Array = array("rows")  # Counted from `reach` ticks before the first.
    time: Array = array("rows")
    paused: Array = array("rows")
    values: Array = array("inputs", "rows", gaps=True)  # With bad readings guessed.
    label: Array = array("rows", gaps=True)
    ignorance: Array = array("rows")  # The error to expect from those guesses.
    # What was issued, in the labels' units:
    estimate: Array = array("rows")
    spread: Array = array("rows")  # The expected error,
    plain: Array = array("rows")  # and the model's own figure for it, had all been ordinary.
    other: Array = array("rows")  # What the doubted readings would have added.
    doubt: Array = array("rows")  # The label's squared error over the expected one,
    expected: Array = array("rows")  # and what the other labels made of it.


class Inputs(Record):
    """How each input is read, and guessed when it cannot be."""

    scales: Scales = nested(Scales, columns="inputs")
    repeats: Repeats = nested(Repeats, columns="inputs")
    persistence: Array = array("inputs")  # The correlation from one tick to the next,
    slopes: Array = array("inputs", "inputs")  # and the regression on the other inputs.
    status: Array = array("inputs")  # Of the latest bad reading,
    last_bad: Array = array("inputs")  # its tick,
    bad_run: Array = array("inputs")  # and how many came in a row.
    doubts: Array = array("inputs", "twice_reach")  # Each guess's error: a ring, written twice.
    harm: Array = array("inputs")  # The share of their expected effect that these guesses have had,
    blindness: Array = array("inputs")  # and that effect on the latest tick, squared.
    news: Array = array("inputs", saved=False)


class Variances(Record):
    """Of the labels' noise, and of each kind of drift."""

    noise: float = real()
    drift: Array = array("lanes")


class Fit(Record):
    """What a review decides, in scaled units."""

    mean: float = real()
    scale: float = real()
    spacing: float = real()  # Ticks between labels.
    jumps: Array = array("lanes")  # The ticks at which the steps rise. The first is the intercept.
    n_taps: int = count(most="taps")
    n_found: int = count(most="taps")  # The last of them.
    taps: Array = array("taps", "four")
    low: Array = array("taps")  # The range of each tap over the labels.
    high: Array = array("taps")
    influence: Array = array("taps")  # Its part of how far its input moves the estimate.
    line: Array = array("taps")  # The fit without units, which extrapolates,
    line_covariance: Array = array("taps", "taps")
    line_variances: Variances = nested(Variances)
    n_places: int = count(most="places")
    places: Array = array("places")
    nearness: Array = array("places")  # The weight of each in a distance between ticks.
    n_units: int = count(most="units")
    centers: Array = array("places", "units")
    sharpness: Array = array("places", "units")
    variances: Variances = nested(Variances)
    priors: Array = array("factors")
    regression: Regression = nested(Regression, outputs="one")


class Drift(Record):
    """A ring of the latest labels."""

    seen: int = count()
    newest: int = count(most="last_recent")
    tick: Array = array("recent")
    label: Array = array("recent")
    noise: Array = array("recent")
    place: Array = array("places", "recent")
    terms: Array = array("recent", "terms")
    covariance: Array = array("recent", "recent")
    pull: Array = array("recent")  # The inverse covariance times the errors.
    wild: float = real()  # The last label's error, if it was implausible.


class Band(Record):
    """How the errors of the issued estimates compare with what the model expected."""

    seen: int = count()
    level: float = real()
    quick_level: float = real()
    histogram: Array = array("one", "bins")
    increment: float = real()


class Pass(Record):
    """What was computed for one tick."""

    tick: float = real()
    values: Array = array("taps")
    excess: Array = array("taps")  # Beyond the taps' ranges.
    place: Array = array("places")
    covariance: Array = array("recent")  # With the latest labels.
    variance: float = real()
    novelty: float = real()  # The variance that extrapolating adds.


class Sensor(Record):
    owned = {  # noqa: RUF012
        "paused": "paused",
        "labels": "labels",
        "counts": "counts",
        "rows filled": "tape.filled",
        "row ticks": "tape.tick",
        "row times": "tape.time",
        "rows paused": "tape.paused",
        "row readings": "tape.values",
        "row labels": "tape.label",
        "row ignorance": "tape.ignorance",
    }

    n_inputs: int = setting()
    reach: int = setting()  # Ticks that a tap may span.
    rows: int = setting()
    first_tap: int = setting()  # Among the terms.
    lowest: float = setting(float)
    highest: float = setting(float)
    filters: Array = array("filters", "longest_filter", saved=False)
    lengths: Array = array("filters", saved=False)
    reading: Array = array("inputs", saved=False)
    now: Pass = nested(Pass, saved=False)

    paused: int = count(most="one")
    labels: int = count()
    review_at: int = count()  # A count of labels.
    status: int = count(most="last_status")
    counts: Array = array("statuses")
    tape: Tape = nested(Tape)
    inputs: Inputs = nested(Inputs)
    fit: Fit = nested(Fit)
    drift: Drift = nested(Drift)
    band: Band = nested(Band)


def axis_sizes(inputs: int, rows: int, reach: int, smooth: int, units: int) -> dict[str, int]:
    """Return the length of every axis above."""
    taps = min(smooth, MOST_SMOOTH) + min(smooth, MOST_DELAYED) + MOST_FOUND
    return {
        "one": 1,
        "four": 4,
        "lanes": LANES,
        "bins": BINS,
        "statuses": len(STATUSES),
        "last_status": len(STATUSES) - 1,
        "recent": RECENT,
        "last_recent": RECENT - 1,
        "places": PLACES,
        "filters": len(FILTERS),
        "longest_filter": max(LENGTHS),
        "inputs": inputs,
        "rows": rows,
        "twice_reach": 2 * reach,
        "taps": taps,
        "units": units,
        "terms": LANES + pad(units) + taps,
        "factors": 2 + len(FILTERS) + inputs,
    }
