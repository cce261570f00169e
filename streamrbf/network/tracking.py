"""Following drift: weights with short memories, blended with the network by their recent loss.

Arenas-García, Figueiras-Vidal and Sayed (2006), Mean-square performance of a convex combination of
two adaptive filters. For classes the blend is a softmax, and its loss the log loss.
"""

import math

from streamrbf.jit.compiler import inlined, kernel
from streamrbf.jit.linalg import clip, dot, fill, is_picked
from streamrbf.jit.vector import Array, block, blocks, positions, splat, where
from streamrbf.network.neighbors import consult_neighbors
from streamrbf.network.reading import unscaled
from streamrbf.network.spread import departure, n_terms
from streamrbf.network.state import FAST, LAST_ERROR, LINE, LMS, LOG_OUTPUT, NEIGHBORS, OUTPUT, Net
from streamrbf.signals.blending import add_outcome, fade_blend, mixed, reweigh
from streamrbf.signals.doubt import FREEDOM

LEAST_CHANCE = 0.01  # Under the logarithm.
STEEPEST = 20.0  # The largest share, for classes.
LINE_STEP = 0.1
FAST_STEP, FAST_LEAK = 0.3, 0.002
BLEND_FADING = 0.003  # A third of it for classes, whose labels say less.


@inlined
def _on_line(net: Net, weights: Array) -> float:
    return dot(weights, net.now.z, net.n_inputs) + weights[net.n_inputs]


@inlined
def consult(net: Net) -> None:
    """Fill in each output's experts. For a quantity, each is a correction to the network."""
    now, tracking = net.now, net.tracking
    for output in range(net.n_outputs):
        row = now.experts[output]
        row[block(0)] = splat(0.0)
        if len(tracking.line):
            row[LAST_ERROR] = tracking.last_error[output]
            row[LINE] = _on_line(net, tracking.line[output]) - now.output[output]
        if len(tracking.fast):
            row[FAST] = dot(tracking.fast[output], now.terms, n_terms(net))
    # A search that has not paid is only tried now and then.
    if len(tracking.fast) and (net.blend.shares[NEIGHBORS] > 0.0 or is_picked(net.seen, 0.125)):
        consult_neighbors(net)
    for output in range(net.n_outputs if net.rules.classes else 0):
        row, chance = now.experts[output], unscaled(net.model.targets, output, now.output[output])
        row[block(0)] *= net.model.targets.scale[output]
        row[OUTPUT] = 0.5 + clip(chance - 0.5, 0.75)
        row[LOG_OUTPUT] = math.log(min(max(chance, LEAST_CHANCE), 1e6))
        row[LINE] = _on_line(net, tracking.line[output]) if len(tracking.line) else 0.0


@kernel
def softmax(scores: Array, n: int) -> None:
    highest, total = -math.inf, 0.0
    for k in range(n):
        highest = max(highest, scores[k])
    for k in range(n):
        scores[k] = math.exp(scores[k] - highest)
        total += scores[k]
    for k in range(n):
        scores[k] /= total


@kernel
def weigh_classes(net: Net, experts: Array, out: Array) -> None:
    for k in range(net.n_outputs):
        out[k] = mixed(net.blend, experts[k, block(0)])
    softmax(out, net.n_outputs)


@inlined
def _is_due(net: Net) -> bool:
    """Whether to solve for the shares, which change slowly once they have settled."""
    return net.rules.solver == LMS or net.fitted < 1.0 / BLEND_FADING or net.spread.count % 4 == 0


@kernel
def judge_classes(net: Net, experts: Array, weight: float) -> None:
    """Take a step of reweighted least squares on the log loss of what the experts said."""
    blend, chances, k = net.blend, net.now.blended, block(0)
    weigh_classes(net, experts, chances)
    mean, row = splat(0.0), net.now.row[0]
    for c in range(net.n_outputs):
        mean += chances[c] * experts[c, k]
    fade_blend(blend, 1.0 - BLEND_FADING / 3.0)
    for c in range(net.n_outputs):
        row[k] = experts[c, k] - mean
        outcome = chances[c] * mixed(blend, row[k]) + net.targets[c] - chances[c]
        add_outcome(blend, row, weight * chances[c], weight * outcome)
    if _is_due(net):
        reweigh(blend, 1.0, 0.0, net.lowest_shares, STEEPEST)


@inlined
def judge_experts(net: Net, output: int, experts: Array, error: float, weight: float) -> None:
    """Regress the network's error on the corrections, each sample in its own error's units."""
    k = block(0)
    size = max(net.spread.recent[output], departure(net, output)) + 1e-30
    size += (error**2 + dot(experts, experts, 1)) / FREEDOM
    if output == 0:
        fade_blend(net.blend, 1.0 - BLEND_FADING)
    net.now.row[0, k] = where(positions(k) >= float(LAST_ERROR), experts[k], 0.0)
    add_outcome(net.blend, net.now.row[0], weight / size, weight / size * error)
    if output == net.n_outputs - 1 and _is_due(net):
        reweigh(net.blend, 5.0, 1.0, net.lowest_shares, 1.0)


@inlined
def track_line(net: Net, weight: float) -> None:
    """Learn the line by whitened LMS, on the squared error or, for classes, the log loss."""
    now, tracking, chances, d = net.now, net.tracking, net.now.other, net.n_inputs
    energy = now.mahalanobis + 1.0 + 0.5 * d
    rate = LINE_STEP * max(1.0, 20.0 * energy / (2.0 * energy + net.spread.count))  # From 1.
    if net.rules.classes:
        for c in range(net.n_outputs):
            chances[c] = now.experts[c, LINE]
        softmax(chances, net.n_outputs)
    for output in range(net.n_outputs):
        if now.known[output]:
            error = now.error[output] - now.experts[output, LINE]
            if net.rules.classes:
                # Half the error is the blend's, so the line leaves alone what the units explain.
                error = 4.0 * (
                    net.targets[output] - 0.5 * (chances[output] + net.prediction[output])
                )
            line, step = tracking.line[output], weight * rate * error / energy
            for k in blocks(d):
                line[k] += step * now.whitened[k]
            line[d] += step - (FAST_LEAK * line[d] if net.rules.classes else 0.0)
            tracking.last_error[output] = math.sqrt(weight) * now.error[output]


@inlined
def track_terms(net: Net, weight: float) -> None:
    """v += g P φ (e - v · φ) / (1 + g φᵀPφ): RLS with a g times shorter memory, at LMS's cost."""
    now, fast, n = net.now, net.tracking.fast, n_terms(net)
    gain = weight * FAST_STEP * net.fitted / n
    for output in range(net.n_outputs):
        left = now.known[output] * (now.error[output] - dot(fast[output], now.terms, n))
        step = gain / (1.0 + gain * now.leverage) * left
        for k in blocks(n):
            fast[output, k] = (1.0 - FAST_LEAK) * fast[output, k] + step * now.direction[k]


@kernel
def forget_corrections(net: Net) -> None:
    tracking = net.tracking
    for output in range(len(tracking.line)):
        for k in blocks(net.n_inputs + 1):
            tracking.line[output, k] = splat(0.0)
        for i in range(0 if net.rules.classes else net.n_inputs):
            tracking.line[output, i] = net.spread.line[output, i]
    for output in range(len(tracking.fast)):
        fill(tracking.fast[output], 0.0)
    fill(tracking.last_error, 0.0)
