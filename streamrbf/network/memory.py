"""The remembered samples: a ring, in which the most unusual rows are passed over."""

from __future__ import annotations

import math

from streamrbf.jit.compiler import allocating, inlined
from streamrbf.jit.linalg import combine, copy, dot, uniform, zero_row, zeros
from streamrbf.network.scaling import unscaled
from streamrbf.network.state import CONFIRMED, ON_TRIAL, Net, Samples

SPARED_SHARE = 0.25
FAINTEST = 1e-6  # Forgetting drops a row at this share of its weight.


@inlined
def remember(net: Net, weight: float, status: int, ordinary: bool) -> None:
    memory, rows, now = net.memory, net.rules.memory, net.now
    row = memory.cursor if memory.cursor < rows else 0
    for _ in range(rows):
        if memory.spared[row] == 0.0:
            break
        row = row + 1 if row + 1 < rows else 0
    memory.cursor, memory.filled = row + 1, max(memory.filled, row + 1)
    stored, scaling = memory.inputs[row], net.model.inputs
    copy(net.inputs, stored)
    if not ordinary:
        for i in range(net.n_inputs):
            if now.unknown[i]:
                guessable = scaling.scale[i] > 0.0
                stored[i] = unscaled(scaling, i, now.z[i]) if guessable else math.nan
            elif not abs(stored[i]) < 1e308:
                stored[i] = 0.0  # An absent one-hot key.
    for output in range(net.n_outputs):
        memory.targets[output, row] = net.targets[output] if now.known[output] else math.nan
    memory.weight[row], memory.born[row], memory.status[row] = weight, net.seen, status
    memory.regime[row] = net.model.regime


@inlined
def _faded(net: Net, row: int) -> float:
    """Return the share of its weight that a row has left; 0 if it is from another regime."""
    if net.memory.regime[row] != net.model.regime:
        return 0.0
    if net.rules.forgetting == 1.0:
        return 1.0
    share = net.rules.forgetting ** max(net.seen - net.memory.born[row], 0.0)
    return share if share > FAINTEST else 0.0


@allocating
def recollect(net: Net) -> Samples:
    """Copy out the rows of the present regime."""
    memory, n = net.memory, 0
    inputs, targets = zeros(memory.filled, net.n_inputs), zeros(memory.filled, net.n_outputs)
    weight, status = zero_row(memory.filled), zero_row(memory.filled)
    for row in range(memory.filled):
        share = _faded(net, row)
        if share > 0.0:
            copy(memory.inputs[row], inputs[n])
            for output in range(net.n_outputs):
                targets[n, output] = memory.targets[output, row]
            weight[n], status[n] = share * memory.weight[row], memory.status[row]
            if memory.born[row] > net.change.onset > 0:
                status[n] = ON_TRIAL
            n += 1
    return Samples(inputs[:n], targets[:n], weight[:n], status[:n])


@allocating
def spare_unusual(net: Net, samples: Samples) -> None:
    """After a refit, keep rows of high leverage from being overwritten.

    A long stay at one operating point then cannot flush out the rest. Chance lets them turn over.
    """
    memory, n, d = net.memory, 0, net.n_inputs
    score, whitened = zero_row(memory.filled), zero_row(d)
    for row in range(memory.filled):
        if _faded(net, row):
            combine(samples.inputs[n], net.precision, d, d, whitened)
            score[row] = dot(samples.inputs[n], whitened, d) * uniform(row, net.seen)
            lightened = samples.weight[n] < 0.5 * memory.weight[row] / net.mean_weight
            if lightened and samples.status[n] != CONFIRMED:
                score[row] = 0.0
            n += 1
    low, high = 1e-9, 1e9
    for _ in range(10):  # Bisect for the score that the spared share exceeds.
        middle, above = math.sqrt(low * high), 0
        for row in range(memory.filled):
            above += score[row] > middle
        low, high = (middle, high) if above > SPARED_SHARE * n else (low, middle)
    shelved = net.change.shelf.regime if net.change.shelved else -1
    for row in range(memory.filled):
        if memory.regime[row] != shelved:
            memory.spared[row] = 1.0 if score[row] > high else 0.0
