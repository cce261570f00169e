"""The sensor's own network. It learns what the gate's forecasts miss, from lags and inputs.

A unit is added where the error is high and none is near, as in Platt (1991), A resource-allocating
network for function interpolation, k-means moves the nearest, and gradients the widths. Its
forecast counts as far as it has agreed with what was then missed.
"""

import math

from streamrbf.forecasting.history import lagged
from streamrbf.forecasting.inputs import FARTHEST, standard
from streamrbf.forecasting.profiles import FAR
from streamrbf.forecasting.state import STEADY, TINY, Forecaster
from streamrbf.jit.compiler import inlined, kernel
from streamrbf.jit.lanes import exp
from streamrbf.jit.linalg import clip, copy, fill
from streamrbf.jit.vector import LANES, Array, blocks, positions, splat, total, where
from streamrbf.signals.doubt import MEMORY, student_weight
from streamrbf.signals.regression import correct, observe, output_of, reset_term
from streamrbf.signals.ring import COLUMN, LAG

# The features that follow the lags.
MOMENT = "slow mean - y", "long mean - y", "anomaly", "sine of phase", "cosine of phase"
WIDTH = 0.6  # At the start, in deviations averaged over the features.
WIDTH_RATE = 0.2
NEAR = 0.4  # The activation above which a unit is near.
LINEAR, RADIAL = 0.05, 0.1  # Prior variances of the weights, over that of the series.
HIGH_ERROR = 1.2  # Times the usual square.
DOUBT = 3.0  # The agreement is weighed against this many squared errors.


@inlined
def scale_of(state: Forecaster) -> float:
    return 1.25 * state.levels.mean_misses[4] + TINY


@inlined
def _first_unit(state: Forecaster) -> int:
    return len(state.units.features)


@kernel
def start_units(state: Forecaster) -> None:
    for term in range(state.plan.n_features):
        reset_term(state.units.regression, term, LINEAR)
        state.units.relevance[term] = 0.5 / (state.plan.n_features * WIDTH**2)
    state.units.usual = 1.0


@inlined
def _describe(state: Forecaster, out: Array) -> None:
    plan, levels, profiles = state.plan, state.levels, state.profiles
    inverse = 1.0 / scale_of(state)
    for j in range(plan.n_taps):
        channel, lag = int(plan.taps[COLUMN, j]), int(plan.taps[LAG, j])
        if channel:
            out[j] = standard(state, channel - 1, lagged(state, state.inputs.held[channel], lag))
        else:
            value = lagged(state, state.signal, lag)
            out[j] = clip((value - levels.last) * inverse, FARTHEST) if value == value else 0.0
    n, best = plan.n_taps, profiles.best
    anomaly = profiles.anomaly[best] - profiles.smoothed[FAR, best] if best < LANES else 0.0
    out[n] = clip((levels.means[4] - levels.last) * inverse, FARTHEST)
    out[n + 1] = clip((levels.means[7] - levels.last) * inverse, 3.0)
    out[n + 2] = clip(anomaly * inverse, FARTHEST)
    angle = 2.0 * math.pi * state.cycles.phases[STEADY] / max(state.cycles.periods[STEADY], 1.0)
    out[n + 3], out[n + 4] = (math.sin(angle), math.cos(angle)) if best < LANES else (0.0, 0.0)


@kernel
def _activate(state: Forecaster, features: Array) -> None:
    """terms = (z, φ),  φ = exp(-Σ relevance (z - center)²)."""
    units, n = state.units, state.plan.n_features
    copy(features, units.regression.terms)
    out = units.regression.terms[_first_unit(state) :]
    for k in blocks(len(out)):
        squares = splat(0.0)
        for i in range(n if units.n_units else 0):
            apart = units.centers[i, k] - features[i]
            squares = squares - units.relevance[i] * apart * apart
        out[k] = where(positions(k) < float(units.n_units), exp(squares), 0.0)


@inlined
def ask_units(state: Forecaster) -> None:
    """Set what the network says at each knot, at a new origin."""
    units = state.units
    _describe(state, units.features)
    _activate(state, units.features)
    for knot in range(state.plan.n_knots):
        units.said[knot] = output_of(units.regression, knot) * scale_of(state)


