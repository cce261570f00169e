"""A network whose outputs have names too, and may turn up late."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any, Self

from streamrbf.estimators.named import NamedNetwork
from streamrbf.network import Network, check_size
from streamrbf.settings import Settings


class NamedOutputs(NamedNetwork):
    """Until the first name arrives, the network has one output that learns nothing."""

    def __init__(self, network: Network, names: list[Hashable]) -> None:
        super().__init__(network, names)
        self.outputs: list[Hashable] = []
        self.output_positions: dict[Hashable, int] = {}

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
        self.outputs = outputs
        self.output_positions = {name: position for position, name in enumerate(outputs)}

    def state(self) -> dict[str, Any]:
        return super().state() | {"outputs": list(self.outputs)}

    @classmethod
    def restored(cls, settings: Settings, state: Mapping[str, Any]) -> Self:
        named, outputs = super().restored(settings, state), list(state["outputs"])
        if len(set(outputs)) != len(outputs) or max(len(outputs), 1) != named.network.n_outputs:
            raise ValueError("The saved output names do not match the saved network.")
        NamedOutputs.name_outputs(named, outputs)
        return named
