"""A monitor's tick: three views of a row, the evidence of each, and the log of healthy rows.

The views are the levels, their changes, and their moving average (Lowry, Woodall, Champ and Rigdon
1992, A multivariate exponentially weighted moving average control chart). Where the plant wanders,
levels are taken from a baseline. In an alarm it moves no further than wandering could explain.
"""

import math

from streamrbf.jit.compiler import inlined, kernel, threaded_entry
from streamrbf.jit.linalg import clip, combine, copy, sum_of
from streamrbf.jit.record import Record, array, count, nested, real, setting
from streamrbf.jit.vector import Array
from streamrbf.network.reading import FARTHEST
from streamrbf.network.state import LARGEST, Net
from streamrbf.process.detector.regions import Regions, learn_sample, squared_score
from streamrbf.signals.doubt import LASTING, Repeats, note_repeats

LEVEL, CHANGE, AVERAGE = VIEWS = range(3)
STATUSES = ("ok", "alarm", "starting", "guessed")
OK, ALARM, STARTING, GUESSED = range(4)
SMOOTHING = 0.1
ROAMING = 4.0  # Standard deviations of a random walk.
WILD = 4.0  # The most evidence of one row, so that an alarm takes two or three.
BRIEF = 50  # A longer alarm is no matter of chance,
LEAD = 30  # and its fault is taken to have begun this many rows before it.
CLEARED = 0.5  # Nothing is learned after it until the score is as low as this.
LONG_GAP = 10.0  # Usual steps without a row, after which the next does not follow on.


class Filters(Record):
    last: Array = array("columns", gaps=True)
    average: Array = array("columns", gaps=True)
    baseline: Array = array("columns")  # By direction,
    anchor: Array = array("columns")  # and as it was before the rows became odd,
    adrift: float = real()  # so many ticks ago.
    unsure: float = real()  # Likewise, but it fades once they are no longer odd.
    views: Array = array("views", "columns", gaps=True)  # Of the latest row.


class Model(Record):
    """What a review finds in the log, beside the detectors."""

    n_tags: int = setting()
    mean: Array = array("columns")
    loadings: Array = array("columns", "columns")  # As in `Wandering`, but a row for each tag.
    patterns: Array = array("columns", "columns")
    steps: Array = array("columns")
    gains: Array = array("columns")
    median: Array = array("views")  # Of the smoothed log score.
    reach: Array = array("views")  # From there to a level that is seldom passed,
    limit: Array = array("views")  # and to the limit, in that unit. 0 before there is one.
    offset: Array = array("columns")
    along: Array = array("columns")


class Watch(Record):
    owned = {  # noqa: RUF012
        "paused": "paused",
        "rows left of the warm-up": "warming",
        "rows logged": "filled",
        "rows learned": "reviewed",
        "log": "log",
        "rows that follow on": "follows",
        "healthy rows": "healthy",
        "next row follows on": "joined",
        "ticks in alarm": "alarmed",
        "status": "status",
        "counts": "counts",
    }

    warm_up: int = setting()
    model: Model = nested(Model, saved=False)
    filters: Filters = nested(Filters)
    repeats: Repeats = nested(Repeats)
    reading: Array = array("columns", saved=False)
    evidence: Array = array("views")
    wild: int = count()  # For so many rows, the levels have been far from all that is known.
    last_time: float = real()
    step: float = real()  # The usual time between rows.

    paused: int = count(most="one")
    warming: int = count()
    alarmed: int = count()
    status: int = count(most="views")
    counts: Array = array("statuses")

    filled: int = count(most="rows")
    reviewed: int = count(most="rows")
    review_at: int = count(saved=False)
    joined: int = count(most="one")
    log: Array = array("rows", "columns", gaps=True)
    follows: Array = array("rows")
    healthy: Array = array("rows")


@kernel
def _look(model: Model, filters: Filters, row: Array, follows: bool) -> None:
    """Write the views of a row, in which a bad reading is NaN."""
    d = model.n_tags
    combine(filters.baseline, model.patterns, d, d, model.offset)
    for i in range(d):
        if not follows:
            filters.last[i] = math.nan
        level, average = row[i] - model.offset[i], filters.average[i]
        filters.views[LEVEL, i], filters.views[CHANGE, i] = level, row[i] - filters.last[i]
        filters.views[AVERAGE, i] = average + SMOOTHING * (level - average)


@kernel
def _advance(model: Model, filters: Filters, row: Array, wild: bool) -> None:
    """A wild row is kept out of the average, which would long remember it."""
    d = model.n_tags
    for i in range(d):
        model.offset[i] = 0.0
        if row[i] == row[i]:
            filters.last[i], model.offset[i] = row[i], filters.views[LEVEL, i] - model.mean[i]
            filters.average[i] = filters.average[i] if wild else filters.views[AVERAGE, i]
    combine(model.offset, model.loadings, d, d, model.along)
    for j in range(d):
        gain = min(model.gains[j] * (1.0 + model.gains[j] * filters.unsure), SMOOTHING)
        moved = filters.baseline[j] + gain * clip(model.along[j], FARTHEST)
        if filters.adrift:
            room = ROAMING * math.sqrt(model.steps[j] * filters.adrift)
            moved = filters.anchor[j] + clip(moved - filters.anchor[j], room)
        else:
            filters.anchor[j] = moved
        filters.baseline[j] = moved


