"""The array-level NARX model: a network, its wiring and its history."""

from collections.abc import Hashable

import numpy as np

from streamrbf.batch import handover
from streamrbf.jit.interrupts import in_slices
from streamrbf.jit.vector import Array
from streamrbf.network.model import MAX_BYTES, Network, check_restored
from streamrbf.network.settings import SMALLEST_MEMORY, Settings
from streamrbf.process.plant.learning import Plant, learn_rows
from streamrbf.process.plant.refinement import Log, refine
from streamrbf.process.plant.simulator import Simulator
from streamrbf.signals.calibration import BINS
from streamrbf.signals.ring import COLUMN, LAG
from streamrbf.tables.columns import Columns
from streamrbf.tables.lags import LagTable

FAINTEST = 1e-3  # Forgetting drops a row at this weight.


class PlantModel:
    def __init__(
        self,
        settings: Settings,
        memory: int,
        spare_rows: int,
        lags: tuple[LagTable, LagTable],
        outputs: list[Hashable],
        inputs: list[Hashable],
    ) -> None:
        self.outputs, self.inputs, self.names = outputs, inputs, [*outputs, *inputs]
        for table, names, setting in zip(lags, (outputs, inputs), ("output", "input"), strict=True):
            if absent := set(table.named).difference(names):
                raise ValueError(
                    f"{setting}_lags names {sorted(absent, key=str)}, but there are {names}."
                )
        if both := set(outputs) & set(inputs):
            raise ValueError(f"{sorted(both, key=str)} cannot be both an output and an input.")
        n, self.memory = len(outputs), memory
        wires = [(c, lag) for c, name in enumerate(self.names) for lag in lags[c >= n].of(name)]
        if not (wires and outputs):
            raise ValueError("A NARX model needs an output, and at least one lag of something.")
        self.wiring = np.array(wires, dtype=np.int64)
        self.depth = int(self.wiring[:, LAG].max())
        self.network = Network(settings, len(wires), n)
        sizes = dict(self.network.net.sizes) | {
            "one": 1,
            "two": 2,
            "bins": BINS,
            "columns": len(self.names),
            "window_rows": self.depth + 1,
            "log_rows": memory + spare_rows,
        }
        if 8 * Plant.length(sizes) > MAX_BYTES:
            raise ValueError(
                f"memory={memory:,} needs more than {MAX_BYTES / 2**30:g} GB. Lower it."
            )
        self.plant = plant = Plant.allocate(sizes)
        plant.n_columns, plant.window_rows = len(self.names), self.depth + 1
        plant.log_rows, plant.spare_rows = memory + spare_rows, spare_rows
        plant.taps[:, : len(wires)] = self.wiring.T
        self.row, self.out = np.zeros((1, len(self.names))), np.zeros((1, n + 1))
        self.output_columns = Columns(outputs, self.row[0])
        self.input_columns = Columns(inputs, self.row[0, n:])
        self._refined: tuple[int, Simulator] | None = None

    def learn(self, table: Array) -> Array:
        """Return each row's predictions and surprise."""
        out = np.empty((len(table), len(self.outputs) + 1))
        net, table = self.network.net, np.array(table, order="C")
        in_slices(lambda rows: learn_rows(self.plant, net, table[rows], out[rows]), len(table))
        return out

    def window(self) -> Array:
        """Return the latest rows of this recording, oldest first, as far as the lags reach."""
        plant = self.plant
        ticks = np.arange(max(plant.age - max(self.depth, 1), 0), plant.age)
        return plant.window[ticks % plant.window_rows, : len(self.names)]

    def log(self, end: int) -> Log:
        """Return the rows of the snapshot's regime, out of the `memory` that came before `end`."""
        plant = self.plant
        ticks = np.arange(max(end - self.memory, 0), end)
        weight = self.network.settings.forgetting ** (end - 1.0 - ticks)
        kept = (plant.regime[ticks % plant.log_rows] == plant.snapshot.regime) & (weight > FAINTEST)
        ticks, rows = ticks[kept], ticks[kept] % plant.log_rows
        follows = (plant.follows[rows] > 0) & (np.diff(ticks, prepend=-2) == 1)
        return Log(plant.log[:, rows].T, plant.measured[:, rows].T, follows, weight[kept])

    def simulator(self) -> Simulator:
        """Return the snapshot, refined. This is done on demand, and changes no later result."""
        plant, settings = self.plant, self.network.settings
        if not plant.snapshot.targets.low[0] <= plant.snapshot.targets.high[0] or not plant.logged:
            raise ValueError(
                f"The model has learned nothing yet. It needs more than {self.depth} rows in a row."
            )
        if self._refined is None or self._refined[0] != plant.snapshot_at:
            bare = Settings(max_units=settings.max_units, memory=SMALLEST_MEMORY, tracking=False)
            net = Network(bare, len(self.wiring), len(self.outputs)).net
            net.model.block[:] = plant.snapshot.block
            simulator = Simulator(net, self.wiring)
            refine(simulator, self.log(plant.snapshot_at))
            self._refined = plant.snapshot_at, simulator
        return self._refined[1]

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
        table[self.depth - self.wiring[:, LAG], columns[:d]] = (
            scaling.mean[:d] + z * scaling.scale[:d]
        )
        slopes = Simulator(net, self.wiring).run(table, np.array([self.depth]), slopes=True)[1][-1]
        # At odd features large errors are to be expected, and say little of who is to blame.
        z = z.clip(-1e9, 1e9)
        allowance = np.sqrt(max(z @ precision @ z / d, 1.0))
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
            plant.snapshot.block[:], plant.snapshot_at = net.model.block, plant.logged
        check_restored(net)
        if not 0 <= plant.logged - plant.snapshot_at <= plant.spare_rows:
            raise ValueError("The saved snapshot does not match the saved log.")
