"""Choosing what simulates a plant: the network fitted to free runs, or a linear model."""

import dataclasses

import numpy as np
from scipy import linalg, signal

from streamrbf.jit.vector import Array
from streamrbf.network.model import Network
from streamrbf.network.settings import SMALLEST_MEMORY, Settings
from streamrbf.network.state import Model
from streamrbf.process.plant.disturbance import Residuals, Whitener, stable, starts_of, tamed
from streamrbf.process.plant.free_run import CHANGE
from streamrbf.process.plant.identification import Line, identify, lag_polynomial, lags_by_column
from streamrbf.process.plant.log import Log
from streamrbf.process.plant.refinement import LONG_RUN, Runs, pieces, refine
from streamrbf.process.plant.simulator import Simulator

WIDTH = 2.0  # Free runs stray from the rows seen, where wide units carry on more smoothly.
JUDGED_THETA = 0.95  # Errors slower than this are put down to disturbances.
PENALTY = 4.0  # For each parameter, on n log(squared error).
CLEAR_WIN = 0.4  # A fall in log(squared error) that no number of parameters explains away.
MARGIN = 0.05  # By which a network must beat a line, whose gains are far surer.
WANDERS = 0.3
FORESIGHT = 2.0  # The weight of a loss one step ahead, against a win in free runs.


def bare_simulator(wiring: Array, outputs: int, max_units: int) -> Simulator:
    settings = Settings(max_units=max_units, memory=SMALLEST_MEMORY, tracking=False)
    return Simulator(Network(settings, len(wiring), outputs).net, wiring)


def _linear(lines: list[Line], mean: Array, scale: Array, snapshot: Model) -> Simulator:
    wires, n = sorted({wire for line in lines for wire in line.wires}), len(lines)
    simulator = bare_simulator(np.array(wires, dtype=np.int64).reshape(-1, 2), n, 0)
    model, columns, d = simulator.net.model, simulator.wiring[:, 0], len(wires)
    model.targets.block[:] = snapshot.targets.block
    for scales, which in ((model.inputs, columns), (model.targets, np.arange(n))):
        scales.mean[: len(which)], scales.scale[: len(which)] = mean[which], scale[which]
        scales.inverse[: len(which)] = 1.0 / np.where(scale > 0.0, scale, np.inf)[which]
    roots = []
    for output, line in enumerate(lines):
        terms = [*map(wires.index, line.wires), d]
        model.weights[output, terms] = line.weights
        values, vectors = np.linalg.eigh(line.covariance)
        roots.append(np.eye(d + 1)[:, terms] @ (vectors * np.sqrt(np.abs(values))))
    root = linalg.block_diag(*roots, np.zeros((d, 0)))
    return dataclasses.replace(simulator, root=root, freedom=root.shape[1])


def _one_step(simulator: Simulator, log: Log) -> list[tuple[Array, Array, Array]]:
    """Return each output's mean lag polynomial, its errors one step ahead, and their starts."""
    rows = log.rows(simulator.depth)
    errors, slopes = simulator.residuals(log.table, rows)
    slopes = slopes.sum(axis=0) / max(len(rows), 1)
    lags = [lag_polynomial(simulator.wiring, row, i) for i, row in enumerate(slopes)]
    return [(lag, column, starts_of(rows)) for lag, column in zip(lags, errors.T, strict=True)]


def _errors(simulator: Simulator, log: Log, spans: list[range]) -> Array:
    """Return the errors of free runs, less their slow part and what a noisy start causes."""
    runs = Runs(simulator, log, spans)
    errors = runs.errors() / np.where(runs.inverse > 0, runs.inverse, 1.0)
    for (lag, *_), column in zip(_one_step(simulator, log), errors.T, strict=True):
        whitener = Whitener(stable(lag), JUDGED_THETA)
        column[:] = whitener(signal.lfilter(whitener.lag, [1.0], column), runs.starts)
    return errors * np.sqrt(runs.weight)


