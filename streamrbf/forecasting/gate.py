"""The starting network: radial units that choose, from the context, how to mix the experts.

It is a mixture of experts, as in Jacobs, Jordan, Nowlan and Hinton (1991), Adaptive mixtures of
local experts, whose gate is the normalized network of Moody and Darken (1989):

    z = A context,  φ = softmax(-sharpness · |z - centers|²),  outputs = B (1, z, φ)

`training/` fits it to simulated series. Here each lane is a knot.
"""

import functools
from importlib import resources

import numpy as np

from streamrbf.forecasting.context import (
    N_OWN,
    N_SHARED,
    READY,
    describe_series,
    describe_step,
    least_miss,
)
from streamrbf.forecasting.experts import N_CANDIDATES, N_EXPERTS, N_SPREADS
from streamrbf.forecasting.state import Forecaster
from streamrbf.jit.compiler import allocating, inlined, kernel
from streamrbf.jit.lanes import clipped, exp
from streamrbf.jit.linalg import dot, zeros
from streamrbf.jit.lowering import opener
from streamrbf.jit.record import Record, array
from streamrbf.jit.vector import LANES, Array, block, maximum, minimum, splat, total

N_WEIGHTS, N_TRUSTS, N_WIDTHS = LANES * N_EXPERTS, 12, 2 * (N_SPREADS + 2)
# The outputs: the experts' weights, and then these.
CHOICES = N_WEIGHTS
TRUSTS = CHOICES + N_CANDIDATES
WIDTHS = TRUSTS + N_TRUSTS
N_OUTPUTS = WIDTHS + N_WIDTHS
BY_MISSES = 3.0  # How much a candidate's misses count against it, before the units have spoken.


class Prior(Record):
    shared: Array = array("size", "shared")
    own: Array = array("size", "own")
    offsets: Array = array("size")
    centers: Array = array("units", "size")
    sharpness: Array = array("units")
    outputs: Array = array("outputs", "hidden")  # From z, a block that starts with 1, and φ.
    recipes: Array = array("weights", "candidates")  # Each candidate, as a sum of experts.
    families: Array = array("weights")  # The trust that each expert falls under.


prior_at = opener(Prior)


@functools.cache
def prior() -> Prior:
    with resources.files(__package__).joinpath("prior.npz").open("rb") as file:
        saved = dict(np.load(file))
    sizes = {
        axis: length
        for name, values in saved.items()
        for axis, length in zip(Prior.fields[name].axes, values.shape, strict=True)
    }
    network = Prior.allocate(sizes)
    network.restore({}, {name: values.astype(float) for name, values in saved.items()})
    return network


@kernel
def _layer(weights: Array, n: int, inputs: Array, out: Array) -> None:
    """out += weights @ inputs, four rows at a time."""
    k = block(0)
    for o in range(0, len(weights), 4):
        a, b, c, d = out[o, k], out[o + 1, k], out[o + 2, k], out[o + 3, k]
        for i in range(n):
            x = inputs[i, k]
            a, b = a + weights[o, i] * x, b + weights[o + 1, i] * x
            c, d = c + weights[o + 2, i] * x, d + weights[o + 3, i] * x
        out[o, k], out[o + 1, k], out[o + 2, k], out[o + 3, k] = a, b, c, d


@inlined
def _softmax(rows: Array) -> None:
    k, highest, sums = block(0), splat(-1e300), splat(0.0)
    for i in range(len(rows)):
        highest = maximum(rows[i, k], highest)
    for i in range(len(rows)):
        rows[i, k] = exp(rows[i, k] - highest)
        sums = sums + rows[i, k]
    share = 1.0 / sums
    for i in range(len(rows)):
        rows[i, k] *= share


@kernel
def _activate(network: Prior, z: Array, units: Array) -> None:
    k, square = block(0), splat(0.0)
    for i in range(len(z)):
        square = square + z[i, k] * z[i, k]
    _layer(network.centers, len(z), z, units)
    for unit in range(len(units)):
        center = network.centers[unit]
        distance = square - 2.0 * units[unit, k] + dot(center, center, len(z))
        units[unit, k] = -network.sharpness[unit] * distance
    _softmax(units)


@kernel
def _keep(state: Forecaster, knot: int, out: Array) -> None:
    """Copy one lane of the outputs to the mixture. The last two widths are of the least misses."""
    lane, mixture, lessons = knot % LANES, state.mixture, state.lessons
    usual, recent = least_miss(lessons.misses[knot]), least_miss(lessons.recent_misses[knot])
    for e in range(N_WEIGHTS):
        mixture.weights[knot, e] = out[e, lane]
    for side in range(2):
        first = WIDTHS + side * (N_SPREADS + 2)
        for i in range(N_SPREADS):
            mixture.widths[knot, side * N_SPREADS + i] = out[first + i, lane]
        of_usual, of_recent = out[first + N_SPREADS, lane], out[first + N_SPREADS + 1, lane]
        mixture.margins[side, knot] = of_usual * usual + of_recent * recent


@allocating
def ask_gate(state: Forecaster) -> None:
    """Set the experts' weights and the band's at every knot."""
    network, plan, k = prior_at(state.plan.prior), state.plan, block(0)
    size, series, step = len(network.shared), zeros(N_SHARED, LANES), zeros(N_OWN, LANES)
    describe_series(state, series)
    for first in range(0, plan.n_knots, LANES):
        own, hidden = zeros(LANES * N_OWN, LANES), zeros(network.outputs.shape[1], LANES)
        out, knots = zeros(N_OUTPUTS, LANES), range(first, min(first + LANES, plan.n_knots))
        for knot in knots:
            describe_step(state, knot, step)
            for i in range(LANES * N_OWN):
                own[i, knot - first] = step[i // LANES, i % LANES]
        for i in range(size):
            sums = splat(0.0)
            for row in range(N_SHARED):
                sums = sums + network.shared[i, block(LANES * row)] * series[row, k]
            hidden[i, k] = splat(total(sums) + network.offsets[i])
        _layer(network.own, LANES * N_OWN, own, hidden)
        hidden[size, k] = splat(1.0)
        if plan.max_units:
            _activate(network, hidden[:size], hidden[size + LANES :])
        _layer(network.outputs, len(hidden) if plan.max_units else size + 1, hidden, out)

        for i in range(TRUSTS, WIDTHS):
            out[i, k] = 2.0 / (1.0 + exp(clipped(-1.0 * out[i, k], splat(40.0))))
        for e in range(N_WEIGHTS):
            out[e, k] *= out[TRUSTS + int(network.families[e]), k]
        for c in range(N_CANDIDATES):
            unready = c >= LANES and series[READY, c % LANES] < 0.0
            misses = own[c, k] + own[N_CANDIDATES + c, k]
            out[CHOICES + c, k] -= BY_MISSES * misses + 30.0 * unready
        _softmax(out[CHOICES:TRUSTS])
        _layer(network.recipes, N_CANDIDATES, out[CHOICES:TRUSTS], out)
        for i in range(WIDTHS, N_OUTPUTS):
            out[i, k] = exp(minimum(maximum(out[i, k], -12.0), 4.0))
        for knot in knots:
            _keep(state, knot, out)
