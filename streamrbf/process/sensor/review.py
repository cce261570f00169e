"""Fitting the remembered labels anew: first a line with its dead times, then the units.

Every input enters through a few first-order filters, which is a smoothness prior over its lags.
Their weights' variance is that of the input times that of the filter, so inputs that do not matter
shrink away. A radial basis function network places the units on the strongest taps.
"""

from typing import Any

import numpy as np

from streamrbf.jit.vector import LANES, Array
from streamrbf.network.inspection import unit_geometry
from streamrbf.network.model import Network
from streamrbf.network.settings import Settings
from streamrbf.network.state import LARGEST
from streamrbf.process.sensor import loops, search
from streamrbf.process.sensor.drift import IN_GAINS, LOCALITY
from streamrbf.process.sensor.evidence import LEAST, MOST, Evidence, Posterior, drawn
from streamrbf.process.sensor.explanation import swapped
from streamrbf.process.sensor.scaling import center_and_scale, measure_inputs
from streamrbf.process.sensor.state import (
    CURVED,
    FAR,
    FILTER,
    FILTERS,
    INPUT,
    LAG,
    LENGTHS,
    MOST_DELAYED,
    MOST_FOUND,
    MOST_SMOOTH,
    PLACES,
    RECENT,
    Sensor,
    Variances,
)
from streamrbf.signals.doubt import FREEDOM, LASTING

# The factors of the prior variances. After these come the filters', and then the inputs'.
ONE, UNITS, BY_FILTER = range(3)
BY_INPUT = BY_FILTER + len(FILTERS)
FILTER_DEFAULT, FILTER_WORTH, INPUT_WORTH = 0.2, 1.0, 0.5
FOUND_VARIANCE = 0.3
ROUNDS, PASSES = 4, 3
FEWEST_TO_SEARCH, FEWEST_FOR_UNITS = 8, 40
RAW_SHARE = 0.3
FAINT = 0.05
STEP_COST = 25.0
TRIED = 200  # The latest labels, on which each input's influence is measured.


def start_priors(sensor: Sensor) -> None:
    fit = sensor.fit
    fit.priors[:], fit.priors[UNITS] = 1.0, 0.01
    fit.priors[BY_FILTER:BY_INPUT] = FILTER_DEFAULT / len(FILTERS) / max(sensor.n_inputs, 1)
    for variances in (fit.line_variances, fit.variances):
        variances.noise, variances.drift[:] = 0.2, 0.03


