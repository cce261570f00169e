"""Abrupt changes of plant.

A run of large errors raises the alarm. The model is copied aside and its weights are set free. If
after a trial the freed model beats the copy, the change is real: the copy goes on the shelf, and
its samples leave the fit. If the model already on the shelf does well, its regime has returned.
"""

from __future__ import annotations

from streamrbf.core.compiler import inlined, kernel
from streamrbf.core.forward import n_terms, raw_error
from streamrbf.core.linalg import copy, fill
from streamrbf.core.rls import loosen
from streamrbf.core.state import RLS, Net

LARGE = 9.0  # A squared error, over its level before the run.
ALARM = 6.0
SHORTEST_TRIAL = 8
TRIAL_RATE = 0.15
CLEAR_WIN = 0.25
FEWEST_FITTED = 50


@inlined
def _mean_level(net: Net) -> float:
    level = 0.0
    for output in range(net.n_outputs):
        level += net.monitor.level[output]
    return level / net.n_outputs


@inlined
def watch(net: Net, square: float) -> None:
    """Take in a mean squared error, before the monitor does."""
    change = net.change
    if change.alarm == 0.0:
        change.baseline = _mean_level(net)
    share = min(square / (LARGE * change.baseline + 1e-300), 1.0)
    change.alarm = max(change.alarm + share - 0.4, 0.0)
    if change.alarm > ALARM:
        _raise_alarm(net, square)


@kernel
def _raise_alarm(net: Net, square: float) -> None:
    change = net.change
    change.alarm = 0.0
    if net.fitted < FEWEST_FITTED:
        return
    change.onset = net.seen
    change.live_error = change.before_error = change.shelf_error = 0.0
    copy(net.model.block, change.before.block)
    change.before.error_level = change.baseline
    if net.rules.solver == RLS:
        # All the past together now counts as much as one sample with errors this large.
        excess = min(max(square / change.baseline, LARGE), 1e6)
        loosen(net, n_terms(net), excess * min(net.fitted, net.rules.memory) / n_terms(net))
    else:
        net.fitted = 0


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
def judge_trial(net: Net, square: float) -> bool:
    """Score one more sample of the trial. Return whether it is over. Overwrites the pass."""
    change, length = net.change, net.seen - net.change.onset
    change.live_error += TRIAL_RATE * (square - change.live_error)
    change.before_error += TRIAL_RATE * (raw_error(net, change.before) - change.before_error)
    if change.shelved:
        change.shelf_error += TRIAL_RATE * (raw_error(net, change.shelf) - change.shelf_error)
        ratio = change.shelf.targets.scale[0] * net.model.targets.inverse[0]
        familiar = change.shelf_error < 4.0 * change.shelf.error_level * ratio * ratio
        if length >= SHORTEST_TRIAL and familiar and change.shelf_error < CLEAR_WIN * change.before_error:
            copy(change.shelf.block, net.model.block)
            copy(net.model.layer.block, net.draft.block)
            _switch(net, net.model.regime)
            fill(net.monitor.level, 0.0)
            for output in range(net.n_outputs):
                net.monitor.level[output] = net.model.error_level
                fill(net.tracker.weights[output], 0.0)
            net.fitted = net.rules.memory
            change.onset = 0
            return True
    if length < 2 * SHORTEST_TRIAL + 2 * n_terms(net):
        return False
    if change.live_error < CLEAR_WIN * change.before_error and change.before_error > LARGE * change.before.error_level:
        change.regimes += 1
        _switch(net, change.regimes)
        net.monitor.count = 0
    change.onset = 0
    return True
