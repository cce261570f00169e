"""From stamps to ticks, for a log with a steady step, jitter and gaps."""

from streamrbf.forecasting.state import INTERVALS, Clock
from streamrbf.jit.compiler import kernel

LEAP = 1000  # After a gap of more ticks, the next stamp may show that the last was a mistake.
LONGEST_GAP = 2.0**40
GRID_GAIN = 0.1
LONGEST_SPAN = 10_000.0


@kernel
def _ranked_interval(clock: Clock, n: int, rank: int) -> float:
    intervals, found = clock.intervals, 0.0
    for i in range(n):
        smaller = 0
        for j in range(n):
            smaller += intervals[j] < intervals[i]
        if smaller <= rank:
            found = max(found, intervals[i])
    return found


@kernel
def _typical_interval(clock: Clock, n: int) -> float:
    """Return the mean of the intervals near their median, in which jitter mostly cancels."""
    median, excess, near = _ranked_interval(clock, n, (n - 1) // 2), 0.0, 0
    for i in range(n):
        if 0.5 * median <= clock.intervals[i] <= 1.55 * median:
            excess, near = excess + (clock.intervals[i] - median), near + 1
    return median + excess / near


@kernel
def _revise_step(clock: Clock, interval: float) -> None:
    """Take the step from the first intervals, and again if the latest disagree with it."""
    clock.intervals[(clock.stamps - 1) % INTERVALS] = interval
    n, shorter, longer = min(clock.stamps, INTERVALS), 0, 0
    for i in range(n):
        shorter += clock.intervals[i] < 0.7 * clock.step
        longer += clock.intervals[i] > 1.4 * clock.step
    afresh = clock.stamps <= INTERVALS or longer == n or shorter >= n - 2
    if afresh or clock.stamps % INTERVALS == 0:
        step = _typical_interval(clock, n)
        if afresh or 0.15 * clock.step < abs(step - clock.step) < 0.4 * clock.step:
            clock.step, clock.grid, clock.span = step, clock.last, 0.5 * n


@kernel
def advance(clock: Clock, time: float) -> int:
    """Return how many ticks a stamp moves on: 0 to skip it, and under 0 to take a leap back.

    NaN is no stamp, and one tick.
    """
    if time != time:
        clock.grid += clock.step
        return 1
    if not clock.stamps:
        clock.stamps, clock.last, clock.grid = 1, time, time
        return 1
    undone = 0
    if clock.leap and 0.0 < time - clock.before_leap < 0.01 * (clock.last - clock.before_leap):
        undone, clock.leap = clock.leap, 0
        clock.last = clock.grid = clock.before_leap
    if time <= clock.last:
        return 0
    _revise_step(clock, time - clock.last)
    clock.stamps += 1
    before, clock.last = clock.last, time
    ticks = int(min(max((time - clock.grid) / clock.step + 0.5, 0.0), LONGEST_GAP))
    if ticks == 0 and time - before > 0.5 * clock.step:
        ticks = 1
    if ticks:
        late = time - clock.grid - ticks * clock.step
        if ticks > clock.span:  # The step is not known well enough to say where the grid is.
            clock.grid = time
        else:
            # A line through the stamps by recursive least squares, with a floor on its gain.
            clock.span = n = min(clock.span + 1.0, LONGEST_SPAN)
            late = min(max(late, -0.5 * clock.step), 0.5 * clock.step)
            clock.grid = time - late * (1.0 - max((4.0 * n + 2.0) / ((n + 1) * (n + 2)), GRID_GAIN))
            clock.step += late / ticks * max(6.0 / ((n + 1.0) * (n + 2.0)), GRID_GAIN / n)
        clock.leap, clock.before_leap = ticks if ticks > LEAP else 0, before
    return ticks - undone
