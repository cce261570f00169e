"""The anomaly detector."""

from collections.abc import Hashable
from typing import Any

from river import base

from streamrbf.checks import check_real, check_whole
from streamrbf.estimators.base import NamedInputs, by_share
from streamrbf.network.model import MAX_INPUTS
from streamrbf.network.settings import SMALLEST_MEMORY, Settings
from streamrbf.process.detector import regions
from streamrbf.process.detector.parts import blame, new_regions, region_settings
from streamrbf.tables.values import Row

SCALED_FROM = 1000  # The most samples that scales and correlations are taken from.


class RBFAnomalyDetector(NamedInputs, base.AnomalyDetector):
    """Scores a sample by its distance from the operating regions learned so far.

    A sample scores high if it is far from the regions that are often visited, or breaks the inputs'
    correlations. Ordinary ones score about 2. It scales its inputs itself, and takes None or NaN
    as unknown, which is odd for an input that is seldom absent.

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
        self._regions = new_regions(max_units, memory, MAX_INPUTS)
        self._start(n_outputs=0)

    def _settings(self) -> Settings:
        return region_settings(self.max_units, min(self.memory, SCALED_FROM), self.width)

    def learn_one(self, x: Row) -> None:
        self._load(x, grow=True)
        regions.learn.quick(self._regions, self._net)

    def score_one(self, x: Row) -> float:
        self._load(x)
        return regions.score.quick(self._regions, self._net)

    def drivers(self, x: Row) -> dict[Hashable, float]:
        """Return each input's share of what is unusual about a sample, largest first."""
        self._load(x)
        return by_share(self._inputs.names, blame(self._regions, self._net))

    def _records(self) -> dict[str, Any]:
        return super()._records() | {"regions": self._regions}

    def _resume(self, rebuild: bool) -> None:
        if self._network.n_outputs:
            raise ValueError("The saved network has outputs, and a detector has none.")
        super()._resume(rebuild)
        if rebuild:
            regions.measure_memory(self._regions, self._net)
