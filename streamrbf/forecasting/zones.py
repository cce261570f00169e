"""Local time, for kernels: a table of a zone's offsets from UTC, which its forecasters share."""

import functools

import numpy as np

from streamrbf.forecasting.state import HUGE, Clock, Forecaster
from streamrbf.jit.compiler import inlined, kernel
from streamrbf.jit.lowering import opener
from streamrbf.jit.record import Record, array, count
from streamrbf.jit.vector import Array
from streamrbf.tables.calendars import ZoneName, offsets

HOUR = 3600.0


class Zone(Record):
    n_offsets: int = count()
    ends: Array = array("offsets")  # The time until which each offset holds.
    offsets: Array = array("offsets")


zone_at = opener(Zone)


@functools.cache
def zone_table(name: ZoneName) -> Zone:
    """Return a zone's table. The cache keeps it alive for the forecasters that point to it."""
    changes, seconds = offsets(name)
    zone = Zone.allocate({"offsets": len(seconds)})
    zone.n_offsets = len(seconds)
    zone.ends[: len(seconds)], zone.offsets[: len(seconds)] = np.append(changes, HUGE), seconds
    return zone


@kernel
def place_in(zone: Zone, time: float) -> int:
    low, high = 0, zone.n_offsets - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if zone.ends[middle] <= time else (low, middle)
    return low


@kernel
def look_up(clock: Clock, time: float) -> None:
    """Set the offset that holds at a time, and the next one."""
    zone = zone_at(clock.zone)
    at = place_in(zone, time)
    clock.offset, clock.change = zone.offsets[at], zone.ends[at]
    clock.next_offset = zone.offsets[min(at + 1, zone.n_offsets - 1)]


@inlined
def offset_at(clock: Clock, time: float) -> float:
    return zone_at(clock.zone).offsets[place_in(zone_at(clock.zone), time)] if clock.zone else 0.0


@inlined
def follow_zone(clock: Clock, time: float) -> float:
    """Return by how much local time has been put forward since the last stamp."""
    if not clock.zone or (clock.zone == clock.zone_in_use and time < clock.change):
        return 0.0
    before, was_fixed = clock.offset, clock.change >= HUGE
    if clock.zone != clock.zone_in_use:
        look_up(clock, clock.grid)
        # Stamps that carry only an offset show summer time as another zone. Any other change of
        # zone is a new way to write the same times, and moves no habit.
        if not (was_fixed and clock.change >= HUGE and abs(clock.offset - before) <= HOUR):
            clock.epoch, before = clock.epoch + clock.offset - before, clock.offset
        clock.zone_in_use = clock.zone
    look_up(clock, time)
    return clock.offset - before


@inlined
def summer_time(state: Forecaster, step: float) -> float:
    """Return how many ticks local time gains between the origin and a step from it."""
    clock = state.clock
    gained = clock.next_offset - clock.offset
    if gained and clock.grid + (step - state.waited + 0.5) * clock.step >= clock.change:
        return gained / clock.step if clock.step else 0.0
    return 0.0
