"""Recursive least squares in Potter's square-root form, which keeps P = S Sᵀ positive.

Bierman (1977), Factorization methods for discrete sequential estimation, chapter II.
"""

import math

from streamrbf.jit.compiler import inlined, kernel
from streamrbf.jit.linalg import combine, dot, multiply
from streamrbf.jit.vector import blocks
from streamrbf.network.state import Net


@kernel
def leverage(net: Net, n: int) -> float:
    """Return φᵀ P φ, the prediction's variance over the noise's. Leaves f = Sᵀ φ in `gain`."""
    combine(net.now.terms, net.root, n, n, net.now.gain)
    return dot(net.now.gain, net.now.gain, n)


@inlined
def update_rls(net: Net, n: int, weight: float) -> None:
    """Learn the pass's errors, after `leverage`. Leaves P φ in `direction`."""
    now, root, f, forgetting = net.now, net.root, net.now.gain, net.rules.forgetting
    # a = 1 / (λ / v + fᵀf),  γ = a / (1 + √(a λ / v))
    noise = forgetting / weight
    a = 1.0 / (noise + now.leverage)
    gamma = a / (1.0 + math.sqrt(a * noise))
    # S = (S - γ S f fᵀ) / √λ. Only a refit keeps the division in bounds.
    multiply(root, f, n, gamma, now.direction)
    if forgetting < 1.0 and net.refit_in >= 0.0:
        for i in range(n):
            for k in blocks(n):
                root[i, k] *= 1.0 / math.sqrt(forgetting)
    # w += a e S f
    for output in range(net.n_outputs):
        for k in blocks(n):
            net.model.weights[output, k] += (a * now.error[output]) * now.direction[k]
