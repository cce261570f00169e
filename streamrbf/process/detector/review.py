"""Fitting a monitor to its log: the detectors, and the limits that their scores are held to."""

import math
from typing import NamedTuple

import numpy as np
from scipy import ndimage, signal, spatial

from streamrbf.jit.vector import Array
from streamrbf.network.model import Network
from streamrbf.network.settings import SMALLEST_MEMORY
from streamrbf.network.state import Net
from streamrbf.process.detector.parts import new_regions, region_settings
from streamrbf.process.detector.regions import Regions
from streamrbf.process.detector.wandering import wandering
from streamrbf.process.detector.watching import SMOOTHING, VIEWS, WILD, Watch, pass_rows, view_rows
from streamrbf.process.standardizing import standardized
from streamrbf.signals.doubt import FREEDOM, LASTING

UNITS = (32, 1, 8)  # By view.
RARE = 3.0  # A region's median squared score, over that of all rows.
FEWEST_ROWS = 64
PARTS, FOLDS = 16, 2
TAIL = 0.2
SELDOM = 1e-3
FEW = 7.0  # A limit that rests on so few independent scores is doubled.
BLOCK = 50  # Rows that leave the log together.
GOLDEN = 0.6180339887
NO_SCORES = np.zeros((0, 2))


class Detector(NamedTuple):
    regions: Regions
    net: Net

    @classmethod
    def taught(cls, view: int, n_tags: int, rows: Array) -> "Detector":
        memory = max(len(rows), SMALLEST_MEMORY)
        room = 1 << memory.bit_length()  # Few sizes, as each has to be laid out.
        # The spikes are gone, and what is left far out is a rare mode.
        network = Network(region_settings(UNITS[view], room, robust=False), n_tags, 0)
        detector = cls(new_regions(UNITS[view], 10 * memory, n_tags), network.net)
        # In time order, k-means would spend its units on the first mode.
        pass_rows(*detector, rows[np.argsort(np.arange(len(rows)) * GOLDEN % 1.0)], NO_SCORES)
        # A healthy mode is no fault for being rare.
        logs, nearest = detector.scores(rows if UNITS[view] > 1 else rows[:0]).T
        units, counts = np.unique(nearest.astype(int), return_counts=True)
        usual = math.expm1(np.median(logs)) if len(logs) else 0.0
        for unit in units[counts >= LASTING]:
            own = math.expm1(np.median(logs[nearest == unit]))
            detector.regions.excused[unit] = (own - usual) * (own > RARE * usual)
        return detector

    def scores(self, rows: Array) -> Array:
        out = np.zeros((len(rows), 2))
        pass_rows(*self, rows, out)
        return out


def _limits(scores: Array, false_alarms: float) -> tuple[float, float, float]:
    """Return the median of a view's smoothed log scores, its reach and its limit.

    Pickands (1975), Statistical inference using extreme order statistics: the tail of the scores
    themselves is taken as exponential. What lies beyond a seldom passed level counts as censored
    there, so that a fault in the log does little harm.
    """
    middle, spans = np.median(scores), np.log(TAIL * len(VIEWS) / np.array([SELDOM, false_alarms]))
    scores = scores - middle
    for rounds in (0, 3):
        smooth = signal.lfilter([SMOOTHING], [1.0, SMOOTHING - 1.0], scores)
        sizes = np.exp(0.5 * smooth)
        median, start = np.quantile(sizes, [0.5, 1.0 - TAIL])
        excess, scale = sizes[sizes >= start] - start, start - median
        for _ in range(rounds):
            farthest = scale * math.log(TAIL / SELDOM)
            scale = excess.clip(max=farthest).sum() / max((excess <= farthest).sum(), 1)
        reach, limit = 2.0 * np.log((start + max(scale, 0.003 * median) * spans) / median)
        # Scores that stay wild are of a mode that the other fold lacked.
        unseen = ndimage.binary_opening(scores > WILD * reach, np.ones(2 * LASTING))
        scores = scores[~unseen].clip(max=WILD * reach)
    apart = round(1 / SMOOTHING)
    changes = smooth[apart:] - smooth[:-apart]
    independent = changes @ changes / (3 * apart * smooth.var() + 1e-300)
    caution = 1.0 + FEW / max(independent, FEW)
    return middle + 2.0 * math.log(median), reach, limit / reach * caution


