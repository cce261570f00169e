"""The anomaly detector."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass

import numpy as np
from river import base

from streamrbf.core.compiler import direct
from streamrbf.core.process.regions import regions
from streamrbf.core.process.regions.regions import Regions
from streamrbf.core.state import Net
from streamrbf.estimators.base import SMALLEST_MEMORY
from streamrbf.estimators.named import NamedNetwork, Row
from streamrbf.network import MAX_INPUTS, Network
from streamrbf.persistent import Persistent, State
from streamrbf.settings import Settings, check_real, check_whole

SCALED_FROM = 1000  # The most samples that scales and correlations are taken from.


@dataclass
class _Learned:
    named: NamedNetwork
    regions: Regions
    # These are compiled on first use.
    score: Callable[[Regions, Net], float] | None = None
    learn: Callable[[Regions, Net], None] | None = None


class RBFAnomalyDetector(Persistent, base.AnomalyDetector):
    """Scores a sample by its distance from the operating regions learned so far.

    A sample scores high if it is far from the regions that are often visited, or breaks the inputs'
    correlations. Ordinary ones score about 2. It scales its inputs itself, and takes None or NaN
    as unknown.

    Parameters
    ----------
    max_units
        The most regions.
    width
        How far a region reaches, in standard deviations.
    memory
        About how many samples it takes to forget a region that is no longer visited.

    Examples
    --------
    >>> import random
    >>> draw, detector = random.Random(0), RBFAnomalyDetector()
    >>> for _ in range(1000):
    ...     valve = draw.random()
    ...     detector.learn_one({"valve": valve, "flow": 3 * valve + draw.gauss(0, 0.05)})
    >>> detector.score_one({"valve": 0.5, "flow": 1.5}) < 3
    True
    >>> detector.score_one({"valve": 0.5, "flow": 2.0}) > 6
    True
    """

    def __init__(self, max_units: int = 32, width: float = 0.5, memory: int = 5000) -> None:
        self.max_units, self.width, self.memory = max_units, width, memory
        check_whole("max_units", max_units, 1, 100_000)
        check_real("width", width, 1e-3, 1e3)
        check_whole("memory", memory, SMALLEST_MEMORY, 10**12)
        record = Regions.allocate(self._sizes())
        record.fading = 1.0 - 1.0 / memory
        self._learned = _Learned(NamedNetwork(Network(self._settings(), 0, 0), []), record)

    def _sizes(self) -> dict[str, int]:
        return {"slots": int(self.max_units), "most_inputs": MAX_INPUTS}

    def _settings(self) -> Settings:
        return Settings(
            max_units=self.max_units,
            solver="lms",
            widths="fixed",
            width=self.width,
            memory=min(self.memory, SCALED_FROM),
            tracking=False,
        )

    def learn_one(self, x: Row) -> None:
        learned = self._learned
        learned.named.load(x, grow=True)
        if learned.learn is None:
            learned.learn = direct(regions.learn, learned.regions, learned.named.net)
        learned.learn(learned.regions, learned.named.net)

    def score_one(self, x: Row) -> float:
        learned = self._learned
        learned.named.load(x)
        if learned.score is None:
            learned.score = direct(regions.score, learned.regions, learned.named.net)
        return learned.score(learned.regions, learned.named.net)

    def drivers(self, x: Row) -> dict[Hashable, float]:
        """Return each input's share of what is unusual about a sample, largest first."""
        named, record, d = self._learned.named, self._learned.regions, self._learned.named.width
        net, parts = named.net, np.zeros(d)
        if self.score_one(x):
            # An input's Mahalanobis part is what mending it alone would take off the score.
            fine = net.now.whitened[:d] ** 2 / np.diag(net.precision)
            broad = net.model.layer.relevance[:d] * record.offset[:d] ** 2
            broad *= self.width**-2 + regions.GAP_SHARE / (record.typical_distance + 1e-12)
            seen = net.model.inputs.low <= net.model.inputs.high
            awakened = np.array([seen[i] and regions.is_awakened(net, i) for i in range(d)])
            parts = (
                broad + fine / (record.typical_mahalanobis + 1e-12) + regions.AWAKENED * awakened
            )
        shares = zip(named.names, (parts / (parts.sum() or 1.0)).tolist(), strict=True)
        return dict(sorted(shares, key=lambda share: -share[1]))

    @property
    def n_units(self) -> int:
        """How many regions are in use."""
        return self._learned.named.net.model.layer.n_units

    def _state(self) -> State:
        saved = self._learned.named.state()
        return saved | {"regions": self._learned.regions.export(self._sizes())}

    def _restore(self, state: State) -> None:
        named = NamedNetwork.restored(self._settings(), state)
        if named.network.n_outputs:
            raise ValueError("The saved network has outputs, and a detector has none.")
        self._learned.regions.restore(self._sizes(), state["regions"])
        self._learned.named = named
