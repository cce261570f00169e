"""One sample's learning, in order. Every interface comes through here."""

from __future__ import annotations

import math

from streamrbf.jit.compiler import allocating, inlined, kernel
from streamrbf.jit.linalg import fill, is_picked, uniform
from streamrbf.jit.vector import blocks
from streamrbf.network.admission import (
    admit_inputs,
    admit_targets,
    is_stuck,
    note_inputs,
    row_status,
)
from streamrbf.network.basis import unit_pulls
from streamrbf.network.centers import move_by_gradient, move_by_kmeans, nearest
from streamrbf.network.change import give_verdict, judge_trial, watch
from streamrbf.network.events import is_at_place
from streamrbf.network.forward import n_terms
from streamrbf.network.growth import (
    HIGH_ERROR,
    PAUSE,
    PRUNING_SHARE,
    USELESS,
    add_unit,
    allowance,
    credit_units,
    drop_weakest,
    is_apart,
    propose_unit,
)
from streamrbf.network.hedge import is_strange, judge_hedge, uncertainty
from streamrbf.network.lms import update_cautious, update_lms
from streamrbf.network.memory import recollect, remember, spare_unusual
from streamrbf.network.monitor import PLAUSIBLE_SIGMAS, WARM_UP, observe
from streamrbf.network.refit import refit_rls
from streamrbf.network.refresh import refresh_lms
from streamrbf.network.rls import update_rls
from streamrbf.network.scaling import guess_variance
from streamrbf.network.state import (
    CENTERS_GRADIENT,
    CENTERS_KMEANS,
    ERRORS,
    LARGEST,
    LMS,
    PLAUSIBLE,
    RLS,
    WIDTHS_PER_INPUT,
    Net,
    Samples,
)
from streamrbf.network.survey import survey
from streamrbf.network.tracker import track
from streamrbf.network.widths import descend_shapes, descend_widths

REFIT_GROWTH = 0.2  # Refit each time the regime's samples have grown by this share,
LONGEST_GAP = 4000.0  # and at least this often.
WORTHWHILE = 0.2  # A refit that removes less of the squared error puts off the next,
PATIENCE = 2.0  # by up to this many further gaps once the memory is full.
LMS_REFIT_GROWTH = 0.5
LINE_FIRST = 20  # LMS: samples for each input before any unit, which would hold on to the slope.
WIDE = 50  # Inputs.
THOROUGH_SHARE = 0.125
THOROUGH_START = 1500


@inlined
def set_leverage(net: Net) -> None:
    net.now.leverage = uncertainty(net, n_terms(net))


@kernel
def _descend(net: Net, weight: float) -> None:
    """Take one gradient step on the hidden layer, for the loss Σ e² / level."""
    now, rules, live = net.now, net.rules, net.model.layer
    layer = live if rules.solver == LMS else net.draft
    mixed, descent = now.direction, now.pull
    fill(mixed, 0.0)
    for output in range(net.n_outputs):
        share = weight * now.error[output] / (net.monitor.level[output] * net.n_outputs)
        for k in blocks(len(mixed)):
            mixed[k] += share * net.model.weights[output, k]
    unit_pulls(net, live, now.terms, mixed, descent)
    # As in normalized LMS: a step may not do more than cancel the error.
    energy = 0.0
    for unit in range(live.n_units):
        energy += (descent[unit] * now.distance[unit]) ** 2
    for k in blocks(live.n_units):
        descent[k] *= 1.0 / math.sqrt(1.0 + energy)
    if rules.widths == WIDTHS_PER_INPUT:
        descend_shapes(net, layer, live.n_units, descent)
    if rules.solver == LMS and rules.widths <= WIDTHS_PER_INPUT:
        descend_widths(net, layer, descent)
    if rules.centers == CENTERS_GRADIENT:
        move_by_gradient(net, layer, live.n_units, descent)


@inlined
def _is_thorough(net: Net) -> bool:
    """LMS learns its weights from every sample, but does the slower work on a share of them."""
    if net.rules.solver == RLS or net.fitted < THOROUGH_START:
        return True
    return is_picked(net.seen, THOROUGH_SHARE)


@kernel
def _adapt_layer(net: Net, surprise: float, weight: float) -> None:
    rules, live = net.rules, net.model.layer
    unit, distance = nearest(net.now.distance, live.n_units)
    if live.n_units:
        if rules.solver == LMS:
            credit_units(net)
        if (
            rules.solver == LMS
            or rules.centers == CENTERS_GRADIENT
            or rules.widths == WIDTHS_PER_INPUT
        ):
            _descend(net, weight)
        if rules.centers == CENTERS_KMEANS:
            move_by_kmeans(net, live if rules.solver == LMS else net.draft, unit, surprise)
    if (surprise > HIGH_ERROR or not rules.growth) and rules.max_units and net.seen > WARM_UP:
        if rules.solver == RLS:
            propose_unit(net, surprise)
        elif (
            net.seen - net.grown_at > PAUSE
            and net.fitted > LINE_FIRST * (net.n_inputs + 1)
            and is_apart(net, unit, distance)
        ):
            add_unit(net)
    if rules.solver == LMS and rules.growth and uniform(net.seen, 0) < PRUNING_SHARE:
        drop_weakest(net, math.inf if live.n_units > allowance(net) else USELESS)


