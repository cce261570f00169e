"""Rare events: far targets that keep coming at like inputs, which faulty readings do not."""

from __future__ import annotations

from streamrbf.jit.compiler import inlined, kernel
from streamrbf.jit.linalg import combine, dot
from streamrbf.jit.vector import Array, blocks
from streamrbf.network.state import Net

SPAN = 16  # Far targets that the mean is taken over.
NEAR = 0.7  # Of the way from the inputs' mean to the events'.


@kernel
def note_far_target(net: Net, output: int) -> None:
    """Update where far targets come. `place` @ z is 1 there, or always 0 if they come anywhere."""
    if net.seen - net.model.targets.streak_end[output] <= 2:  # A burst counts once.
        return
    mean, place, n = net.spike_inputs, net.place, net.n_inputs
    net.spikes += 1
    for k in blocks(n):
        mean[k] += (net.now.z[k] - mean[k]) / float(min(net.spikes, SPAN))
    combine(mean, net.precision, n, n, place)
    # By chance, the mean's squared Mahalanobis length is at most about n / SPAN.
    length = dot(mean, place, n)
    gain = 1.0 / length if net.spikes >= SPAN and length > 1.5 + 2.0 * n / SPAN else 0.0
    for k in blocks(n):
        place[k] *= gain


@inlined
def is_at_place(net: Net, z: Array) -> bool:
    """Whether a wild error at these inputs is to be learned in full."""
    return dot(net.place, z, net.n_inputs) > NEAR
