"""RLS: adopting the draft layer, and solving the output layer again to match."""

from __future__ import annotations

from streamrbf.jit.compiler import allocating, kernel
from streamrbf.jit.linalg import (
    back_substitute,
    cholesky,
    copy,
    dot,
    fill,
    invert_upper,
    zero_row,
    zeros,
)
from streamrbf.jit.vector import Array
from streamrbf.network.basis import activate
from streamrbf.network.centers import HEAVIEST_CENTER
from streamrbf.network.events import is_at_place
from streamrbf.network.growth import NEW_MASS
from streamrbf.network.monitor import LOWEST_LEVEL, PLAUSIBLE_SIGMAS
from streamrbf.network.pruning import prune
from streamrbf.network.scaling import FARTHEST, clip
from streamrbf.network.solve import LOWEST_RIDGE, Fit, choose_ridges, normal_equations, solve
from streamrbf.network.state import CENTERS_FIXED, WIDTHS_PER_INPUT, Net, Samples
from streamrbf.network.tuning import MANY_ROWS, tune_widths
from streamrbf.network.widths import widths_from_centers

CAUTION = 0.01  # The cautious fit's ridge, as a share of each input's variance.
LEAST_INERTIA, MOST_INERTIA = 0.01, 2.0
OFTEN_MISSING = 0.3
YOUNG = 300
HEAVY_TAIL = 3.0  # Errors count toward the level up to this many times the limit that it sets.


@allocating
def _fill_rare_target(net: Net, samples: Samples, output: int) -> None:
    """If an output is often missing, fill it in from a fit to just the rows that have it."""
    n, layer = len(samples.weight), net.model.layer
    targets, weight = zeros(n, net.n_outputs), zero_row(n)
    present, mass = 0, 1e-6
    for row in range(n):
        target = samples.targets[row, output]
        if target == target:
            fill(targets[row], target)
            weight[row] = samples.weight[row]
            present, mass = present + 1, mass + weight[row]
    if not 0 < present < (1.0 - OFTEN_MISSING) * n:
        return
    size, unit_ridge = net.n_inputs + 1 + layer.n_units, net.unit_ridge
    gram = normal_equations(
        net, layer, Samples(samples.inputs, targets, weight[:n], samples.status)
    )
    weights = solve(net, gram, choose_ridges(net, gram, size, mass)[0], size).weights[0]
    net.unit_ridge = unit_ridge
    for row in range(n):
        if samples.targets[row, output] != samples.targets[row, output]:
            activate(net, layer, samples.inputs[row], net.now.terms)
            samples.targets[row, output] = clip(dot(weights, net.now.terms, size), FARTHEST)
    for term in range(size):
        net.model.weights[output, term] = weights[term]


@allocating
def judge_rows(net: Net, samples: Samples, trusted: bool) -> Array:
    """Let the present model fill in missing targets, and lighten the rows that it cannot explain.

    Returns its weighted squared error for each output.
    """
    model, terms, n, outputs = net.model, net.now.terms, len(samples.weight), net.n_outputs
    surprise, squares = zero_row(n), zeros(n, outputs)
    for row in range(n):
        activate(net, model.layer, samples.inputs[row], terms)
        for output in range(outputs):
            predicted = dot(model.weights[output], terms, net.n_inputs + 1 + model.layer.n_units)
            error = samples.targets[row, output] - predicted
            if error == error:
                squares[row, output] = error * error
                surprise[row] += error * error / (net.monitor.level[output] * outputs)
            else:
                samples.targets[row, output] = clip(predicted, FARTHEST) if trusted else 0.0
    limit = PLAUSIBLE_SIGMAS**2
    for _ in range(4):  # Toward the level at which errors, so capped, average to that level.
        capped = 0.0
        for row in range(n):
            capped += min(surprise[row], HEAVY_TAIL * limit)
        limit = PLAUSIBLE_SIGMAS**2 * max(capped / n, 1.0)
    cost = zero_row(outputs)
    for row in range(n):
        wild = surprise[row] > limit and not is_at_place(net, samples.inputs[row])
        if wild and trusted and net.rules.robust:
            samples.weight[row] *= limit / surprise[row]
        for output in range(outputs):
            cost[output] += samples.weight[row] * squares[row, output]
    return cost