@kernel
def update(net: Net, ordinary: bool) -> None:
    """Learn from the sample that `predict` has just passed forward, short of a refit."""
    now, rules, monitor = net.now, net.rules, net.monitor
    net.seen += 1
    status = PLAUSIBLE
    if ordinary:
        note_inputs(net)
    else:
        status = admit_inputs(net)
    if not admit_targets(net, status):
        return
    if is_strange(net):
        judge_hedge(net)
    stuck = is_stuck(net)
    thorough = _is_thorough(net)
    set_leverage(net)

    square = surprise = guesses = 0.0
    for output in range(net.n_outputs):
        square += now.error[output] ** 2
        surprise += now.error[output] ** 2 / monitor.level[output]
        if now.n_unknown:
            guesses += guess_variance(net, output) / monitor.level[output]
    square, surprise = square / net.n_outputs, surprise / net.n_outputs
    # The sample's noise variance over the usual: more for guessed inputs, and enough to make a
    # wild error plausible.
    noise = 1.0 + guesses / net.n_outputs if monitor.count >= WARM_UP else 1.0
    certainty = trust = 1.0 / noise
    if rules.robust and monitor.count >= WARM_UP:
        wild = surprise * (1.0 / PLAUSIBLE_SIGMAS**2) - now.leverage
        if wild > noise and not is_at_place(net, now.z):
            trust = 1.0 / wild
    weight = min(net.weight / net.mean_weight, 1e6) * trust

    if rules.tracking:
        for output in range(net.n_outputs):
            if now.known[output]:
                track(net, output, now.error[output] * (1.0 if trust == 1.0 else math.sqrt(trust)))
    if stuck:
        if net.change.cause == ERRORS:  # A stuck sensor is no change of plant.
            net.change.onset, net.change.alarm = 0, 0.0
        return
    if rules.solver == RLS:
        update_rls(net, n_terms(net), max(weight, 1e-100))
    else:
        update_lms(net, weight)
        if thorough:
            update_cautious(net, weight)
    net.fitted += 1
    on_trial = net.change.onset != 0
    if rules.memory and (thorough or on_trial or not ordinary):
        remember(
            net, net.weight * certainty, row_status(net, status), ordinary and now.n_unknown == 0
        )
    if rules.solver == RLS and rules.tracking and rules.memory and not on_trial:
        watch(net, square * certainty)
    observe(net, certainty, thorough)
    if thorough:
        _adapt_layer(net, surprise * trust, min(weight, 1.0))
    net.refit_in -= 1.0
    if on_trial and judge_trial(net):
        net.refit_in = 0.0


@allocating
def refit(net: Net, samples: Samples) -> None:
    """Take scales, and under RLS the layer and weights too, from raw samples. Set the next date."""
    rules, n = net.rules, len(samples.weight)
    spacing = min(max(net.n_inputs / WIDE, 1.0), 10.0)  # A refit costs the cube of the inputs.
    trusted = not survey(net, samples) and net.monitor.count >= 4 * WARM_UP
    if rules.solver == RLS:
        gain = refit_rls(net, samples, trusted)
        net.fitted = n if n < rules.memory // 2 else max(net.fitted, n)
        # Come back sooner while refits pay.
        share = (
            spacing
            * REFIT_GROWTH
            * min(
                max(WORTHWHILE / max(gain, 1e-3), 1.0),
                1.0 + PATIENCE * min(n / (rules.memory + 1.0), 1.0),
            )
        )
        if rules.forgetting < 1.0:
            # Forgetting inflates the covariance of idle directions. Refit before it passes e^9.
            share = min(share, 9.0 / (1.0 - rules.forgetting) / net.fitted)
        net.refit_in = min(share * net.fitted, LONGEST_GAP)
    else:
        refresh_lms(net, samples, trusted)
        net.refit_in = min(
            spacing * LMS_REFIT_GROWTH * (n if n < rules.memory else net.seen), LONGEST_GAP
        )


@allocating
def _refit_from_memory(net: Net) -> None:
    while True:
        samples = recollect(net)
        if len(samples.weight):
            refit(net, samples)
            spare_unusual(net, samples)
        if not (net.change.over and give_verdict(net, samples)):
            break


@inlined
def teaches(net: Net) -> bool:
    """Whether the sample has any weight and any target."""
    any_target = False
    for output in range(net.n_outputs):
        any_target |= abs(net.targets[output]) <= LARGEST
    return any_target and net.weight > 0.0


@allocating
def learn(net: Net, ordinary: bool) -> bool:
    """Learn from the sample that `predict` has just passed forward. Return whether it refitted."""
    if not teaches(net):
        return False
    update(net, ordinary)
    undecided = net.change.onset and not net.change.over
    if net.refit_in > 0.0 or not net.rules.memory or undecided:
        return False
    _refit_from_memory(net)
    return True
