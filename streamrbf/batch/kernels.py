"""The core's rules, applied to a table of history. The layer being built is `net.draft`."""

from __future__ import annotations

from streamrbf.jit.compiler import entry
from streamrbf.jit.linalg import copy, dot
from streamrbf.jit.vector import Array
from streamrbf.network.admission import admit_targets
from streamrbf.network.basis import activate, unit_pulls
from streamrbf.network.forward import predict
from streamrbf.network.monitor import observe
from streamrbf.network.refit import adopt, judge_rows
from streamrbf.network.scaling import read_inputs
from streamrbf.network.solve import choose_ridges, normal_equations, solve
from streamrbf.network.state import CONFIRMED, Net, Samples
from streamrbf.network.step import set_leverage
from streamrbf.network.survey import survey
from streamrbf.network.tuning import tune_widths
from streamrbf.network.widths import widths_from_centers

SOLVE, ADOPT, TUNE = range(3)


@entry
def take_scales(net: Net, samples: Samples) -> None:
    survey(net, samples)


@entry
def scale_rows(net: Net, inputs: Array) -> None:
    """Scale padded rows in place as a prediction would, guessing the unknown values."""
    for row in range(len(inputs)):
        copy(inputs[row], net.inputs)
        read_inputs(net)
        copy(net.now.z, inputs[row])


@entry
def expand_rows(net: Net, inputs: Array, terms: Array) -> None:
    """Write each scaled row's terms, which need two blocks to spare."""
    for row in range(len(inputs)):
        activate(net, net.draft, inputs[row], terms[row])


@entry
def apply_width_rule(net: Net) -> None:
    widths_from_centers(net, net.draft)


@entry
def lighten_wild_rows(net: Net, samples: Samples) -> None:
    judge_rows(net, samples, True)


@entry
def solve_by_evidence(net: Net, samples: Samples, mass: float, task: int) -> Array:
    """Return weights with ridges chosen by the evidence. Adopt them or step the widths, if told."""
    n = net.n_inputs + 1 + net.draft.n_units
    gram = normal_equations(net, net.draft, samples)
    ridge, noise = choose_ridges(net, gram, n, mass)
    fit = solve(net, gram, ridge, n)
    if task == ADOPT:
        adopt(net, gram, fit, mass)
    elif task == TUNE:
        tune_widths(net, samples, gram, ridge, fit, noise)
    return fit.weights


@entry
def differentiate(
    net: Net, samples: Samples, by_weight: Array, by_unit: Array, squares: Array
) -> None:
    """Add up Σ w e ∂y/∂θ in part 0 of each array, Σ w (∂y/∂θ)² in part 1, and Σ w e².

    `by_unit` has a row for each input, for the centers, and a last row for ln(sharpness).
    """
    layer, now, d, m = net.draft, net.now, net.n_inputs, net.draft.n_units
    for row in range(len(samples.weight)):
        z, weight = samples.inputs[row], samples.weight[row]
        activate(net, layer, z, now.terms)
        for output in range(net.n_outputs):
            weights = net.model.weights[output]
            error = samples.targets[row, output] - dot(weights, now.terms, d + 1 + m)
            if error != error:
                continue
            squares[output] += weight * error * error
            for term in range(d + 1 + m):
                by_weight[0, output, term] += weight * error * now.terms[term]
                by_weight[1, output, term] += weight * now.terms[term] ** 2
            unit_pulls(net, layer, now.terms, weights, now.pull)
            for i in range(d + 1):
                for unit in range(m):
                    if i < d:
                        inner = 2.0 * layer.relevance[i] * (layer.centers[i, unit] - z[i])
                    else:
                        inner = now.distance[unit]
                    derivative = now.pull[unit] * inner
                    by_unit[0, i, unit] += weight * error * derivative
                    by_unit[1, i, unit] += weight * derivative * derivative


@entry
def observe_memory(net: Net, first: int) -> None:
    """Take the errors on remembered rows into the levels and intervals, and learn nothing else."""
    memory = net.memory
    for row in range(first, memory.filled):
        copy(memory.inputs[row], net.inputs)
        for output in range(net.n_outputs):
            net.targets[output] = memory.targets[output, row]
        predict(net)
        admit_targets(net, CONFIRMED)
        set_leverage(net)
        observe(net, 1.0, True)
