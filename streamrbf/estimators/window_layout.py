"""Which lagged features a window makes, and what it calls them."""

from __future__ import annotations

import collections
import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from streamrbf.lags import LagSpec, input_lags, lag_name, output_lags
from streamrbf.values import is_missing, is_number

TARGET = "target"
MAX_FEATURES = 100_000
_CACHED_PLANS = 32

Row = dict[Any, Any]


class Plan(NamedTuple):
    """The features of one set of columns."""

    past: tuple[tuple[Hashable, int, Hashable], ...]  # name, offset (minus the lag), column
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
        self._past_lags = sorted({*self.inputs.used, *targets.used} - {0})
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

    def past(self, rows: Sequence[Row], end: int, available: int, present: Row) -> Row:
        """Return the lags of `present`, which follows the `available` rows before `rows[end]`.

        Those that are absent, NaN or before the start are left out.
        """
        columns = dict(present)
        for lag in self._past_lags:
            if lag > available:
                break
            columns.update(rows[end - lag])
        lagged = {}
        for name, offset, column in self.plan(tuple(columns)).past:
            value = rows[end + offset].get(column, math.nan) if -offset <= available else math.nan
            if value == value:
                lagged[name] = value
        return lagged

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
        past = tuple((lag_name(c, lag), -lag, c) for c in columns for lag in lags[c] if lag)
        for name, uses in collections.Counter([*columns, *(entry[0] for entry in past)]).items():
            if uses > 1:
                raise ValueError(
                    f"Two features would be called {name!r}. Rename the input, for example with "
                    "compose.Renamer."
                )
        hidden = tuple(c for c in columns if 0 not in lags[c] and not self.is_target(c))
        return Plan(past, hidden)


def reading(name: Hashable, value: Any, way_out: str) -> float:
    """Return a number or NaN. Anything else would come back as a lag and fail later rows too."""
    if is_number(value):
        return float(value)
    if is_missing(value):
        return math.nan
    raise TypeError(f"{name!r} is {value!r}, and a window holds numbers only. {way_out}")
