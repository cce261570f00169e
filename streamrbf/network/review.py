"""The slow, rare work: a refit from the remembered rows, and the verdict that ends a trial.

The verdict compares one fit to all rows with a fit to the new ones alone: Chow (1960), Tests of
equality between sets of coefficients in two linear regressions.
"""

import math

from streamrbf.jit.compiler import allocating, inlined
from streamrbf.jit.linalg import copy, dot, fill, zero_row
from streamrbf.jit.vector import blocks, maximum, minimum
from streamrbf.network.basis import activate
from streamrbf.network.forward import pass_forward
from streamrbf.network.growth import CANDIDATES
from streamrbf.network.hindsight import judge_rows
from streamrbf.network.lms import LMS_RIDGE, update_lms
from streamrbf.network.memory import recollect, spare_unusual
from streamrbf.network.reading import whiten
from streamrbf.network.refit import complete_targets, refit_rls
from streamrbf.network.regimes import CLEARLY, settle_offsets, start_regime, trial_length
from streamrbf.network.rescaling import rescale
from streamrbf.network.runs import is_sorted
from streamrbf.network.solve import choose_ridges, normal_equations, solve
from streamrbf.network.spread import WARM_UP, n_terms
from streamrbf.network.state import LMS, RESTORED, RLS, WIDTHS_PER_INPUT, Net, Samples
from streamrbf.network.tracking import forget_corrections
from streamrbf.network.widths import rebalance_widths, widths_from_centers
from streamrbf.signals.doubt import FREEDOM, LASTING
from streamrbf.signals.tails import set_shift

REFIT_GROWTH = 0.2  # Refit each time the regime's samples have grown by this share,
LONGEST_GAP = 4000.0  # and at least this often.
LMS_REFIT_GROWTH = 0.5
WIDE = 50  # Inputs.


@inlined
def spacing(net: Net) -> float:
    """Return a factor on the gap between refits, which cost the cube of the inputs."""
    return min(max(net.n_inputs / WIDE, 1.0), 10.0)


@allocating
def _restart_lms(net: Net, samples: Samples) -> None:
    """Start the weights again, and learn the samples once more."""
    now, model = net.now, net.model
    net.fitted = 0
    if not net.pinned:
        model.layer.n_units = 0
    for output in range(net.n_outputs):
        fill(model.weights[output], 0.0)
    for turn in range(len(samples.weight)):
        row = turn * 7919 % len(samples.weight)  # Shuffled: LMS learns little from neighbors.
        copy(samples.inputs[row], now.z)
        pass_forward(net)
        whiten(net)
        for output in range(net.n_outputs):
            error = samples.targets[row, output] - now.output[output]
            now.error[output] = error if error == error else 0.0
        update_lms(net, samples.weight[row])
        net.fitted += 1


@allocating
def _solve_lms(net: Net, samples: Samples) -> None:
    """Steps on one class at a time cannot find weights that tell all classes apart."""
    n, ridge = n_terms(net), zero_row(n_terms(net))
    fill(ridge, LMS_RIDGE * samples.weight.sum() + 1e-9)
    fit = solve(net, normal_equations(net, net.model.layer, samples), ridge, n)
    for output in range(net.n_outputs):
        for k in blocks(n):
            net.model.weights[output, k] = fit.weights[output, k]


@allocating
def refit(net: Net, samples: Samples, judged: bool) -> None:
    """Take scales, and under RLS the layer and weights too, from raw samples. Set the next date.

    If they are `judged`, the rows keep the trust that they have.
    """
    rules, n, targets = net.rules, len(samples.weight), net.model.targets
    mature = net.spread.count >= LASTING * WARM_UP
    cost, before = judge_rows(net, samples, mature and not judged), targets.scale.copy()
    sound = not rescale(net, samples) and mature
    if rules.solver == RLS:
        for output in range(net.n_outputs):
            unit = min(before[output] * targets.inverse[output], 1e100)
            cost[output] *= unit * unit / net.mean_weight
        gain = refit_rls(net, samples, cost, sound and not judged)
        net.fitted = n if n < rules.memory // 2 else max(net.fitted, n)
        # Wait up to four times as long once the memory is full, unless refits still pay.
        longest = 1.0 + 3.0 * min(n / (rules.memory + 1.0), 1.0)
        share = spacing(net) * REFIT_GROWTH * min(max(REFIT_GROWTH / max(gain, 1e-3), 1.0), longest)
        # A few samples must first offer candidates, and more of them if a refit is dear.
        gap = max(
            share * net.fitted, min(0.5 * net.fitted, CANDIDATES), WARM_UP * (spacing(net) - 1)
        )
        # Forgetting inflates the covariance of idle directions. Refit before it passes e^9.
        net.refit_in = min(gap, 9.0 / (1.0 - rules.forgetting + 1e-100), LONGEST_GAP)
    else:
        if is_sorted(net):
            _solve_lms(net, samples)
        elif not (sound or judged):
            _restart_lms(net, samples)
        if rules.widths <= WIDTHS_PER_INPUT:
            rebalance_widths(net, net.model.layer)
        widths_from_centers(net, net.model.layer)
        age = n if n < rules.memory else net.seen
        net.refit_in = min(spacing(net) * LMS_REFIT_GROWTH * age, LONGEST_GAP)


