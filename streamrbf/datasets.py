"""Seeded simulators as River data sets. Each pass over one gives the same rows."""

import abc
import itertools
import math
import random
from collections import deque
from collections.abc import Iterator, Mapping

from river.datasets import base

from streamrbf.checks import is_whole
from streamrbf.plants import REACTOR_FAULTS, Neutralizer, Reactor, checked_scale

__all__ = ["CSTR", "REACTOR_FAULTS", "MackeyGlass", "Neutralizer", "PHTank", "Reactor"]

Sample = tuple[dict[str, float], float]


class _Simulation(base.SyntheticDataset):
    def __init__(self, n_features: int, n_samples: int | None, noise: float, seed: int) -> None:
        if n_samples is not None and not (is_whole(n_samples) and n_samples >= 0):
            raise ValueError(f"n_samples must be a count, or None for no end, got {n_samples!r}.")
        if not is_whole(seed):
            raise TypeError(f"seed must be a whole number, got {seed!r}.")
        super().__init__(task=base.REG, n_features=n_features, n_samples=n_samples)
        self.noise = checked_scale("noise", noise)
        self.seed = int(seed)

    def __iter__(self) -> Iterator[Sample]:
        return itertools.islice(self._simulate(), self.n_samples)

    @abc.abstractmethod
    def _simulate(self) -> Iterator[Sample]: ...

    def _steps(self, low: float, high: float, shortest: int, longest: int) -> Iterator[float]:
        """Yield random levels held for random times, as in a plant test."""
        draw = random.Random(f"steps {self.seed}")  # apart from the plant's own noise
        while True:
            yield from itertools.repeat(draw.uniform(low, high), draw.randint(shortest, longest))


class MackeyGlass(_Simulation):
    """The Mackey-Glass series, dy/dt = 0.2 y(t - tau) / (1 + y(t - tau)^10) - 0.1 y.

    There is one sample per unit of time. `x` is empty: use a window's `target_lags`.

    Parameters
    ----------
    n_samples
        Length, or None for no end.
    tau
        The delay, from 1 to 1,000. The series is chaotic from 17 on.
    noise
        Standard deviation of the measurement noise.
    seed
        Seed of the starting history and the noise.
    """

    _SUBSTEPS = 10
    _TRANSIENT = 300

    def __init__(
        self, n_samples: int | None = 10_000, tau: float = 17, noise: float = 0.0, seed: int = 0
    ) -> None:
        if not 1 <= tau <= 1000:
            raise ValueError(f"tau must be from 1 to 1,000, got {tau!r}.")
        super().__init__(0, n_samples, noise, seed)
        self.tau = tau

    def _simulate(self) -> Iterator[Sample]:
        draw = random.Random(self.seed)
        y, h = draw.uniform(0.5, 1.3), 1 / self._SUBSTEPS
        length = round(self.tau * self._SUBSTEPS) + 1
        production = deque([0.2 * y / (1 + y**10)] * length, maxlen=length)
        for tick in itertools.count(-self._TRANSIENT):
            for _ in range(self._SUBSTEPS):
                # The trapezoid rule, solved for the new y.
                y = (y * (1 - 0.05 * h) + h / 2 * (production[0] + production[1])) / (1 + 0.05 * h)
                production.append(0.2 * y / (1 + y**10))
            if tick >= 0:
                yield {}, y + draw.gauss(0.0, self.noise)


class CSTR(_Simulation):
    """A `Reactor` under random steps of coolant flow, sampled every 6 seconds.

    The target is the concentration (mol/L). `x` holds the `coolant_flow` (L/min) that led up to
    it, and the `temperature` and `coolant_outlet` (K) measured with it.

    Parameters
    ----------
    n_samples
        Length, or None for no end.
    faults
        Maps a row number to the fault that holds from there on, in place of the one before:
        one of `REACTOR_FAULTS`, or None for a repair.
    noise
        Scale of the noise. 0 switches it off.
    seed
        Seed of the steps and the noise.
    """

    def __init__(
        self,
        n_samples: int | None = 10_000,
        faults: Mapping[int, str | None] | None = None,
        noise: float = 1.0,
        seed: int = 0,
    ) -> None:
        super().__init__(3, n_samples, noise, seed)
        self.faults = dict(faults or {})
        for row, kind in self.faults.items():
            if not is_whole(row) or row < 0 or kind not in (None, *REACTOR_FAULTS):
                raise ValueError(
                    f"faults must map row numbers to None or one of {REACTOR_FAULTS}, "
                    f"got {row!r}: {kind!r}."
                )

    def fault_at(self, row: int) -> str | None:
        """Return the fault that holds in a row: its label, for a classifier."""
        return self.faults.get(max((start for start in self.faults if start <= row), default=-1))

    def _simulate(self) -> Iterator[Sample]:
        reactor = Reactor(self.noise, self.seed)
        for row, flow in enumerate(self._steps(88.0, 103.0, 5, 40)):
            if row in self.faults:
                for kind in REACTOR_FAULTS:
                    reactor.set_fault(kind, float(kind == self.faults[row]))
            measured = reactor.step(flow)
            concentration = measured.pop("concentration")
            yield {"coolant_flow": flow, **measured}, concentration


class PHTank(_Simulation):
    """A `Neutralizer` under random steps of base flow, sampled every 15 seconds.

    The target is the pH. `x` holds the `base_flow` (mL/s) that led up to it.

    Parameters
    ----------
    n_samples
        Length, or None for no end.
    drift
        From 0 to 1: how far the unmeasured buffer flow falls, and with it the gain rises. It
        sinks smoothly to `1 - drift` of its usual value at row 5,000, and is back at row 10,000.
    noise
        Scale of the noise. 0 switches it off.
    seed
        Seed of the steps and the noise.
    """

    _DRIFT_CYCLE = 10_000

    def __init__(
        self, n_samples: int | None = 10_000, drift: float = 0.0, noise: float = 1.0, seed: int = 0
    ) -> None:
        if not 0 <= drift <= 1:
            raise ValueError(f"drift must be from 0 to 1, got {drift!r}.")
        super().__init__(1, n_samples, noise, seed)
        self.drift = drift

    def _simulate(self) -> Iterator[Sample]:
        tank = Neutralizer(self.noise, self.seed)
        for row, flow in enumerate(self._steps(12.0, 18.5, 4, 30)):
            lost = self.drift * math.sin(math.pi * row / self._DRIFT_CYCLE) ** 2
            tank.buffer_flow = tank.BUFFER_FLOW * (1 - lost)
            yield {"base_flow": flow}, tank.step(flow)
