"""The array-level soft sensor: its history, its network, and the choice of features."""

from __future__ import annotations

import bisect
import math
from collections.abc import Hashable

import numpy as np

from streamrbf.batch import handover
from streamrbf.jit.vector import Array
from streamrbf.network.model import MAX_BYTES, Network, check_restored
from streamrbf.network.state import LARGEST
from streamrbf.process.sensor import loops
from streamrbf.process.sensor import state as layout
from streamrbf.process.sensor.drift import PRIOR_SHARES
from streamrbf.process.sensor.laboratory import nearest_ticks
from streamrbf.process.sensor.selection import choose, mistyped
from streamrbf.process.sensor.state import CHANNELS, MOST_FEATURES, RECENT, SPANS, Sensor
from streamrbf.process.sensor.wandering import least_error, wandering_bias, without_spikes
from streamrbf.signals.calibration import BINS
from streamrbf.tables.columns import Columns
from streamrbf.tables.lags import LagTable, lag_name

# By default each channel is offered at these lags: all for the readings, fewer for the averages.
SEARCHED = (range(31), (0, 2, 4, 8, 12, 16, 24), (0, 8, 16), (0,))
FIRST_REVIEW = 8
REVIEW_GROWTH = 0.25
LONGEST_GAP = 1000  # Labels between reviews.
YOUNG = 100
CLEAR_WIN = 0.9
PLENTY = 30  # Labels an input, from which on every present value is a feature.


def offered_taps(lags: LagTable | None) -> list[tuple[int, int]]:
    """Return the channel and lag of each tap."""
    offered = SEARCHED if lags is None else (lags.used or (0,),)
    return [(channel, lag) for channel, some in enumerate(offered) for lag in some]