@allocating
def _is_irreconcilable(net: Net, samples: Samples) -> bool:
    """Whether one fit to all samples does far worse on the trial's than need be."""
    now, layer, before, terms = net.now, net.model.layer, net.change.before.model, n_terms(net)
    if net.rules.solver == LMS and trial_length(net) > net.rules.memory:
        return False  # The trial has already flushed out the old samples.
    complete_targets(net, samples)
    unit_ridge, gram = net.unit_ridge, normal_equations(net, layer, samples)
    ridge, _ = choose_ridges(net, gram, terms, samples.weight.sum() + 1e-6)
    weights, span = solve(net, gram, ridge, terms).weights, net.seen - net.change.onset
    n, mass, joint, alone, usual = 0, 1e-6, 0.0, 0.0, 0.0
    for row in range(len(samples.weight)):
        if samples.age[row] < span - min(net.n_inputs, span // 2):
            copy(samples.inputs[row], samples.inputs[n])
            copy(samples.targets[row], samples.targets[n])
            activate(net, layer, samples.inputs[n], now.terms)
            samples.weight[n] = weight = samples.weight[row]
            for output in range(net.n_outputs):
                error = samples.targets[n, output] - dot(weights[output], now.terms, terms)
                joint += weight * error**2
            n, mass = n + 1, mass + weight
    inputs, targets = samples.inputs[:n], samples.targets[:n]
    trial = Samples(inputs, targets, samples.weight[:n], samples.trust, samples.age)
    _, noise = choose_ridges(net, normal_equations(net, layer, trial), terms, mass)
    net.unit_ridge = unit_ridge
    for output in range(net.n_outputs):
        unit = min(before.targets.scale[output] * net.model.targets.inverse[output], 1e100)
        if FREEDOM * unit < 1.0:  # Beside so vast a step, one scale cannot resolve the rest.
            return True
        alone, usual = alone + noise[output], usual + before.level[output] * unit**2
    clearly = math.sqrt(CLEARLY) if net.rules.classes else CLEARLY  # A class's error is bounded.
    return joint / mass > max(math.sqrt(clearly) * alone, clearly * usual)


@allocating
def review(net: Net) -> None:
    """Refit from the memory. If a trial is over, give the verdict."""
    on_trial = net.change.before.held != 0
    undecided, judged = on_trial and not settle_offsets(net), on_trial or net.now.status == RESTORED
    scales, before = net.model.inputs, net.change.before.model.inputs
    recalibrated = on_trial and (scales.mean != before.mean).any()
    for k in blocks(net.n_inputs if on_trial else 0):  # Undo `recalibrate`: all is read as it came.
        scales.low[k] = minimum(scales.low[k], before.low[k])
        scales.high[k] = maximum(scales.high[k], before.high[k])
    while True:
        samples = recollect(net)
        if len(samples.weight):
            refit(net, samples, judged)
            spare_unusual(net, samples)
        # A fit across two far-apart ranges is too ill-conditioned for LMS to find.
        split = recalibrated and net.rules.solver == LMS
        if not (undecided and (split or _is_irreconcilable(net, samples))):
            break
        start_regime(net)
        undecided = False
    for output in range(net.n_outputs):
        set_shift(net.tails, output)
    if judged:
        forget_corrections(net)
        net.refit_in = min(net.refit_in, float(trial_length(net)))
