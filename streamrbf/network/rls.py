"""Recursive least squares in Potter's square-root form, which keeps P = S Sᵀ positive."""

from __future__ import annotations

import math

from streamrbf.jit.compiler import inlined, kernel
from streamrbf.jit.linalg import combine, dot
from streamrbf.jit.vector import Array, blocks, splat, total
from streamrbf.network.state import Net


@kernel
def leverage(net: Net, n: int) -> float:
    """Return φᵀ P φ, the prediction's variance over the noise's. Leaves f = Sᵀ φ in `gain`."""
    combine(net.now.terms, net.root, n, n, net.now.gain)
    return dot(net.now.gain, net.now.gain, n)


@inlined
def _downdate(root: Array, i: int, direction: Array, gamma: float, f: Array, n: int) -> None:
    p, q = gamma * direction[i], gamma * direction[i + 1]
    r, s = gamma * direction[i + 2], gamma * direction[i + 3]
    for k in blocks(n):
        shared = f[k]
        root[i, k] -= p * shared
        root[i + 1, k] -= q * shared
        root[i + 2, k] -= r * shared
        root[i + 3, k] -= s * shared


@inlined
def update_rls(net: Net, n: int, weight: float) -> None:
    """Learn the pass's errors. `leverage` must have run."""
    now, root, f = net.now, net.root, net.now.gain
    weights, error, forgetting = net.model.weights, now.error, net.rules.forgetting
    # a = 1 / (λ / weight + fᵀf);  w += a e S f;  S = (S - γ S f fᵀ) / √λ
    noise = forgetting / weight
    a = 1.0 / (noise + now.leverage)
    gamma = a / (1.0 + math.sqrt(a * noise))
    direction, whole = now.direction, n - n % 4
    for i in range(0, whole, 4):  # Four rows share each load of f.
        p = q = r = s = splat(0.0)
        for k in blocks(n):
            p += root[i, k] * f[k]
            q += root[i + 1, k] * f[k]
            r += root[i + 2, k] * f[k]
            s += root[i + 3, k] * f[k]
        direction[i], direction[i + 1] = total(p), total(q)
        direction[i + 2], direction[i + 3] = total(r), total(s)
        if i:  # The four rows before, whose sums are ready and which are still in the cache.
            _downdate(root, i - 4, direction, gamma, f, n)
    if whole:
        _downdate(root, whole - 4, direction, gamma, f, n)
    for i in range(whole, n):
        direction[i] = dot(root[i], f, n)
        for k in blocks(n):
            root[i, k] -= (gamma * direction[i]) * f[k]
    if forgetting < 1.0 and net.refit_in >= 0.0:  # Only a refit keeps this in bounds.
        for i in range(n):
            for k in blocks(n):
                root[i, k] *= 1.0 / math.sqrt(forgetting)
    for i in range(n, -(-n // 8) * 8):
        direction[i] = 0.0
    for output in range(net.n_outputs):
        for k in blocks(n):
            weights[output, k] += (a * error[output]) * direction[k]
