"""RLS: adopting the draft layer, and solving the output layer again to match.

The two stages are those of Moody and Darken (1989), Fast learning in networks of locally-tuned
processing units:  prune, w = (ΦᵀVΦ + ridge)⁻¹ ΦᵀV y, tune, factor P
"""

from streamrbf.jit.compiler import allocating, kernel
from streamrbf.jit.linalg import clip, copy, dot, fill, inverse_root, zero_row, zeros
from streamrbf.jit.vector import Array, blocks
from streamrbf.network.basis import activate
from streamrbf.network.growth import NEW_MASS
from streamrbf.network.pruning import prune
from streamrbf.network.reading import FARTHEST
from streamrbf.network.solve import Fit, choose_ridges, normal_equations, solve
from streamrbf.network.spread import LOWEST_LEVEL, n_terms
from streamrbf.network.state import CENTERS_FIXED, WIDTHS_PER_INPUT, Net, Samples
from streamrbf.network.tuning import tune_widths
from streamrbf.network.widths import widths_from_centers
from streamrbf.signals.doubt import MEMORY

OFTEN_MISSING = 0.3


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
        net, layer, Samples(samples.inputs, targets, weight[:n], samples.trust, samples.age)
    )
    weights = solve(net, gram, choose_ridges(net, gram, size, mass)[0], size).weights[0]
    net.unit_ridge = unit_ridge
    for term in range(size):
        net.model.weights[output, term] = weights[term]


@kernel
def complete_targets(net: Net, samples: Samples) -> None:
    """Let the model's predictions stand in for missing targets."""
    for row in range(len(samples.weight)):
        passed = False
        for output in range(net.n_outputs):
            if samples.targets[row, output] != samples.targets[row, output]:
                if not passed:
                    activate(net, net.model.layer, samples.inputs[row], net.now.terms)
                guess, passed = dot(net.model.weights[output], net.now.terms, n_terms(net)), True
                samples.targets[row, output] = clip(guess, FARTHEST)


@allocating
def adopt(net: Net, fit: Fit) -> None:
    """Make the draft the live layer, with the weights and covariance of its fit."""
    draft, model = net.draft, net.model
    n = net.n_inputs + 1 + draft.n_units
    root = inverse_root(fit.upper, n)
    for i in range(len(net.factor)):
        fill(net.factor[i], 0.0)
        net.pivots[i] = root[i, i] ** 2 if i < n else 0.0
        for k in blocks(i + 1 if i < n else 0):
            net.factor[i, k] = root[i, k] / root[i, i]
    for output in range(net.n_outputs):
        fill(model.weights[output], 0.0)
        for i in range(n):
            model.weights[output, i] = fit.weights[output, i]
    for unit in range(draft.n_units):
        draft.mass[unit] = NEW_MASS
    for i in range(len(draft.moves)):
        fill(draft.moves[i], 0.0)
    copy(draft.block, model.layer.block)
    for output in range(len(net.tracking.fast)):
        fill(net.tracking.fast[output], 0.0)


@kernel
def _gain(net: Net, squares: Array, fit: Fit) -> float:
    """Return the share of a squared error that a fit removes, averaged over the outputs."""
    left = 0.0
    for output in range(net.n_outputs):
        left += min(fit.squares[output] / (squares[output] + 1e-200), 2.0)
    return 1.0 - left / net.n_outputs


@allocating
def refit_rls(net: Net, samples: Samples, cost: Array, trusted: bool) -> float:
    """Refit to scaled samples, on which the present model has this cost if it is `trusted`.

    Returns the share of that cost that the refit removed.
    """
    draft, rules, d = net.draft, net.rules, net.n_inputs
    for output in range(net.n_outputs if net.n_outputs > 1 else 0):
        _fill_rare_target(net, samples, output)
    complete_targets(net, samples)
    mass = 1e-6
    for row in range(len(samples.weight)):
        mass += samples.weight[row]
    widths_from_centers(net, draft)
    gram = normal_equations(net, draft, samples)
    ridge, noise = choose_ridges(net, gram, d + 1 + draft.n_units, mass)
    if draft.n_units and rules.growth:
        gram = prune(net, draft, gram, ridge, noise)
    fit = solve(net, gram, ridge, d + 1 + draft.n_units)
    learns = rules.widths <= WIDTHS_PER_INPUT or rules.centers != CENTERS_FIXED
    if draft.n_units and learns and mass > d:
        gram, fit = tune_widths(net, samples, gram, ridge, fit, noise)
    adopt(net, fit)
    for output in range(net.n_outputs):
        level = net.model.level[output] if trusted else noise[output]
        if net.spread.count < 3 * MEMORY:  # The first, large errors would linger in the level.
            level = min(level, 4.0 * noise[output])
        net.model.level[output] = max(level, LOWEST_LEVEL)
    return _gain(net, cost, fit) if trusted else 1.0
