"""Normalized least mean squares, on whitened inputs because lags are nearly collinear."""

from __future__ import annotations

from streamrbf.jit.compiler import inlined, kernel
from streamrbf.jit.linalg import dot
from streamrbf.jit.vector import blocks
from streamrbf.network.state import TREND_CONSTANT, TREND_LINEAR, Net

UNIT_GAIN = 12.0  # Activations are small and sparse beside whitened inputs.
CAUTIOUS_STEP = 0.5
SETTLING = 4.0  # The step falls from 1 as this many samples per term come in.


@inlined
def update_lms(net: Net, weight: float) -> None:
    """w += μ e g / (φᵀ g), where g is φ with z whitened and the units amplified."""
    now, rules, n_inputs, n_units = net.now, net.rules, net.n_inputs, net.model.layer.n_units
    units, whitened = now.terms[n_inputs + 1 :], now.whitened
    linear = 1.0 if rules.trend == TREND_LINEAR else 0.0
    bias = 1.0 if rules.trend >= TREND_CONSTANT else 0.0
    energy = linear * now.mahalanobis + UNIT_GAIN * dot(units, units, n_units) + 1.0
    horizon = SETTLING * (n_inputs + 1 + n_units)
    rate = max(rules.learning_rate, horizon / (horizon + net.fitted))
    gain = min(rate * weight, 1.0) / energy
    for output in range(net.n_outputs):
        weights, step = net.model.weights[output], gain * now.error[output]
        unit_weights = weights[n_inputs + 1 :]
        for k in blocks(n_inputs):
            weights[k] += (linear * step) * whitened[k]
        weights[n_inputs] += bias * step
        for k in blocks(n_units):
            unit_weights[k] += (UNIT_GAIN * step) * units[k]


@kernel
def update_cautious(net: Net, weight: float) -> None:
    """Learn the cautious line by LMS without whitening, which leaves thin directions alone."""
    now, n = net.now, net.n_inputs
    gain = CAUTIOUS_STEP * min(weight, 1.0) / (dot(now.z, now.z, n) + n + 1.0)
    for output in range(net.n_outputs):
        line = net.cautious[output]
        error = now.output[output] + now.error[output] - dot(line, now.terms, n + 1)
        for i in range(n + 1):
            line[i] += gain * now.known[output] * error * now.terms[i]
