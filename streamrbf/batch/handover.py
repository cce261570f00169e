"""Leaving a fitted network as if it had learned its history online."""

from __future__ import annotations

import numpy as np

from streamrbf.batch.design import n_terms, outputs
from streamrbf.batch.history import History, fill_memory
from streamrbf.batch.weights import completed
from streamrbf.core.centers import HEAVIEST_CENTER
from streamrbf.core.family.fitting import ADOPT, observe_memory, solve_by_evidence
from streamrbf.core.monitor import WARM_UP
from streamrbf.core.state import Samples
from streamrbf.core.step import LONGEST_GAP, REFIT_GROWTH
from streamrbf.network import Network

OBSERVED = 500  # The latest rows, whose errors start the intervals.
FITTED_MASS = 10 * HEAVIEST_CENTER  # LMS cannot keep up if k-means moves fitted centers briskly.
EXACT = 1e-12  # With a lower level, rounding would decide which rows look wild.


def hand_over(
    network: Network, history: History, samples: Samples, random: np.random.Generator
) -> None:
    net, n, n_outputs = network.net, len(samples.weight), network.n_outputs
    weights, monitor = net.model.weights.copy(), net.monitor
    squares = (samples.targets[:, :n_outputs] - outputs(network, samples.inputs)) ** 2
    mass = samples.weight @ ~np.isnan(squares)
    # A fit's own error understates the next by about this much, and says nothing if it is exact.
    freedom = np.maximum((~np.isnan(squares)).sum(axis=0) - n_terms(network), 0)
    level = (samples.weight @ np.nan_to_num(squares)) / np.maximum(mass, 1e-300)
    level = np.where(freedom > 0, level * (1 + n_terms(network) / np.maximum(freedom, 1)), 1.0)

    # Adopting a fit gives RLS its covariance, and both solvers their cautious line.
    rls, full, n_units = (
        network.settings.solver == "rls",
        completed(network, samples),
        net.draft.n_units,
    )
    net.draft.born[:] = net.seen
    net.draft.n_units = n_units if rls else 0
    solve_by_evidence(net, full, full.weight.sum(), ADOPT)
    net.model.weights[:], net.draft.n_units, net.model.layer.n_units = weights, n_units, n_units
    net.model.layer.mass[:] = FITTED_MASS
    net.fitted, net.grown_at, net.earned = n, net.seen, network.settings.max_units
    net.pinned = "fixed" in (network.settings.centers, network.settings.widths)
    # A refit before enough errors have been seen would make LMS drop its units.
    net.refit_in = max(min(REFIT_GROWTH * n, LONGEST_GAP), 1 if rls else 4 * WARM_UP)

    fill_memory(network, history, random)
    monitor.level[:n_outputs] = monitor.recent[:n_outputs] = np.maximum(level, EXACT)
    monitor.count = int(freedom.max())
    observe_memory(net, net.memory.filled - min(net.memory.filled, OBSERVED, monitor.count))
    monitor.level[:n_outputs] = np.maximum(monitor.level[:n_outputs], EXACT)
