"""An estimator whose outputs have names too, and may turn up late."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from streamrbf.checks import check_whole
from streamrbf.estimators.supervised import SupervisedEstimator
from streamrbf.jit.vector import Array
from streamrbf.network.model import Network, check_size
from streamrbf.network.state import LARGEST
from streamrbf.saving.persistent import State
from streamrbf.tables.columns import Columns

GROWN = 512  # Examples.
REOPENED = 0.5  # Of an input's starting relevance.


class NamedOutputs(SupervisedEstimator):
    """Until the first name arrives, the network has one output that learns nothing."""

    def _start(self, n_outputs: int = 1) -> None:
        self._outputs = Columns([], np.empty(0))
        self._young: dict[int, int] = {}  # How many examples each late output has had.
        super()._start(n_outputs)

    def _attach(self, network: Network, names: list[Hashable]) -> None:
        super()._attach(network, names)
        self._outputs = Columns(self._outputs.names, self._net.targets)

    def _output_names(self) -> list[Any]:
        return self._outputs.names or super()._output_names()

    def _new_outputs(self, names: Iterable[Hashable], n_inputs: int) -> list[Hashable]:
        """Return the names that have no output yet, or refuse them if there is no room."""
        if new := [name for name in names if name not in self._outputs.positions]:
            width = max(self._inputs.width, n_inputs)
            check_size(self._network.settings, width, self._outputs.width + len(new))
        return new

    def _name_outputs(self, new: list[Hashable]) -> None:
        """Add an output for each new name. The inputs stay loaded."""
        known, loaded = self._outputs.names, self._inputs.buffer
        self._widen([], len(known) + len(new))
        self._inputs.buffer[:] = loaded
        self._outputs = Columns([*known, *new], self._net.targets)
        if self._net.seen and new:
            self._young |= dict.fromkeys(range(len(known), self._outputs.width), 0)
            # Tuning may have shut out an input that the new outputs need, and would never find it.
            relevance = self._net.draft.relevance
            relevance[relevance > 0] = relevance[relevance > 0].clip(REOPENED / max(len(loaded), 1))

    def _count_example(self, output: int) -> None:
        """Bring a refit forward each time that a young output's examples double.

        The network's own schedule goes by the age of the whole, which may be far greater.
        """
        self._young[output] = count = self._young[output] + 1
        if count.bit_count() == 1:
            self._net.refit_in = min(self._net.refit_in, self._outputs.width)
        if count >= GROWN:
            del self._young[output]

    def _count_examples(self, targets: Array) -> None:
        for output in [k for k in self._young if abs(targets[k]) <= LARGEST]:
            self._count_example(output)

    def _run_rows(self, inputs: Array, targets: Array, weights: Array) -> Array:
        """As `Network.run`, pausing at each example of a young output."""
        parts, start, run = [], 0, self._network.run
        examples = (abs(targets[:, list(self._young)]) <= LARGEST) & (weights[:, None] > 0)
        early = examples & (examples.cumsum(axis=0) <= GROWN)
        for row in np.flatnonzero(early.any(axis=1)).tolist():
            parts.append(run(inputs[start:row], targets[start:row], weights[start:row]))
            self._count_examples(targets[row])
            start = row
        return np.vstack([*parts, run(inputs[start:], targets[start:], weights[start:])])

    def _facts(self) -> State:
        return super()._facts() | {"outputs": list(self._outputs.names), "young": dict(self._young)}

    def _reopen(self, facts: State) -> None:
        super()._reopen(facts)
        if max(len(facts["outputs"]), 1) != self._network.n_outputs:
            raise ValueError("The saved output names do not match the saved network.")
        self._outputs, self._young = Columns(facts["outputs"], self._net.targets), facts["young"]
        for output, count in self._young.items():
            check_whole("A saved young output", output, 0, self._outputs.width - 1)
            check_whole("A saved count of examples", count, 0, GROWN)
