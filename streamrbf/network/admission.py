"""What a sample may teach: waking inputs, far values that turn out true, and stuck readings."""

from __future__ import annotations

from streamrbf.jit.compiler import inlined, kernel
from streamrbf.jit.vector import Array, blocks, every, maximum, minimum, where
from streamrbf.network.change import raise_alarm
from streamrbf.network.events import is_at_place, note_far_target
from streamrbf.network.forward import predict, raw_error
from streamrbf.network.monitor import PLAUSIBLE_SIGMAS, mean_level
from streamrbf.network.scaling import (
    count_far,
    has_lasted,
    input_value,
    is_far,
    outside,
    scaled,
    widen,
)
from streamrbf.network.state import (
    CONFIRMED,
    ERRORS,
    FAR_EXPLAINED,
    FAR_UNEXPLAINED,
    LARGEST,
    PLAUSIBLE,
    UNCHECKED,
    Net,
)
from streamrbf.network.survey import FEWEST_TO_DOUBT

REFUTED_LASTING = 19.8  # 90 far values in a row, for an input that the target does not follow.
MOST_REPEATS = 8
SILENT, CONFIRMS, ECHOES, REFUTES = range(4)
CONFIRMING = 0.25  # Believing the inputs must cut the squared error to this share.


@inlined
def _repeats(values: Array, previous: Array) -> bool:
    same = True
    for k in blocks(len(previous)):
        value = where(abs(values[k]) <= LARGEST, values[k], 0.0)
        same &= every(value == previous[k])
        previous[k] = value
    return same


@inlined
def is_stuck(net: Net) -> bool:
    """Whether the whole sample has repeated too often to be news."""
    same = _repeats(net.inputs, net.previous_inputs) & _repeats(net.targets, net.previous_targets)
    net.repeats = net.repeats + 1 if same else 0
    return net.repeats > MOST_REPEATS and net.rules.robust != 0


@inlined
def note_inputs(net: Net) -> None:
    """Take ordinary inputs into their ranges."""
    scaling, raw, dense = net.model.inputs, net.inputs, net.dense
    low, high = scaling.low, scaling.high
    for k in blocks(net.n_inputs):
        low[k], high[k] = minimum(raw[k], low[k]), maximum(raw[k], high[k])
        dense[k] = where(raw[k] == 1.0, dense[k], 1.0)


@kernel
def _wake(net: Net, i: int, value: float) -> bool:
    """Give an input its first value, or its first change. Return whether it changed."""
    scaling = net.model.inputs
    if scaling.low[i] > scaling.high[i]:
        one_hot = value == 1.0 and net.seen > 1
        start = 0.0 if one_hot else value
        scaling.low[i] = scaling.high[i] = start
        if net.rules.scale:
            scaling.mean[i] = start
        if one_hot:
            for row in range(net.memory.filled):
                net.memory.inputs[row, i] = 0.0
    step = outside(scaling, i, value)
    if step <= max(1e-15 * abs(value), 1e-290):
        return False
    if net.rules.scale:
        scaling.scale[i], scaling.inverse[i] = step, 1.0 / step
    scaling.reach[i] = 4.0 * LARGEST
    net.precision[i, i] = 1.0
    net.refit_in = min(net.refit_in, 8.0 + net.n_inputs)
    return True


@kernel
def _ask_target(net: Net) -> int:
    """Return what the target says of the far inputs."""
    guessed, echo, targets = 0.0, False, net.model.targets
    for output in range(net.n_outputs):
        target = net.targets[output]
        if abs(target) <= LARGEST:
            guessed += (scaled(targets, output, target) - net.now.output[output]) ** 2
        # A target that was doubted first is no witness: the inputs may be its own lags.
        echo |= 0.0 < targets.streak_end[output] >= net.seen - 2
    guessed, believed = guessed / net.n_outputs, raw_error(net, net.model)
    plausible = PLAUSIBLE_SIGMAS**2 * mean_level(net)
    if guessed > plausible and believed < CONFIRMING * guessed:
        return ECHOES if echo else CONFIRMS
    moving = net.change.onset != 0 and net.change.cause != ERRORS
    refutes = believed > plausible and guessed < CONFIRMING**2 * believed and not moving
    return REFUTES if refutes else SILENT


@kernel
def _lasts_unconfirmed(net: Net, i: int, value: float, answer: int) -> bool:
    """Count a far input that the target did not confirm. Return whether to believe it now."""
    scaling, dead = net.model.inputs, value == net.previous_inputs[i]
    if answer != REFUTES:
        lasted = has_lasted(scaling, i, net.seen)
        if lasted and answer == ECHOES and not dead:  # A real excursion, which may come again.
            net.vouched[i] = max(net.vouched[i], outside(scaling, i, value))
        return lasted
    net.vouched[i] = 0.0
    if dead or count_far(scaling, i, net.seen) < REFUTED_LASTING:
        return False
    raise_alarm(net, FAR_UNEXPLAINED)
    return True


@kernel
def admit_inputs(net: Net) -> int:
    """Decide on a sample with unusual inputs, redo the pass, and return the sample's status."""
    scaling, status, redo = net.model.inputs, PLAUSIBLE, net.now.n_doubted > 0
    answer = SILENT
    if redo:
        net.now.strict = 1
        predict(net)
        answer = _ask_target(net)
    for i in range(net.n_inputs):
        value = input_value(net, i)
        if value != value:
            continue
        if scaling.reach[i] == 0.0:
            if _wake(net, i, value):
                status, redo = CONFIRMED, True
        elif net.rules.robust and is_far(scaling, i, value):
            if answer == CONFIRMS:
                # The range stays, so that the target is asked again: this may have been chance.
                status, net.now.strict = CONFIRMED, 0
                net.vouched[i] = max(net.vouched[i], outside(scaling, i, value))
                if not has_lasted(scaling, i, net.seen):
                    continue
            elif not _lasts_unconfirmed(net, i, value, answer):
                continue
        widen(scaling, i, value)
        if value != 1.0 and net.inputs[i] == value:
            net.dense[i] = 1.0
    if redo:
        predict(net)
    net.now.strict = 0
    return status


@inlined
def admit_targets(net: Net, status: int) -> bool:
    """Set the pass's errors. Return whether any target is there and believed."""
    scaling, now, any_known = net.model.targets, net.now, False
    for output in range(net.n_outputs):
        target = net.targets[output]
        error = scaled(scaling, output, target) - now.output[output]
        known = abs(target) <= LARGEST
        if known and net.rules.robust and is_far(scaling, output, target):
            predicted = abs(error) < scaling.reach[output] * scaling.inverse[output]
            note_far_target(net, output)
            explained = predicted or status == CONFIRMED or is_at_place(net, now.z)
            known = explained or has_lasted(scaling, output, net.seen)
            if known:
                raise_alarm(net, FAR_EXPLAINED if explained else FAR_UNEXPLAINED)
        if known:
            if scaling.reach[output] == 0.0 and target != scaling.high[output]:
                net.refit_in = 0.0  # The first value or change: there is no scale for it yet.
            widen(scaling, output, target)
        now.known[output], now.error[output] = (1.0, error) if known else (0.0, 0.0)
        any_known |= known
    return any_known


@inlined
def row_status(net: Net, status: int) -> int:
    return UNCHECKED if net.seen <= 2 * FEWEST_TO_DOUBT else status
