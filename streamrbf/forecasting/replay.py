"""Refitting the network from the history, which holds readings and not rows of inputs."""

import math

from streamrbf.forecasting.blend import restart_blend
from streamrbf.forecasting.cycles import settle_periods
from streamrbf.forecasting.screening import drop_early_spikes, forget_issued
from streamrbf.forecasting.state import Forecaster
from streamrbf.forecasting.window import baseline, features, push, rewind
from streamrbf.jit.compiler import allocating, inlined, kernel
from streamrbf.jit.linalg import copy, fill, is_picked, uniform, zero_row, zeros
from streamrbf.jit.vector import Array, blocks
from streamrbf.network.forward import predict
from streamrbf.network.review import refit
from streamrbf.network.state import Samples

FEWEST_ROWS = 16
FEW_TICKS = 200  # Up to here, every row counts.
CLEARLY_BETTER = 0.9
UNASKED = 1e9  # The network's own countdown, which it cuts short when an idle column wakes.
REFIT_GROWTH = 0.4  # Review each time the readings have grown by about this share,
LONGEST_GAP = 4000.0  # and about this often at least.
RECALLED = 0.3  # Neighboring rows share most of their outcomes, so a share of them is enough.
LONGEST_MEMORY = 4.0  # In histories.


@inlined
def outcomes(state: Forecaster, origin: int, baselines: Array, out: Array) -> None:
    """Write the network's targets: what followed a tick, less the baseline's forecasts."""
    plan = state.plan
    start = origin % plan.history
    for knot in range(plan.n_knots):
        slot = start + int(plan.knots[knot])
        reading = state.history[0, slot if slot < plan.history else slot - plan.history]
        out[knot] = reading - baselines[knot]


@kernel
def median_weight(state: Forecaster, targets: Array, predictions: Array) -> float:
    """Return about 1 / |error|, which turns least squares into least absolute error."""
    errors, known = 0.0, 0
    for knot in range(state.plan.n_knots):
        error = abs(targets[knot] - predictions[knot]) / (state.blend.error_size[knot] + 1e-150)
        if error == error:
            errors, known = errors + min(error, 1e6), known + 1
    # The mean over the knots varies less than each error does, so its power is above 1.
    size = errors / max(known, 1) + 1.0
    return 1.0 / (size * math.sqrt(size)) if known else 0.0


@kernel
def _rebuild_window(state: Forecaster) -> None:
    now = state.window.tick
    rewind(state, max(now - state.plan.history, 0))
    while state.window.tick < now:
        push(state)


@kernel
def _choose_baseline(state: Forecaster) -> bool:
    misfit, before = state.window.misfit, state.baseline
    for choice in range(state.plan.n_profiles + 1):
        if misfit[choice] < CLEARLY_BETTER * misfit[state.baseline]:
            state.baseline = choice
    return state.baseline != before


@allocating
def _recall(state: Forecaster) -> Samples:
    """Replay the history through the window, and take rows from a spread of its ticks."""
    plan, window, net, now = state.plan, state.window, state.net, state.window.tick
    span = min(now, plan.history)
    first_cycle = state.periods[0] if plan.n_profiles else 0.0
    live, n = zero_row(len(window.block)), 0
    inputs, targets = zeros(span, net.n_inputs), zeros(span, plan.n_knots)
    copy(window.block, live)
    rewind(state, now - span)
    while window.tick < now - plan.horizon:
        push(state)
        reading = state.history[0, window.tick % plan.history]
        chosen = span < FEW_TICKS or is_picked(window.tick, RECALLED)
        warm = window.age > min(plan.depth + first_cycle, span // 3)
        if chosen and warm and reading == reading:
            features(state, inputs[n])
            for knot in range(plan.n_knots):
                targets[n, knot] = baseline(state, int(plan.knots[knot]))
            outcomes(state, window.tick, targets[n], targets[n])
            n += 1
    copy(live, window.block)
    weight, trust, age = zero_row(n), zero_row(n), zero_row(n)
    fill(trust, 1.0)
    return Samples(inputs[:n], targets[:n], weight[:n], trust[:n], age[:n])


@allocating
def _refit_network(state: Forecaster) -> None:
    """Refit, keeping what the network learned from readings that have left the history.

    The targets are drawn toward its own predictions by the share of such readings.
    """
    net, plan, samples = state.net, state.plan, _recall(state)
    n, experience = len(samples.weight), min(state.lessons, LONGEST_MEMORY * plan.history)
    if n < FEWEST_ROWS:
        return
    kept = max(1.0 - plan.history / (experience + 1.0), 0.0)
    fill(net.prediction, 0.0)
    for row in range(n):
        targets = samples.targets[row]
        if state.lessons and net.fitted:
            copy(samples.inputs[row], net.inputs)
            predict(net, False)
        samples.weight[row] = median_weight(state, targets, net.prediction)
        for knot in range(plan.n_knots):
            targets[knot] += kept * (net.prediction[knot] - targets[knot])
    refit(net, samples, False)
    certainty = math.sqrt(n / max(experience * RECALLED, n))
    for i in range(len(net.root)):
        for k in blocks(len(net.root)):
            net.root[i, k] *= certainty


@kernel
def _forget_errors(state: Forecaster) -> None:
    blend = state.blend
    for knot in range(state.plan.n_knots):
        fill(blend.histogram[knot], 0.0)
    fill(blend.judged, 0.0)


@allocating
def review(state: Forecaster) -> None:
    """Do the slow, rare work, and set its next date."""
    spiked = drop_early_spikes(state)
    changed = settle_periods(state) or spiked
    if spiked:
        _forget_errors(state)
    if changed:
        _rebuild_window(state)
    seasonal = state.baseline > 0
    if _choose_baseline(state) or changed:
        if spiked or (changed and state.baseline and not seasonal):  # A cycle was just found.
            restart_blend(state)
        state.lessons = 0
        forget_issued(state)
    _refit_network(state)
    state.lessons = max(state.lessons, min(state.screen.believed, state.plan.history))
    state.net.refit_in = UNASKED
    # The date depends on the readings, so that models that started together drift apart.
    gap = min(REFIT_GROWTH * max(state.screen.believed - state.widened_at, 0) + 4.0, LONGEST_GAP)
    state.refit_in = gap * (0.5 + uniform(state.digest, state.screen.believed))
