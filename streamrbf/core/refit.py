"""RLS: adopting the draft layer, and solving the output layer again to match."""

from __future__ import annotations

import math

from streamrbf.core.basis import activate
from streamrbf.core.compiler import allocating
from streamrbf.core.growth import NEW_MASS
from streamrbf.core.linalg import back_substitute, cholesky, copy, dot, fill, invert_upper, zero_row, zeros
from streamrbf.core.monitor import PLAUSIBLE_SIGMAS
from streamrbf.core.solve import (
    IDLE_RIDGE,
    LOWEST_RIDGE,
    LOWEST_UNIT_RIDGE,
    normal_equations,
    prune,
    reweigh_ridges,
    solve,
)
from streamrbf.core.state import WIDTHS_ISOTROPIC, WIDTHS_NEIGHBORS, WIDTHS_PER_INPUT, Net, Samples
from streamrbf.core.tuning import tune_widths
from streamrbf.core.vector import Array
from streamrbf.core.widths import widths_from_centers

CAUTION = 0.01
CENTER_INERTIA = 0.05


@allocating
def _judge_rows(net: Net, samples: Samples, trusted: bool) -> None:
    """Let the present model fill in missing targets, and lighten the rows that it cannot explain."""
    model, terms, n = net.model, net.now.terms, len(samples.weight)
    surprise, size = zero_row(n), net.n_inputs + 1 + model.layer.n_units
    for row in range(n):
        activate(net, model.layer, samples.inputs[row], terms)
        for output in range(net.n_outputs):
            predicted = dot(model.weights[output], terms, size) if trusted else 0.0
            error = samples.targets[row, output] - predicted
            if error == error:
                surprise[row] += error * error / (net.monitor.level[output] * net.n_outputs)
            else:
                samples.targets[row, output] = min(max(predicted, -1e9), 1e9)
    if not (trusted and net.rules.robust):
        return
    limit = PLAUSIBLE_SIGMAS**2
    for _ in range(4):  # Toward the level at which errors, so capped, average to that level.
        capped = 0.0
        for row in range(n):
            capped += min(surprise[row], limit)
        limit = PLAUSIBLE_SIGMAS**2 * max(capped / n, 1.0)
    for row in range(n):
        if surprise[row] > limit:
            samples.weight[row] *= limit / surprise[row]


@allocating
def _set_cautious(net: Net, gram: Array, n: int, mass: float) -> None:
    size, outputs = net.n_inputs + 1, net.n_outputs
    linear, ridge = zeros(size, size + outputs), zero_row(size)
    for i in range(size):
        ridge[i] = CAUTION * gram[i, i] * (i < net.n_inputs) + LOWEST_RIDGE * mass
        for j in range(size):
            linear[i, j] = gram[i, j]
        for output in range(outputs):
            linear[i, size + output] = gram[i, n + output]
    upper = cholesky(linear, ridge, size, size + outputs)
    for output in range(outputs):
        back_substitute(upper, size, size + output, net.cautious[output])


@allocating
def adopt(net: Net, gram: Array, ridge: Array, mass: float) -> None:
    """Make the draft the live layer, with the weights and covariance of these normal equations."""
    draft, model = net.draft, net.model
    n = net.n_inputs + 1 + draft.n_units
    fit = solve(net, gram, ridge, n)
    root = invert_upper(fit.upper, n)
    for i in range(len(net.root)):
        fill(net.root[i], 0.0)
        if i < n:
            copy(root[i], net.root[i])
    for output in range(net.n_outputs):
        fill(model.weights[output], 0.0)
        for i in range(n):
            model.weights[output, i] = fit.weights[output, i]
    _set_cautious(net, gram, n, mass)
    for unit in range(draft.n_units):
        draft.mass[unit] = max(NEW_MASS, CENTER_INERTIA * net.seen)
    copy(draft.block, model.layer.block)


@allocating
def refit_rls(net: Net, samples: Samples, trusted: bool) -> None:
    """Refit to surveyed samples. `trusted` says whether the present model is fit to judge them."""
    draft, rules, d = net.draft, net.rules, net.n_inputs
    _judge_rows(net, samples, trusted)
    mass = 1e-6
    for row in range(len(samples.weight)):
        mass += samples.weight[row]
    if rules.widths == WIDTHS_NEIGHBORS or rules.widths == WIDTHS_ISOTROPIC:
        widths_from_centers(net, draft)

    n = d + 1 + draft.n_units
    gram, ridge = normal_equations(net, draft, samples), zero_row(n)
    for i in range(n):
        if i < d:
            scarcity = ((d + 1) / mass) ** 4
            ridge[i] = gram[i, i] * (LOWEST_RIDGE + 0.1 * scarcity / (1.0 + scarcity)) if gram[i, i] > 1e-200 else IDLE_RIDGE
        else:
            ridge[i] = 1e-9 if i == d else max(net.unit_ridge, LOWEST_UNIT_RIDGE * mass)
    for _ in range(2):
        fit = solve(net, gram, ridge, n)
        reweigh_ridges(net, gram, ridge, n, fit, mass)
    noise = fit.noise
    if draft.n_units and (rules.growth or draft.n_units > rules.max_units):
        fit = solve(net, gram, ridge, n)
        copy(noise, fit.noise)
        gram = prune(net, draft, gram, ridge, fit)
        n = d + 1 + draft.n_units
    if draft.n_units and rules.widths <= WIDTHS_PER_INPUT:
        fit = solve(net, gram, ridge, n)
        copy(noise, fit.noise)
        gram = tune_widths(net, samples, gram, ridge, fit)
    adopt(net, gram, ridge, mass)
    if not trusted:
        for output in range(net.n_outputs):
            net.monitor.level[output] = min(max(noise[output], 1e-26), math.inf)
