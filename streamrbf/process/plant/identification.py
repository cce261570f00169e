"""A linear model of one output, with its order, its dead times and its disturbance.

Steiglitz and McBride (1965), A technique for the identification of linear systems: least squares on
A y = B u + ε, with every row passed through the filter that whitened ε the round before. That is
sound in closed loop, and for plants that integrate or are unstable.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import signal

from streamrbf.jit.vector import Array
from streamrbf.process.plant.disturbance import ORDER, Whitener, stable, starts_of, tamed
from streamrbf.process.plant.log import Log
from streamrbf.signals.ring import COLUMN, LAG

ROUNDS = 5
PENALTY = 1.5  # A term must lower n log(squared error) by this times log n.
CLEAR = 4.0  # Standard errors.
SLOW = 0.02  # An integrator surely leaks less than this in a tick.
Wire = tuple[int, int]  # A column and a lag.


@dataclass
class Line:
    """y(t) = weights · (wires, 1), in the log's units."""

    wires: list[Wire]
    weights: Array
    covariance: Array
    whitener: Whitener
    cost: float
    integrates: bool = False
    errors: Array = field(default_factory=lambda: np.zeros(0))  # White, by row of the log.

    def lag_polynomial(self, output: int) -> Array:
        return lag_polynomial(self.wires, self.weights, output)


def lags_by_column(wiring: Array, n_columns: int) -> dict[int, list[int]]:
    return {c: wiring[wiring[:, COLUMN] == c, LAG].tolist() for c in range(n_columns)}


def lag_polynomial(wires: Any, slopes: Array, output: int) -> Array:
    """Return A: 1, and then minus the slope by each of the output's own lags."""
    own = [(lag, slope) for (c, lag), slope in zip(wires, slopes, strict=False) if c == output]
    polynomial = signal.unit_impulse(1 + max((lag for lag, _ in own), default=0))
    for lag, slope in own:
        polynomial[lag] = -slope
    return polynomial


