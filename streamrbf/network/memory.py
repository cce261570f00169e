"""The remembered samples: a ring, in which the most unusual rows are passed over.

Keeping rows of high leverage is the idea of Drineas, Mahoney and Muthukrishnan (2006), Sampling
algorithms for l2 regression.
"""

import math

from streamrbf.jit.compiler import allocating, inlined
from streamrbf.jit.linalg import copy, fill, uniform, zero_row, zeros
from streamrbf.network.forward import pass_forward
from streamrbf.network.neighbors import link
from streamrbf.network.reading import input_value, whiten
from streamrbf.network.runs import is_sorted, quota
from streamrbf.network.state import LARGEST, NEIGHBORS, Net, Samples
from streamrbf.signals.doubt import UNLIKELY

SPARED_SHARE = 0.25


@inlined
def remember(net: Net, trust: float) -> None:
    memory, rows = net.memory, net.rules.memory
    row = memory.cursor if memory.cursor < rows else 0
    for _ in range(rows):
        if memory.spared[row] == 0.0:
            break
        row = row + 1 if row + 1 < rows else 0
    memory.cursor, memory.filled = row + 1, max(memory.filled, row + 1)
    copy(net.inputs, memory.inputs[row])
    for i in range(0 if net.now.plain else net.n_inputs):
        memory.inputs[row, i] = input_value(net, i)
    for output in range(net.n_outputs):
        memory.targets[output, row] = net.targets[output] if net.now.known[output] else math.nan
        memory.offsets[output, row] = net.model.offset[output]
    memory.weight[row], memory.trust[row] = net.weight, trust
    memory.born[row], memory.regime[row] = float(net.seen), float(net.model.regime)
    if len(memory.earlier):
        link(net, row, trust)


@inlined
def share_left(net: Net, row: int) -> float:
    """Return what forgetting has left of a row's weight, or 0 if it is from another regime."""
    if net.memory.regime[row] != net.model.regime:
        return 0.0
    if net.rules.forgetting == 1.0:
        return 1.0
    share = net.rules.forgetting ** max(net.seen - net.memory.born[row], 0.0)
    return share if share > UNLIKELY else 0.0


@inlined
def target_now(net: Net, output: int, row: int) -> float:
    """Return a remembered target, moved by the jumps since."""
    jumps = net.model.offset[output] - net.memory.offsets[output, row]
    target = net.memory.targets[output, row] + jumps
    return target if abs(target) <= LARGEST else math.nan


@inlined
def _row(net: Net, turn: int) -> int:
    """Count the rows from the oldest."""
    row = net.memory.cursor + turn
    return row if row < net.memory.filled else (row - net.memory.filled) % net.memory.filled


@allocating
def recollect(net: Net) -> Samples:
    """Copy out the rows of the present regime."""
    memory, n = net.memory, 0
    inputs, targets = zeros(memory.filled, net.n_inputs), zeros(memory.filled, net.n_outputs)
    weight, trust, age = zero_row(memory.filled), zero_row(memory.filled), zero_row(memory.filled)
    for turn in range(memory.filled):
        row = _row(net, turn)
        if share_left(net, row):
            copy(memory.inputs[row], inputs[n])
            for output in range(net.n_outputs):
                targets[n, output] = target_now(net, output, row)
            weight[n], trust[n] = share_left(net, row) * memory.weight[row], memory.trust[row]
            age[n], n = net.seen - memory.born[row], n + 1
    return Samples(inputs[:n], targets[:n], weight[:n], trust[:n], age[:n])


@allocating
def spare_unusual(net: Net, samples: Samples) -> None:
    """After a refit, note each row's trust, and keep rows of high leverage or of a rare class.

    A long stay at one operating point then cannot flush out the rest. Chance lets them turn over.
    """
    memory, n, d = net.memory, 0, net.n_inputs
    score, means = zero_row(memory.filled), net.model.targets.mean
    crowded = memory.filled + 1.2 * net.refit_in >= net.rules.memory  # By the next refit.
    fill(memory.latest, 0.0)
    for turn in range(memory.filled):
        row = _row(net, turn)
        if share_left(net, row):
            copy(samples.inputs[n], net.now.z)
            if crowded:
                whiten(net)
            memory.trust[row], rarity = samples.trust[n], net.now.mahalanobis if crowded else 0.0
            if len(memory.earlier) and net.blend.shares[NEIGHBORS] > 0.0:
                pass_forward(net)
                for output in range(net.n_outputs):
                    net.now.error[output] = samples.targets[n, output] - net.now.output[output]
                link(net, row, samples.trust[n])
            for output in range(net.n_outputs if net.rules.classes else 0):
                if memory.targets[output, row] == 1.0:
                    rarity = (rarity + d + 1.0) / max(means[output], UNLIKELY) ** 2
            score[row], n = rarity * uniform(row, net.seen) * samples.trust[n], n + 1
    low, high = 1e-9, 1e18
    for _ in range(12):  # Bisect for the score that the spared share exceeds.
        middle, above = math.sqrt(low * high), 0
        for row in range(memory.filled):
            above += score[row] > middle
        low, high = (middle, high) if above > SPARED_SHARE * n else (low, middle)
    shelf = net.change.shelf
    for row in range(memory.filled):
        if not shelf.held or memory.regime[row] != shelf.model.regime or share_left(net, row):
            memory.spared[row] = 1.0 if score[row] > high else 0.0
    for label in range(net.n_outputs if is_sorted(net) else 0):
        room = 0.0 if label == net.runs.label else quota(net)
        for row in range(memory.filled):
            if memory.targets[label, row] == 1.0:
                memory.spared[row], room = 1.0 if room >= 1.0 else 0.0, room - 1.0
