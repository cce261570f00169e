"""An estimator whose outputs have names too, and may turn up late."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from streamrbf.estimators.supervised import SupervisedEstimator
from streamrbf.network.model import Network, check_size
from streamrbf.saving.persistent import State
from streamrbf.tables.columns import Columns

REOPENED = 0.5  # Of an input's starting relevance.


class NamedOutputs(SupervisedEstimator):
    """Until the first name arrives, the network has one output that learns nothing."""

    def _start(self, n_outputs: int = 1) -> None:
        self._outputs = Columns([], np.empty(0))
        super()._start(n_outputs)

    def _attach(self, network: Network, names: list[Hashable]) -> None:
        super()._attach(network, names)
        self._outputs = Columns(self._outputs.names, self._net.targets)
        self._prediction = network.net.prediction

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
            self._net.young[len(known) : self._outputs.width] = 1.0
            # Tuning may have shut out an input that the new outputs need, and would never find it.
            relevance = self._net.draft.relevance
            relevance[relevance > 0] = relevance[relevance > 0].clip(REOPENED / max(len(loaded), 1))

    def _facts(self) -> State:
        return super()._facts() | {"outputs": list(self._outputs.names)}

    def _reopen(self, facts: State) -> None:
        super()._reopen(facts)
        if max(len(facts["outputs"]), 1) != self._network.n_outputs:
            raise ValueError("The saved output names do not match the saved network.")
        self._outputs = Columns(facts["outputs"], self._net.targets)