def _gain(simpler: Simulator, rival: Simulator, log: Log) -> float:
    """Return how far the rival's log squared error is lower than its parameters account for."""
    spans = pieces(log.stretches(max(simpler.depth, rival.depth)), LONG_RUN)
    errors = np.array([tamed(_errors(simulator, log, spans)) for simulator in (simpler, rival)])
    errors /= np.abs(errors).max(axis=(0, 1)) + 1e-300
    squares = (errors**2).sum(axis=1) + 1e-24
    r = ((errors[1, 1:] * errors[1, :-1]).sum(axis=0) / squares[1]).clip(0.0, 0.995)
    free_errors = errors.shape[1] * np.sum((1.0 - r) / (1.0 + r))
    chance = min(PENALTY * (rival.freedom - simpler.freedom) / free_errors, CLEAR_WIN)
    return float(np.log(squares[0] / squares[1]).mean() - chance)


def _unforeseen(simulator: Simulator, log: Log) -> float:
    """Return the mean log squared error that no model of the disturbance foresees."""
    logs = []
    for lag, errors, starts in _one_step(simulator, log):
        errors = errors / (unit := np.abs(errors).max() or 1.0)
        white = tamed(Whitener.fitted(lag, errors, starts)(errors, starts))
        logs.append(2.0 * np.log(unit) + np.log(np.mean(white**2) + 1e-24))
    return float(np.mean(logs))


def _by_changes(wiring: Array, max_units: int, log: Log) -> Simulator:
    """Train a network that sees how fast the outputs move. Of a plant that is sampled quickly, the
    lags themselves are too alike for radial units to tell that."""
    outputs = log.n_outputs
    simulator = dataclasses.replace(bare_simulator(wiring, outputs, max_units), by_changes=True)
    rows = log.rows(simulator.depth)
    lagged = log.lagged(rows, wiring)
    settings = Settings(max_units=max_units, width=WIDTH, tracking=False)
    network = Network(settings, len(wiring), outputs)
    changes = np.where(simulator.taps[CHANGE], np.roll(lagged, 1, axis=1), 0.0)
    network.run(lagged - changes, log.measured[rows], log.weight[rows])
    simulator.net.model.block[:] = network.net.model.block
    return simulator


def _network(
    snapshot: Model, wiring: Array, max_units: int, log: Log, integrates: Array
) -> Simulator:
    """Fit free runs. If most of their error wanders slowly, fit only the quicker part.

    An integrator's error wanders of itself, which is no sign of a disturbance.
    """

    def refined(start: Model, by_changes: bool, theta: float = 1.0) -> Simulator:
        simulator = bare_simulator(wiring, len(integrates), max_units)
        simulator.net.model.block[:] = start.block
        return refine(dataclasses.replace(simulator, by_changes=by_changes), log, theta)

    start, best = snapshot, refined(snapshot, False)
    if best.root is None:
        return best
    if max_units and dataclasses.replace(best, by_changes=True).taps[CHANGE].any():
        other = _by_changes(wiring, max_units, log).net.model
        if _gain(best, rival := refined(other, True), log) > 0.0:
            start, best = other, rival
    whole, quick = (
        (tamed(Runs(best, log, log.stretches(best.depth), theta).errors()) ** 2).sum(axis=0)
        for theta in (1.0, JUDGED_THETA)
    )
    if ((quick < WANDERS * whole) & ~integrates).any():
        rival = refined(start, best.by_changes, JUDGED_THETA)
        return rival if _gain(best, rival, log) > 0.0 else best
    return best


def fitted_simulator(snapshot: Model, wiring: Array, max_units: int, log: Log) -> Simulator:
    lines: list[Line] = []
    if len(log.table):
        scaled, mean, scale = log.standardized()
        lines = identify(scaled, lags_by_column(wiring, log.table.shape[1]))
    integrates = np.array([line.integrates for line in lines] or [False] * log.n_outputs)
    best = _network(snapshot, wiring, max_units, log, integrates)
    if lines:
        linear = _linear(lines, mean, scale, snapshot)
        # Free runs may favor a network that has taken disturbances for the inputs' effect, most of
        # all under feedback. It then foresees less one step ahead.
        loss = max(_unforeseen(best, log) - _unforeseen(linear, log), 0.0)
        best = best if _gain(linear, best, log) - FORESIGHT * loss > MARGIN else linear
    noises = [Residuals(*parts) for parts in _one_step(best, log)]
    return dataclasses.replace(best, integrates=integrates, noises=noises)