@inlined
def correction(state: Forecaster, knot: int) -> float:
    agreement = state.units.agreement
    share = agreement[0, knot] / (agreement[1, knot] + DOUBT)
    return min(max(share, 0.0), 1.0) * state.units.said[knot]


@kernel
def _descend(state: Forecaster, features: Array, errors: Array) -> None:
    """Take a bounded gradient step on the logarithm of each feature's relevance."""
    units, regression, first = state.units, state.units.regression, _first_unit(state)
    pulls, n = regression.product[first:], state.plan.n_features
    fill(pulls, 0.0)
    for knot in range(state.plan.n_knots):
        weights = regression.weights[knot][first:]
        for k in blocks(units.n_units if errors[knot] == errors[knot] else 0):
            pulls[k] += errors[knot] * weights[k] * regression.terms[first:][k]
    for i in range(n):
        sums = splat(0.0)
        for k in blocks(units.n_units):
            apart = units.centers[i, k] - features[i]
            sums = sums + pulls[k] * apart * apart
        step = WIDTH_RATE * units.relevance[i] * total(sums) / (units.usual + 1e-6)
        units.relevance[i] = min(max(units.relevance[i] * (1.0 - clip(step, 0.1)), 0.01 / n), 10.0)


@kernel
def _adapt(state: Forecaster, features: Array, is_high: bool) -> None:
    """Move the nearest unit, or add one. At the budget the least used one makes way."""
    units, first = state.units, _first_unit(state)
    activations, nearest, weakest = units.regression.terms[first:], 0, 0
    for unit in range(units.n_units):
        units.mass[unit] *= 1.0 - 0.1 / MEMORY
        nearest = unit if activations[unit] > activations[nearest] else nearest
        weakest = unit if units.mass[unit] < units.mass[weakest] else weakest
    has_room = units.n_units < state.plan.max_units
    if is_high and activations[nearest] < NEAR and (has_room or units.mass[weakest] < 2.0):
        nearest = units.n_units if has_room else weakest
        units.n_units, units.mass[nearest], rate = max(units.n_units, nearest + 1), 4.0, 1.0
        reset_term(units.regression, first + nearest, RADIAL)
    else:
        units.mass[nearest] += activations[nearest]
        rate = activations[nearest] / (units.mass[nearest] + MEMORY)
    for i in range(state.plan.n_features):
        units.centers[i, nearest] += rate * (features[i] - units.centers[i, nearest])


@kernel
def teach_units(
    state: Forecaster, features: Array, missed: Array, said: Array, reach: Array
) -> None:
    """Learn what the gate `missed` at each knot, when the units had `said` this. NaN is unknown."""
    units, regression, n = state.units, state.units.regression, state.plan.n_knots
    agreement, inverse, squares, known = units.agreement, 1.0 / scale_of(state), 0.0, TINY
    _activate(state, features)
    for knot in range(n):
        if missed[knot] == missed[knot]:
            # Weighing by 1 / |error| seeks the median.
            size = reach[knot] * max(abs(missed[knot] - 0.5 * said[knot]), 0.2 * reach[knot])
            weight, keep = 1.0 / (size + 0.05 * said[knot] ** 2 + TINY), 1.0 - 0.5 / MEMORY
            agreement[0, knot] = keep * agreement[0, knot] + weight * said[knot] * missed[knot]
            agreement[1, knot] = keep * agreement[1, knot] + weight * said[knot] ** 2
            error = clip(missed[knot] * inverse - output_of(regression, knot), 1e6)
            missed[knot], squares, known = error, squares + error * error, known + 1.0
    square = squares / known
    weight = student_weight(8.0 * square / (units.usual + TINY))
    factor = observe(regression, (3.0 * units.usual + 1e-6) / max(weight, 1e-12))
    for knot in range(n):
        if missed[knot] == missed[knot]:
            correct(regression, knot, factor * missed[knot])
    if state.plan.max_units:
        _descend(state, features, missed)
        _adapt(state, features, square > HIGH_ERROR * units.usual)
    rate = max(1.0 / MEMORY, 1.0 / (1.0 + state.lessons.count))
    units.usual += rate * (min(square, 10.0 * units.usual + 1e-6) - units.usual)
