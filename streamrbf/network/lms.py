"""Normalized least mean squares, on whitened inputs because lags are nearly collinear.

It is LMS/Newton for the linear terms: Widrow and Stearns (1985), Adaptive signal processing.
"""

from streamrbf.jit.compiler import inlined, kernel
from streamrbf.jit.linalg import clip, dot
from streamrbf.jit.vector import blocks
from streamrbf.network.reading import FARTHEST
from streamrbf.network.state import TREND_CONSTANT, TREND_LINEAR, Net

UNIT_GAIN = 8.0  # Activations are small and sparse beside whitened inputs.
SETTLING = 2.0  # The step falls from 1 as this many samples per term come in.
# Of the samples' total weight. LMS goes on changing the layer without solving again, and large
# weights that cancel each other would turn its small changes into large errors.
LMS_RIDGE = 3e-4


@inlined
def update_lms(net: Net, weight: float) -> None:
    """w += μ e g / (φᵀ g), where g is φ with z whitened and the units amplified."""
    now, rules, n_inputs, n_units = net.now, net.rules, net.n_inputs, net.model.layer.n_units
    units, whitened = now.terms[n_inputs + 1 :], now.whitened
    linear = 1.0 if rules.trend == TREND_LINEAR else 0.0
    bias = 1.0 if rules.trend >= TREND_CONSTANT else 0.0
    # However many units overlap, they leave the linear path its part of the step.
    overlap = dot(units, units, n_units)
    unit_gain = UNIT_GAIN / (1.0 + linear * overlap / (n_inputs + 1))
    energy = linear * now.mahalanobis + unit_gain * overlap + 1.0
    # What the weights do not know yet, they learn at once.
    horizon = SETTLING * (n_inputs + 1 + n_units) + linear * now.mahalanobis
    rate = max(rules.learning_rate, horizon / (horizon + net.fitted))
    gain = min(rate * weight, 1.0) / energy
    for output in range(net.n_outputs):
        # The metric varies by sample, so steps may feed each other. Bounded ones cannot diverge.
        weights, step = net.model.weights[output], gain * clip(now.error[output], FARTHEST)
        unit_weights = weights[n_inputs + 1 :]
        for k in blocks(n_inputs):
            weights[k] += (linear * step) * whitened[k]
        weights[n_inputs] += bias * step
        for k in blocks(n_units):
            unit_weights[k] += (unit_gain * step) * units[k]


@kernel
def widen_covariance(net: Net, weight: float) -> None:
    """Λ -= v Λz zᵀΛ / (n + v zᵀΛz), so that strange inputs that last become familiar."""
    now, samples = net.now, min(net.fitted, net.rules.memory) + 1.0
    gain = 0.999 * weight / (samples + weight * now.mahalanobis)  # Rounding must leave Λ positive.
    for i in range(net.n_inputs):
        for k in blocks(net.n_inputs):
            net.precision[i, k] -= gain * now.whitened[i] * now.whitened[k]
        net.diagonal[i] = max(net.precision[i, i], 1e-100)
