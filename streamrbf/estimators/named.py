"""A network whose inputs have names, and may come in any order or turn up late."""

from __future__ import annotations

import functools
import itertools
import operator
import struct
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, Self

import numpy as np

from streamrbf.core import loops
from streamrbf.core.compiler import direct
from streamrbf.core.state import ABSENT, LARGEST, Net
from streamrbf.core.vector import Array
from streamrbf.estimators.frames import read_row, read_table
from streamrbf.network import Network, check_size
from streamrbf.settings import Settings
from streamrbf.values import in_order, is_datetime

Row = Mapping[Any, Any]


def _getter(names: list[Hashable]) -> Callable[[Row], tuple[Any, ...]]:
    return operator.itemgetter(*names) if len(names) > 1 else lambda x: tuple(x[n] for n in names)


def _first_value(teaches: Array, column: Array) -> int | None:
    if len(column) and teaches[0] and abs(column[0]) <= LARGEST:
        return 0
    usable = teaches & (abs(column) <= LARGEST)
    return int(usable.argmax()) if usable.any() else None


class NamedNetwork:
    """The quick way in is `pack(*pick(x))`, for a row of just the known numbers."""

    def __init__(self, network: Network, names: list[Hashable]) -> None:
        self.attach(network, names)
        # These are compiled on first use.
        self.predict: Callable[[Net], float] = self._first_predict
        self.learn: Callable[[Net, float, float], bool] = self._first_learn
        self.half_width: Callable[[Net, int, float], float] = self._first_half_width

    def attach(self, network: Network, names: list[Hashable]) -> None:
        self.network, self.net, self.names = network, network.net, names
        self.positions = {name: position for position, name in enumerate(names)}
        self.width, self.pick = len(names), _getter(names)
        self.clocks: list[Hashable] = []  # The datetime keys of the last row.
        self.inputs = self.net.inputs[: self.width]
        self.pack = functools.partial(
            struct.Struct(f"{self.width}d").pack_into, self.inputs.data, 0
        )

    def _first_predict(self, net: Net) -> float:
        self.predict = direct(loops.predict_sample, net)
        return self.predict(net)

    def _first_learn(self, net: Net, target: float, weight: float) -> bool:
        self.learn = direct(loops.learn_sample, net, 0.0, 1.0)
        return self.learn(net, target, weight)

    def _first_half_width(self, net: Net, output: int, level: float) -> float:
        self.half_width = direct(loops.interval_half_width, net, 0, 0.9)
        return self.half_width(net, output, level)

    def widen(self, new_names: Iterable[Hashable], n_outputs: int | None = None) -> None:
        names = [*self.names, *in_order(new_names)]
        n_outputs = n_outputs or self.network.n_outputs
        if (len(names), n_outputs) != (self.width, self.network.n_outputs):
            self.attach(self.network.widened(len(names), n_outputs), names)

    def load(self, x: Row, *, grow: bool = False) -> None:
        """Put any row into the network's inputs. `grow` takes on new features that have a value."""
        if len(x) == self.width + len(self.clocks):
            try:
                if not self.clocks or all(is_datetime(x[name]) for name in self.clocks):
                    self.pack(*self.pick(x))
                    return
            except (KeyError, struct.error):
                pass
        values, clocks = read_row(x)
        if grow and (new := values.keys() - self.positions.keys()):
            self.widen(name for name in new if abs(values[name]) <= LARGEST)
        self.clocks = [name for name in clocks if name not in self.positions]
        if 4 * len(values) > self.width:
            self.pack(*map(values.get, self.names, itertools.repeat(ABSENT)))
        else:  # A sparse row.
            self.inputs[:] = ABSENT
            for name in values.keys() & self.positions.keys():
                self.inputs[self.positions[name]] = values[name]

    def table(self, X: Any) -> Array:
        return self.arrange(*read_table(X))

    def arrange(self, names: list[Hashable], values: Array) -> Array:
        """Return a table's columns in the network's order."""
        self._check_naming(names)
        if names == self.names:
            return values
        table = np.full((len(values), self.width), ABSENT)
        for column, name in enumerate(names):
            if name in self.positions:
                table[:, self.positions[name]] = values[:, column]
        return table

    def _check_naming(self, names: list[Hashable]) -> None:
        numbered = {isinstance(some[0], int) for some in (names, self.names) if some}
        if len(numbered) > 1 and self.positions.keys().isdisjoint(names):
            raise ValueError(
                f"The model knows the features {self.names[:5]}, but the table has {names[:5]}. "
                "An array's columns are called 0, 1, 2...: use frames or arrays throughout."
            )

    def stretches(
        self, names: list[Hashable], values: Array, teaches: Array
    ) -> Iterable[tuple[slice, Array]]:
        """Return runs of rows to learn, arranged. Reading them widens the network as it goes.

        As with dicts, a new column is taken on at its first value in a row that teaches.
        """
        self._check_naming(names)
        arrivals: dict[int, list[Hashable]] = {0: []}
        for column, name in enumerate(names):
            if name not in self.positions:
                row = _first_value(teaches, values[:, column])
                if row is not None:
                    arrivals.setdefault(row, []).append(name)
        width = self.width + sum(map(len, arrivals.values()))
        check_size(self.network.settings, width, self.network.n_outputs)

        def stretch(start: int, stop: int) -> tuple[slice, Array]:
            self.widen(arrivals[start])
            return slice(start, stop), self.arrange(names, values[start:stop])

        return itertools.starmap(stretch, itertools.pairwise([*sorted(arrivals), len(values)]))

    def state(self) -> dict[str, Any]:
        return {"names": list(self.names), "network": self.network.state()}

    @classmethod
    def restored(cls, settings: Settings, state: Mapping[str, Any]) -> Self:
        network, names = Network.restored(settings, state["network"]), list(state["names"])
        if not len(set(names)) == len(names) == network.n_inputs:
            raise ValueError("The saved feature names do not match the saved network.")
        return cls(network, names)

    def __reduce__(self) -> tuple[Any, ...]:
        return self.restored, (self.network.settings, self.state())
