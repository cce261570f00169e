"""What the units are too wide to hold: the errors at remembered rows that are almost the same.

Nadaraya (1964), On estimating regression:  correction = Σ k e / (Σ k + prior)

Only the latest rows that share the sample's nearest unit are searched.
"""

from streamrbf.jit.compiler import inlined, kernel
from streamrbf.jit.linalg import sum_of
from streamrbf.jit.vector import blocks, splat, total
from streamrbf.network.centers import nearest
from streamrbf.network.growth import NEAR
from streamrbf.network.state import NEIGHBORS, Net

SEARCHED = 16
PRIOR_MASS = 0.3


@inlined
def _cell(net: Net) -> int:
    return nearest(net.now.distance, net.model.layer.n_units)[0]


@kernel
def link(net: Net, row: int, trust: float) -> None:
    """File a remembered row under the pass's nearest unit, with the pass's errors."""
    memory, cell = net.memory, _cell(net)
    memory.earlier[row], memory.latest[cell] = memory.latest[cell], row + 1.0
    for output in range(net.n_outputs):
        memory.errors[output, row] = trust * net.now.error[output]


@kernel
def consult_neighbors(net: Net) -> None:
    now, memory, scales = net.now, net.memory, net.model.inputs
    relevance = net.model.layer.relevance
    sharpness, mass = 1.0 / (NEAR * sum_of(relevance) + 1e-100), PRIOR_MASS
    link = memory.latest[_cell(net)]
    for _ in range(SEARCHED):
        if not 1.0 <= link <= memory.filled:  # An overwritten row leads into another chain.
            break
        row, squares = int(link) - 1, splat(0.0)
        link = memory.earlier[row]
        for k in blocks(net.n_inputs):
            offset = (memory.inputs[row, k] - scales.mean[k]) * scales.inverse[k] - now.z[k]
            squares += relevance[k] * offset * offset
        distance = sharpness * total(squares)
        if distance < 100.0:
            weight = 1.0 / (1.0 + distance) ** 2
            mass += weight
            for output in range(net.n_outputs):
                now.experts[output, NEIGHBORS] += weight * memory.errors[output, row]
    for output in range(net.n_outputs):
        now.experts[output, NEIGHBORS] /= mass
