"""Abrupt changes of plant.

A run of large errors raises the alarm, and the model is copied aside. After a trial, the model is
refitted to all samples, old and new. If that cannot explain the new ones, but a fit to them alone
can, the change is real: the copy goes on the shelf, and its samples leave the fit. If the model
already on the shelf does well in the trial, its regime has returned.

A target that moves far out of its range and stays there is a change too. LMS, which
follows other changes by itself, watches for that alone.
"""

from __future__ import annotations

from streamrbf.jit.compiler import allocating, inlined, kernel
from streamrbf.jit.linalg import copy, fill
from streamrbf.network.forward import n_terms, raw_error
from streamrbf.network.monitor import mean_level, start_afresh
from streamrbf.network.refit import judge_rows
from streamrbf.network.scaling import is_far
from streamrbf.network.solve import choose_ridges, normal_equations
from streamrbf.network.state import (
    ERRORS,
    FAR_UNEXPLAINED,
    LARGEST,
    ON_TRIAL,
    RLS,
    Model,
    Net,
    Samples,
)

LARGE = 9.0  # A squared error, over its level before the run.
ALARM = 6.0
FEWEST_FITTED = 50
SHORTEST_RECALL = 8
SHORTEST_TRIAL = 16  # Samples, plus two for each weight.
TRIAL_RATE = 0.125
CLEAR_WIN = 0.25
DISCARDED = -2  # No regime has this number.
DECISIVE = 25.0
JOINT = 0.1


@inlined
def watch(net: Net, square: float) -> None:
    """Take in a mean squared error, before the monitor does."""
    change = net.change
    if change.alarm == 0.0:
        change.baseline = mean_level(net)
        if square < 0.4 * LARGE * change.baseline:
            return
    share = min(square / (LARGE * change.baseline + 1e-300), 1.0)
    change.alarm = max(change.alarm + share - 0.4, 0.0)
    if change.alarm > ALARM:
        raise_alarm(net, ERRORS)


@kernel
def raise_alarm(net: Net, cause: int) -> None:
    change = net.change
    change.alarm = 0.0
    if net.fitted < FEWEST_FITTED or change.onset or not len(change.before.weights):
        return
    change.onset, change.cause = net.seen, cause
    change.before_error = change.shelf_error = 0.0
    change.elapsed = change.far_run = change.near_run = 0
    copy(net.model.block, change.before.block)
    change.before.error_level = change.baseline if net.rules.solver == RLS else mean_level(net)


@inlined
def _rescaling(net: Net, model: Model) -> float:
    """Return what turns a squared error in a model's scaled units into the live model's."""
    return min(model.targets.scale[0] * net.model.targets.inverse[0], 1e100) ** 2


@kernel
def _switch(net: Net, regime: int) -> None:
    """Shelve the model from before the alarm, and file the trial's samples under a regime."""
    change, memory = net.change, net.memory
    copy(change.before.block, change.shelf.block)
    change.shelved, net.model.regime = 1, regime
    for row in range(memory.filled):
        if memory.born[row] > change.onset:
            memory.regime[row] = regime


@kernel
def _reinstate(net: Net, model: Model) -> None:
    copy(model.block, net.model.block)
    copy(model.layer.block, net.draft.block)
    for output in range(net.n_outputs):
        net.monitor.level[output] = model.error_level
        net.monitor.recent[output] = model.error_level
        fill(net.tracker.weights[output], 0.0)
    fill(net.tracker.last_error, 0.0)


@kernel
def _count_far(net: Net) -> None:
    change, far = net.change, False
    for output in range(net.n_outputs):
        far |= is_far(change.before.targets, output, net.targets[output])
    for i in range(net.n_inputs if change.cause == FAR_UNEXPLAINED else 0):
        far |= abs(net.inputs[i]) <= LARGEST and is_far(change.before.inputs, i, net.inputs[i])
    change.far_run = change.far_run + 1 if far else 0
    change.near_run = 0 if far else change.near_run + 1


@kernel
def _has_returned(net: Net) -> bool:
    change = net.change
    change.shelf_error += TRIAL_RATE * (raw_error(net, change.shelf) - change.shelf_error)
    usual = change.shelf.error_level * _rescaling(net, change.shelf)
    good = min(usual / CLEAR_WIN, CLEAR_WIN * change.before_error)
    return change.elapsed >= SHORTEST_RECALL and change.shelf_error < good


@kernel
def judge_trial(net: Net) -> bool:
    """Score one more sample of the trial. Return whether to refit. Overwrites the pass."""
    change, shortest = net.change, SHORTEST_TRIAL + 2 * n_terms(net)
    change.elapsed += 1
    change.before_error += TRIAL_RATE * (raw_error(net, change.before) - change.before_error)
    _count_far(net)
    if change.shelved and _has_returned(net):
        _reinstate(net, change.shelf)
        _switch(net, net.model.regime)
        net.fitted, change.onset = net.rules.memory, 0
        return True
    if change.elapsed < shortest:
        return False
    if change.cause == FAR_UNEXPLAINED and change.near_run > 2 * SHORTEST_TRIAL:
        # It was a burst of bad readings after all: take back what they taught.
        _reinstate(net, change.before)
        for row in range(net.memory.filled):
            if net.memory.born[row] >= change.onset:
                net.memory.regime[row] = DISCARDED
        change.onset = 0
        return True
    undecided = change.cause == FAR_UNEXPLAINED and change.far_run < shortest // 2
    change.over = int(not undecided or change.elapsed > 4 * shortest)
    return change.over == 1


@allocating
def _is_irreconcilable(net: Net, samples: Samples) -> bool:
    """Whether the model just fitted to these samples does far worse on the trial's than need be."""
    change, n, mass = net.change, 0, 1e-6
    for row in range(len(samples.weight)):
        if samples.status[row] == ON_TRIAL:
            copy(samples.inputs[row], samples.inputs[n])
            copy(samples.targets[row], samples.targets[n])
            samples.weight[n] = samples.weight[row]
            n, mass = n + 1, mass + samples.weight[row]
    trial = Samples(samples.inputs[:n], samples.targets[:n], samples.weight[:n], samples.status[:n])
    squares, unit_ridge = judge_rows(net, trial, False), net.unit_ridge
    _, noise = choose_ridges(net, normal_equations(net, net.model.layer, trial), n_terms(net), mass)
    net.unit_ridge = unit_ridge
    joint = alone = 0.0
    for output in range(net.n_outputs):
        joint += squares[output] / (mass * net.n_outputs)
        alone += noise[output] / net.n_outputs
    unexplained = max(DECISIVE * change.before.error_level, JOINT * change.before_error)
    return joint > unexplained * _rescaling(net, change.before) and alone < CLEAR_WIN * joint


@allocating
def give_verdict(net: Net, samples: Samples) -> bool:
    """After the refit to all samples: return whether the plant has changed, to refit again."""
    change = net.change
    changed = change.cause != ERRORS and change.far_run >= (SHORTEST_TRIAL + 2 * net.n_inputs) // 2
    if changed:  # The first rows may straddle the move, with lags from both sides.
        change.onset = max((change.onset + net.seen) // 2, net.seen - change.far_run)
    elif net.rules.solver == RLS and change.before_error > DECISIVE * change.before.error_level:
        # A new operating region is no change: one model can hold it beside the old ones.
        changed = _is_irreconcilable(net, samples)
    if changed:
        change.regimes += 1
        _switch(net, change.regimes)
        start_afresh(net)
    change.onset = change.over = 0
    return changed
