"""Fitting a network to its own free runs, by Levenberg-Marquardt (the output-error method).

Noise in the lagged outputs biases a fit one step ahead. A free run does not read them.
"""

import dataclasses

import numpy as np

from streamrbf.jit.vector import Array
from streamrbf.process.plant.disturbance import Whitener, starts_of
from streamrbf.process.plant.log import Log
from streamrbf.process.plant.simulator import Simulator
from streamrbf.signals.doubt import REACH

LONG_RUN = 400  # Long runs get the gains right,
SHORT_RUN = 20  # and short ones the start from a noisy state.
STEPS, TRIES = 10, 8
FIRST_STEPS = 2  # These keep the starting priors.
SETTLED = 0.01  # A step that gains less log-probability is the last.
LINEAR_PRIOR, WIDTH_PRIOR = 30.0, 4.0  # Precisions, about the starting values.
PLAUSIBLE_SIGMAS = 8.0
TOLERANCE = 1.05  # How much worse than the best so far a run over whole recordings may be.
LARGEST_JACOBIAN = 20_000_000


class Runs:
    """Stretches of a log, laid end to end, each with the rows that it starts from.

    The runs are bounded, as a fit tries models that are unstable.
    """

    def __init__(
        self, simulator: Simulator, log: Log, spans: list[range], theta: float = 1.0
    ) -> None:
        self.simulator, depth = simulator, simulator.depth
        rows = np.concatenate([np.arange(span.start - depth, span.stop) for span in spans])
        self.free = np.flatnonzero(np.concatenate([np.arange(-depth, len(s)) >= 0 for s in spans]))
        self.table, self.measured = log.table[rows], log.measured[rows[self.free]]
        self.table[self.free, : log.n_outputs] = 0.0
        self.starts, self.whitener = starts_of(self.free), Whitener(theta=theta)
        self.weight = log.weight[rows[self.free], None] * ~np.isnan(self.measured)
        self.inverse = simulator.net.model.targets.inverse[: log.n_outputs]

    def errors(self) -> Array:
        simulated = self.simulator.bounded_run(self.table, self.free)
        errors = np.nan_to_num((self.measured - simulated) * self.inverse)
        return self.whitened(errors.clip(-1e9, 1e9))

    def whitened(self, table: Array) -> Array:
        if self.whitener.theta == 1.0:
            return table
        return self.whitener(table.reshape(len(table), -1), self.starts).reshape(table.shape)

    def limit(self, errors: Array) -> Array:
        """Return each output's largest plausible squared error."""
        squares = np.where(self.weight > 0, errors**2, np.nan)
        squares[:, np.isnan(squares).all(axis=0)] = 0.0
        return PLAUSIBLE_SIGMAS**2 * 0.4 * np.nanquantile(squares, 0.9, axis=0) + 1e-24

    def level(self, errors: Array, limit: Array) -> Array:
        """Return each output's mean Cauchy loss, which is the squared error for plausible ones."""
        losses = limit * np.log1p(errors**2 / limit)
        return (self.weight * losses).sum(axis=0) / (self.weight.sum(axis=0) + 1e-300) + 1e-24


class Prior:
    """The parameters' means and precisions. Units' weights are drawn toward 0."""

    def __init__(self, simulator: Simulator, start: Array) -> None:
        outputs, linear = simulator.net.n_outputs, len(simulator.wiring) + 1
        terms = linear + simulator.net.model.layer.n_units
        self.mean, self.precision = start.copy(), np.full(len(start), WIDTH_PRIOR)
        self.groups = [slice(outputs * terms, None)]
        for first in range(0, outputs * terms, terms):
            units = slice(first + linear, first + terms)
            self.precision[first : first + linear], self.mean[units] = LINEAR_PRIOR, 0.0
            self.precision[units] = (terms - linear) / (start[units] @ start[units] + 1e-9)
            self.groups.append(units)

    def posterior(self, curvature: Array) -> tuple[Array, Array]:
        """Return a root of the covariance, and how far each parameter is determined (Laplace)."""
        unit = self.precision**-0.5
        values, vectors = np.linalg.eigh(curvature * unit * unit[:, None])
        root = vectors / np.sqrt(1.0 + np.abs(values))
        return unit[:, None] * root, 1.0 - (root**2).sum(axis=1)

    def adapt(self, point: Array, determined: Array) -> None:
        """Go half way to the precisions that the evidence favors, as in MacKay (1992)."""
        for group in self.groups:
            old, squares = self.precision[group], np.sum((point - self.mean)[group] ** 2)
            favored = (determined[group].sum() + 1) / (squares + 1 / old)
            self.precision[group] = np.sqrt(old * favored)