@allocating
def _set_cautious(net: Net, gram: Array, n: int, mass: float) -> None:
    size, outputs = net.n_inputs + 1, net.n_outputs
    linear, ridge = zeros(size, size + outputs), zero_row(size)
    for i in range(size):
        ridge[i] = LOWEST_RIDGE * mass + (CAUTION * gram[i, i] if i < net.n_inputs else 0.0)
        for j in range(size + outputs):
            linear[i, j] = gram[i, j if j < size else n + j - size]
    upper = cholesky(linear, ridge, size, size + outputs)
    for output in range(outputs):
        back_substitute(upper, size, size + output, net.cautious[output])


@allocating
def adopt(net: Net, gram: Array, fit: Fit, mass: float) -> None:
    """Make the draft the live layer, with the weights and covariance of its fit."""
    draft, model = net.draft, net.model
    n = net.n_inputs + 1 + draft.n_units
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
        draft.mass[unit] = min(max(NEW_MASS, net.inertia * net.seen), HEAVIEST_CENTER)
    copy(draft.block, model.layer.block)


@kernel
def _gain(net: Net, squares: Array, fit: Fit) -> float:
    """Return the share of a squared error that a fit removes, averaged over the outputs."""
    left = 0.0
    for output in range(net.n_outputs):
        left += min(fit.squares[output] / (squares[output] + 1e-200), 2.0)
    return 1.0 - left / net.n_outputs


@allocating
def refit_rls(net: Net, samples: Samples, trusted: bool) -> float:
    """Refit to surveyed samples. `trusted` says whether the present model is fit to judge them.

    Returns the share of its squared error that the refit removed.
    """
    draft, live, rules, d = net.draft, net.model.layer, net.rules, net.n_inputs
    for output in range(net.n_outputs if net.n_outputs > 1 else 0):
        _fill_rare_target(net, samples, output)
    cost, mass = judge_rows(net, samples, trusted), 1e-6
    for row in range(len(samples.weight)):
        mass += samples.weight[row]
    moved, start = trusted and rules.centers != CENTERS_FIXED, zero_row(len(draft.block))
    tried = moved
    copy(draft.block, start)
    while True:
        widths_from_centers(net, draft)
        gram = normal_equations(net, draft, samples)
        ridge, noise = choose_ridges(net, gram, d + 1 + draft.n_units, mass)
        if draft.n_units and rules.growth:
            gram = prune(net, draft, gram, ridge, noise)
        fit = solve(net, gram, ridge, d + 1 + draft.n_units)
        if not moved:
            break
        if _gain(net, cost, fit) > 0.0:
            net.inertia = max(net.inertia / 1.5, LEAST_INERTIA)
            break
        # The centers moved for the worse. Put them back, and move them less from now on.
        moved, net.inertia = False, min(3.0 * net.inertia, MOST_INERTIA)
        copy(start, draft.block)
        for i in range(d):
            for unit in range(live.n_units):
                draft.centers[i, unit] = live.centers[i, unit]
    # With many rows, doing both a second pass and the tuning would stall a control loop.
    spent = moved != tried and len(samples.weight) >= MANY_ROWS
    if draft.n_units and rules.widths <= WIDTHS_PER_INPUT and not spent and mass > d:
        gram, fit = tune_widths(net, samples, gram, ridge, fit, noise)
    adopt(net, gram, fit, mass)
    for output in range(net.n_outputs):
        level = net.monitor.level[output] if trusted else noise[output]
        if net.monitor.count < YOUNG:  # The first, large errors would linger in the level.
            level = min(level, 4.0 * noise[output])
        net.monitor.level[output] = max(level, LOWEST_LEVEL)
    return _gain(net, cost, fit)
