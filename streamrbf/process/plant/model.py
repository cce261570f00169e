"""The array-level NARX model: a network, its wiring and its history."""

from collections.abc import Hashable

import numpy as np

from streamrbf.batch import handover
from streamrbf.jit.vector import Array
from streamrbf.network.model import MAX_BYTES, Network, check_restored
from streamrbf.network.settings import Settings
from streamrbf.network.state import LARGEST
from streamrbf.process.plant.identification import Wire
from streamrbf.process.plant.learning import SCORES, Plant, learn_rows
from streamrbf.process.plant.log import Log
from streamrbf.process.plant.selection import fitted_simulator
from streamrbf.process.plant.signals import load_known
from streamrbf.process.plant.simulator import LOOK_BACK, Simulator
from streamrbf.process.plant.structure import LONGEST_LAG, STARTING_LAGS, chosen_wires
from streamrbf.process.records import run_with_reviews
from streamrbf.signals.doubt import REACH
from streamrbf.signals.ring import COLUMN, LAG
from streamrbf.tables.columns import Columns
from streamrbf.tables.lags import LagTable
from streamrbf.tables.values import Row

FAINTEST = 1e-3  # Forgetting drops a row at this weight.
FIRST_REVIEW = 150
Lags = tuple[LagTable | None, LagTable | None]


def wires_of(lags: Lags, outputs: list[Hashable], inputs: list[Hashable]) -> list[Wire]:
    """Return the lags to start with."""
    wires = []
    for table, names, setting in zip(lags, (outputs, inputs), ("output", "input"), strict=True):
        if table and (absent := set(table.named).difference(names)):
            raise ValueError(
                f"{setting}_lags names {sorted(absent, key=str)}, but there are {names}."
            )
        first, start = (len(outputs), 0) if setting == "input" else (0, 1)
        for column, name in enumerate(names, first):
            own = table.of(name) if table else range(start, start + STARTING_LAGS)
            wires += [(column, lag) for lag in own]
    if both := set(outputs) & set(inputs):
        raise ValueError(f"{sorted(both, key=str)} cannot be both an output and an input.")
    if not (wires and outputs):
        raise ValueError("A NARX model needs an output, and at least one lag of something.")
    return wires