def refine(simulator: Simulator, log: Log, theta: float = 1.0) -> Simulator:
    """Change the simulator's weights and widths so that it follows the log more closely.

    A `theta` under 1 filters out a wandering disturbance. Measured states would then hold that
    disturbance, so the runs are not cut into pieces.
    """
    best = point = simulator.parameters()
    log = log.latest(LARGEST_JACOBIAN // (len(point) * simulator.net.n_outputs))
    unbroken = log.stretches(simulator.depth)
    fitted = dataclasses.replace(simulator, freedom=len(point))
    if sum(map(len, unbroken)) * simulator.net.n_outputs < 2 * len(point):
        return fitted
    runs = whole = Runs(simulator, log, unbroken, theta)
    if theta == 1.0:
        runs = Runs(simulator, log, pieces(unbroken, LONG_RUN) + pieces(unbroken, SHORT_RUN))
    whole_limit = whole.limit(whole.errors())

    def whole_error() -> float:
        return float(np.exp(np.log(whole.level(whole.errors(), whole_limit)).mean()))

    lowest, damping, prior = whole_error(), 1e-3, Prior(simulator, point)
    for step in range(STEPS):
        point, damping, gain, curvature = _step(runs, point, damping, prior)
        # A fit to pieces can drift away, or fall into a wrong steady state, on a longer run.
        if gain > 0.0 and (error := whole_error()) < TOLERANCE * lowest:
            best, lowest = point, min(error, lowest)
        if curvature is not None:  # Long and short runs hold the same rows.
            root, determined = prior.posterior(curvature * len(whole.free) / len(runs.free))
            fitted = dataclasses.replace(simulator, root=root, freedom=determined.sum())
            if step >= FIRST_STEPS:
                prior.adapt(point, determined)
        if gain < SETTLED:
            break
    simulator.set_parameters(best)
    return fitted


def pieces(stretches: list[range], length: int) -> list[range]:
    return [
        whole[first : first + length]
        for whole in stretches
        for first in range(0, len(whole), length)
    ]


def _step(
    runs: Runs, point: Array, damping: float, prior: Prior
) -> tuple[Array, float, float, Array | None]:
    """Return the new parameters and damping, how much the cost fell, and its curvature."""
    simulator, errors = runs.simulator, runs.errors()
    mean, precision, limit = prior.mean, prior.precision, runs.limit(errors)
    level, robust = runs.level(errors, limit), runs.weight / (1.0 + errors**2 / limit)
    # Errors with autocorrelation r carry the evidence of (1 - r) / (1 + r) as many free ones.
    tamed = errors * robust
    r = ((tamed[1:] * tamed[:-1]).sum(axis=0) / ((tamed**2).sum(axis=0) + 1e-300)).clip(0.0, 0.995)
    evidence = (1.0 - r) / (1.0 + r) / level

    def cost(parameters: Array, errors: Array) -> float:
        misfit = runs.level(errors, limit) * runs.weight.sum(axis=0) @ evidence
        return float(misfit + precision @ (parameters - mean) ** 2)

    root = np.sqrt(robust * evidence)
    jacobian = simulator.by_parameters(runs.table, runs.free, REACH)
    with np.errstate(all="ignore"):  # An unstable model's derivatives overflow.
        jacobian = runs.whitened(jacobian)
        jacobian *= (root * runs.inverse)[..., None]
        jacobian = jacobian.reshape(-1, len(point))
        curvature = jacobian.T @ jacobian
    if not np.abs(curvature).max() < 1e200:
        return point, damping, 0.0, None
    slope = (root * errors).ravel() @ jacobian - precision * (point - mean)
    before = cost(point, errors)
    for _ in range(TRIES):
        ridge = precision * (1.0 + 100.0 * damping)
        ridge += max(1e-3 * damping, 1e-14) * np.diag(curvature)
        trial = point + np.linalg.solve(curvature + np.diag(ridge), slope)
        simulator.set_parameters(trial)
        if (after := cost(trial, runs.errors())) < before:
            return trial, damping / 5.0, before - after, curvature
        damping *= 8.0
    simulator.set_parameters(point)
    return point, damping, 0.0, curvature
