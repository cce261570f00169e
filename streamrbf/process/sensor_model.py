"""The array-level soft sensor: its history, its network, and the choice of features."""

from __future__ import annotations

import bisect
import math
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from streamrbf.core.calibration import BINS
from streamrbf.core.process.sensor import loops
from streamrbf.core.process.sensor import state as layout
from streamrbf.core.process.sensor.drift import PRIOR_SHARES
from streamrbf.core.process.sensor.state import MOST_FEATURES, RECENT, SPANS, Sensor
from streamrbf.core.record import pad
from streamrbf.core.state import LARGEST
from streamrbf.core.vector import Array
from streamrbf.lags import LagTable, lag_name
from streamrbf.network import MAX_BYTES, Network
from streamrbf.process.clock import nearest_ticks
from streamrbf.process.readings import Columns
from streamrbf.process.selection import choose, mistyped
from streamrbf.process.wandering import least_error, wandering_bias, without_spikes
from streamrbf.settings import Settings

# By default each channel is offered at these lags: all for the readings, fewer for the averages.
SEARCHED = (range(31), (0, 2, 4, 8, 12, 16, 24), (0, 8, 16), (0,))
FIRST_REVIEW = 8
REVIEW_GROWTH = 0.25
LONGEST_GAP = 1000  # Labels between reviews.
YOUNG = 100
CLEAR_WIN = 0.9
PLENTY = 30  # Labels an input, from which on every present value is a feature.


