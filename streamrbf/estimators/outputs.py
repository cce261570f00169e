"""A network whose outputs have names too, and may turn up late."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from streamrbf.core.state import LARGEST
from streamrbf.core.vector import Array
from streamrbf.estimators.named import NamedNetwork
from streamrbf.network import Network, check_size
from streamrbf.settings import Settings, check_whole

GROWN = 512  # Examples.
REOPENED = 0.5  # Of an input's starting relevance.


class NamedOutputs(NamedNetwork):
    """Until the first name arrives, the network has one output that learns nothing."""

    def __init__(self, network: Network, names: list[Hashable]) -> None:
        super().__init__(network, names)
        self.outputs: list[Hashable] = []
        self.output_positions: dict[Hashable, int] = {}
        self.young: dict[int, int] = {}  # How many examples each late output has had.

    def new_outputs(self, names: list[Hashable], n_inputs: int) -> list[Hashable]:
        """Return the names that have no output yet, or refuse them if there is no room."""
        new = [name for name in names if name not in self.output_positions]
        if new:
            total = len(self.outputs) + len(new)
            check_size(self.network.settings, max(self.width, n_inputs), total)
        return new

    def name_outputs(self, new: list[Hashable]) -> None:
        """Add an output for each new name. The inputs stay loaded."""
        outputs, loaded = [*self.outputs, *new], self.inputs
        self.widen([], len(outputs))
        self.inputs[:] = loaded
        if self.net.seen and new:
            self.young |= dict.fromkeys(range(len(self.outputs), len(outputs)), 0)
            # Tuning may have shut out an input that the new outputs need, and would never find it.
            relevance = self.net.draft.relevance
            relevance[relevance > 0] = relevance[relevance > 0].clip(REOPENED / max(self.width, 1))
        self._set_outputs(outputs)

    def _set_outputs(self, outputs: list[Hashable]) -> None:
        self.outputs = outputs
        self.output_positions = {name: position for position, name in enumerate(outputs)}

    def count_example(self, output: int) -> None:
        """Bring a refit forward each time that a young output's examples double.

        The network's own schedule goes by the age of the whole, which may be far greater.
        """
        self.young[output] = count = self.young[output] + 1
        if count.bit_count() == 1:
            self.net.refit_in = min(self.net.refit_in, len(self.outputs))
        if count >= GROWN:
            del self.young[output]

    def count_examples(self, targets: Sequence[float] | Array) -> None:
        for output in [k for k in self.young if abs(targets[k]) <= LARGEST]:
            self.count_example(output)

    def run(self, inputs: Array, targets: Array, weights: Array) -> Array:
        """As `Network.run`, pausing at each example of a young output."""
        parts, start = [], 0
        examples = (abs(targets[:, list(self.young)]) <= LARGEST) & (weights[:, None] > 0)
        early = examples & (examples.cumsum(axis=0) <= GROWN)
        for row in np.flatnonzero(early.any(axis=1)).tolist():
            parts.append(
                self.network.run(inputs[start:row], targets[start:row], weights[start:row])
            )
            self.count_examples(targets[row])
            start = row
        return np.vstack(
            [*parts, self.network.run(inputs[start:], targets[start:], weights[start:])]
        )

    def state(self) -> dict[str, Any]:
        return super().state() | {"outputs": list(self.outputs), "young": dict(self.young)}

    @classmethod
    def restored(cls, settings: Settings, state: Mapping[str, Any]) -> Self:
        named, outputs = super().restored(settings, state), list(state["outputs"])
        if len(set(outputs)) != len(outputs) or max(len(outputs), 1) != named.network.n_outputs:
            raise ValueError("The saved output names do not match the saved network.")
        named._set_outputs(outputs)
        named.young = dict(state["young"])
        for output, count in named.young.items():
            check_whole("A saved young output", output, 0, len(outputs) - 1)
            check_whole("A saved count of examples", count, 0, GROWN)
        return named
