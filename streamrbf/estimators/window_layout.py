"""Which lagged features a window makes, and what it calls them."""

import collections
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from streamrbf.tables.lags import LagSpec, input_lags, lag_name, output_lags

TARGET = "target"
MAX_FEATURES = 100_000
ENCODE_TARGET = " With class labels, use target_lags=0."
_CACHED_PLANS = 32

Row = dict[Any, Any]


class Plan(NamedTuple):
    """The features of one set of columns."""

    names: list[Hashable]  # of the lagged features
    taps: np.ndarray  # their columns' positions, and their lags
    hidden: tuple[Hashable, ...]  # columns whose present value is not a feature


class Layout:
    """A window's lags. A row of history holds the targets as columns beside the inputs."""

    def __init__(self, lags: LagSpec, target_lags: LagSpec) -> None:
        self.inputs = input_lags(lags)
        targets = output_lags(target_lags)
        self.has_targets = targets.depth > 0
        self.depth = max(self.inputs.depth, targets.depth)
        self._default_target_lags = targets.default
        self._named_target_lags = {f"{TARGET}.{name}": own for name, own in targets.named.items()}
        self.first_targets = tuple(self._named_target_lags) or (TARGET,) * self.has_targets
        self._plans: dict[tuple[Hashable, ...], Plan] = {}

    def is_target(self, column: Hashable) -> bool:
        return self.has_targets and isinstance(column, str) and column.split(".")[0] == TARGET

    def check_inputs(self, names: Iterable[Hashable]) -> None:
        for name in names:
            if self.is_target(name):
                raise ValueError(
                    f"The input {name!r} has the name that the window gives to the target. "
                    "Rename it, for example with compose.Renamer."
                )

    def target_columns(self, y: Any) -> Row:
        """Name one target, or each of a mapping of targets."""
        if isinstance(y, Mapping):
            return {f"{TARGET}.{name}": value for name, value in y.items()}
        if self._named_target_lags:
            raise TypeError("target_lags is a mapping, so y must map target names to values.")
        return {TARGET: y}

    def plan(self, columns: tuple[Hashable, ...]) -> Plan:
        plan = self._plans.get(columns)
        if plan is None:
            if len(self._plans) == _CACHED_PLANS:
                self._plans.clear()
            plan = self._plans[columns] = self._new_plan(columns)
        return plan

    def is_lagged(self, column: Hashable) -> bool:
        return any(self._lags_of(column))

    def with_present(self, past: Row, inputs: Row) -> Row:
        features = past | inputs
        for column in self.plan(tuple(inputs)).hidden:
            del features[column]
        return features

    def _lags_of(self, column: Hashable) -> tuple[int, ...]:
        if self.is_target(column):
            return self._named_target_lags.get(str(column), self._default_target_lags)
        return self.inputs.of(column)

    def _new_plan(self, columns: tuple[Hashable, ...]) -> Plan:
        lags = {column: self._lags_of(column) for column in columns}
        count = sum(map(len, lags.values()))
        if count > MAX_FEATURES:
            raise ValueError(
                f"These lags make {count:,} features, and the limit is {MAX_FEATURES:,}. "
                "Use fewer lags or fewer inputs."
            )
        taps = [(at, lag) for at, column in enumerate(columns) for lag in lags[column] if lag]
        names = [lag_name(columns[at], lag) for at, lag in taps]
        for name, uses in collections.Counter([*columns, *names]).items():
            if uses > 1:
                raise ValueError(
                    f"Two features would be called {name!r}. Rename the input, for example with "
                    "compose.Renamer."
                )
        hidden = tuple(c for c in columns if 0 not in lags[c] and not self.is_target(c))
        return Plan(names, np.array(taps, float).reshape(-1, 2).T.copy(), hidden)
