"""Leaving a fitted network as if it had learned its history online."""

import numpy as np

from streamrbf.batch.design import n_terms, outputs
from streamrbf.batch.history import History, fill_memory, scaled_samples
from streamrbf.batch.kernels import ADOPT, observe_memory, solve_by_evidence, spare_rows
from streamrbf.batch.weights import completed
from streamrbf.network.centers import HEAVIEST_CENTER
from streamrbf.network.model import Network, take_up_function
from streamrbf.network.review import LONGEST_GAP, REFIT_GROWTH
from streamrbf.network.spread import WARM_UP
from streamrbf.network.state import LAST_ERROR, Samples

OBSERVED = 500  # The latest rows, whose errors start the intervals.
FITTED_MASS = 10 * HEAVIEST_CENTER  # LMS cannot keep up if k-means moves fitted centers briskly.
EXACT = 1e-12  # With a lower level, rounding would decide which rows look wild.


def hand_over(
    network: Network, history: History, samples: Samples, random: np.random.Generator
) -> None:
    fill_memory(network, history, samples.trust, random)
    network.net.pinned = "fixed" in (network.settings.centers, network.settings.widths)
    _settle(network, samples)


def rebuild(network: Network) -> None:
    """Derive a loaded network's working state from its units, weights and remembered rows."""
    net, memory = network.net, network.net.memory
    take_up_function(net)
    net.model.layer.mass[:], net.model.layer.born[:] = HEAVIEST_CENTER, net.seen
    memory.cursor = memory.filled if memory.filled < net.rules.memory else int(memory.born.argmin())
    net.change.regimes = int(memory.regime.max().clip(0, 1e15))
    rows = np.flatnonzero(memory.regime[: memory.filled] == net.model.regime)
    if len(rows):
        inputs, targets = memory.inputs[rows, : network.n_inputs], memory.targets[:, rows].T
        targets = targets + net.model.offset[: network.n_outputs] - memory.offsets[:, rows].T
        known, age, dense = ~np.isnan(targets), net.seen - memory.born[rows], net.dense.copy()
        history = History(inputs, targets, memory.weight[rows], age, known)
        samples = scaled_samples(network, history, memory.trust[rows])
        net.dense[:] = dense
        if known.any():
            shares = net.blend.shares.copy()
            _settle(network, samples)
            net.blend.shares[:] = net.blend.prior[:] = shares
            net.blend.prior[LAST_ERROR:] = net.blend.gram[:] = net.blend.cross[:] = 0.0


def _settle(network: Network, samples: Samples) -> None:
    net, n, n_outputs = network.net, len(samples.weight), network.n_outputs
    weights, spread, levels = net.model.weights.copy(), net.spread, net.model.level[:n_outputs]
    squares = (samples.targets[:, :n_outputs] - outputs(network, samples.inputs)) ** 2
    mass = samples.weight @ ~np.isnan(squares)
    # A fit's own error understates the next by about this much, and says nothing if it is exact.
    freedom = np.maximum((~np.isnan(squares)).sum(axis=0) - n_terms(network), 0)
    level = (samples.weight @ np.nan_to_num(squares)) / np.maximum(mass, 1e-300)
    level = np.where(freedom > 0, level * (1 + n_terms(network) / np.maximum(freedom, 1)), 1.0)

    # Adopting a fit gives RLS its covariance.
    rls, full = network.settings.solver == "rls", completed(network, samples)
    n_units = net.draft.n_units
    net.draft.born[:] = net.seen
    net.draft.n_units = n_units if rls else 0
    solve_by_evidence(net, full, full.weight.sum(), ADOPT)
    net.model.weights[:], net.draft.n_units, net.model.layer.n_units = weights, n_units, n_units
    net.model.layer.mass[:] = FITTED_MASS
    net.fitted, net.grown_at, net.runs.mixed = n, net.seen, 1
    # A refit before enough errors have been seen would make LMS drop its units.
    net.refit_in = max(min(REFIT_GROWTH * n, LONGEST_GAP), 1 if rls else 4 * WARM_UP)

    levels[:] = spread.recent[:n_outputs] = np.maximum(level, EXACT)
    spread.count = int(freedom.max())
    spare_rows(net)
    observe_memory(net, net.memory.filled - min(net.memory.filled, OBSERVED, spread.count))
    levels[:] = np.maximum(levels, EXACT)