class Equations:
    """A row for each tick whose lags are all known. `offered` holds the lags of each column."""

    def __init__(self, log: Log, output: int, offered: dict[int, list[int]]) -> None:
        self.log, self.output = log, output
        self.own = offered.get(output, [])
        self.offered = {c: lags for c, lags in offered.items() if c >= log.n_outputs}
        self.rows = log.rows(max((lags[-1] for lags in offered.values()), default=0))
        self.starts = starts_of(self.rows)
        self.root = np.sqrt(log.weight * ~np.isnan(log.measured[:, output]))[self.rows]
        self.trust = np.ones(len(self.rows))
        self.penalty = PENALTY * np.log(len(self.rows) + 2)

    def columns(self, wires: list[Wire]) -> Array:
        return self.log.lagged(self.rows, wires)

    def whitened(self, table: Array, whitener: Whitener) -> Array:
        return (self.root * self.trust)[:, None] * whitener(table, self.starts)

    def system(self, wires: list[Wire], whitener: Whitener) -> Array:
        """Return the wires' columns, the constant's and the output's."""
        table = self.columns([*wires, (self.output, 0), (self.output, 0)])
        table[:, -2] = whitener.theta == 1.0
        return self.whitened(table, whitener)

    def _near_dead_times(self, wires: list[Wire], whitener: Whitener, width: int) -> list[Wire]:
        """Move each input's lags to where two of them explain the most."""
        for column, lags in self.offered.items():
            others = [wire for wire in wires if wire[0] != column]
            first = 0
            if len(lags) > width + 2:
                *design, target = self.system(others, whitener).T
                basis = np.linalg.qr(np.transpose(design))[0]
                table = self.whitened(self.columns([(column, lag) for lag in lags]), whitener)
                table -= basis @ (basis.T @ table)
                agree, power = target @ table, (table * table).sum(axis=0) * (1 + 1e-9) + 1e-300
                share = (table[:, 1:] * table[:, :-1]).sum(axis=0) / power[:-1]
                second = (agree[1:] - share * agree[:-1]) ** 2 / (power[1:] - share**2 * power[:-1])
                gain = agree[:-1] ** 2 / power[:-1] + second
                left = np.sum((target - basis @ (target @ basis)) ** 2) + 1e-300
                fit = -len(target) * np.log(np.maximum(1.0 - gain / left, 1e-12))
                first = max(int((fit - self.penalty * np.log1p(lags[:-1])).argmax()) - 2, 0)
            wires = others + [(column, lag) for lag in lags[first : first + width + 4]]
        return wires

    def _solve(self, wires: list[Wire], whitener: Whitener) -> Line:
        """Fit, and trim each input's lags from both ends while they do not pay."""
        weights, inverse, variance = _least_squares(self.system(wires, whitener))
        kept = list(range(len(wires)))
        while True:
            groups = ([j for j in kept if wires[j][0] == column] for column in self.offered)
            ends = [j for group in groups if len(group) > 1 for j in (group[0], group[-1])]
            losses = weights[ends] ** 2 / np.abs(np.diag(inverse)[ends])
            if not ends or losses.min() > self.penalty * variance:
                break
            kept.remove(j := ends[int(losses.argmin())])
            weights, inverse = _given(weights, inverse, np.eye(len(weights))[j], 0.0)
        terms = [*kept, len(wires)]
        covariance = variance * inverse[np.ix_(terms, terms)]
        return Line([wires[j] for j in kept], weights[terms], covariance, whitener, np.inf)

    def _judge(self, line: Line) -> None:
        """Set the intercept, the disturbance and the cost that go with the line's slopes."""
        errors = self.columns([*line.wires, (self.output, 0)]) @ np.r_[-line.weights[:-1], 1.0]
        lag = stable(line.lag_polynomial(self.output))
        level, slow = Whitener(lag)(np.c_[np.ones(len(errors)), errors], self.starts).T
        line.weights[-1] = level @ slow / (level @ level) if level.any() else errors.mean()
        line.covariance[-1], line.covariance[:, -1], errors = 0.0, 0.0, errors - line.weights[-1]
        line.whitener = Whitener.fitted(lag, errors, self.starts)
        white = line.whitener(errors, self.starts)
        bounded = tamed(white)
        self.trust = ((bounded + 1e-300) / (white + 1e-300)) ** 2
        freedom = max(len(white) - len(self.starts) * (len(lag) + ORDER), 1)
        line.errors = np.zeros(len(self.log.table))
        line.errors[self.rows] = self.root * bounded
        variance = np.sum(line.errors**2) / freedom + 1e-16
        line.cost = len(white) * np.log(variance) + self.penalty * len(line.wires)

    def _of_order(self, order: int, start: Line) -> Line:
        best = line = start
        for _ in range(ROUNDS):
            wires = [(self.output, lag) for lag in self.own[:order]]
            wires += [wire for wire in line.wires if wire[0] != self.output]
            line = self._solve(self._near_dead_times(wires, line.whitener, order), line.whitener)
            self._judge(line)
            if best is not start and abs(line.cost - best.cost) < 0.5:
                break
            best = line if best is start or line.cost < best.cost else best
        return best

    def identify(self) -> Line | None:
        """Raise the order for as long as that pays. Return None if the rows are too few."""
        if len(self.rows) < 4 * (len(self.own) + 2 * len(self.offered) + 1):
            return None
        first = Whitener(np.array([1.0, -0.8]), 0.9)
        best = Line([], np.zeros(1), np.zeros((1, 1)), first, np.inf)
        order = 0
        for more in range(min(len(self.own), 1), len(self.own) + 1):
            if not (line := self._of_order(more, best)).cost < best.cost:
                break
            best, order = line, more
        # A higher order may have won only by its further rounds.
        while order > 1 and (line := self._of_order(order - 1, best)).cost < best.cost:
            best, order = line, order - 1
        self._test_integrator(best)
        return best if best.integrates or len(self.offered) < 2 else self._with_own_paces(best)

    def _with_own_paces(self, line: Line) -> Line:
        """Let each input settle at its own pace, or the gains are biased. Doubling the slowest pole
        and giving each input one more lag does that, to first order."""
        lag = line.lag_polynomial(self.output)
        pole, order = max(np.roots(lag), key=abs, default=0.0), len(lag)
        last = {column: lag for column, lag in line.wires if column != self.output}
        wires = [wire for wire in line.wires if wire[0] != self.output]
        wires += [(c, lag + 1) for c, lag in last.items() if lag + 1 in self.offered[c]]
        if pole.imag or not 0.5 < pole.real < 1.0 or order not in self.own[order - 1 : order]:
            return line
        lag, own = np.convolve(lag, [1.0, -pole.real]), [(self.output, k) for k in self.own[:order]]
        system = self.system(own + sorted(wires), line.whitener._replace(lag=stable(lag)))
        system[:, -1] += system[:, :order] @ lag[1:]
        weights, inverse, variance = _least_squares(system[:, order:])
        covariance = np.pad(variance * inverse, (order, 0))
        paced = Line(own + sorted(wires), np.r_[-lag[1:], weights], covariance, line.whitener, 0.0)
        self._judge(paced)
        return paced

    def _test_integrator(self, line: Line) -> None:
        """An output integrates if A(1) is surely small, and not clearly other than 0."""
        lags = np.array([*(lag * (c == self.output) for c, lag in line.wires), 0])
        own = 1.0 * (lags > 0)
        leak, error = abs(1.0 - own @ line.weights), np.sqrt(abs(own @ line.covariance @ own))
        pace = abs(lags @ line.weights)  # The leak in a tick is A(1) / A'(1).
        unseen = leak < CLEAR * error or leak * len(self.rows) < pace
        if unseen and leak + 2.0 * error < SLOW * pace:
            line.weights, line.covariance = _given(line.weights, line.covariance, own, 1.0)
            line.integrates = True
            self._judge(line)


def identify(scaled: Log, offered: dict[int, list[int]]) -> list[Line]:
    """Return a line for each output of a standardized log, or none if its rows are too few."""
    offered = {column: lags for column, lags in offered.items() if lags}
    lines = [Equations(scaled, output, offered).identify() for output in range(scaled.n_outputs)]
    return [line for line in lines if line and all(lines)]


def _least_squares(system: Array) -> tuple[Array, Array, float]:
    """Regress the last column. Return the weights, (XᵀX)⁻¹ and the errors' variance."""
    design, target = system[:, :-1], system[:, -1]
    gram = design.T @ design
    inverse = np.linalg.inv(gram + np.diag(1e-13 * np.diag(gram) + 1e-12))
    weights = inverse @ (target @ design)
    variance = np.sum((target - design @ weights) ** 2) / max(len(target) - len(gram), 1)
    return weights, inverse, variance + 1e-16


def _given(mean: Array, covariance: Array, direction: Array, value: float) -> tuple[Array, Array]:
    """Condition a Gaussian on direction · x = value."""
    along = covariance @ direction
    gain = along / (direction @ along)
    return mean - gain * (direction @ mean - value), covariance - np.outer(gain, along)
