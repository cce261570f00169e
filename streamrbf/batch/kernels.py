"""The network's rules, applied to a table of history. The layer being built is `net.draft`."""

from streamrbf.jit.compiler import entry
from streamrbf.jit.linalg import copy, dot, fill
from streamrbf.jit.vector import Array
from streamrbf.network.admission import read_targets
from streamrbf.network.basis import activate, unit_pulls
from streamrbf.network.forward import predict
from streamrbf.network.hindsight import judge_rows
from streamrbf.network.issued import ON_TIME
from streamrbf.network.memory import recollect, spare_unusual
from streamrbf.network.reading import read_inputs
from streamrbf.network.refit import adopt
from streamrbf.network.rescaling import rescale
from streamrbf.network.solve import choose_ridges, normal_equations, solve
from streamrbf.network.spread import assess, learn_level, note_tails, set_leverage
from streamrbf.network.state import LARGEST, Net, Samples
from streamrbf.network.step import judge_prediction
from streamrbf.network.tracking import forget_corrections
from streamrbf.network.tuning import tune_widths
from streamrbf.network.widths import widths_from_centers
from streamrbf.signals.doubt import note_repeats
from streamrbf.signals.tails import set_shift

SOLVE, ADOPT, TUNE = range(3)


@entry
def take_scales(net: Net, samples: Samples) -> None:
    rescale(net, samples)


@entry
def scale_rows(net: Net, inputs: Array) -> None:
    """Scale padded rows in place as a prediction would, guessing the unknown values."""
    for row in range(len(inputs)):
        copy(inputs[row], net.inputs)
        read_inputs(net, False)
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
    """Judge raw rows as a refit would."""
    for row in range(len(samples.weight)):
        for output in range(net.n_outputs):
            if abs(samples.targets[row, output]) <= LARGEST:
                note_repeats(net.repeats, output, samples.targets[row, output])
    judge_rows(net, samples, True)


@entry
def solve_by_evidence(net: Net, samples: Samples, mass: float, task: int) -> Array:
    """Return weights with ridges chosen by the evidence. Adopt them or step the widths, if told."""
    n = net.n_inputs + 1 + net.draft.n_units
    gram = normal_equations(net, net.draft, samples)
    ridge, noise = choose_ridges(net, gram, n, mass)
    fit = solve(net, gram, ridge, n)
    if task == ADOPT:
        adopt(net, fit)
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
def spare_rows(net: Net) -> None:
    """Choose the remembered rows that new ones pass over, as a refit would."""
    samples = recollect(net)
    for row in range(len(samples.weight)):
        copy(samples.inputs[row], net.inputs)
        copy(samples.targets[row], net.targets)
        read_inputs(net, False)
        read_targets(net)
        copy(net.now.z, samples.inputs[row])
        copy(net.now.target, samples.targets[row])
    spare_unusual(net, samples)
    fill(net.memory.latest, 0.0)  # Or each row would be observed as its own neighbor.


@entry
def observe_memory(net: Net, first: int) -> None:
    """Take the errors on remembered rows into the levels and intervals, and learn nothing else."""
    memory = net.memory
    forget_corrections(net)
    for row in range(first, memory.filled):
        copy(memory.inputs[row], net.inputs)
        for output in range(net.n_outputs):
            net.targets[output] = memory.targets[output, row]
        predict(net, False)
        read_targets(net)
        set_leverage(net, True)
        assess(net)
        judge_prediction(net, ON_TIME, memory.trust[row], True)
        learn_level(net)


@entry
def observe_tails(net: Net, inputs: Array, targets: Array, weight: Array, trust: Array) -> None:
    """Take in what a fit withheld from raw rows, by the trust that it gave them."""
    for row in range(len(trust)):
        copy(inputs[row], net.inputs)
        copy(targets[row], net.targets)
        predict(net, False)
        read_targets(net)
        assess(net)
        note_tails(net, net.now.certainty * weight[row] / net.mean_weight, trust[row])
    for output in range(net.n_outputs):
        set_shift(net.tails, output)
