"""Operating regions: a hidden layer without outputs, placed by online k-means.

A sample's squared score has three parts. One is -2 log of the units' activations, each weighted by
its share of the samples, so that a rare cluster stays odd. The others are distances from the
nearest center, over their typical values: the plain one sees the gaps between regions, and the
Mahalanobis one sees inputs that have stopped moving together.
"""

import math

from streamrbf.jit.compiler import entry, inlined, kernel
from streamrbf.jit.lanes import exp
from streamrbf.jit.linalg import combine, copy, dot, sum_of
from streamrbf.jit.record import Record, array, real, setting
from streamrbf.jit.vector import Array, blocks, positions, splat, total, where
from streamrbf.network.basis import measure
from streamrbf.network.centers import move_by_kmeans, nearest
from streamrbf.network.clustering import take_in
from streamrbf.network.growth import place_unit
from streamrbf.network.reading import input_value, read_inputs, take_reading
from streamrbf.network.state import LARGEST, Net
from streamrbf.signals.doubt import FEWEST_TO_DOUBT

AWAKENED = 100.0  # The squared score of an input that had never changed, and does.
GAP_SHARE = 0.5
TYPICAL_RATE = 0.002
PLAUSIBLE_RATIO = 9.0
WIDEST = 4.0  # No typical squared distance is larger, in variances an input.
FAR, FAR_WHEN_FULL = 2.0, 4.0  # Squared distances, over the typical, that call for a new unit.
SELDOM = 0.5
NEGLECTED = 0.1  # A unit with less than this of an even share makes way.


class Regions(Record):
    owned = {"visits": "visits"}  # noqa: RUF012

    fading: float = setting(float)
    visits: Array = array("slots")
    typical_distance: float = real()  # Squared, from the nearest center,
    typical_mahalanobis: float = real()
    distance: float = real(saved=False)  # and the same of the sample.
    mahalanobis: float = real(saved=False)
    offset: Array = array("most_inputs", saved=False)


@inlined
def is_awakened(net: Net, i: int) -> bool:
    """Whether an input has no scale, and a value that would give it one."""
    scaling = net.model.inputs
    if scaling.scale[i] > 0.0:
        return False
    value = input_value(net, i)
    return max(scaling.low[i] - value, value - scaling.high[i]) > 1e-15 * abs(value) + 1e-290


@kernel
def _locate(regions: Regions, net: Net) -> int:
    """Measure the sample, once its inputs are read. Return its nearest unit."""
    now, layer, n, offset = net.now, net.model.layer, net.n_inputs, regions.offset
    if now.n_suspects:  # A far value is to be scored, not doubted.
        take_reading(net, False)
    measure(net, layer, now.z, now.distance)
    unit, regions.distance = nearest(now.distance, layer.n_units)
    for i in range(n):
        offset[i] = now.z[i] - layer.centers[i, unit]
    combine(offset, net.precision, n, n, now.whitened)
    regions.mahalanobis = max(dot(offset, now.whitened, n), 0.0)
    return unit


@entry
def score(regions: Regions, net: Net) -> float:
    layer, scaling = net.model.layer, net.model.inputs
    if not layer.n_units:
        return 0.0
    read_inputs(net, False)
    unit = _locate(regions, net)
    sharpness, density = 1.0 / net.rules.width**2, splat(0.0)
    for k in blocks(layer.n_units):  # The nearest unit's factor is taken out, lest all underflow.
        beyond = where(positions(k) < float(layer.n_units), net.now.distance[k], math.inf)
        density += regions.visits[k] * exp(-0.5 * sharpness * (beyond - regions.distance))
    share = (total(density) + 1e-30) / (sum_of(regions.visits) + 1e-30)
    square = sharpness * regions.distance - 2.0 * math.log(share)
    square += regions.mahalanobis / (regions.typical_mahalanobis + 1e-12)
    square += GAP_SHARE * regions.distance / (regions.typical_distance + 1e-12)
    # A center that was left between regions, or founded on an anomaly, vouches for little.
    even = sum_of(regions.visits) / layer.n_units
    square -= 2.0 * math.log(min(regions.visits[unit] / (SELDOM * even) + 1e-6, 1.0))
    for i in range(net.n_inputs if net.seen >= FEWEST_TO_DOUBT else 0):
        if is_awakened(net, i) and scaling.low[i] <= scaling.high[i]:
            square += AWAKENED
    return math.sqrt(max(square, 0.0))


@inlined
def _averaged(typical: float, value: float, most: float, seen: int) -> float:
    value = min(value, most)
    if seen > FEWEST_TO_DOUBT and typical > 0.0:
        value = min(value, PLAUSIBLE_RATIO * typical)
    return typical + max(2.0 / (seen + 1), TYPICAL_RATE) * (value - typical)


@inlined
def _note_distances(regions: Regions, net: Net, seen: int) -> None:
    regions.typical_distance = _averaged(regions.typical_distance, regions.distance, WIDEST, seen)
    regions.typical_mahalanobis = _averaged(
        regions.typical_mahalanobis, regions.mahalanobis, WIDEST * net.n_inputs, seen
    )


@kernel
def _visit(regions: Regions, net: Net) -> None:
    """Move the nearest center toward the sample, or found a new region on it."""
    layer, visits = net.model.layer, regions.visits
    unit, new = 0, 0
    if layer.n_units:
        unit, new = _locate(regions, net), -1
        if layer.n_units < net.rules.max_units:
            if regions.distance > FAR * regions.typical_distance:
                new = layer.n_units
        elif regions.distance > FAR_WHEN_FULL * regions.typical_distance:
            weakest, fewest = nearest(visits, layer.n_units)
            if fewest < NEGLECTED * sum_of(visits) / layer.n_units:
                new = weakest
        _note_distances(regions, net, net.seen)
    for k in blocks(layer.n_units):
        visits[k] *= regions.fading
    if new >= 0:
        place_unit(net, layer, new, 1.0)
        visits[new] = 1.0
    else:
        move_by_kmeans(net, layer, unit, 1.0)
        visits[unit] += 1.0


@entry
def learn(regions: Regions, net: Net) -> None:
    known = False
    for i in range(net.n_inputs):
        known |= abs(net.inputs[i]) <= LARGEST
        if is_awakened(net, i):
            net.refit_in = 0.0
    if known:
        take_in(net)
        net.refit_in = min(net.refit_in, float(net.rules.memory))
        _visit(regions, net)


@entry
def measure_memory(regions: Regions, net: Net) -> None:
    """Take the typical distances from the remembered rows."""
    for row in range(net.memory.filled if net.model.layer.n_units else 0):
        copy(net.memory.inputs[row], net.inputs)
        read_inputs(net, False)
        _locate(regions, net)
        _note_distances(regions, net, row + 1)
