"""Changes of plant. Basseville and Nikiforov (1993), Detection of abrupt changes.

Large errors that keep coming start a trial, and the model is copied aside. If they agree, the
target has jumped, and the model moves with it at once. The trial ends in one of three verdicts:
the old model plus a constant is right, one model can hold the old and the new samples, or the new
ones start a regime of their own. A model that was set aside returns when it is the better again.
"""

import math

from streamrbf.jit.compiler import inlined, kernel
from streamrbf.jit.linalg import clip, copy, dot, fill, is_picked
from streamrbf.network.basis import activate
from streamrbf.network.reading import FARTHEST, input_value, scaled, unscaled
from streamrbf.network.spread import WARM_UP, forget_errors, n_terms
from streamrbf.network.state import (
    CHANGED,
    LARGEST,
    RESTORED,
    TREND_NONE,
    WIDTHS_PER_INPUT,
    Net,
    Rival,
)
from streamrbf.network.tracking import forget_corrections
from streamrbf.network.widths import loosen_widths
from streamrbf.signals.change import accumulate
from streamrbf.signals.doubt import FREEDOM, LASTING, believe, is_far

CLEARLY = 4.0  # Squared errors that differ by this factor are not alike.


@inlined
def trial_length(net: Net) -> int:
    return 2 * (WARM_UP + n_terms(net))


