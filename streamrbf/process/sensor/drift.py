"""Correcting the network by the latest labels.

Each tick has a few hints at the network's error. Four are kernel LMS smoothers of its recent
errors, by nearness in time, or in time and features. The rest come from the last two labels. The
hints are blended by least squares on what was really issued, so a label's delay is allowed for.

Liu, Pokharel and Príncipe (2008), The kernel least-mean-square algorithm:
hint(x) = Σ step · error(label) · exp(-distance(x, label)²)
"""

import math

from streamrbf.jit.compiler import allocating, inlined, kernel
from streamrbf.jit.lanes import exp
from streamrbf.jit.linalg import back_substitute, cholesky, clip, dot, fill, zero_row
from streamrbf.jit.vector import Array, blocks, splat, total
from streamrbf.network.reading import unscaled
from streamrbf.network.state import Net
from streamrbf.process.sensor.state import (
    ESTIMATE,
    EXPECTED_SQUARE,
    HINTS,
    NETWORK,
    RECENT,
    SMOOTHERS,
    Drift,
    Level,
)
from streamrbf.signals.calibration import bin_of, fade, quantile

# For each smoother: its memory in labels, how local it is, and its step.
LIFE = (8.0, 60.0, 30.0, 100.0)
LOCALITY = (0.0, 0.0, 1.0, 3.0)
STEP = (1.0, 0.2, 0.7, 0.6)
LAST_LABEL_LIFE = 60.0
PRIOR_SHARES = (0.15, 0.3, 0.15, 0.0, 0.0, 0.0, 0.0, 0.0)
PRIOR_STRENGTH = 6.0
BLEND_MEMORY = 0.998
LEVEL_RATE, QUICK_RATE = 0.05, 0.3
MOST_TRAILING = 5.0
PLAUSIBLE_SIGMAS = 4.5
FEWEST_LABELS = 6  # Before this many, the network's errors say nothing about the next.
HUGE = 1e150  # Errors are cut here, so that their squares are finite.


@kernel
def set_hints(drift: Drift, net: Net, tick: int) -> None:
    """Call this straight after the network has predicted the tick."""
    hints, n, scaling = drift.hints, net.n_inputs, net.model.inputs
    fill(hints, 0.0)
    if drift.filled < 2:
        return
    fill(drift.distance, 0.0)
    for i in range(n):
        value = unscaled(scaling, i, net.now.z[i])
        for k in blocks(RECENT):
            offset = (value - drift.features[i, k]) * scaling.inverse[i]
            drift.distance[k] += offset * offset
    pace = 1.0 / max(drift.spacing, 1.0)
    for smoother in range(SMOOTHERS):
        by_age, by_distance = -pace / LIFE[smoother], LOCALITY[smoother] / max(n, 1)
        sums = splat(0.0)
        for k in blocks(RECENT):
            age = abs(float(tick) - drift.tick[k])
            sums += drift.bumps[smoother, k] * exp(by_age * age - by_distance * drift.distance[k])
        hints[smoother] = total(sums)
    last, before = drift.newest, drift.previous
    fresh = math.exp(-abs(tick - drift.tick[last]) * pace / LAST_LABEL_LIFE)
    hints[SMOOTHERS] = fresh * clip(drift.value[last] - net.prediction[0], HUGE)
    hints[SMOOTHERS + 1] = fresh * clip(drift.value[last] - drift.value[before], HUGE)
    hints[SMOOTHERS + 2] = fresh * (drift.error[last] - drift.error[before])
    hints[SMOOTHERS + 3] = fresh * drift.error[last]


@kernel
def issue(drift: Drift, net: Net, tick: int, issued: Array) -> float:
    """Return the tick's estimate, and note how it came about."""
    set_hints(drift, net, tick)
    for hint in range(HINTS):
        issued[hint] = drift.hints[hint]
    issued[NETWORK] = net.prediction[0]
    issued[ESTIMATE] = net.prediction[0] + dot(drift.shares, drift.hints, HINTS)
    strangeness = min(net.now.mahalanobis / (net.fitted + 1.0), 1e6)
    issued[EXPECTED_SQUARE] = drift.live.mean * (1.0 + strangeness)
    return issued[ESTIMATE]


