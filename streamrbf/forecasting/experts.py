"""What the blend weighs. Each expert forecasts the change from the latest reading.

An expert is a constant plus a multiple of one profile's shape, so the blend of them all is an
offset and a slope for each profile. Those are smooth in the step, and can be interpolated.
"""

from streamrbf.forecasting.state import Forecaster, Window
from streamrbf.forecasting.window import MEDIAN, QUICK, seasonal
from streamrbf.jit.compiler import inlined, kernel
from streamrbf.jit.linalg import clip, fill
from streamrbf.jit.vector import Vector, blocks, splat

PLAIN_EXPERTS = 4  # The network, and three pulls toward a level.
TINY = 1e-150


@inlined
def own_experts(n_profiles: int) -> int:
    """Return how many experts come before those of the inputs known ahead."""
    return PLAIN_EXPERTS + (2 * n_profiles + 2 if n_profiles else 0)


@inlined
def _offer(state: Forecaster, e: int, k: slice, constant: Vector, row: int, gain: float) -> None:
    blend = state.blend
    blend.experts[e, k] = constant + gain * blend.shapes[row, k]
    blend.offsets[k] += blend.weights[e, k] * constant
    blend.slopes[row, k] += blend.weights[e, k] * gain


@inlined
def _offer_change(state: Forecaster, e: int, k: slice, j: int, gain: float) -> None:
    """Offer a profile's change from now."""
    anomaly = state.window.last - state.window.expected[j]
    _offer(state, e, k, splat(gain * anomaly), j + 1, gain)


@inlined
def _swing(window: Window) -> float:
    """Return by what share the latest swings have been larger than the first profile's."""
    extra = window.swing_cross - window.swing
    return clip(extra / (window.swing + 0.3 * window.usual_swing + TINY), 1.0)


@inlined
def _excess(window: Window, low: float) -> float:
    """Return by what share the reading stands higher above `low` than the first profile does."""
    height, anomaly = window.expected[0] - low, window.last - window.expected[0]
    return clip(anomaly * height / (height**2 + window.anomaly_size[0] ** 2 + TINY), 1.0)


@kernel
def consult(state: Forecaster) -> None:
    """Fill in the experts at each knot, and the offsets and slopes of their blend."""
    plan, window, blend = state.plan, state.window, state.blend
    fill(blend.offsets, 0.0)
    fill(blend.slopes[0], 0.0)
    for j in range(plan.n_profiles):
        fill(blend.slopes[j + 1], 0.0)
        for knot in range(plan.n_knots):
            blend.shapes[j + 1, knot] = seasonal(state, j, int(plan.knots[knot])) - window.last
    anomaly = window.last - window.expected[state.baseline - 1] if state.baseline else 0.0
    for k in blocks(plan.n_knots):
        network = state.net.prediction[k] + anomaly
        _offer(state, 0, k, network, state.baseline, 1.0)
        _offer(state, 1, k, splat(window.levels[0] - window.last), 0, 0.0)
        _offer(state, 2, k, splat(window.levels[QUICK] - window.last), 0, 0.0)
        _offer(state, 3, k, splat(window.levels[MEDIAN] - window.last), 0, 0.0)
        e = PLAIN_EXPERTS
        for j in range(plan.n_profiles):
            _offer_change(state, e, k, j, 1.0)
            _offer(state, e + 1, k, splat(0.0), j + 1, 1.0)
            e += 2
        if plan.n_profiles:
            _offer_change(state, e, k, 0, _swing(window))
            _offer_change(state, e + 1, k, 0, _excess(window, state.screen.low))