class PlantModel:
    """Of `lags`, for the outputs and the inputs, any that is None is searched."""

    def __init__(
        self,
        settings: Settings,
        memory: int,
        spare_rows: int,
        lags: Lags,
        outputs: list[Hashable],
        inputs: list[Hashable],
    ) -> None:
        self.outputs, self.inputs, self.names = outputs, inputs, [*outputs, *inputs]
        self.settings, self.memory, self.spare_rows, self.lags = settings, memory, spare_rows, lags
        n, wires = len(outputs), wires_of(lags, outputs, inputs)
        self.reach = max(0 if all(lags) else LONGEST_LAG, *(lag for _, lag in wires))
        self.row, self.out = np.zeros((1, len(self.names))), np.zeros((1, n + 1))
        self.output_columns = Columns(outputs, self.row[0])
        self.input_columns = Columns(inputs, self.row[0, n:])
        self.wire(wires)

    def wire(self, wires: list[Wire]) -> None:
        """Begin a network and a history that have seen nothing."""
        self.wiring = np.array(wires, dtype=np.int64)
        self.depth, rows = int(self.wiring[:, LAG].max()), self.memory + self.spare_rows
        self.network = Network(self.settings, len(wires), len(self.outputs))
        sizes = dict(self.network.net.sizes) | {
            "one": 1,
            "two": 2,
            "scores": SCORES,
            "columns": len(self.names),
            "window_rows": self.reach + LOOK_BACK + 1,
            "log_rows": rows,
        }
        if 8 * Plant.length(sizes) > MAX_BYTES:
            raise ValueError(
                f"memory={self.memory:,} needs more than {MAX_BYTES / 2**30:g} GB. Lower it."
            )
        self.plant = plant = Plant.allocate(sizes)
        plant.n_columns, plant.window_rows = len(self.names), sizes["window_rows"]
        plant.depth, plant.log_rows, plant.spare_rows = self.depth, rows, self.spare_rows
        plant.taps[:, : len(wires)] = self.wiring.T
        self.refined: tuple[int, Simulator] | None = None
        self._schedule_review()

    def _schedule_review(self) -> None:
        logged = self.plant.logged
        gap = max(min(logged, self.memory), FIRST_REVIEW)
        self.plant.review_at = 0 if all(self.lags) else logged + gap

    def learn(self, table: Array) -> Array:
        """Return each row's predictions and surprise."""
        out, table = np.empty((len(table), len(self.outputs) + 1)), np.array(table, order="C")

        def advance(rows: Array, answers: Array) -> int:
            return learn_rows(self.plant, self.network.net, rows, answers)

        run_with_reviews(advance, self.review, table, out)
        return out

    def review(self) -> None:
        """Choose the lags again. If they change, a new network learns the logged rows."""
        old, window, log = self.plant, self.window(), self.log(self.plant.logged)
        searched = [table is None for table in self.lags]
        wires = chosen_wires(log, self.wiring, searched, all_rows=len(log.table) == old.logged)
        if wires != list(map(tuple, self.wiring.tolist())):
            counts = self.network.net.counts
            self.wire(wires)
            plant, net, rows = self.plant, self.network.net, log.rows(self.depth)
            self.network.run(log.lagged(rows, wires), log.measured[rows])
            plant.restore(old.export()[0], None)
            plant.regime[:] = np.where(old.regime == old.snapshot.regime, net.model.regime, -1)
            plant.n_scores, plant.scores[:], plant.surprise = old.n_scores, old.scores, old.surprise
            net.counts[:], plant.missed[:] = counts, old.missed
            self.fill_window(window)
            self._take_snapshot()
        self._schedule_review()

    def _take_snapshot(self) -> None:
        plant = self.plant
        plant.snapshot.block[:], plant.snapshot_at = self.network.net.model.block, plant.logged

    def _window_rows(self) -> Array:
        plant = self.plant
        return np.arange(max(plant.age - plant.window_rows + 1, 0), plant.age) % plant.window_rows

    def window(self) -> Array:
        """Return the latest rows of this recording, oldest first."""
        return self.plant.window[self._window_rows(), : len(self.names)]

    def present(self, depth: int) -> Array:
        """Return the window's last rows that have no gap, or the last row if that has one."""
        window = self.window()[-depth - LOOK_BACK :]
        gaps = np.flatnonzero(np.isnan(window[:-1]).any(axis=1))
        return window[gaps.max(initial=-1) + 1 :]

    def without_spikes(self, past: Array) -> tuple[Array, Array]:
        """Hold the outputs over readings far from all that were believed. Also return for how many
        ticks each has now been held."""
        n, scales = len(self.outputs), self.network.net.model.targets
        low, high, outputs = scales.low[:n], scales.high[:n], past[:, :n]
        far = np.maximum(low - outputs, outputs - high) > REACH * (high - low)
        rows = np.maximum.accumulate(np.where(far, -1, np.arange(len(past))[:, None]))
        held = np.take_along_axis(np.where(far, outputs.clip(low, high), outputs), rows.clip(0), 0)
        return np.hstack([held, past[:, n:]]), len(past) - 1 - rows[-1]

    def fill_window(self, window: Array) -> None:
        """The recording begins with these rows, if they are fewer than the ring holds."""
        if window.shape[1:] != (len(self.names),) or np.isinf(window).any():
            raise ValueError("The saved window does not match the saved names.")
        if len(window) < len(self._window_rows()):
            self.plant.age = len(window)
        rows = self._window_rows()
        self.plant.window[rows, : len(self.names)] = window[len(window) - len(rows) :]

    def log(self, end: int) -> Log:
        """Return the rows of the snapshot's regime, out of the `memory` that came before `end`."""
        plant = self.plant
        ticks = np.arange(max(end - self.memory, 0), end)
        weight = self.network.settings.forgetting ** (end - 1.0 - ticks)
        kept = (plant.regime[ticks % plant.log_rows] == plant.snapshot.regime) & (weight > FAINTEST)
        ticks, rows = ticks[kept], ticks[kept] % plant.log_rows
        follows = (plant.follows[rows] > 0) & (np.diff(ticks, prepend=-2) == 1)
        return Log(plant.log[:, rows].T, plant.measured[:, rows].T, follows, weight[kept])

    @property
    def has_learned(self) -> bool:
        targets = self.plant.snapshot.targets
        return bool(self.plant.logged and targets.low[0] <= targets.high[0])

    def last_inputs(self, x: Row) -> Array:
        """Return the inputs in x, and for the others their last values, or NaN."""
        plant, n = self.plant, len(self.outputs)
        logged = plant.log[n:, (plant.logged - 1) % plant.log_rows]
        last = self.window()[-1, n:] if plant.age else np.where(plant.logged, logged, np.nan)
        load_known(self.input_columns, x, "Input")
        return np.where(np.abs(self.row[0, n:]) <= LARGEST, self.row[0, n:], last)

    def simulator(self) -> Simulator:
        """Return the model of the last snapshot. Fitting it on demand changes no later result."""
        plant, settings = self.plant, self.network.settings
        if not self.has_learned:
            raise ValueError(
                f"The model has learned nothing yet. It needs more than {self.depth} rows in a row."
            )
        if self.refined is None or self.refined[0] != plant.snapshot_at:
            log = self.log(plant.snapshot_at)
            simulator = fitted_simulator(plant.snapshot, self.wiring, settings.max_units, log)
            self.refined = plant.snapshot_at, simulator
        return self.refined[1]

    def blame(self) -> Array:
        """Return how much less odd the latest reading would be if each column alone were mended.

        Oddness is D = zᵀ Λ z + eᵀ e, for features z and errors e. With its gradient 2 g and
        curvature 2 H in one column's values, mending them lowers it by gᵀ H⁻¹ g.
        """
        net, plant, d, n = self.network.net, self.plant, len(self.wiring), len(self.outputs)
        scaling, precision = net.model.inputs, net.precision[:, :d]
        z = np.nan_to_num((plant.features[:d] - scaling.mean[:d]) * scaling.inverse[:d])
        # The last n variables are the outputs' present readings.
        columns = np.concatenate([self.wiring[:, COLUMN], np.arange(n)])
        table = np.zeros((self.depth + 1, len(self.names)))
        features = scaling.mean[:d] + z * scaling.scale[:d]
        table[self.depth - self.wiring[:, LAG], columns[:d]] = features
        slopes = Simulator(net, self.wiring).residuals(table, np.array([self.depth]))[1][0]
        # At odd features large errors are to be expected, and say little of who is to blame.
        z = z.clip(-1e9, 1e9)
        curves = net.spread.line_level[:n] / net.model.level[:n]
        allowance = np.sqrt(max(z @ precision @ z / d, 1.0) + plant.novelty * curves)
        sigmas = net.model.targets.inverse[:n] / np.sqrt(net.model.level[:n]) / allowance
        errors = plant.errors[:n] / allowance
        by_value = np.hstack([-slopes * scaling.scale[:d] * sigmas[:, None], np.eye(n)])
        gradient, curvature = errors @ by_value, by_value.T @ by_value
        gradient[:d] += precision @ z
        curvature[:d, :d] += precision
        masks = (columns == column for column in range(len(self.names)))
        return np.array(
            [gradient[m] @ np.linalg.pinv(curvature[np.ix_(m, m)]) @ gradient[m] for m in masks]
        )

    def resume(self, rebuild: bool) -> None:
        plant, net = self.plant, self.network.net
        if rebuild:
            handover.rebuild(self.network)
            self._take_snapshot()
            self._schedule_review()
        check_restored(net)
        if not 0 <= plant.logged - plant.snapshot_at <= plant.spare_rows:
            raise ValueError("The saved snapshot does not match the saved log.")
