"""The inputs as they are believed. One that is missing or far keeps its last value."""

import math

from streamrbf.forecasting.history import slot_at
from streamrbf.forecasting.state import TINY, Forecaster
from streamrbf.jit.compiler import inlined, kernel
from streamrbf.jit.linalg import clip
from streamrbf.signals.doubt import FEWEST_TO_DOUBT, REACH, believe, has_lasted, is_far

FARTHEST = 10.0  # In deviations.
LONGEST_MEMORY = 10_000.0


@kernel
def hold_inputs(state: Forecaster, ticks: int) -> bool:
    """Take in the inputs of a tick this many after the last. Return whether one was guessed."""
    inputs, scales, length, guessed = state.inputs, state.inputs.scales, state.plan.history, False
    for back in range(min(ticks, length) if state.plan.n_inputs else 0):
        inputs.held[0, slot_at(state, back)] = math.nan
    for i in range(state.plan.n_inputs):
        value, seen = state.history[1 + i, slot_at(state, 0)], inputs.seen[i]
        for back in range(1, min(ticks, length)):
            inputs.held[1 + i, slot_at(state, back)] = inputs.latest[i] if seen else math.nan
        if value != value or (is_far(scales, i, value) and not has_lasted(scales, i, value)):
            guessed = True
        else:
            if not seen or is_far(scales, i, value):  # Its range starts again.
                seen, scales.low[i], scales.high[i] = 0.0, value, value
            believe(scales, i, value)
            inputs.seen[i], inputs.latest[i] = min(seen + 1.0, LONGEST_MEMORY), value
            rate, offset = 1.0 / inputs.seen[i], value - scales.mean[i]
            scales.mean[i] += rate * offset
            inputs.variances[i] = (1.0 - rate) * (inputs.variances[i] + rate * offset * offset)
            # The range keeps the scale of a rare event, such as a holiday, steady between them.
            span = scales.high[i] - scales.low[i]
            scales.scale[i] = max(math.sqrt(inputs.variances[i]), span / 6.0)
            scales.inverse[i] = 1.0 / scales.scale[i] if scales.scale[i] > TINY else 0.0
            scales.reach[i] = REACH * span if seen >= FEWEST_TO_DOUBT**2 else 0.0
        inputs.held[1 + i, slot_at(state, 0)] = inputs.latest[i] if inputs.seen[i] else math.nan
    return guessed


@inlined
def standard(state: Forecaster, i: int, value: float) -> float:
    scales = state.inputs.scales
    return clip((value - scales.mean[i]) * scales.inverse[i], FARTHEST) if value == value else 0.0