class SensorModel:
    """Ticks are counted from 0. A feature's number is tap * inputs + input."""

    def __init__(
        self,
        network: Network,
        lags: LagTable | None,
        taps: list[tuple[int, int]],
        max_delay: int,
        names: list[Hashable],
    ) -> None:
        self.lags, self.taps, self.max_delay, self.names = lags, taps, max_delay, names
        self.settings, memory = network.settings, network.net.rules.memory
        n, longest = len(names), max(lag for _, lag in taps)
        depth = max_delay + longest + 1
        self.sizes = {
            "one": 1,
            "two": 2,
            "bins": BINS,
            "hints": layout.HINTS,
            "issued": layout.ISSUED,
            "smoothers": layout.SMOOTHERS,
            "recent": RECENT,
            "last_recent": RECENT - 1,
            "features": MOST_FEATURES,
            "channels": layout.CHANNELS,
            "inputs": n,
            "offered": n * len(taps),
            "depth": depth,
            "memory": memory,
            "columns": n * CHANNELS,
        }
        review = 8 * memory * len(taps) * n
        if (needed := 8 * (Sensor.length(self.sizes) + review)) > MAX_BYTES:
            raise ValueError(
                f"{n:,} inputs at {len(self.taps):,} lags need {needed / 2**30:,.1f} GB, and the "
                f"limit is {MAX_BYTES / 2**30:g} GB. Give fewer inputs or lags, or lower memory "
                "or max_delay."
            )
        self.sensor = sensor = Sensor.allocate(self.sizes)
        sensor.n_inputs, sensor.n_offered = n, n * len(taps)
        sensor.depth, sensor.longest_lag, sensor.memory = depth, longest, memory
        self.offered = [(i * CHANNELS + channel, lag) for i in range(n) for channel, lag in taps]
        sensor.offered[:, : len(self.offered)] = np.transpose(self.offered)
        sensor.channels[:] = sensor.label_taps[:] = sensor.averages[:] = np.nan
        sensor.ranges.low[:n], sensor.ranges.high[:n] = LARGEST, -LARGEST
        sensor.review_at, sensor.drift.shares[:] = FIRST_REVIEW, PRIOR_SHARES
        self.columns = Columns(names, sensor.reading)
        self._attach(network)

    def _attach(self, network: Network) -> None:
        self.network, self.net = network, network.net

    def widened(self, new_names: list[Hashable]) -> SensorModel:
        """Return this model with further inputs, which had bad readings until now."""
        wider = SensorModel(
            self.network, self.lags, self.taps, self.max_delay, self.names + new_names
        )
        leaves = zip(self.sensor.leaves(), wider.sensor.leaves(), strict=True)
        for (*_, old), (*_, new) in leaves:
            new[tuple(map(slice, old.shape))] = old
        return wider

    def chosen(self) -> list[tuple[int, int]]:
        """Return the column and the lag of each of the network's features."""
        return [(int(c), int(lag)) for c, lag in self.sensor.features.T[: self.network.n_inputs]]

    def feature_name(self, column: int, lag: int) -> Hashable:
        name, channel = lag_name(self.names[column // CHANNELS], lag), column % CHANNELS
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
        """Return each row's estimate and bounds, and the labels that are not yet due."""
        out, done = np.zeros((len(rows), 3)), 0
        while True:
            ticked, used = loops.play(
                self.sensor, self.net, rows[done:], times[done:], labels, level, out[done:]
            )
            done, labels = done + ticked, labels[used:]
            if self.sensor.labels < self.sensor.review_at:
                return out, labels
            self._review()

    def _labels(self) -> tuple[Array, Array, Array]:
        """Return the remembered labels' ticks and values, and a column for each feature."""
        sensor, d = self.sensor, len(self.names)
        order = np.argsort(sensor.label_tick[: min(sensor.labels, sensor.memory)], kind="stable")
        by_input = sensor.label_taps[order, : sensor.n_offered].reshape(
            len(order), d, len(self.taps)
        )
        table = by_input.swapaxes(1, 2).reshape(len(order), sensor.n_offered)
        return sensor.label_tick[order], sensor.label_value[order], table

    def _tap(self, feature: int) -> tuple[int, int]:
        tap, i = divmod(feature, len(self.names))
        return self.offered[i * len(self.taps) + tap]

    def _review(self) -> None:
        """Choose the features again. If they change, a new network learns the labels kept."""
        sensor = self.sensor
        count, n = sensor.labels, min(sensor.labels, sensor.memory)
        sensor.review_at = count + min(max(math.ceil(REVIEW_GROWTH * count), 4), LONGEST_GAP)
        ticks, values, table = self._labels()
        features = self._select(table, values)
        gain, bias = wandering_bias(table[:, features], values) if n >= 2 * FIRST_REVIEW else (0, 0)
        chosen, drift = list(map(self._tap, features)), sensor.drift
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
                sensor.features[:, j] = self._tap(feature)
            self._attach(network)
        self._restart_drift(table[-RECENT:, features], ticks[-RECENT:], values[-RECENT:], False)

    def _trained(self, table: Array, values: Array, bias: Array | float) -> tuple[Network, float]:
        """Return a network for the values less the bias, and its error as it learned them."""
        network, target = Network(self.settings, table.shape[1]), values - bias
        # A young network cannot yet tell a wrong label from a lesson.
        weights = 1.0 - mistyped(table, target) if len(values) < YOUNG else None
        return network, least_error(values - network.run(table, target[:, None], weights)[:, 0, 0])

    def _restart_drift(self, table: Array, ticks: Array, values: Array, judged: bool) -> None:
        errors = values - self.network.predict(table)[:, 0, 0]
        tamed = without_spikes(errors)
        self.sensor.drift.offset = tamed[0] if self.sensor.drift.gain else 0.0
        kept = tamed == errors
        rows = np.ascontiguousarray(table[kept])
        loops.restart_drift(self.sensor, self.net, rows, ticks[kept], values[kept], judged)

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

    def resume(self, rebuild: bool) -> None:
        sensor, network = self.sensor, self.network
        fits = network.n_inputs <= MOST_FEATURES and network.n_outputs == 1
        if not (fits and set(self.offered).issuperset(self.chosen())):
            raise ValueError("The saved features do not match the saved inputs and lags.")
        if rebuild:
            handover.rebuild(network)
            sensor.review_at = max(sensor.labels + math.ceil(REVIEW_GROWTH * sensor.labels), 8)
            latest = sensor.channels[
                (sensor.ticks - 1) % sensor.depth, : CHANNELS * len(self.names)
            ]
            sensor.averages[:, : len(self.names)] = latest.reshape(-1, CHANNELS).T
            numbers = {self._tap(feature): feature for feature in range(sensor.n_offered)}
            ticks, values, table = (part[-RECENT:] for part in self._labels())
            if len(values) >= FIRST_REVIEW:
                self._restart_drift(
                    table[:, [numbers[t] for t in self.chosen()]], ticks, values, True
                )
        check_restored(self.net)
        if sensor.review_at <= sensor.labels or (np.diff(self.recent_times()) <= 0).any():
            raise ValueError("The saved history is out of order.")
