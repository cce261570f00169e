"""From stamps to ticks, for a log with a steady step, jitter and gaps."""

import math

from streamrbf.forecasting.state import INTERVALS, Clock
from streamrbf.forecasting.zones import follow_zone
from streamrbf.jit.compiler import inlined, kernel
from streamrbf.tables.calendars import DAY

LONGEST_GAP = 2.0**40
GRID_GAIN = 0.1
LONGEST_SPAN = 10_000.0
WEEKENDS = 32.0  # The most that are counted, to tell business days.
STRAYS = 8.0  # So many that are left out outweigh a stamp in one.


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
    on_grid = True
    for i in range(n):
        on_grid &= abs((clock.intervals[i] / (clock.step or 1.0) + 0.5) % 1.0 - 0.5) < 0.05
        shorter += clock.intervals[i] < 0.7 * clock.step
        longer += clock.intervals[i] > 1.4 * clock.step
    afresh = clock.stamps <= INTERVALS or longer == n or shorter >= n - 2
    if afresh or (clock.stamps % INTERVALS == 0 and not on_grid):
        step = _typical_interval(clock, n)
        if afresh or 0.15 * clock.step < abs(step - clock.step) < 0.4 * clock.step:
            clock.step, clock.grid, clock.span = step, clock.last, 0.5 * n


@inlined
def is_daily(step: float) -> bool:
    return 0.7 * DAY < step < 1.4 * DAY


@inlined
def on_business_days(clock: Clock) -> bool:
    return is_daily(clock.step) and clock.weekends > STRAYS * clock.weekend_stamps


@inlined
def _weekend_days(clock: Clock, time: float) -> float:
    """Count the Saturdays and Sundays up to a time. 1 January 1970 was a Thursday."""
    day = math.floor((time + clock.offset) / DAY) + 3
    return 2.0 * (day // 7) + max(day % 7 - 4, 0)


@kernel
def _left_out(clock: Clock, time: float) -> float:
    """Return the seconds of weekend since the last stamp, if this log has none."""
    daily = is_daily(clock.step) if clock.step else 0.7 < (time - clock.last) / DAY < 4.5
    if not (clock.zone and daily):
        return 0.0
    days = _weekend_days(clock, time) - _weekend_days(clock, clock.last)
    if _weekend_days(clock, time) > _weekend_days(clock, time - DAY):
        clock.weekend_stamps = min(clock.weekend_stamps + 1.0, WEEKENDS)
    elif days and (clock.weekends or not clock.weekend_stamps):
        clock.weekends = min(clock.weekends + 1.0, WEEKENDS)
        clock.weekend_stamps *= 1.0 - 1.0 / STRAYS
    return days * DAY if clock.weekends > STRAYS * clock.weekend_stamps else 0.0


@kernel
def advance(clock: Clock, time: float) -> int:
    """Return how many ticks a later stamp moves on: 0 if it is within the latest tick."""
    forward = follow_zone(clock, time)
    if not clock.stamps:
        clock.stamps, clock.first, clock.last, clock.grid = 1, time, time, time
        clock.epoch = time + clock.offset
        return 1
    # Steps of days are those of the calendar, whatever their length in seconds.
    in_days = time - clock.last > 0.7 * DAY and clock.step > 0.7 * DAY
    skipped = _left_out(clock, time) - (forward if in_days else 0.0)
    interval = time - clock.last - skipped
    if interval > 0.0:
        _revise_step(clock, interval)
        clock.stamps += 1
    clock.before, clock.last, clock.grid = clock.last, time, clock.grid + skipped
    if not clock.step:
        return 0
    ticks = int(min(max((time - clock.grid) / clock.step + 0.5, 0.0), LONGEST_GAP))
    if ticks == 0 and interval > 0.5 * clock.step:
        ticks = 1
    if ticks > clock.span:  # The step is not known well enough to say where the grid is.
        clock.grid = time
    elif ticks:
        # A line through the stamps by recursive least squares, with a floor on its gain.
        clock.span = n = min(clock.span + 1.0, LONGEST_SPAN)
        late = min(max(time - clock.grid - ticks * clock.step, -0.5 * clock.step), 0.5 * clock.step)
        clock.grid = time - late * (1.0 - max((4.0 * n + 2.0) / ((n + 1) * (n + 2)), GRID_GAIN))
        clock.step += late / ticks * max(6.0 / ((n + 1.0) * (n + 2.0)), GRID_GAIN / n)
    return ticks