@threaded_entry
def view_rows(model: Model, filters: Filters, rows: Array, follows: Array, out: Array) -> None:
    """`out` has the axes view, row and tag."""
    for row in range(len(rows)):
        _look(model, filters, rows[row], follows[row] > 0.0)
        for view in range(3):
            copy(filters.views[view], out[view, row])
        _advance(model, filters, rows[row], False)


@kernel
def _log_score(regions: Regions, net: Net, view: Array) -> float:
    copy(view, net.inputs)
    square = squared_score(regions, net)
    return math.log1p(max(square - regions.excused[regions.nearest], 0.0))


@threaded_entry
def pass_rows(regions: Regions, net: Net, rows: Array, out: Array) -> None:
    """Write each row's log score and region into `out` or, if that is empty, learn them."""
    for row in range(len(rows)):
        if len(out):
            out[row, 0] = _log_score(regions, net, rows[row])
            out[row, 1] = float(regions.nearest)
        else:
            copy(rows[row], net.inputs)
            net.refit_in = 0.0 if row == len(rows) - 1 else net.refit_in
            learn_sample(regions, net)


@kernel
def _weigh(watch: Watch, view: int, regions: Regions, net: Net) -> float:
    """Add a view's evidence, and return that of this row alone."""
    model = watch.model
    score = _log_score(regions, net, watch.filters.views[view]) - model.median[view]
    own = min(score / model.reach[view], WILD)
    watch.evidence[view] += SMOOTHING * (own - watch.evidence[view])
    return own


@inlined
def _follows(watch: Watch, time: float) -> bool:
    step, watch.last_time = time - watch.last_time, time
    if not sum_of(watch.counts):
        return False
    usual = watch.step if watch.step else step
    watch.step = usual + SMOOTHING * (min(step, LONG_GAP * usual) - usual)
    if step > LONG_GAP * usual:
        watch.filters.adrift += min(step / usual, FARTHEST)
    return step <= LONG_GAP * usual


@kernel
def _log(watch: Watch, follows: bool) -> None:
    """Rows of a brief alarm are kept to set the limit by, but are not learned."""
    if watch.alarmed == BRIEF and not watch.paused:
        watch.filled = max(watch.filled - (BRIEF - 1) - LEAD, watch.reviewed)
    kept = not watch.paused and watch.alarmed < BRIEF and watch.filled < len(watch.log)
    if kept:
        copy(watch.reading, watch.log[watch.filled])
        watch.follows[watch.filled] = float(watch.joined) if follows else 0.0
        watch.healthy[watch.filled] = 0.0 if watch.alarmed else 1.0
        watch.filled += 1
    watch.joined = int(kept)


@threaded_entry
def watch_rows(
    watch: Watch,
    levels: Regions,
    level_net: Net,
    changes: Regions,
    change_net: Net,
    averages: Regions,
    average_net: Net,
    rows: Array,
    out: Array,
) -> int:
    """Go through rows that end with their time. `out` gets each one's score and status.

    It stops when a review falls due, and returns how many rows it took. Otherwise it returns 0.
    """
    model, filters, reading = watch.model, watch.filters, watch.reading
    for row in range(len(rows)):
        follows, score, complete = _follows(watch, rows[row, model.n_tags]), 0.0, True
        own = 0.0
        for i in range(model.n_tags):
            value = rows[row, i]
            good = abs(value) <= LARGEST and not note_repeats(watch.repeats, i, value)
            reading[i], complete = value if good else math.nan, complete and good
        _look(model, filters, reading, follows)
        if model.limit[LEVEL]:
            own = _weigh(watch, LEVEL, levels, level_net)
            watch.wild = watch.wild + 1 if own >= WILD else 0
            if follows:
                _weigh(watch, CHANGE, changes, change_net)
                _weigh(watch, AVERAGE, averages, average_net)
            for view in range(3):
                score = max(score, watch.evidence[view] / model.limit[view])
        starting = watch.warming > 0 or not model.limit[LEVEL]
        lingers = watch.alarmed >= BRIEF and score > CLEARED
        alarm = score > 1.0 and not starting
        watch.alarmed = watch.alarmed + 1 if alarm or lingers else 0
        odd = watch.alarmed > 0 or own > 1.0
        filters.adrift = filters.adrift + 1.0 if odd else 0.0
        filters.unsure = max(filters.adrift, (1.0 - 0.2 * SMOOTHING) * filters.unsure)
        _advance(model, filters, reading, watch.wild > 0)
        watch.status = STARTING if starting else ALARM if alarm else OK if complete else GUESSED
        watch.counts[watch.status] += 1.0
        out[row, 0], out[row, 1] = score, float(watch.status)
        _log(watch, follows)
        if watch.warming and not watch.paused:
            # A further mode of operation starts the warm-up again.
            watch.warming = watch.warm_up if watch.wild == 2 * LASTING else watch.warming - 1
            if not watch.warming:
                watch.review_at = 0
        if watch.filled >= watch.review_at and not (watch.alarmed or watch.paused):
            return row + 1
    return 0