@kernel
def start_trial(net: Net, since: int) -> None:
    """`since` counts the samples that have already been unlike the others."""
    change = net.change
    if len(change.before.model.weights) and not change.before.held and net.fitted > 2 * FREEDOM:
        copy(net.model.block, change.before.model.block)
        change.before.held, change.before.test.evidence = 1, 0.0
        change.onset, change.trial_mass = max(net.seen - min(since, trial_length(net) // 2), 0), 0.0


@kernel
def _set_offsets(net: Net, since: int) -> None:
    memory = net.memory
    for row in range(memory.filled):
        for output in range(net.n_outputs if memory.born[row] > since else 0):
            memory.offsets[output, row] = net.model.offset[output]


@inlined
def has_jumped(net: Net, square: float) -> bool:
    """Count wild errors that agree with each other. Return whether they have lasted."""
    change, error = net.change, net.now.error
    if square <= FREEDOM or net.rules.classes:
        change.wild_run = 0
        return False
    apart = size = 0.0
    for output in range(net.n_outputs):
        apart += (error[output] - change.wild_error[output]) ** 2 / net.model.level[output]
        size += change.wild_error[output] ** 2 / net.model.level[output]
    change.wild_run = change.wild_run + 1 if CLEARLY * apart < size else 1
    for output in range(net.n_outputs):
        change.wild_error[output] += (error[output] - change.wild_error[output]) / change.wild_run
    return change.wild_run >= LASTING and net.rules.tracking != 0 and net.rules.trend != TREND_NONE


@kernel
def follow_jump(net: Net) -> None:
    """Move the model, and with it all that it remembers, by the jump."""
    change, model = net.change, net.model
    start_trial(net, LASTING)
    for output in range(net.n_outputs):
        jump = change.wild_error[output]
        if jump * jump > FREEDOM * model.level[output]:
            model.weights[output, net.n_inputs] += jump
            net.tracking.line[output, net.n_inputs] += jump
            model.offset[output] = clip(
                model.offset[output] + jump * model.targets.scale[output], LARGEST
            )
            believe(model.targets, output, unscaled(model.targets, output, net.now.target[output]))
            if len(net.tracking.fast):
                fill(net.tracking.fast[output], 0.0)
            net.tracking.last_error[output] = 0.0
    _set_offsets(net, net.seen - LASTING)
    change.wild_run, change.trial_mass, net.now.status = 0, 0.0, CHANGED


@kernel
def _is_better(net: Net, rival: Rival, on_trial: bool) -> bool:
    """Weigh a rival's errors against the pass's. This overwrites the pass's terms."""
    now, change, model, live, z = net.now, net.change, rival.model, net.model, net.now.work[0]
    for i in range(net.n_inputs):
        value = input_value(net, i)
        believed = value == value and not is_far(model.inputs, i, value)
        z[i] = scaled(model.inputs, i, value) if believed else 0.0
    activate(net, model.layer, z, now.terms)
    change.trial_mass += 1.0 if on_trial else 0.0
    mine = theirs = 0.0
    for output in range(net.n_outputs):
        if now.known[output]:
            own = dot(model.weights[output], now.terms, net.n_inputs + 1 + model.layer.n_units)
            error = net.targets[output] - unscaled(model.targets, output, own)
            error = clip(error * live.targets.inverse[output], FARTHEST)
            unit = min(model.targets.scale[output] * live.targets.inverse[output], FARTHEST)
            noise = min(model.level[output] * unit * unit, live.level[output])
            mine, theirs = mine + noise + now.error[output] ** 2, theirs + noise + error * error
            if on_trial:  # Welford's method.
                moments, rate = change.trial_errors, 1.0 / change.trial_mass
                step = error - moments[0, output]
                moments[0, output] += rate * step
                moments[1, output] = (1.0 - rate) * (moments[1, output] + rate * step * step)
    return accumulate(rival.test, 2.0 * math.log((mine + 1e-100) / (CLEARLY * theirs + 1e-100)))


@kernel
def _shelve(net: Net) -> None:
    change = net.change
    copy(change.before.model.block, change.shelf.model.block)
    change.shelf.held, change.shelf.test.evidence = 1, 0.0


@kernel
def _restore(net: Net, rival: Rival) -> None:
    """Go back to a rival. The rows since it began to be right again are its own."""
    change, memory, on_trial = net.change, net.memory, net.change.before.held != 0
    returned = net.seen - rival.test.run
    from_shelf = rival.test.run == change.shelf.test.run and change.shelf.test.evidence == 0.0
    if not on_trial:
        copy(net.model.block, change.before.model.block)
    copy(rival.model.block, net.model.block)
    copy(rival.model.layer.block, net.draft.block)
    if from_shelf:
        _shelve(net)
    since = min(change.onset, returned) if on_trial else returned
    _set_offsets(net, since)
    for row in range(memory.filled):
        if memory.born[row] > since:  # The next refit but one judges them with hindsight.
            memory.regime[row], memory.trust[row] = float(net.model.regime), 0.0
    for output in range(net.n_outputs):
        net.spread.recent[output] = net.model.level[output]
    forget_corrections(net)
    change.before.held = change.wild_run = 0
    change.test.evidence, net.now.status = 0.0, RESTORED


@inlined
def has_returned(net: Net) -> bool:
    """Return whether a model that was set aside has just come back."""
    change = net.change
    uneasy = change.before.held or change.test.evidence or change.shelf.test.evidence
    if change.before.held and _is_better(net, change.before, True):
        change.shelf.test.run = 0
        _restore(net, change.before)
    elif (
        change.shelf.held
        and (uneasy or is_picked(net.seen, 1 / WARM_UP))
        and _is_better(net, change.shelf, False)
    ):
        _restore(net, change.shelf)
    return net.now.status == RESTORED


@kernel
def settle_offsets(net: Net) -> bool:
    """End a trial. Return whether the old model plus a constant has been right, and keep that."""
    change, model, before = net.change, net.model, net.change.before.model
    errors = net.change.trial_errors
    shifted, constant = False, change.trial_mass > WARM_UP
    for output in range(net.n_outputs):
        shifted |= model.offset[output] != before.offset[output]
        constant &= errors[1, output] < CLEARLY * before.level[output]
    for output in range(net.n_outputs):
        jump = errors[0, output] * model.targets.scale[output] if shifted and constant else 0.0
        model.offset[output] = clip(before.offset[output] + jump, LARGEST)
    _set_offsets(net, change.onset)
    change.before.held = 0
    if shifted and constant:
        _shelve(net)
    return shifted and constant


@kernel
def start_regime(net: Net) -> None:
    """Shelve the model from before the trial, whose rows leave the fit."""
    change, memory = net.change, net.memory
    _shelve(net)
    net.model.regime = change.regimes = change.regimes + 1
    straddling = min(net.n_inputs, (net.seen - change.onset) // 2)  # Rows with lags from before.
    first = change.onset + straddling
    for row in range(memory.filled):
        if memory.born[row] > change.onset:
            memory.regime[row] = float(net.model.regime) if memory.born[row] > first else -1.0
            memory.spared[row] = 0.0
    forget_errors(net)
    if net.rules.widths <= WIDTHS_PER_INPUT:
        loosen_widths(net)
    net.now.status = CHANGED
