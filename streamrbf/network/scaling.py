"""From raw values to scaled ones, and which raw values to believe.

A value far outside its column's range is doubted, and treated as unknown. It is believed once it
has lasted, or when the target confirms it.
"""

from __future__ import annotations

import math

from streamrbf.jit.compiler import inlined, kernel
from streamrbf.jit.linalg import copy, dot, fill
from streamrbf.jit.vector import Array, blocks, every, maximum, minimum, where
from streamrbf.network.state import ABSENT, LARGEST, Net, Scaling

STREAK_FADING = 0.95
LASTING = 3.7  # The fading count after 4 far values in a row: a change, not a spike.
FARTHEST = 1e9  # In standard deviations. Keeps squares and their sums finite.
IMPUTATION_STEPS = 8


@inlined
def clip(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


@inlined
def scaled(scaling: Scaling, column: int, value: float) -> float:
    return clip((value - scaling.mean[column]) * scaling.inverse[column], FARTHEST)


@inlined
def unscaled(scaling: Scaling, column: int, z: float) -> float:
    return clip(scaling.mean[column] + z * scaling.scale[column], LARGEST)


@inlined
def outside(scaling: Scaling, column: int, value: float) -> float:
    return max(scaling.low[column] - value, value - scaling.high[column])


@inlined
def is_far(scaling: Scaling, column: int, value: float) -> bool:
    return outside(scaling, column, value) > scaling.reach[column] > 0.0


@inlined
def widen(scaling: Scaling, column: int, value: float) -> None:
    scaling.low[column] = min(scaling.low[column], value)
    scaling.high[column] = max(scaling.high[column], value)


@kernel
def count_far(scaling: Scaling, column: int, sample: int) -> float:
    """Count one more far value in this column. The count fades, but adds up if they are common."""
    gap = max(sample - scaling.streak_end[column], 1.0)
    scaling.streak[column] = scaling.streak[column] * STREAK_FADING**gap + 1.0
    scaling.streak_end[column] = sample
    return scaling.streak[column]


@inlined
def has_lasted(scaling: Scaling, column: int, sample: int) -> bool:
    return count_far(scaling, column, sample) >= LASTING


@kernel
def standardize(scaling: Scaling, raw: Array, z: Array) -> None:
    """Scale a padded row without doubting it. An unknown value becomes the mean."""
    mean, inverse = scaling.mean, scaling.inverse
    for k in blocks(len(z)):
        bounded = minimum(maximum((raw[k] - mean[k]) * inverse[k], -FARTHEST), FARTHEST)
        z[k] = where(abs(raw[k]) <= LARGEST, bounded, 0.0)


@inlined
def input_value(net: Net, column: int) -> float:
    """Return the sample's value, or NaN. An absent key is 0 in a column that is only ever 1."""
    value, scaling = net.inputs[column], net.model.inputs
    if abs(value) <= LARGEST:
        return value
    sparse = net.dense[column] == 0.0 and scaling.low[column] <= scaling.high[column]
    return 0.0 if value == ABSENT and sparse else math.nan


@inlined
def read_inputs(net: Net) -> bool:
    """Scale the sample's inputs into z. Return whether all were ordinary."""
    scaling, now, raw = net.model.inputs, net.now, net.inputs
    z, mean, inverse = now.z, scaling.mean, scaling.inverse
    low, high, reach = scaling.low, scaling.high, scaling.reach
    now.n_unknown = now.n_doubted = 0
    ordinary = True
    for k in blocks(net.n_inputs):
        z[k] = (raw[k] - mean[k]) * inverse[k]
        within = (low[k] - raw[k] <= reach[k]) & (raw[k] - high[k] <= reach[k])
        ordinary &= every(within & (abs(z[k]) <= FARTHEST) & (abs(raw[k]) <= LARGEST))
    if not ordinary:
        _read_carefully(net)
    return ordinary


@kernel
def _read_carefully(net: Net) -> None:
    scaling, now = net.model.inputs, net.now
    for i in range(net.n_inputs):
        value = input_value(net, i)
        far = net.rules.robust != 0 and is_far(scaling, i, value) and value == value
        vouched = outside(scaling, i, value) < 3.0 * net.vouched[i] and not now.strict
        unknown = (far and not vouched) or value != value
        now.z[i] = 0.0 if unknown else scaled(scaling, i, value)
        now.unknown[i] = 1.0 if unknown else 0.0
        now.n_unknown += int(unknown)
        now.n_doubted += int(far)
    if now.n_unknown:
        _impute(net)


@kernel
def _impute(net: Net) -> None:
    """Give unknown inputs their mean given the known: minimize zᵀ Λ z by conjugate gradients."""
    now, n = net.now, net.n_inputs
    z, unknown = now.z, now.unknown
    residual, direction, product = now.work[0], now.work[1], now.work[2]
    fill(product, 0.0)
    copy(z, direction)
    fill(residual, 0.0)
    step, size = 1.0, math.inf
    for _ in range(1 + min(now.n_unknown, IMPUTATION_STEPS)):
        for i in range(n):
            product[i] = dot(net.precision[i], direction, n) if unknown[i] else 0.0
        if size < math.inf:
            step = size / max(dot(direction, product, n), 1e-300)
            for k in blocks(n):
                z[k] = minimum(maximum(z[k] + step * direction[k], -FARTHEST), FARTHEST)
        for k in blocks(n):
            residual[k] -= step * product[k]
        previous, size = size, dot(residual, residual, n)
        if not 1e-20 < size < 1e100:
            break
        for k in blocks(n):
            direction[k] = residual[k] + (size / previous) * direction[k]


@kernel
def guess_variance(net: Net, output: int) -> float:
    """Return what the guessed inputs add to an output's squared error."""
    variance, weights = 0.0, net.model.weights
    for i in range(net.n_inputs):
        if net.now.unknown[i] and net.precision[i, i] > 0.0:
            variance += weights[output, i] ** 2 / net.precision[i, i]
    return variance