class SensorModel:
    """Ticks are counted from 0. A feature's number is tap * inputs + input."""

    def __init__(
        self, settings: Settings, lags: LagTable | None, max_delay: int, names: list[Hashable]
    ) -> None:
        self.settings, self.lags, self.max_delay, self.names = settings, lags, max_delay, names
        offered = SEARCHED if lags is None else (lags.used or (0,),)
        self.taps = [(channel, lag) for channel, some in enumerate(offered) for lag in some]
        n, depth = len(names), max_delay + max(lag for _, lag in self.taps) + 1
        self.sizes = {
            "one": 1,
            "bins": BINS,
            "hints": layout.HINTS,
            "issued": layout.ISSUED,
            "smoothers": layout.SMOOTHERS,
            "recent": RECENT,
            "last_recent": RECENT - 1,
            "features": MOST_FEATURES,
            "channels": layout.CHANNELS,
            "inputs": n,
            "taps": len(self.taps),
            "depth": depth,
            "memory": settings.rows,
            "channel_rows": depth * layout.CHANNELS,
            "tap_rows": settings.rows * len(self.taps),
        }
        review = 8 * self.sizes["tap_rows"] * n
        if (needed := 8 * (Sensor.length(self.sizes) + review)) > MAX_BYTES:
            raise ValueError(
                f"{n:,} inputs at {len(self.taps):,} lags need {needed / 2**30:,.1f} GB, and the "
                f"limit is {MAX_BYTES / 2**30:g} GB. Give fewer inputs or lags, or lower memory "
                "or max_delay."
            )
        self.sensor = sensor = Sensor.allocate(self.sizes)
        sensor.n_inputs, sensor.n_taps = n, len(self.taps)
        sensor.depth, sensor.memory = depth, settings.rows
        sensor.tap_channel[: len(self.taps)], sensor.tap_lag[: len(self.taps)] = np.array(
            self.taps
        ).T
        sensor.channels[:, :n] = sensor.label_taps[:, :n] = sensor.averages[:, :n] = np.nan
        sensor.ranges.low[:n], sensor.ranges.high[:n] = LARGEST, -LARGEST
        sensor.review_at, sensor.drift.shares[:] = FIRST_REVIEW, PRIOR_SHARES
        self.columns = Columns(names, sensor.reading)
        self._attach(Network(settings, 0))

    def _attach(self, network: Network) -> None:
        self.network, self.net = network, network.net

    def widened(self, new_names: list[Hashable]) -> SensorModel:
        """Return this model with further inputs, which had bad readings until now."""
        wider = SensorModel(self.settings, self.lags, self.max_delay, [*self.names, *new_names])
        leaves = zip(self.sensor.leaves(self.sizes), wider.sensor.leaves(wider.sizes), strict=True)
        for (*_, old), (*_, new) in leaves:
            new[tuple(map(slice, old.shape))] = old
        wider._attach(self.network)
        return wider

    def chosen(self) -> list[tuple[int, int]]:
        """Return the tap and the input of each of the network's features."""
        pairs = zip(self.sensor.chosen_tap, self.sensor.chosen_input, strict=True)
        return [(int(tap), int(i)) for tap, i in pairs][: self.network.n_inputs]

    def feature_name(self, tap: int, i: int) -> Hashable:
        channel, lag = self.taps[tap]
        name = lag_name(self.names[i], lag)
        return f"mean{SPANS[channel]:.0f}({name})" if channel else name

    def recent_times(self) -> Array:
        """Return the times of the ticks that can still get a label, oldest first."""
        ticks, depth, times = self.sensor.ticks, self.sensor.depth, self.sensor.times
        ordered = np.concatenate([times[ticks % depth : depth], times[: ticks % depth]])
        return ordered[depth - min(ticks, self.max_delay + 1) :]

    def nearest_tick(self, time: float) -> int:
        """Return -1 for a time too old to get a label, and the count of ticks for a future one."""
        times, depth, ticks = self.sensor.times, self.sensor.depth, self.sensor.ticks
        kept = range(max(ticks - self.max_delay - 1, 0), ticks)
        later = bisect.bisect(kept, time, key=lambda tick: times[tick % depth])
        around = kept[max(later - 2, 0) : later + 2]
        position = nearest_ticks(times[np.array(around) % depth], np.array([time])).item()
        return around.start + position if position >= 0 else -1

    def play(self, rows: Array, times: Array, labels: Array, level: float) -> tuple[Array, Array]:
        """Return each row's estimate and half width, and the labels that are not yet due."""
        out, done = np.zeros((len(rows), 2)), 0
        while True:
            ticked, used = loops.play(
                self.sensor, self.net, rows[done:], times[done:], labels, level, out[done:]
            )
            done, labels = done + ticked, labels[used:]
            if self.sensor.labels < self.sensor.review_at:
                return out, labels
            self._review()

    def _review(self) -> None:
        """Choose the features again. If they change, a new network learns the labels kept."""
        sensor, d = self.sensor, len(self.names)
        count, n = sensor.labels, min(sensor.labels, sensor.memory)
        sensor.review_at = count + min(max(math.ceil(REVIEW_GROWTH * count), 4), LONGEST_GAP)
        order = np.argsort(sensor.label_tick[:n], kind="stable")
        ticks, values = sensor.label_tick[order], sensor.label_value[order]
        taps = sensor.label_taps.reshape(sensor.memory, len(self.taps), pad(d))[order, :, :d]
        table = taps.reshape(n, -1)

        features = self._select(table, values)
        gain, bias = wandering_bias(table[:, features], values) if n >= 2 * FIRST_REVIEW else (0, 0)
        chosen, drift = [divmod(feature, d) for feature in features], sensor.drift
        typo = n < YOUNG and mistyped(table[:, features], values).any()
        if chosen != self.chosen() or gain or drift.gain or typo:
            network, error = self._trained(table[:, features], values, 0.0)
            drift.gain = 0.0
            if gain:
                # What a linear model takes for a bias may be a curve, so the networks decide.
                fewer = self._select(table, values - bias)
                gain, bias = wandering_bias(table[:, fewer], values)
                rival, rival_error = self._trained(table[:, fewer], values, bias)
                if gain and rival_error < CLEAR_WIN * error:
                    network, features, drift.gain = rival, fewer, gain
            for j, feature in enumerate(features):
                sensor.chosen_tap[j], sensor.chosen_input[j] = divmod(feature, d)
            self._attach(network)
        self._restart_drift(table[-RECENT:, features], ticks[-RECENT:], values[-RECENT:])

    def _trained(self, table: Array, values: Array, bias: Array | float) -> tuple[Network, float]:
        """Return a network for the values less the bias, and its error as it learned them."""
        network, target = Network(self.settings, table.shape[1]), values - bias
        # A young network cannot yet tell a wrong label from a lesson.
        weights = 1.0 - mistyped(table, target) if len(values) < YOUNG else None
        return network, least_error(values - network.run(table, target[:, None], weights)[:, 0])

    def _restart_drift(self, table: Array, ticks: Array, values: Array) -> None:
        errors = values - self.network.predict(table)[:, 0]
        tamed = without_spikes(errors)
        self.sensor.drift.offset = tamed[0] if self.sensor.drift.gain else 0.0
        kept = tamed == errors
        rows = np.ascontiguousarray(table[kept])
        loops.restart_drift(self.sensor, self.net, rows, ticks[kept], values[kept])

    def _select(self, table: Array, values: Array) -> list[int]:
        d, lags = len(self.names), self.lags
        if lags is not None:
            given = [set(lags.of(name)) for name in self.names]
            offered = np.flatnonzero([lag in own for _, lag in self.taps for own in given])
            if len(offered) <= MOST_FEATURES:
                return offered.tolist()
            return sorted(offered[choose(table[:, offered], values, offered[:0], MOST_FEATURES)])
        if not d:
            return []
        # Inputs that act only together escape the search, so take them all when labels allow.
        present = range(d if len(values) >= PLENTY * d and 2 * d <= MOST_FEATURES else 0)
        found = choose(table, values, np.arange(d), MOST_FEATURES - len(present))
        return sorted({*present, *found})

    def state(self) -> dict[str, Any]:
        return {"sensor": self.sensor.export(self.sizes), "network": self.network.state()}

    def restore(self, state: Mapping[str, Any]) -> None:
        sensor = self.sensor
        sensor.restore(self.sizes, state["sensor"])
        self._attach(Network.restored(self.settings, state["network"]))
        fits = self.network.n_inputs <= MOST_FEATURES and self.network.n_outputs == 1
        taps, inputs = range(len(self.taps)), range(len(self.names))
        if not (fits and all(tap in taps and i in inputs for tap, i in self.chosen())):
            raise ValueError("The saved features do not match the saved inputs and lags.")
        if sensor.review_at <= sensor.labels or (np.diff(self.recent_times()) <= 0).any():
            raise ValueError("The saved history is out of order.")