class Review:
    """`given` holds the only taps that may be used, if the user chose the lags."""

    def __init__(
        self, sensor: Sensor, rows: Array, given: Array | None, settings: Settings
    ) -> None:
        self.sensor, self.fit, self.rows, self.given = sensor, sensor.fit, rows, given
        self.settings, fit, tape = settings, sensor.fit, sensor.tape
        measure_inputs(sensor)
        fit.mean, fit.scale = center_and_scale(tape.label[rows])
        self.ticks = tape.tick[rows]
        fit.spacing = float(np.median(np.diff(self.ticks))) if len(rows) > 1 else 1.0
        far = min(FAR * fit.scale, LARGEST)
        labels = (tape.label[rows] - fit.mean).clip(-far, far) / fit.scale
        ignorance = tape.ignorance[rows].clip(max=far) / fit.scale
        self.evidence = Evidence(self.ticks / fit.spacing, labels, ignorance**2)
        self.jumps = [tick for tick in sorted(fit.jumps[1:]) if self.ticks[0] < tick < LARGEST]
        self.jumps = self.jumps[-(LANES - 3) :]  # Two terms are left for the jumps to come.
        self.found = fit.taps[fit.n_taps - fit.n_found : fit.n_taps, :4].astype(int)
        self.offered = self._offered_taps()
        self.offered_values = search.values_of(sensor, self.offered, rows)
        self.laid_out: Any = None  # The choice that the design is for,
        self.latest: Posterior | None = None  # and its fit.

    def _offered_taps(self) -> Array:
        """Return the taps that need no evidence. If they are too many, the most promising."""
        taps, d = self.given, self.sensor.n_inputs
        if taps is None:
            taps = np.array([(i, 0, which, 0) for i in range(d) for which in range(len(FILTERS))])
            taps = taps.astype(int).reshape(-1, 4)
        if len(taps) <= MOST_SMOOTH:
            return taps
        rows = self.rows[-search.SCREENED :]
        labels, score = self.evidence.labels[-len(rows) :].clip(-LASTING, LASTING), 0.0
        table = search.values_of(self.sensor, taps, rows)
        for x, y in ((table - table.mean(axis=0), labels), (np.diff(table.T).T, np.diff(labels))):
            score += (y @ x) ** 2 / ((x * x).sum(axis=0) * (y @ y) + 1e-12)
        return taps[np.sort(np.argsort(-score, kind="stable")[:MOST_SMOOTH])]

    def _delayed_taps(self) -> Array:
        """Return the other filters at each input's dead time: that of its strongest tap."""
        first = np.sort(np.unique(self.found[:, INPUT], return_index=True)[1])
        taps = [
            (i, lag, which, 0)
            for i, lag, *_ in self.found[first].tolist()
            for which, length in enumerate(LENGTHS)
            if 0 < lag <= self.sensor.reach - length and self.given is None
        ]
        taps = [tap for tap in taps if list(tap) not in self.found.tolist()]
        return np.array(taps[:MOST_DELAYED], dtype=int).reshape(-1, 4)

    def _improve(
        self, design: Array, variances: Variances, passes: int, start: Posterior | None = None
    ) -> Posterior:
        """The design holds the steps, the taps, and then any units. `start` is its present fit."""
        factors, smooth, n_steps = self.fit.priors, self.smooth, 1 + len(self.jumps)
        fixed = np.ones(design.shape[1])
        fixed[:n_steps] = 1.0 + np.abs(self.evidence.labels).max() ** 2
        first, last = n_steps + len(smooth), n_steps + len(smooth) + len(self.found)
        fixed[first:last] = FOUND_VARIANCE
        shared, own = np.full((2, len(fixed)), ONE)
        shared[n_steps:first], shared[last:] = BY_FILTER + smooth[:, FILTER], UNITS
        own[n_steps:first] = BY_INPUT + smooth[:, INPUT]
        n_inputs = max(len(set(smooth[:, INPUT])), 1)
        used = [np.unique(members[members != ONE]) for members in (shared, own)]
        prior = fixed * factors[shared] * factors[own]
        posterior = start or self.evidence.solve(design, prior, variances)
        for _ in range(passes):
            error = self.evidence.adapt(posterior, variances)
            squares = posterior.weights**2 / prior
            for members, some, default, worth in (
                (shared, used[0], FILTER_DEFAULT * error / n_inputs, FILTER_WORTH),
                (own, used[1], 1.0, INPUT_WORTH),
            ):
                effects = factors * np.bincount(members, squares, len(factors))
                counts = np.bincount(members, posterior.determined, len(factors))
                squares *= factors[members]
                factors[some] = drawn(effects, counts, default, worth)[some]
                squares /= factors[members]
            prior = fixed * factors[shared] * factors[own]
            posterior = self.evidence.solve(design, prior, variances)
        return posterior

    def _choice(self) -> tuple[int, list[Any]]:
        return len(self.jumps), self.found.tolist()

    def _lay_out(self) -> None:
        self.smooth = np.vstack([self.offered, self._delayed_taps()])
        self.taps = np.vstack([self.smooth, self.found])
        further = search.values_of(self.sensor, self.taps[len(self.offered) :], self.rows)
        self.values = np.hstack([self.offered_values, further])
        steps = self.ticks[:, None] >= [0.0, *self.jumps]
        self.design = np.hstack([steps, search.bent(self.taps, self.values)])

    def _line(self, passes: int) -> Posterior:
        """Fit the steps and taps that are chosen now, going on from the latest fit of the same."""
        if self.laid_out != self._choice():
            self._lay_out()
            self.laid_out, self.latest = self._choice(), None
        self.latest = self._improve(self.design, self.fit.line_variances, passes, self.latest)
        return self.latest

    def _place(self, strengths: Array) -> Array:
        """Choose the taps that say where the plant is, and return the labels' values of them."""
        fit, taps, spreads = self.fit, self.taps, self.values.std(axis=0)
        by_input = np.bincount(taps[:, INPUT], strengths, self.sensor.n_inputs)
        dead_times = np.zeros(self.sensor.n_inputs)
        dead_times[self.found[::-1, INPUT]] = self.found[::-1, LAG]
        _, first, same = np.unique(taps[:, :CURVED], axis=0, return_index=True, return_inverse=True)
        scores = np.bincount(same.ravel(), strengths, len(first)) + 1e-30
        # An effect without a slope has no strength, so each input's plain reading is favored.
        present = (taps[first, FILTER] == 0) & (taps[first, LAG] == dead_times[taps[first, INPUT]])
        scores += RAW_SHARE * by_input[taps[first, INPUT]] * present
        order = np.argsort(-scores, kind="stable")[:PLACES]
        order = order[present[order] | (scores[order] > FAINT * scores.max(initial=0.0))]
        places, n, self.plain = first[order], len(order), present[order]
        fit.n_places, fit.places[:n] = n, places
        fit.nearness[:n] = scores[order] / scores[order].sum() / (spreads[places] ** 2 + 1e-6)
        self.evidence.place(self.values[:, places] * np.sqrt(fit.nearness[:n]))
        return self.values[:, places]

    def _strengths(self, posterior: Posterior) -> Array:
        taps = slice(self.design.shape[1] - len(self.taps), None)
        return np.abs(posterior.weights[taps]) * self.design[:, taps].std(axis=0)

    def _prune(self, posterior: Posterior) -> None:
        """Drop the weakest step and tap if they do not pay, and put the strongest taps first."""
        steps, costs = slice(1, 1 + len(self.jumps)), np.full(len(self.jumps), STEP_COST)
        if (step := search.weakest(posterior, steps, costs)) is not None:
            del self.jumps[step]
        found = slice(len(posterior.weights) - len(self.found), None)
        tap = search.weakest(posterior, found, search.cost(self.sensor, self.found))
        order = np.argsort(-self._strengths(posterior)[len(self.smooth) :], kind="stable")
        self.found = self.found[order[order != tap]]

    def _extend(self, posterior: Posterior) -> None:
        sensor, rows = self.sensor, self.rows
        taps = search.candidates(sensor, rows, posterior.pull, self.found, self.given)
        taps = taps[taps[:, CURVED] <= self.settings.max_units]
        columns = search.bent(taps, search.values_of(sensor, taps, rows))
        new = search.best(self.evidence, posterior, columns, search.cost(sensor, taps))
        self.found = np.vstack([self.found, taps[new]])[: min(MOST_FOUND, len(rows) // 4)]

    def _find_line(self) -> Posterior:
        self.evidence.place(np.zeros((len(self.rows), 0)))
        self._place(self._strengths(self._line(1)))
        self.latest = None  # The places have changed.
        for _ in range(ROUNDS):
            posterior, before = self._line(2), self._choice()
            self._prune(posterior)
            if len(self.rows) >= FEWEST_TO_SEARCH:
                self._extend(self._line(0))
            if self._choice() == before:
                break
        return self._line(2)

    def run(self) -> None:
        sensor, fit, evidence = self.sensor, self.fit, self.evidence
        line = self._find_line()
        n_steps, n_taps = 1 + len(self.jumps), len(self.taps)
        fit.jumps[:], fit.jumps[:n_steps] = LARGEST, [0.0, *self.jumps]
        fit.n_taps, fit.n_found, fit.taps[:n_taps, :4] = n_taps, len(self.found), self.taps
        fit.low[:n_taps], fit.high[:n_taps] = self.values.min(axis=0), self.values.max(axis=0)
        fit.line[:] = fit.line_covariance[:] = fit.regression.terms[:] = sensor.now.excess[:] = 0.0
        fit.line[:n_taps] = line.weights[n_steps:]
        fit.line_covariance[:n_taps, :n_taps] = line.covariance[n_steps:, n_steps:]
        strengths = self._strengths(line)
        in_time = fit.line_variances.drift * (LOCALITY + IN_GAINS == 0)
        steady = evidence.labels - evidence.drift(line, in_time)
        steady -= self.design[:, 1:n_steps] @ line.weights[1:n_steps]
        self._place_units(self._place(strengths), steady)

        terms = np.r_[:n_steps, sensor.first_tap + np.arange(n_taps), LANES : LANES + fit.n_units]
        regression = fit.regression
        design = np.empty((len(self.rows), len(regression.terms)))
        loops.tabulate_terms(sensor, self.values, self.ticks, design)
        posterior = self._improve(design[:, terms], fit.variances, PASSES)
        regression.weights[:] = regression.covariance[:] = regression.variances[:] = 0.0
        regression.weights[0, terms] = posterior.weights
        regression.covariance[np.ix_(terms, terms)] = posterior.covariance
        regression.variances[terms] = np.diag(posterior.covariance)
        self._measure_influence(strengths)
        sensor.tape.doubt[self.rows] = evidence.errors**2 / evidence.expected
        expected = fit.mean + fit.scale * (evidence.labels - evidence.errors)
        sensor.tape.expected[self.rows] = expected.clip(-LARGEST, LARGEST)
        recent = (part[-RECENT:] for part in (self.rows, evidence.labels, evidence.extra_noise))
        loops.restart_drift(sensor, *recent)
        wild = sensor.tape.doubt[self.rows[-1]] > FREEDOM
        sensor.drift.wild = evidence.errors[-1] if wild else 0.0

    def _place_units(self, places: Array, labels: Array) -> None:
        """Networks try all places, and the plain readings alone. The better one gives the units."""
        fit, evidence, n = self.fit, self.evidence, places.shape[1]
        fit.n_units, fit.sharpness[:] = 0, 0.0
        if len(labels) < FEWEST_FOR_UNITS or not (self.settings.max_units and n):
            return
        weights, trials = evidence.expected.min() / (evidence.expected + evidence.extra_noise), []
        choices: set[Any] = {tuple(range(n)), tuple(np.flatnonzero(self.plain))}
        for inputs in choices - {()}:
            network = Network(self.settings, len(inputs))
            errors = network.run(places[:, inputs], labels[:, None], weights)[:, 0, 0] - labels
            trials.append((np.abs(weights * errors)[len(labels) // 2 :].sum(), inputs, network))
        _, inputs, network = min(trials, key=lambda trial: trial[:2])
        centers, widths = unit_geometry(network.net)
        fit.n_units = m = len(centers)
        fit.centers[inputs, :m], fit.sharpness[inputs, :m] = centers.T, widths.T.clip(1 / FAR) ** -2
        unexplained = fit.line_variances.noise + fit.line_variances.drift.sum()
        fit.priors[UNITS] = np.clip(max(fit.priors[UNITS], 0.1 * unexplained), LEAST, MOST)

    def _measure_influence(self, strengths: Array) -> None:
        """An input's influence is how far the estimate moves if it takes another label's values."""
        values, ticks, inputs = self.values[-TRIED:], self.ticks[-TRIED:], self.taps[:, INPUT]
        others = self.values[np.linspace(0, len(self.values) - 1, len(values)).astype(int)]
        others = np.roll(others, len(others) // 2, axis=0)
        moves = swapped(self.sensor, values, others, ticks)
        effects, strengths = np.sqrt(0.5 * (moves**2).mean(axis=0)), strengths + 1e-30
        shares = strengths / np.bincount(inputs, strengths)[inputs]
        self.fit.influence[: len(inputs)] = effects[inputs] * shares
