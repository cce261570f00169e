"""What every River estimator on the network shares: its settings, state and inspection."""

from __future__ import annotations

import dataclasses
import inspect
from typing import TYPE_CHECKING, Any, ClassVar

from streamrbf import inspection
from streamrbf.estimators.named import NamedNetwork, Row
from streamrbf.network import Network
from streamrbf.persistent import Persistent, State
from streamrbf.settings import MUTABLE, Settings

if TYPE_CHECKING:
    import pandas as pd

SMALLEST_MEMORY = 16
SETTINGS = frozenset(field.name for field in dataclasses.fields(Settings))


class NetworkEstimator(Persistent):
    """A subclass's constructor calls `self._start(locals())`."""

    _named: NamedNetwork
    _naming: ClassVar[type[NamedNetwork]] = NamedNetwork

    def _start(self, arguments: dict[str, Any], n_outputs: int = 1) -> None:
        vars(self).update(
            {name: arguments[name] for name in inspect.signature(type(self)).parameters}
        )
        if self._settings().rows < SMALLEST_MEMORY:
            raise ValueError(
                f"memory must be at least {SMALLEST_MEMORY}, not {arguments['memory']}."
            )
        self._named = self._naming(Network(self._settings(), 0, n_outputs), [])

    def _settings(self, **changed: Any) -> Settings:
        return Settings(
            **({name: vars(self)[name] for name in SETTINGS & vars(self).keys()} | changed)
        )

    def __setattr__(self, name: str, value: Any) -> None:
        # River's `mutate` and `clone` set attributes directly, and the kernels must hear of it.
        if name in SETTINGS and "_named" in vars(self):
            self._named.network.retune(self._settings(**{name: value}))
        elif name == "_named":
            value.network.retune(self._settings())
        super().__setattr__(name, value)

    @property
    def _mutable_attributes(self) -> set[str]:
        return set(MUTABLE & vars(self).keys())

    def _state(self) -> State:
        return self._named.state()

    def _restore(self, state: State) -> None:
        self._named = type(self._named).restored(self._settings(), state)

    @property
    def n_units(self) -> int:
        """How many radial units are in use."""
        return self._named.net.model.layer.n_units

    def _output_names(self) -> list[Any]:
        return ["weight"]

    def units(self) -> pd.DataFrame:
        """Return a row for each unit: its weight, center and widths, in the data's own units."""
        return inspection.unit_table(self._named.network, self._named.names, self._output_names())

    def unfamiliarity(self, x: Row) -> float:
        """Return the distance to the nearest remembered sample, in standard deviations.

        It is the root mean square over the known inputs, and infinite before any learning.
        """
        self._named.load(x)
        return inspection.unfamiliarity(self._named.network)
