"""Reading and checking the lags that users ask for."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamrbf.checks import is_whole

MAX_LAG = 100_000
MAX_LAG_COUNT = 10_000

Lags = int | Sequence[int] | np.ndarray
LagSpec = Lags | Mapping[Any, Lags]


@dataclass(frozen=True)
class LagTable:
    """The lags of every variable, each in rising order. Lag 0 is the present."""

    default: tuple[int, ...]
    named: dict[Hashable, tuple[int, ...]]

    def of(self, name: Hashable) -> tuple[int, ...]:
        return self.named.get(name, self.default)

    @property
    def used(self) -> tuple[int, ...]:
        """Every lag that some variable has."""
        return tuple(sorted(set(self.default).union(*self.named.values())))

    @property
    def depth(self) -> int:
        """How many past rows the lags need."""
        return max(self.used, default=0)


def input_lags(spec: LagSpec, setting: str = "lags") -> LagTable:
    """Read lags of inputs. An input that a mapping leaves out keeps its present value only.

    >>> input_lags(3).of("flow")
    (0, 1, 2)
    >>> table = input_lags({"flow": range(5, 8)})
    >>> table.of("flow"), table.of("level"), table.depth
    ((5, 6, 7), (0,), 7)
    """
    return _table(spec, setting, first=0, unnamed=(0,))


def output_lags(spec: LagSpec, setting: str = "target_lags") -> LagTable:
    """Read lags of targets, which start at 1. A target that a mapping leaves out has none.

    >>> output_lags(3).default
    (1, 2, 3)
    """
    return _table(spec, setting, first=1, unnamed=())


def lag_name(name: Hashable, lag: int) -> Hashable:
    """The present keeps its own name; the past reads like ``flow[t-2]``."""
    return f"{name}[t-{lag}]" if lag else name


def _table(spec: LagSpec, setting: str, first: int, unnamed: tuple[int, ...]) -> LagTable:
    if isinstance(spec, Mapping):
        named = {name: _read(lags, f"{setting}[{name!r}]", first) for name, lags in spec.items()}
        return LagTable(unnamed, named)
    return LagTable(_read(spec, setting, first), {})


def _read(spec: Any, setting: str, first: int) -> tuple[int, ...]:
    if isinstance(spec, np.ndarray):
        spec = spec.tolist()
    if is_whole(spec):
        if spec < 0:
            raise ValueError(f"{setting} is a number of lags and cannot be negative, got {spec}.")
        spec = range(first, first + int(spec))
    if not isinstance(spec, Sequence) or isinstance(spec, str | bytes):
        raise TypeError(
            f"{setting} must be a count such as 4, or a sequence of lags such as [1, 2, 24] or "
            f"range(5, 9), got {spec!r}."
        )
    lags = list(spec[: MAX_LAG_COUNT + 1])
    if len(lags) > MAX_LAG_COUNT:
        raise ValueError(
            f"{setting} asks for more than {MAX_LAG_COUNT:,} lags. Name the few that matter, "
            "such as [1, 2, 1440]."
        )
    for lag in lags:
        if not is_whole(lag):
            raise TypeError(f"{setting} must hold whole numbers of rows, got {lag!r}.")
        if lag < first:
            reason = "the value to be predicted" if lag == 0 else "in the future"
            raise ValueError(f"{setting} holds lag {lag}, which is {reason}. Start at {first}.")
        if lag > MAX_LAG:
            raise ValueError(
                f"{setting} holds lag {lag:,}, and the limit is {MAX_LAG:,}. Resample the stream."
            )
    return tuple(sorted(set(map(int, lags))))
