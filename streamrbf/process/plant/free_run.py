"""Running a network on its own outputs, and the derivatives of such a run.

A table has a row for each tick, with the outputs first and then the inputs. The network's input j
is column `wiring[COLUMN, j]`, taken `wiring[LAG, j]` rows back, less input j - 1 if
`wiring[CHANGE, j]`.

Williams and Zipser (1989), A learning algorithm for continually running fully recurrent neural
networks:  dŷ(t)/dθ = ∂f/∂θ + Σ ∂f/∂y(t-k) · dŷ(t-k)/dθ
"""

from streamrbf.jit.compiler import kernel, threaded_entry
from streamrbf.jit.linalg import dot
from streamrbf.jit.vector import Array, blocks, splat, total
from streamrbf.network.basis import activate, unit_pulls
from streamrbf.network.reading import scaled, unscaled
from streamrbf.network.state import Net
from streamrbf.signals.ring import COLUMN, LAG, gather

CHANGE = 2  # The last row of a wiring.


@kernel
def _differentiate(net: Net, output: int, slopes: Array, partials: Array) -> None:
    """Write the output's derivatives by the network's inputs, and by its parameters if asked.

    The parameters are each output's weights, then the logarithms of sharpness and relevance.
    """
    now, model, d = net.now, net.model, net.n_inputs
    layer, scale, pull = model.layer, model.targets.scale[output], now.pull
    m = layer.n_units
    n = d + 1 + m
    widths = net.n_outputs * n
    unit_pulls(net, layer, now.terms, model.weights[output], pull)
    for i in range(d):
        first = second = splat(0.0)
        for k in blocks(m):
            offset = now.z[i] - layer.centers[i, k]
            first += pull[k] * offset
            second += pull[k] * offset * offset
        slope = model.weights[output, i] + 2.0 * layer.relevance[i] * total(first)
        slopes[i] = scale * slope * model.inputs.inverse[i]
        if len(partials):
            partials[widths + m + i] = scale * layer.relevance[i] * total(second)
    if len(partials):
        for term in range(n):
            partials[output * n + term] = scale * now.terms[term]
        for unit in range(m):
            partials[widths + unit] = scale * pull[unit] * now.distance[unit]


@threaded_entry
def run_free(
    net: Net,
    wiring: Array,
    bounds: Array,
    table: Array,
    out: Array,
    free: Array,
    slopes: Array,
    partials: Array,
) -> None:
    """Add the network's outputs to the rows of `out` listed in `free`, in order.

    The lags are read from `table`. If that is `out` itself, this is a free run.
    `slopes` and `partials` start as zeros, with a row for each tick and output. Empty ones are
    left out. An output held at one of its `bounds` has no derivative.
    """
    now, model, d, outputs = net.now, net.model, net.n_inputs, net.n_outputs
    for row in free:
        gather(table, row, row, wiring, d, now.z)
        for j in range(d - 1, -1, -1):
            newer = now.z[j - 1] if wiring[CHANGE, j] else 0.0
            now.z[j] = scaled(model.inputs, j, now.z[j] - newer)
        activate(net, model.layer, now.z, now.terms)
        for output in range(outputs):
            z = dot(model.weights[output], now.terms, d + 1 + model.layer.n_units)
            value = unscaled(model.targets, output, z) + out[row, output]
            out[row, output] = min(max(value, bounds[0, output]), bounds[1, output])
            if slopes.shape[1] and out[row, output] == value:
                at = row * outputs + output
                _differentiate(net, output, slopes[at], partials[at])
                for j in range(1, d):
                    slopes[at, j - 1] -= slopes[at, j] if wiring[CHANGE, j] else 0.0


@threaded_entry
def propagate(wiring: Array, outputs: int, free: Array, slopes: Array, partials: Array) -> None:
    """Turn one-step derivatives into the run's: s(t) += Σ ∂y(t)/∂y(t - lag) s(t - lag)."""
    for row in free:
        for at in range(row * outputs, (row + 1) * outputs):
            for j in range(wiring.shape[1]):
                if wiring[COLUMN, j] < outputs:
                    earlier = (row - wiring[LAG, j]) * outputs + wiring[COLUMN, j]
                    slope = slopes[at, j]
                    for k in blocks(partials.shape[1]):
                        partials[at, k] += slope * partials[earlier, k]
