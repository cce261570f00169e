"""Moving the centers, one sample at a time.

MacQueen (1967), Some methods for classification and analysis of multivariate observations.
"""

import math

from streamrbf.jit.compiler import inlined, kernel
from streamrbf.jit.vector import Array, blocks, least, minimum, positions, splat, where
from streamrbf.network.state import WIDTHS_PER_INPUT, Layer, Net
from streamrbf.network.widths import LARGEST_CHANGE

HEAVIEST_SAMPLE = 10.0
HEAVIEST_CENTER = 2000.0  # Past this, k-means forgets, so that centers follow drifting inputs.
GRADIENT_STEP = 0.02


@inlined
def nearest(distance: Array, n_units: int) -> tuple[int, float]:
    """Return the nearest unit and its squared distance, which is infinite if there is none."""
    best, index = splat(math.inf), splat(0.0)
    for k in blocks(n_units):
        closer = (distance[k] < best) & (positions(k) < float(n_units))
        best, index = where(closer, distance[k], best), where(closer, positions(k), index)
    smallest = least(best)
    return int(least(where(best <= smallest, index, 1e9))), smallest


@inlined
def move_by_kmeans(net: Net, layer: Layer, unit: int, surprise: float) -> None:
    """c += (z - c) m / Σ m. The mass m is the surprise, so centers gather where error is."""
    mass, z, centers = min(surprise, HEAVIEST_SAMPLE), net.now.z, layer.centers
    if layer.mass[unit] < HEAVIEST_CENTER:
        layer.mass[unit] += mass
    step = mass / (layer.mass[unit] + 1e-300)
    for i in range(net.n_inputs):
        if len(layer.moves):
            layer.moves[i, unit] += step * (z[i] - centers[i, unit] - layer.moves[i, unit])
        else:
            centers[i, unit] += step * (z[i] - centers[i, unit])


@kernel
def move_by_gradient(net: Net, layer: Layer, n_units: int, descent: Array) -> None:
    """Move every center downhill. `descent` is -d(loss) / d(distance) for each unit."""
    z, centers, shaped = net.now.z, layer.centers, net.rules.widths == WIDTHS_PER_INPUT
    moved = layer.moves if len(layer.moves) else centers
    for i in range(net.n_inputs):
        for k in blocks(n_units):
            # d(distance) / dc = -2 relevance (z - c); the metric's own relevance is divided out.
            share = -2.0 * GRADIENT_STEP * descent[k]
            if shaped:
                share *= layer.shape[i, k]
            share = minimum(-1.0 * minimum(-1.0 * share, LARGEST_CHANGE), LARGEST_CHANGE)
            moved[i, k] += share * (z[i] - centers[i, k])
