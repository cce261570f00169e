"""The array-level NARX model: a network, its wiring and its history."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np

from streamrbf.core.calibration import BINS
from streamrbf.core.compiler import direct
from streamrbf.core.process.plant.free_run import COLUMN, LAG
from streamrbf.core.process.plant.learning import LONGEST_GAP, Plant, learn_rows
from streamrbf.core.vector import Array
from streamrbf.lags import LagTable
from streamrbf.network import MAX_BYTES, Network
from streamrbf.process.readings import Columns
from streamrbf.process.refinement import Log, refine
from streamrbf.process.simulator import Simulator
from streamrbf.settings import Settings

FAINTEST = 1e-3  # Forgetting drops a row at this weight.


class PlantModel:
    def __init__(
        self,
        settings: Settings,
        memory: int,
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
        self.sizes = dict(self.network.sizes) | {
            "one": 1,
            "bins": BINS,
            "columns": len(self.names),
            "window_rows": self.depth + 1,
            "log_rows": memory + LONGEST_GAP,
        }
        if 8 * Plant.length(self.sizes) > MAX_BYTES:
            raise ValueError(
                f"memory={memory:,} needs more than {MAX_BYTES / 2**30:g} GB. Lower it."
            )
        self.plant = plant = Plant.allocate(self.sizes)
        plant.n_columns, plant.window_rows = len(self.names), self.depth + 1
        plant.log_rows = memory + LONGEST_GAP
        self.row, self.out = np.zeros((1, len(self.names))), np.zeros((1, n + 1))
        self.output_columns = Columns(outputs, self.row[0])
        self.input_columns = Columns(inputs, self.row[0, n:])
        self._learn_row: Callable[..., None] | None = None  # Compiled on first use.
        self._refined: tuple[int, Simulator] | None = None

    def learn_row(self) -> None:
        """Learn what has been loaded into `row`."""
        arguments = self.plant, self.network.net, self.wiring, self.row, self.out
        if self._learn_row is None:
            self._learn_row = direct(learn_rows, *arguments)
        self._learn_row(*arguments)

    def learn(self, table: Array) -> Array:
        """Return each row's predictions and surprise."""
        out = np.empty((len(table), len(self.outputs) + 1))
        learn_rows(self.plant, self.network.net, self.wiring, np.array(table, order="C"), out)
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
            bare = Settings(max_units=settings.max_units, memory=0, tracking=False)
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
        scaling, errors, precision = net.model.inputs, plant.errors[:n], net.precision[:, :d]
        z = np.nan_to_num((plant.features[:d] - scaling.mean[:d]) * scaling.inverse[:d])
        # The last n variables are the outputs' present readings.
        columns = np.concatenate([self.wiring[:, COLUMN], np.arange(n)])
        table = np.zeros((self.depth + 1, len(self.names)))
        table[self.depth - self.wiring[:, LAG], columns[:d]] = (
            scaling.mean[:d] + z * scaling.scale[:d]
        )
        slopes = Simulator(net, self.wiring).run(table, np.array([self.depth]), slopes=True)[1][-1]
        sigmas = net.model.targets.inverse[:n] / np.sqrt(net.monitor.level[:n])
        by_value = np.hstack([-slopes * scaling.scale[:d] * sigmas[:, None], np.eye(n)])
        gradient, curvature = errors @ by_value, by_value.T @ by_value
        gradient[:d] += precision @ z.clip(-1e9, 1e9)
        curvature[:d, :d] += precision
        masks = (columns == column for column in range(len(self.names)))
        return np.array(
            [gradient[m] @ np.linalg.pinv(curvature[np.ix_(m, m)]) @ gradient[m] for m in masks]
        )

    def state(self) -> dict[str, Any]:
        names = {"outputs": list(self.outputs), "inputs": list(self.inputs)}
        return names | {"plant": self.plant.export(self.sizes), "network": self.network.state()}

    def restore(self, state: Mapping[str, Any]) -> None:
        network = Network.restored(self.network.settings, state["network"])
        self.plant.restore(self.sizes, state["plant"])
        stale = self.plant.logged - self.plant.snapshot_at
        if network.sizes != self.network.sizes or not 0 <= stale <= LONGEST_GAP:
            raise ValueError("The saved network and log do not match the saved names and lags.")
        self.network = network
