"""The array-level soft sensor: its record, the room on its tape, and when it is reviewed."""

import math
from collections.abc import Hashable
from typing import Any

import numpy as np

from streamrbf.jit.record import pad
from streamrbf.jit.vector import LANES, Array
from streamrbf.network.model import MAX_BYTES
from streamrbf.network.settings import DEFAULT_MEMORY, Settings
from streamrbf.network.state import LARGEST
from streamrbf.process.records import copy_into
from streamrbf.process.sensor import loops
from streamrbf.process.sensor.explanation import taps_of
from streamrbf.process.sensor.review import Review, start_priors
from streamrbf.process.sensor.state import (
    FILTER,
    FILTERS,
    INPUT,
    LAG,
    LENGTHS,
    RECENT,
    STATUSES,
    Fit,
    Sensor,
    Tape,
    axis_sizes,
)
from streamrbf.process.ticks import new_names
from streamrbf.signals.doubt import MEMORY
from streamrbf.tables.columns import Columns
from streamrbf.tables.lags import LagTable

REACH = 512  # Ticks that the search looks back.
MAX_INPUTS = 1000
FIRST_ROOM = 512
LONGEST_TAPE = 2**25  # Numbers. Past it, the oldest labels are forgotten.


class SensorModel:
    """Its record is replaced when it needs more inputs or a longer tape."""

    def __init__(
        self, lags: LagTable | None, max_delay: int, memory: int, max_units: int, limits: tuple
    ) -> None:
        self.lags, self.max_delay, self.memory, self.limits = lags, max_delay, memory, limits
        rows = min(memory, DEFAULT_MEMORY["rls"])
        self.settings = Settings(max_units=max_units, memory=rows, tracking=False)
        self.reach = REACH if lags is None else pad(lags.depth + 1)
        self.allocate([], self.reach + FIRST_ROOM)

    def allocate(self, names: list[Hashable], rows: int) -> None:
        """Begin a record that has seen nothing."""
        d, given = len(names), None
        if d > MAX_INPUTS:
            raise ValueError(f"{d:,} inputs are more than the limit of {MAX_INPUTS:,}.")
        if self.lags is not None:
            taps = [(i, lag, 0, 0) for i, name in enumerate(names) for lag in self.lags.of(name)]
            given = np.array(taps, dtype=int).reshape(-1, 4)
        smooth = d * len(FILTERS) if given is None else len(given)
        sizes = axis_sizes(d, rows, self.reach, smooth, int(self.settings.max_units))
        least = sizes | {"rows": max(rows, self.max_delay + 2 * self.reach)}
        if (needed := 8 * Sensor.length(least)) > MAX_BYTES:
            raise ValueError(
                f"{d:,} inputs need {needed / 2**30:,.1f} GB, and the limit is "
                f"{MAX_BYTES / 2**30:g} GB. Lower the lags, max_delay or max_units."
            )
        sensor = Sensor.allocate(sizes)
        self.columns = Columns(names, sensor.reading)
        self.sensor, self.names, self.given, self.room = sensor, names, given, rows - self.reach
        sensor.n_inputs, sensor.reach, sensor.rows = d, self.reach, rows
        sensor.first_tap = LANES + pad(sizes["units"])
        sensor.lowest, sensor.highest = self.limits
        sensor.filters[:], sensor.lengths[: len(LENGTHS)] = FILTERS, LENGTHS
        self.tape = tape = sensor.tape
        scales = sensor.inputs.scales
        tape.filled, tape.tick[: self.reach] = self.reach, np.arange(self.reach)
        tape.values[:] = tape.label[:] = np.nan
        scales.low[:d], scales.high[:d], sensor.inputs.harm[:] = LARGEST, -LARGEST, 1.0
        sensor.band.level = sensor.band.quick_level = 1.0
        self._forget_fit()

    def _forget_fit(self) -> None:
        sensor, fit = self.sensor, self.sensor.fit
        fit.block[:] = Fit.allocate({**sensor.sizes, "outputs": 1}).block
        fit.scale, fit.spacing, fit.jumps[1:] = 1.0, 1.0, LARGEST
        sensor.drift.seen, sensor.drift.pull[:], sensor.review_at = 0, 0.0, sensor.labels + 1
        start_priors(sensor)

    def widen(self, names: list[Hashable]) -> None:
        """Take on any of these inputs that are new."""
        if not (new := new_names(self.columns, names)):
            return
        if self.lags and not self.names and (absent := set(self.lags.named) - set(names)):
            raise ValueError(
                f"lags names {sorted(absent, key=str)}, but the inputs are {new[:10]}. Pass None "
                "for an input that has no reading yet."
            )
        self._enlarge(new, self.sensor.rows)

    def _enlarge(self, new: list[Hashable], rows: int) -> None:
        """Make room for further inputs, which had no readings until now, or for further rows."""
        old = self.sensor
        self.allocate(self.names + new, rows)
        copy_into(self.sensor, old)
        if not old.labels:
            self._forget_fit()
        self.room = rows - old.tape.filled

    @property
    def n_ticks(self) -> int:
        return int(self.tape.tick[self.tape.filled - 1]) + 1 - self.reach

    def recent_times(self, most: int | None = None) -> Array:
        """Return the times of the ticks that can still get a label, which end the tape."""
        end = self.tape.filled
        return self.tape.time[end - min(self.n_ticks, most or self.max_delay + 1) : end]

    def labelled_rows(self) -> Array:
        return np.flatnonzero(~np.isnan(self.tape.label[: self.tape.filled]))

    def make_room(self) -> None:
        """Cut out the rows that no label needs. If that frees under half, lengthen the tape."""
        sensor, tape = self.sensor, self.tape
        n, recent = tape.filled, self.max_delay + self.reach
        longest = max(LONGEST_TAPE // (len(self.names) + len(Tape.fields)), 2 * recent)
        labelled = self.labelled_rows()[-self.memory :]
        following = np.append(labelled, 2 * n + self.reach)[np.searchsorted(labelled, np.arange(n))]
        needed = (following - np.arange(n) < self.reach) | (np.arange(n) >= n - recent)
        kept = np.flatnonzero(needed)[-(3 * longest // 4) :]
        whole = np.isin(kept, labelled) & (np.arange(len(kept)) >= self.reach - 1)
        for _, part, _, view in tape.leaves(sensor.sizes):
            if part.axes:
                view[..., : len(kept)] = view[..., kept]
        # A label whose history was cut cannot be learned again.
        tape.label[: len(kept)][~whole & (kept < n - self.max_delay - 1)] = np.nan
        tape.filled, tape.label[len(kept) :] = len(kept), np.nan
        self.room = sensor.rows - len(kept)
        if (rows := min(2 * len(kept), longest)) > sensor.rows:
            self._enlarge([], max(rows, min(2 * sensor.rows, longest)))

    def play(self, rows: Array, times: Array, labels: Array, level: float) -> tuple[Array, Array]:
        """Return each row's estimate, bounds and status, and the labels that are not yet due."""
        out, done = np.zeros((len(rows), 4)), 0
        rows, times, labels = map(np.ascontiguousarray, (rows, times, labels))
        while True:
            sensor = self.sensor
            ticked, used = loops.play.quick(
                sensor, rows[done:], times[done:], labels, level, out[done:]
            )
            done, labels, self.room = done + ticked, labels[used:], self.room - ticked
            if sensor.labels >= sensor.review_at:
                self.review()
            elif done < len(rows):
                self.make_room()
            else:
                return out, labels

    def review(self) -> Review | None:
        sensor, rows = self.sensor, self.labelled_rows()[-self.memory :]
        if not len(rows):
            self._forget_fit()
            return None
        review = Review(sensor, rows, self.given, self.settings)
        review.run()
        # While labels are few, a review is cheap and changes much.
        sensor.review_at = sensor.labels + math.ceil(min(len(rows) ** 1.25 / 24, len(rows) / 4))
        return review

    def resume(self, rebuild: bool) -> None:
        """Check all that a kernel takes as a position, and derive the working state if told."""
        sensor, tape, fit = self.sensor, self.tape, self.sensor.fit
        ticks, self.room = tape.tick[: tape.filled], sensor.rows - tape.filled
        ordered = tape.filled >= self.reach and ticks[0] >= 0 and (np.diff(ticks) >= 1).all()
        if not (ordered and ticks[-1] < 2**52 and np.isnan(tape.label[: self.reach - 1]).all()):
            raise ValueError("The saved ticks are out of order.")
        whole = tape.filled >= min(self.n_ticks, self.max_delay + 1) + self.reach - 1
        if not (whole and (np.diff(self.recent_times()) > 0).all()):
            raise ValueError("The saved times are out of order.")
        if rebuild:
            self._rebuild()
        taps, places = taps_of(sensor), fit.places[: fit.n_places]
        fits: Any = (taps >= 0).all() and (taps[:, FILTER] < len(FILTERS)).all()
        fits = fits and (taps[:, LAG] + np.take(LENGTHS, taps[:, FILTER]) <= self.reach).all()
        fits = fits and (taps[:, INPUT] < len(self.names)).all() and fit.n_found <= fit.n_taps
        fits = fits and ((places >= 0) & (places < fit.n_taps)).all()
        if not (fits and np.isin(sensor.inputs.status, range(len(STATUSES))).all()):
            raise ValueError("The saved taps do not match the saved inputs and lags.")

    def _rebuild(self) -> None:
        self.sensor.inputs.repeats.seen[: len(self.names)] = min(self.n_ticks, MEMORY)
        self.sensor.inputs.repeats.change[: len(self.names)] = 0.5
        self.review()  # The first one starts from variances that know nothing.
        if review := self.review():
            ratios = review.evidence.errors / np.sqrt(review.evidence.expected)
            loops.restart_band(self.sensor, ratios[-4 * RECENT :])
