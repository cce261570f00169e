"""What every estimator on the network shares: inputs that have names, its state and inspection."""

import itertools
from collections.abc import Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from streamrbf.jit.vector import Array
from streamrbf.network import inspection
from streamrbf.network.model import Network, check_restored, check_size
from streamrbf.network.settings import MUTABLE, NAMES, SMALLEST_MEMORY, Settings
from streamrbf.network.state import ABSENT, LARGEST
from streamrbf.saving.persistent import Persistent, State
from streamrbf.tables.columns import Columns
from streamrbf.tables.frames import read_table
from streamrbf.tables.values import Row, in_order

if TYPE_CHECKING:
    import pandas as pd


def by_share(names: Sequence[Hashable], parts: Array) -> dict[Hashable, float]:
    """Return each name's share of the parts' sum, largest first."""
    parts = parts.clip(0.0)
    shares = zip(names, (parts / (parts.sum() or 1.0)).tolist(), strict=True)
    return dict(sorted(shares, key=lambda share: -share[1]))


class NamedInputs(Persistent):
    """A network whose inputs may come in any order, or turn up late."""

    # Read on every call, and quicker than the instance's dict.
    __slots__ = ("_inputs", "_keys", "_net")

    def _settings(self) -> Settings:
        return Settings(**{name: getattr(self, name) for name in NAMES})

    def _start(self, n_outputs: int = 1) -> None:
        network = Network(self._settings(), 0, n_outputs)
        if (memory := network.net.rules.memory) < SMALLEST_MEMORY:
            raise ValueError(f"memory must be at least {SMALLEST_MEMORY}, not {memory}.")
        self._attach(network, [])

    def _attach(self, network: Network, names: list[Hashable]) -> None:
        inputs = Columns(names, network.net.inputs, ABSENT)
        self._network, self._net, self._inputs = network, network.net, inputs
        self._keys = tuple(names)

    def _widen(self, new_names: Iterable[Hashable], n_outputs: int | None = None) -> None:
        names, network = [*self._inputs.names, *in_order(new_names)], self._network
        if (shape := (len(names), n_outputs or network.n_outputs)) != network.shape:
            self._attach(network.widened(*shape), names)

    def _load(self, x: Row, *, grow: bool = False) -> None:
        """Put any row into the network's inputs. `grow` takes on new features that have a value."""
        if not self._inputs.load_quickly(x):
            values = self._inputs.read(x)
            if grow and (new := values.keys() - self._inputs.positions.keys()):
                self._widen(name for name in new if abs(values[name]) <= LARGEST)
            self._inputs.load(values)

    def _table(self, X: Any) -> Array:
        return self._arranged(*read_table(X))

    def _arranged(self, names: list[Hashable], values: Array) -> Array:
        known = self._inputs.names
        numbered = {isinstance(some[0], int) for some in (names, known) if some}
        if len(numbered) > 1 and self._inputs.positions.keys().isdisjoint(names):
            raise ValueError(
                f"The model knows the features {known[:5]}, but the table has {names[:5]}. "
                "An array's columns are called 0, 1, 2...: use frames or arrays throughout."
            )
        return self._inputs.arrange(names, values)

    def _stretches(
        self, names: list[Hashable], values: Array, teaches: Array
    ) -> Iterable[tuple[slice, Array]]:
        """Return runs of rows to learn, arranged. Reading them widens the network as it goes.

        As with dicts, a new column is taken on at its first value in a row that teaches.
        """
        self._arranged(names, values[:0])
        arrivals: dict[int, list[Hashable]] = {0: []}
        for column, name in enumerate(names):
            if name not in self._inputs.positions:
                row = _first_value(teaches, values[:, column])
                if row is not None:
                    arrivals.setdefault(row, []).append(name)
        width = self._inputs.width + sum(map(len, arrivals.values()))
        check_size(self._network.settings, width, self._network.n_outputs)

        def stretch(start: int, stop: int) -> tuple[slice, Array]:
            self._widen(arrivals[start])
            return slice(start, stop), self._inputs.arrange(names, values[start:stop])

        return itertools.starmap(stretch, itertools.pairwise([*sorted(arrivals), len(values)]))

    @property
    def n_units(self) -> int:
        """How many radial units are in use."""
        return self._net.model.layer.n_units

    def _facts(self) -> State:
        return {"names": list(self._inputs.names), "resolved": self._network.facts()}

    def _records(self) -> dict[str, Any]:
        return {"network": self._network}

    def _reopen(self, facts: State) -> None:
        network = Network.reopened(self._settings(), facts["resolved"])
        if len(facts["names"]) != network.n_inputs or network.net.rules.memory < SMALLEST_MEMORY:
            raise ValueError("The saved feature names or memory do not match the saved network.")
        self._attach(network, facts["names"])

    def _resume(self, rebuild: bool) -> None:
        if rebuild:
            from streamrbf.batch import handover

            handover.rebuild(self._network)
        check_restored(self._net)


class NetworkEstimator(NamedInputs):
    """An estimator whose arguments are the network's own settings."""

    def __setattr__(self, name: str, value: Any) -> None:
        # River's `mutate` sets attributes directly, and the kernels must hear of it.
        if name in NAMES and "_network" in vars(self) and value != getattr(self, name, None):
            if name not in MUTABLE:
                raise AttributeError(f"{name} is fixed once a model exists. Clone it with another.")
            with self._lock:
                self._network.retune(**{name: value})
        super().__setattr__(name, value)

    @property
    def _mutable_attributes(self) -> set[str]:
        return set(MUTABLE & vars(self).keys())

    def _output_names(self) -> list[Any]:
        return ["weight"]

    def units(self) -> "pd.DataFrame":
        """Return a row for each unit: its weight, center and widths, in the data's own units."""
        return inspection.unit_table(self._net, self._inputs.names, self._output_names())

    def unfamiliarity(self, x: Row) -> float:
        """Return the distance to the nearest remembered sample, in standard deviations.

        It is the root mean square over the known inputs, and infinite before any learning.
        """
        self._load(x)
        return inspection.unfamiliarity(self._net)


def _first_value(teaches: Array, column: Array) -> int | None:
    if len(column) and teaches[0] and abs(column[0]) <= LARGEST:
        return 0
    usable = teaches & (abs(column) <= LARGEST)
    return int(usable.argmax()) if usable.any() else None
