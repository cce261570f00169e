"""The anomaly detector."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from river import base

from streamrbf.checks import check_real, check_whole
from streamrbf.estimators.base import NamedInputs, by_share
from streamrbf.network.model import MAX_INPUTS
from streamrbf.network.settings import SMALLEST_MEMORY, Settings
from streamrbf.process.detector import regions
from streamrbf.process.detector.regions import Regions
from streamrbf.tables.values import Row

SCALED_FROM = 1000  # The most samples that scales and correlations are taken from.


class RBFAnomalyDetector(NamedInputs, base.AnomalyDetector):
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

    References
    ----------
    Bishop (1994), Novelty detection and neural network validation.
    """

    def __init__(self, max_units: int = 32, width: float = 0.5, memory: int = 5000) -> None:
        self.max_units, self.width, self.memory = max_units, width, memory
        check_whole("max_units", max_units, 1, 100_000)
        check_real("width", width, 1e-3, 1e3)
        check_whole("memory", memory, SMALLEST_MEMORY, 10**12)
        self._regions = Regions.allocate({"slots": int(max_units), "most_inputs": MAX_INPUTS})
        self._regions.fading = 1.0 - 1.0 / memory
        self._start(n_outputs=0)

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
        self._load(x, grow=True)
        regions.learn.quick(self._regions, self._net)

    def score_one(self, x: Row) -> float:
        self._load(x)
        return regions.score.quick(self._regions, self._net)

    def drivers(self, x: Row) -> dict[Hashable, float]:
        """Return each input's share of what is unusual about a sample, largest first."""
        net, record, d = self._net, self._regions, self._inputs.width
        parts = np.zeros(d)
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
        return by_share(self._inputs.names, parts)

    def _records(self) -> dict[str, Any]:
        return super()._records() | {"regions": self._regions}

    def _resume(self, rebuild: bool) -> None:
        if self._network.n_outputs:
            raise ValueError("The saved network has outputs, and a detector has none.")
        super()._resume(rebuild)
        if rebuild:
            regions.measure_memory(self._regions, self._net)
