"""Recursive least squares on P = Lᵀ D L, with a unit triangle L, which keeps P positive.

Bierman (1977), Factorization methods for discrete sequential estimation, chapter V.
"""

from streamrbf.jit.compiler import inlined, kernel
from streamrbf.jit.linalg import fill
from streamrbf.jit.vector import Array, Vector, blocks, splat, total
from streamrbf.network.state import Net


@kernel
def leverage(net: Net, n: int) -> float:
    """Return φᵀ P φ, the prediction's variance over the noise's. Leaves f = L φ in `gain`."""
    factor, terms, f = net.factor, net.now.terms, net.now.gain
    variance = 0.0
    for j in range(0, n, 4):  # Four rows share each load.
        p = q = r = s = splat(0.0)
        for k in blocks(j + 4):
            p += factor[j, k] * terms[k]
            q += factor[j + 1, k] * terms[k]
            r += factor[j + 2, k] * terms[k]
            s += factor[j + 3, k] * terms[k]
        a, b, c, d = total(p), total(q), total(r), total(s)
        f[j], f[j + 1], f[j + 2], f[j + 3] = a, b, c, d
        upper = net.pivots[j] * a * a + net.pivots[j + 1] * b * b
        variance += upper + (net.pivots[j + 2] * c * c + net.pivots[j + 3] * d * d)
    return variance


@inlined
def _pivot(net: Net, j: int, alpha: float, inflation: float) -> tuple[float, tuple[float, float]]:
    """g = D f,  α' = α + f g,  D' = D α / α'. Return α', and row j's steps f / α and g."""
    f, g = net.now.gain[j], net.pivots[j] * net.now.gain[j]
    net.pivots[j] *= inflation * alpha / (alpha + f * g)
    return alpha + f * g, (f / alpha, g)


@inlined
def _sweep(factor: Array, j: int, k: slice, steps: tuple[float, float], b: Vector) -> Vector:
    """L' = L - b f / α,  b' = b + g L"""
    row = factor[j, k] + 0.0
    factor[j, k] = row - steps[0] * b
    return b + steps[1] * row


@kernel
def update_rls(net: Net, n: int, weight: float) -> None:
    """Learn the pass's errors, after `leverage`. Leaves b = P φ in `direction`."""
    factor, b, forgetting = net.factor, net.now.direction, net.rules.forgetting
    # Only a refit keeps the division by λ in bounds.
    alpha, inflation = forgetting / weight, 1.0 / forgetting if net.refit_in >= 0.0 else 1.0
    fill(b, 0.0)
    for j in range(0, n, 4):
        alpha, p = _pivot(net, j, alpha, inflation)
        alpha, q = _pivot(net, j + 1, alpha, inflation)
        alpha, r = _pivot(net, j + 2, alpha, inflation)
        alpha, s = _pivot(net, j + 3, alpha, inflation)
        for k in blocks(j + 4):
            half = _sweep(factor, j + 1, k, q, _sweep(factor, j, k, p, b[k]))
            b[k] = _sweep(factor, j + 3, k, s, _sweep(factor, j + 2, k, r, half))
    # w += e P φ / (λ / v + φᵀ P φ)
    for output in range(net.n_outputs):
        for k in blocks(n):
            net.model.weights[output, k] += (net.now.error[output] / alpha) * b[k]
