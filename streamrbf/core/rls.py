"""Recursive least squares in Potter's square-root form, which keeps P = S Sᵀ positive."""

from __future__ import annotations

import math

from streamrbf.core.compiler import inlined, kernel
from streamrbf.core.linalg import combine, dot
from streamrbf.core.state import Net
from streamrbf.core.vector import blocks, splat, total


@kernel
def leverage(net: Net, n: int) -> float:
    """Return φᵀ P φ, the prediction's variance over the noise's. Leaves f = Sᵀ φ in `gain`."""
    combine(net.now.terms, net.root, n, n, net.now.gain)
    return dot(net.now.gain, net.now.gain, n)


@inlined
def update_rls(net: Net, n: int, weight: float) -> None:
    """Learn the pass's errors. `leverage` must have run."""
    now, root, f = net.now, net.root, net.now.gain
    weights, error, forgetting = net.model.weights, now.error, net.rules.forgetting
    # a = 1 / (λ / weight + fᵀf);  w += a e S f;  S = (S - γ S f fᵀ) / √λ
    noise = forgetting / weight
    a = 1.0 / (noise + now.leverage)
    gamma = a / (1.0 + math.sqrt(a * noise))
    inflation = 1.0 / math.sqrt(forgetting)
    direction = now.direction
    for i in range(n):
        products = splat(0.0)
        for k in blocks(n):
            products += root[i, k] * f[k]
        direction[i] = total(products)
    for i in range(n):
        step = gamma * inflation * direction[i]
        for k in blocks(n):
            root[i, k] = inflation * root[i, k] - step * f[k]
    for i in range(n, -(-n // 8) * 8):
        direction[i] = 0.0
    for output in range(net.n_outputs):
        for k in blocks(n):
            weights[output, k] += (a * error[output]) * direction[k]


@kernel
def loosen(net: Net, n: int, factor: float) -> None:
    """Multiply the weights' covariance by a factor, so that new samples count for more."""
    root, gain = net.root, math.sqrt(factor)
    for i in range(n):
        for k in blocks(n):
            root[i, k] *= gain
