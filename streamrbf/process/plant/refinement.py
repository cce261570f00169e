"""Fitting a network to its own free runs, by Levenberg-Marquardt (the output-error method).

Noise in the lagged outputs biases a fit one step ahead. A free run does not read them.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from streamrbf.jit.vector import Array
from streamrbf.process.plant.simulator import Simulator

LONG_RUN = 400  # Long runs get the gains right,
SHORT_RUN = 20  # and short ones the start from a noisy state.
STEPS, TRIES = 10, 8
SETTLED = 0.01  # A step that gains less log-probability is the last.
LINEAR_PRIOR, WIDTH_PRIOR = 30.0, 4.0  # Precisions, about the starting values.
PLAUSIBLE_SIGMAS = 8.0
TOLERANCE = 1.05  # How much worse than the best so far a run over whole recordings may be.
LARGEST_JACOBIAN = 20_000_000


class Log(NamedTuple):
    table: Array
    measured: Array  # The outputs, NaN where the table holds a guess.
    follows: Array  # Whether a row follows on from the one before.
    weight: Array


class _Runs:
    """Stretches of a log, laid end to end, each with the rows that it starts from."""

    def __init__(self, simulator: Simulator, log: Log, spans: list[range]) -> None:
        self.simulator, depth = simulator, simulator.depth
        rows = np.concatenate([np.arange(span.start - depth, span.stop) for span in spans])
        self.free = np.flatnonzero(np.concatenate([np.arange(-depth, len(s)) >= 0 for s in spans]))
        self.table, self.measured = log.table[rows], log.measured[rows[self.free]]
        self.weight = log.weight[rows[self.free], None] * ~np.isnan(self.measured)
        self.inverse = simulator.net.model.targets.inverse[: self.measured.shape[1]]

    def errors(self) -> Array:
        simulated = self.simulator.run(self.table, self.free)[0][self.free]
        return np.nan_to_num((self.measured - simulated) * self.inverse).clip(-1e9, 1e9)

    def limit(self, errors: Array) -> Array:
        """Return each output's largest plausible squared error."""
        squares = np.where(self.weight > 0, errors**2, np.nan)
        squares[:, np.isnan(squares).all(axis=0)] = 0.0
        return PLAUSIBLE_SIGMAS**2 * 0.4 * np.nanquantile(squares, 0.9, axis=0) + 1e-24

    def level(self, errors: Array, limit: Array) -> Array:
        """Return each output's mean Cauchy loss, which is the squared error for plausible ones."""
        losses = limit * np.log1p(errors**2 / limit)
        return (self.weight * losses).sum(axis=0) / (self.weight.sum(axis=0) + 1e-300) + 1e-24


def stretches(log: Log, depth: int) -> list[range]:
    """Return the unbroken stretches that can be simulated."""
    whole = ~np.isnan(log.table).any(axis=1)
    joined = log.follows & whole & np.roll(whole, 1)
    edges = [0, *(np.flatnonzero(~joined[1:]) + 1).tolist(), len(whole)]
    spans = (range(start + depth, stop) for start, stop in pairwise(edges))
    return [span for span in spans if span and whole[span.start]]


def _prior(simulator: Simulator, start: Array) -> tuple[Array, Array]:
    """Return the parameters' means and precisions. Units' weights are drawn toward 0."""
    outputs, linear = simulator.net.n_outputs, len(simulator.wiring) + 1
    terms = linear + simulator.net.model.layer.n_units
    mean, precision = start.copy(), np.full(len(start), WIDTH_PRIOR)
    for first in range(0, outputs * terms, terms):
        units = slice(first + linear, first + terms)
        precision[first : first + linear] = LINEAR_PRIOR
        mean[units], precision[units] = 0.0, (terms - linear) / (start[units] @ start[units] + 1e-9)
    return mean, precision


def refine(simulator: Simulator, log: Log) -> None:
    """Change the simulator's weights and widths so that it follows the log more closely."""
    best = point = simulator.parameters()
    affordable = LARGEST_JACOBIAN // (len(point) * simulator.net.n_outputs)
    log = Log(*(part[max(len(part) - affordable, 0) :] for part in log))
    unbroken = stretches(log, simulator.depth)
    if sum(map(len, unbroken)) * simulator.net.n_outputs < 2 * len(point):
        return
    spans = [
        stretch[start : start + length]
        for stretch in unbroken
        for length in (LONG_RUN, SHORT_RUN)
        for start in range(0, len(stretch), length)
    ]
    runs, whole = _Runs(simulator, log, spans), _Runs(simulator, log, unbroken)
    whole_limit = whole.limit(whole.errors())

    def whole_error() -> float:
        return float(np.exp(np.log(whole.level(whole.errors(), whole_limit)).mean()))

    lowest, damping, prior = whole_error(), 1e-3, _prior(simulator, point)
    for _ in range(STEPS):
        point, damping, gain = _step(runs, point, damping, *prior)
        # A fit to pieces can drift away, or fall into a wrong steady state, on a longer run.
        if gain > 0.0 and (error := whole_error()) < TOLERANCE * lowest:
            best, lowest = point, min(error, lowest)
        if gain < SETTLED:
            break
    simulator.set_parameters(best)


def _step(
    runs: _Runs, point: Array, damping: float, mean: Array, precision: Array
) -> tuple[Array, float, float]:
    """Return the new parameters and damping, and how much the cost fell."""
    simulator, errors = runs.simulator, runs.errors()
    limit = runs.limit(errors)
    level, robust = runs.level(errors, limit), runs.weight / (1.0 + errors**2 / limit)
    # Errors with autocorrelation r carry the evidence of (1 - r) / (1 + r) as many free ones.
    tamed = errors * robust
    r = ((tamed[1:] * tamed[:-1]).sum(axis=0) / ((tamed**2).sum(axis=0) + 1e-300)).clip(0.0, 0.995)
    evidence = (1.0 - r) / (1.0 + r) / level

    def cost(parameters: Array, errors: Array) -> float:
        misfit = runs.level(errors, limit) * runs.weight.sum(axis=0) @ evidence
        return float(misfit + precision @ (parameters - mean) ** 2)

    root = np.sqrt(robust * evidence)
    jacobian = simulator.by_parameters(runs.table, runs.free)
    with np.errstate(all="ignore"):  # An unstable model's derivatives overflow.
        jacobian *= (root * runs.inverse)[..., None]
        jacobian = jacobian.reshape(-1, len(point))
        curvature = jacobian.T @ jacobian
    if not np.abs(curvature).max() < 1e200:
        return point, damping, 0.0
    slope = (root * errors).ravel() @ jacobian - precision * (point - mean)
    before = cost(point, errors)
    for _ in range(TRIES):
        ridge = precision * (1.0 + 100.0 * damping) + max(1e-3 * damping, 1e-14) * np.diag(
            curvature
        )
        trial = point + np.linalg.solve(curvature + np.diag(ridge), slope)
        simulator.set_parameters(trial)
        if (after := cost(trial, runs.errors())) < before:
            return trial, damping / 5.0, before - after
        damping *= 8.0
    simulator.set_parameters(point)
    return point, damping, 0.0
