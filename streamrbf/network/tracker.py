"""Following drift: two fast guesses at the network's next error, blended by how they have done.

One is a linear model of the error, learned by leaky LMS. The other is the last error.
"""

from __future__ import annotations

from streamrbf.jit.compiler import inlined
from streamrbf.jit.linalg import dot
from streamrbf.jit.vector import blocks
from streamrbf.network.state import Net

STEP = 0.3
LEAK = 0.002
BLEND_RATE = 0.02
LAG_RATE = 0.005
# Columns of `moments`: each guess's running product with its target and with itself, and its share.
LINEAR_CROSS, LINEAR_SQUARE, LINEAR_SHARE, LAG_CROSS, LAG_SQUARE, LAG_SHARE = range(6)
MOMENTS = 6


@inlined
def correction(net: Net, output: int) -> float:
    tracker, now, n = net.tracker, net.now, net.n_inputs
    now.tracked[output] = dot(tracker.weights[output], now.z, n) + tracker.weights[output, n]
    linear = tracker.moments[output, LINEAR_SHARE] * now.tracked[output]
    return linear + tracker.moments[output, LAG_SHARE] * tracker.last_error[output]


@inlined
def _share(cross: float, square: float, threshold: float) -> float:
    """The least-squares coefficient, less what chance alone would give it."""
    ratio = cross / (square + 1e-300)
    return min(max(ratio - threshold, 0.0), 1.0) + max(min(ratio + threshold, 0.0), -0.5)


@inlined
def track(net: Net, output: int, error: float) -> None:
    tracker, now, n = net.tracker, net.now, net.n_inputs
    weights, moments = tracker.weights[output], tracker.moments[output]
    guess, last = now.tracked[output], tracker.last_error[output]
    left = error - moments[LINEAR_SHARE] * guess
    # In units of the recent error, so that a burst is soon outweighed.
    unit = 1.0 / (
        net.monitor.recent[output] + 0.05 * (error * error + guess * guess + last * last) + 1e-30
    )

    moments[LINEAR_CROSS] += BLEND_RATE * (unit * error * guess - moments[LINEAR_CROSS])
    moments[LINEAR_SQUARE] += BLEND_RATE * (unit * guess * guess - moments[LINEAR_SQUARE])
    moments[LINEAR_SHARE] = max(_share(moments[LINEAR_CROSS], moments[LINEAR_SQUARE], 0.0), 0.0)
    moments[LAG_CROSS] += LAG_RATE * (unit * left * last - moments[LAG_CROSS])
    moments[LAG_SQUARE] += LAG_RATE * (
        0.5 * unit * (left * left + last * last) - moments[LAG_SQUARE]
    )
    moments[LAG_SHARE] = _share(moments[LAG_CROSS], moments[LAG_SQUARE], 0.05)
    tracker.last_error[output] = left

    step = STEP * (error - guess) / (now.mahalanobis + 1.0 + 0.5 * n)
    bias = weights[n]
    for k in blocks(n):
        weights[k] = (1.0 - LEAK) * weights[k] + step * now.whitened[k]
    weights[n] = (1.0 - LEAK) * bias + step
