"""A named network with an output for each class."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any, Self

import numpy as np

from streamrbf.batch.history import latest_members
from streamrbf.core.compiler import direct
from streamrbf.core.family import classes
from streamrbf.core.family.classes import Head
from streamrbf.estimators.outputs import NamedOutputs
from streamrbf.network import Network
from streamrbf.settings import Settings


class NamedClasses(NamedOutputs):
    """The names of the outputs are the labels. Methods act on the inputs that are loaded."""

    def __init__(self, network: Network, names: list[Hashable]) -> None:
        super().__init__(network, names)
        self.head = Head.allocate(self._head_sizes)
        self.head.power = 1.0
        self._view_probabilities()

    @property
    def _head_sizes(self) -> dict[str, int]:
        return {"outputs": self.network.n_outputs}

    @functools.cached_property
    def _classify(self) -> Callable[..., int]:
        return direct(classes.classify, self.net, self.head)

    @functools.cached_property
    def _calibrate(self) -> Callable[..., None]:
        return direct(classes.calibrate, self.net, self.head, 0, 1.0)

    @functools.cached_property
    def _prepare(self) -> Callable[..., float]:
        return direct(classes.prepare, self.net, self.head, 0, 1.0)

    def name_outputs(self, labels: list[Hashable]) -> None:
        calibration, known = self.head.export(self._head_sizes), len(self.outputs)
        super().name_outputs(labels)
        self.head = Head.allocate(self._head_sizes)
        self.head.restore(self._head_sizes, calibration)
        self._view_probabilities()
        if known:  # No sample so far was of a new class.
            net, new = self.net, slice(known, len(self.outputs))
            net.memory.targets[new, : net.memory.filled] = 0.0
            net.model.targets.low[new] = net.model.targets.high[new] = 0.0
            net.change.onset, net.change.alarm = 0, 0.0

    def _view_probabilities(self) -> None:
        self._probability = self.head.probability[: len(self.outputs)]

    def load_each(self, X: Any) -> Iterator[None]:
        for row in self.table(X):
            self.inputs[:] = row
            yield

    def likeliest(self) -> Any:
        return self.outputs[self._classify(self.net, self.head)] if self.outputs else None

    def probabilities(self) -> list[float]:
        self._classify(self.net, self.head)
        return self._probability.tolist()

    def calibrate_on_memory(self) -> None:
        """After a fit. The rows are shuffled, as history may be sorted by class."""
        memory = self.net.memory
        for row in np.random.default_rng(0).permutation(memory.filled):
            self.inputs[:] = memory.inputs[row, : self.width]
            label = int(memory.targets[:, row].argmax())
            self._calibrate(self.net, self.head, label, float(memory.weight[row]))

    def teach(self, label: Hashable, weight: float) -> None:
        new = label not in self.output_positions
        if new:
            self.name_outputs([label])
        net, position = self.net, self.output_positions[label]
        if position in self.young:
            self.count_example(position)
        if self.learn(net, self._prepare(net, self.head, position, 0.0 if new else weight), weight):
            self.reserve_rows()  # A refit spares rows anew.

    def reserve_rows(self) -> None:
        """Spare each class's latest rows, which a long run of other classes would flush out."""
        memory, regime = self.net.memory, self.net.model.regime
        rows = np.flatnonzero(memory.regime[: memory.filled] == regime)
        rows = rows[np.argsort(memory.born[rows])]
        members = memory.targets[:, rows].T == 1.0
        memory.spared[rows[latest_members(members, self.network.settings.rows)]] = 1.0

    def state(self) -> dict[str, Any]:
        return super().state() | {"head": self.head.export(self._head_sizes)}

    @classmethod
    def restored(cls, settings: Settings, state: Mapping[str, Any]) -> Self:
        named = super().restored(settings, state)
        named.head.restore(named._head_sizes, state["head"])
        named._view_probabilities()
        return named