@inlined
def interval_ratio(drift: Drift, level: float) -> float:
    """Return an interval's half width over the root of the expected square."""
    return quantile(drift.histogram[0], drift.increment, level) if drift.live.seen > 2 else math.inf


@inlined
def _average_in(level: Level, square: float) -> None:
    """Errors collapse when a lag is found, and the mean must not trail far behind."""
    level.seen += 1
    level.quick += max(1.0 / level.seen, QUICK_RATE) * (square - level.quick)
    level.mean += max(1.0 / level.seen, LEVEL_RATE) * (square - level.mean)
    level.mean = min(level.mean, MOST_TRAILING * level.quick)


@kernel
def believed(drift: Drift, error: float) -> float:
    """Return how much of an error to believe: little of a wild one, until the next repeats it."""
    limit = PLAUSIBLE_SIGMAS * math.sqrt(drift.hindsight.mean)
    wild = drift.hindsight.seen > 2 and abs(error) > limit
    repeated = abs(error - drift.wild) < 0.75 * max(abs(error), abs(drift.wild))
    drift.wild = error if wild else 0.0
    doubted = wild and not repeated
    _average_in(drift.hindsight, (limit if doubted else error) ** 2)
    return limit * (limit / error) if doubted else error


@allocating
def judge(drift: Drift, issued: Array, value: float, trusted: float) -> None:
    """Score what was issued against its label, which is `trusted` once a wild error is out."""
    miss = clip(value - issued[ESTIMATE], HUGE) ** 2
    # An interval from before the errors collapsed says nothing of those to come.
    if issued[EXPECTED_SQUARE] > 0.0 and drift.live.mean < 0.8 * MOST_TRAILING * drift.live.quick:
        drift.increment = fade(drift.histogram, drift.increment)
        drift.histogram[0, bin_of(miss / issued[EXPECTED_SQUARE])] += drift.increment
    if trusted != value and drift.live.mean > 0.0:
        miss = min(miss, PLAUSIBLE_SIGMAS**2 * drift.live.mean)
    _average_in(drift.live, miss)
    if trusted != value or not drift.live.mean > 0.0:
        return

    # Ridge regression of the network's error on the hints, drawn toward the prior shares.
    row, ridge, left = zero_row(HINTS + 1), zero_row(HINTS), clip(value - issued[NETWORK], HUGE)
    unit = 1.0 / math.sqrt(drift.live.mean)
    for hint in range(HINTS):
        left -= PRIOR_SHARES[hint] * issued[hint]
        row[hint], ridge[hint] = clip(unit * issued[hint], 1e3), PRIOR_STRENGTH
    row[HINTS] = clip(unit * left, 1e3)
    for i in range(HINTS):
        for k in blocks(HINTS + 1):
            drift.gram[i, k] = BLEND_MEMORY * drift.gram[i, k] + row[i] * row[k]
    back_substitute(cholesky(drift.gram, ridge, HINTS, HINTS + 1), HINTS, HINTS, drift.shares)
    for hint in range(HINTS):
        drift.shares[hint] += PRIOR_SHARES[hint]


@kernel
def add_label(drift: Drift, net: Net, tick: int, value: float) -> None:
    """Call this after `set_hints` for the label's tick."""
    slot, error = drift.filled % RECENT, clip(value - net.prediction[0], HUGE)
    drift.tick[slot], drift.value[slot], drift.error[slot] = float(tick), value, error
    for i in range(net.n_inputs):
        drift.features[i, slot] = unscaled(net.model.inputs, i, net.now.z[i])
    for smoother in range(SMOOTHERS):
        left = (1.0 - drift.gain) * error - drift.hints[smoother]
        drift.bumps[smoother, slot] = clip(STEP[smoother] * left, HUGE)
    drift.offset += drift.gain * error
    drift.filled += 1

    n, last, before, first = min(drift.filled, RECENT), 0, 0, drift.tick[0]
    for other in range(1, n):
        first = min(first, drift.tick[other])
        if drift.tick[other] >= drift.tick[last]:
            last, before = other, last
        elif before == last or drift.tick[other] > drift.tick[before]:
            before = other
    drift.newest, drift.previous = last, before
    drift.spacing = (drift.tick[last] - first) / max(n - 1, 1)
