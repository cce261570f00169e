"""One reading's learning, in order. Every interface comes through here."""

import math

from streamrbf.forecasting.blend import issue, judge, note_ahead, skip_issue, surprise
from streamrbf.forecasting.clock import advance
from streamrbf.forecasting.experts import consult
from streamrbf.forecasting.replay import (
    FEW_TICKS,
    RECALLED,
    UNASKED,
    median_weight,
    outcomes,
    review,
)
from streamrbf.forecasting.screening import forget_issued, screened
from streamrbf.forecasting.state import HUGE, ORIGIN, Forecaster
from streamrbf.forecasting.window import baseline, features, push
from streamrbf.jit.compiler import allocating, inlined, kernel
from streamrbf.jit.linalg import copy, fill, is_picked
from streamrbf.jit.vector import float_bits
from streamrbf.network.forward import predict
from streamrbf.network.issued import ON_TIME
from streamrbf.network.step import teaches, update

SOON = 16.0


@kernel
def _pass_gap(state: Forecaster, ticks: int) -> None:
    """Let ticks pass with no reading. Past the length of the history, more cost nothing."""
    plan, window = state.plan, state.window
    walked = min(abs(ticks), plan.history)
    if walked != ticks:
        forget_issued(state)
        window.tick = max(window.tick + ticks - walked, 0)
    for _ in range(walked):
        for channel in range(plan.n_channels):
            state.history[channel, (window.tick + 1) % plan.history] = math.nan
        push(state)
        skip_issue(state)
        state.past_baselines[window.tick % plan.horizon, 0] = math.nan


@inlined
def _teach_network(state: Forecaster) -> None:
    """Learn from the tick one horizon ago, whose last outcome has just come."""
    net, tick, horizon = state.net, state.window.tick, state.plan.horizon
    baselines = state.past_baselines[tick % horizon]
    picked = state.lessons < FEW_TICKS or is_picked(tick, RECALLED)
    if picked and net.fitted and baselines[0] == baselines[0]:
        copy(state.past_inputs[tick % horizon], net.inputs)
        outcomes(state, tick - horizon, baselines, net.targets)
        predict(net, False)
        net.weight = median_weight(state, net.targets, net.prediction)
        if teaches(net):
            update(net, ON_TIME)
        if net.refit_in < 0.5 * UNASKED:
            state.refit_in, net.refit_in = min(state.refit_in, SOON + state.digest % 16), UNASKED


@inlined
def _look_ahead(state: Forecaster, known: bool) -> None:
    net, plan, row = state.net, state.plan, state.window.tick % state.plan.horizon
    features(state, net.inputs)
    copy(net.inputs, state.past_inputs[row])
    if net.fitted:
        predict(net, False)
    else:
        fill(net.prediction, 0.0)
    consult(state)
    if known:
        issue(state)
        window, j = state.window, state.baseline - 1
        start = 2.0 * window.last - window.expected[j] if j >= 0 else window.last
        for knot in range(plan.n_knots):
            state.past_baselines[row, knot] = start + state.blend.shapes[state.baseline, knot]
    else:
        skip_issue(state)
        state.past_baselines[row, 0] = math.nan


@allocating
def learn(state: Forecaster, value: float, time: float) -> bool:
    """Learn a reading, with its inputs in `state.inputs`. Return False if its stamp is not new.

    NaN is a missing value, input or stamp.
    """
    plan, window = state.plan, state.window
    ticks, state.surprise = advance(state.clock, time), 0.0
    if ticks == 0:
        return False
    if ticks != 1:
        _pass_gap(state, ticks - 1)
    foreseen = baseline(state, 1)
    reading, slot = screened(state, value, foreseen), (window.tick + 1) % plan.history
    state.history[0, slot] = reading
    for channel in range(1, plan.n_channels):
        given = state.inputs[channel - 1]
        state.history[channel, slot] = given if abs(given) <= HUGE else math.nan
    note_ahead(state)
    push(state)
    known = reading == reading
    if abs(value) <= HUGE and (not known or math.isnan(state.blend.queue[ORIGIN, 0])):
        state.surprise = surprise(state, value - foreseen)  # No forecast is there to judge it by.
    _teach_network(state)
    if known:
        judge(state, reading)
        state.digest = (31 * state.digest + float_bits(reading) % 1_000_003) % 1_000_003
        state.lessons += 1
        state.refit_in -= 1.0
        if state.refit_in <= 0.0:
            review(state)
    _look_ahead(state, known)
    return True