def _without_spikes(watch: Watch, n: int) -> tuple[Array, Array, Array, Array]:
    """Return the log's first rows, the same standardized and complete, and means and scales."""
    rows, d = watch.log[:n].copy(), watch.model.n_tags
    known = ~np.isnan(rows[:, :d])
    z, held, mean, scale = standardized(rows[:, :d], ~known)
    rows[:, :d] = np.where(held & known, mean + scale * z, rows[:, :d])
    return rows, z, mean, scale


def fit(watch: Watch, false_alarms: float) -> list[Detector]:
    """Learn the reviewed rows. The limits come from detectors that had not seen the rows scored."""
    model, n, d = watch.model, watch.reviewed, watch.model.n_tags
    model.limit[:] = 0.0
    follows, healthy = watch.follows[: watch.filled].copy(), watch.healthy[:n] > 0
    if healthy.sum() < FEWEST_ROWS or not d:
        return [Detector.taught(view, d, watch.log[:0]) for view in VIEWS]
    rows, z, mean, scale = _without_spikes(watch, n)
    found, filters = wandering(z), watch.filters
    model.loadings[:d, :d] = (found.loadings / np.where(scale > 0.0, scale, np.inf)).T
    model.mean[:d], model.patterns[:d, :d] = mean, found.patterns * scale
    model.steps[:d], model.gains[:d] = found.steps, found.gains
    start = ((1.0 - found.gains) ** np.arange(n)[:, None] * (z @ found.loadings.T)).sum(axis=0)
    filters.baseline[:d], filters.average[:d], filters.adrift = found.gains * start, mean, 0.0
    filters.unsure = 0.0
    rows, follows[0] = np.vstack([rows, _without_spikes(watch, watch.filled)[0][n:]]), 0.0
    views = np.zeros((len(VIEWS), *rows.shape))
    view_rows(model, filters, rows, follows, views)
    fold, detectors = np.arange(n) * PARTS // n % FOLDS, []
    for view, table in enumerate(views[:, :n]):
        scores, usable = np.zeros(n), (follows[:n] > 0) | (view == 0)
        for part in range(FOLDS):
            others = Detector.taught(view, d, table[healthy & usable & (fold != part)])
            scores[fold == part] = others.scores(table[fold == part])[:, 0]
        scores = scores[usable] if usable.any() else scores
        model.median[view], model.reach[view], model.limit[view] = _limits(scores, false_alarms)
        detectors.append(Detector.taught(view, d, table[healthy & usable]))
    return detectors


def rows_to_keep(rows: Array, memory: int) -> Array:
    """Mark the newest rows, and older blocks that are unlike them: modes that may come back."""
    if len(rows) <= memory or not rows.size:
        return np.arange(len(rows))[::-1] < memory
    blocks = np.arange(len(rows))[::-1] // BLOCK  # The newest is 0.
    z = standardized(rows, np.isnan(rows), spikes=0.0)[0][::-1]
    found = wandering(z)
    z = z @ found.loadings[found.gains == 0.0].T
    means = np.array([np.median(part, axis=0) for part in np.split(z, range(BLOCK, len(z), BLOCK))])
    room = memory // BLOCK
    kept = np.arange(len(means)) < room - room // 4
    usual = np.median((np.diff(means[kept], axis=0) ** 2).sum(axis=1))
    distance = spatial.distance.cdist(means, means[kept], "sqeuclidean").min(axis=1)
    while kept.sum() < room and distance.max() > FREEDOM * usual:
        # A mode needs some rows to be known by.
        to_new = ((means - means[distance.argmax()]) ** 2).sum(axis=1)
        alike = [b for b in np.argsort(to_new)[: room // 12 + 1] if to_new[b] <= FREEDOM * usual]
        kept[alike[: room - kept.sum()]], distance = True, np.minimum(distance, to_new)
    kept[np.flatnonzero(~kept)[: room - kept.sum()]] = True
    return kept[blocks]
