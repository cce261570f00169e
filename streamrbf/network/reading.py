"""From raw inputs to scaled ones, with guesses for those that are missing or suspect.

An input is suspect if it is far, or if it is odd beside the others and was wrong when it last was.
A guess is the conditional mean under a normal law: Little and Rubin (2002), Statistical analysis
with missing data.
"""

import math

from streamrbf.jit.compiler import inlined, kernel
from streamrbf.jit.linalg import clip, combine, combine_symmetric, copy, dot, fill
from streamrbf.jit.vector import Array, blocks, every, maximum, minimum, splat, total, where
from streamrbf.network.state import ABSENT, KNOWN, LARGEST, MISSING, SUSPECT, Net
from streamrbf.signals.doubt import FREEDOM, LASTING, Scales, is_far, outside

FARTHEST = 1e9  # In standard deviations. Keeps squares and their sums finite.
MANY_INPUTS = 64


@inlined
def scaled(scales: Scales, column: int, value: float) -> float:
    return clip((value - scales.mean[column]) * scales.inverse[column], FARTHEST)


@inlined
def unscaled(scales: Scales, column: int, z: float) -> float:
    return clip(scales.mean[column] + z * scales.scale[column], LARGEST)


@inlined
def input_value(net: Net, column: int) -> float:
    """Return the sample's value, or NaN. An absent key is 0 in a column that is only ever 1."""
    value, scales = net.inputs[column], net.model.inputs
    if abs(value) <= LARGEST:
        return value
    sparse = net.dense[column] == 0.0 and scales.low[column] <= scales.high[column]
    return 0.0 if value == ABSENT and sparse else math.nan


@inlined
def whiten(net: Net) -> None:
    now, n = net.now, net.n_inputs
    if n > MANY_INPUTS:
        combine_symmetric(now.z, net.precision, n, now.whitened)
    else:
        combine(now.z, net.precision, n, n, now.whitened)
    now.mahalanobis = dot(now.z, now.whitened, n)
    if now.mahalanobis < 0.0:  # Rounding has spoiled Λ this way, and a step along it would diverge.
        fill(now.whitened, 0.0)
        now.mahalanobis = 0.0


@inlined
def read_inputs(net: Net, asked: bool) -> None:
    """Scale the sample's inputs into z. A row that is `asked` may have walked out of range."""
    scale_inputs(net, asked, True)


@inlined
def scale_inputs(net: Net, asked: bool, whitening: bool) -> None:
    """Without `whitening`, which costs the square of the inputs, a plain row is never odd."""
    scales, now, raw = net.model.inputs, net.now, net.inputs
    plain, novelty = True, splat(0.0)
    for k in blocks(net.n_inputs):
        now.z[k] = z = (raw[k] - scales.mean[k]) * scales.inverse[k]
        beyond = maximum(maximum(scales.low[k] - raw[k], raw[k] - scales.high[k]), 0.0)
        plain &= every(
            (beyond <= scales.reach[k]) & (abs(z) <= FARTHEST) & (abs(raw[k]) <= LARGEST)
        )
        beyond = beyond * scales.inverse[k]
        novelty += beyond * beyond
    now.n_unknown = now.n_suspects = now.mended = 0
    now.novelty = total(novelty)
    if plain and whitening:
        whiten(net)
        for k in blocks(net.n_inputs if now.mahalanobis > FREEDOM else 0):
            plain &= every(
                net.unreliable[k] * now.whitened[k] * now.whitened[k] <= FREEDOM * net.diagonal[k]
            )
    now.plain = int(plain)
    if not plain:
        find_suspects(net, asked, False)


@kernel
def find_suspects(net: Net, asked: bool, strict: bool) -> None:
    """Sort the inputs into kinds, and guess all but the known. `strict` suspects any odd one."""
    now, scales, robust = net.now, net.model.inputs, net.rules.robust != 0
    now.plain = now.n_suspects = 0
    for i in range(net.n_inputs):
        value = input_value(net, i)
        walked = max(net.issued.low[i] - value, value - net.issued.high[i]) <= scales.reach[i]
        far = robust and is_far(scales, i, value) and not (asked and walked)
        now.kind[i] = float(SUSPECT if far else KNOWN if value == value else MISSING)
        now.n_suspects += int(far)
    for _ in range(LASTING):
        take_reading(net, True)
        oddest, most = -1, FREEDOM
        for i in range(net.n_inputs if robust and now.n_suspects < LASTING - 1 else 0):
            # Its squared distance from the guess that the other inputs give, over that's variance.
            oddness = now.whitened[i] ** 2 / net.diagonal[i]
            if oddness > most and now.kind[i] == KNOWN and (strict or net.unreliable[i] != 0.0):
                oddest, most = i, oddness
        if oddest < 0:
            break
        now.kind[oddest], now.n_suspects = float(SUSPECT), now.n_suspects + 1


@kernel
def take_reading(net: Net, mended: bool) -> None:
    """Set z with the suspects guessed, or as they came."""
    now, scales = net.now, net.model.inputs
    now.mended, now.n_unknown, now.novelty = int(mended and now.n_suspects > 0), 0, 0.0
    for i in range(net.n_inputs):
        value = input_value(net, i)
        unknown = now.kind[i] == MISSING or (mended and now.kind[i] == SUSPECT)
        now.z[i], now.unknown[i] = (0.0, 1.0) if unknown else (scaled(scales, i, value), 0.0)
        now.n_unknown += int(unknown)
        if not unknown and scales.inverse[i]:
            now.novelty += (
                min(max(outside(scales, i, value), 0.0) * scales.inverse[i], FARTHEST) ** 2
            )
    if now.n_unknown:  # Minimize zᵀ Λ z.
        whiten(net)
        solve_unknown(net, now.whitened)
        for k in blocks(net.n_inputs):
            now.z[k] -= now.work[0, k]
    whiten(net)


@kernel
def solve_unknown(net: Net, right: Array) -> None:
    """Solve Λ x = right over the unknown inputs, by conjugate gradients, into work[0]."""
    now, n = net.now, net.n_inputs
    x, residual, direction, product = now.work[0], now.work[1], now.work[2], now.work[3]
    fill(x, 0.0)
    fill(product, 0.0)
    for k in blocks(n):
        residual[k] = where(now.unknown[k] > 0.0, right[k], 0.0)
    copy(residual, direction)
    size = dot(residual, residual, n)
    for _ in range(min(now.n_unknown, 2 * LASTING)):
        if not 1e-20 < size < 1e100:
            break
        for i in range(n):
            product[i] = dot(net.precision[i], direction, n) if now.unknown[i] else 0.0
        step = size / max(dot(direction, product, n), 1e-100)
        for k in blocks(n):
            x[k] = minimum(maximum(x[k] + step * direction[k], -FARTHEST), FARTHEST)
            residual[k] -= step * product[k]
        previous, size = size, dot(residual, residual, n)
        for k in blocks(n):
            direction[k] = residual[k] + (size / previous) * direction[k]
