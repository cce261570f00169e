"""Recursive least squares as a Kalman filter, whose weights drift slowly back toward their prior.

    w += P φ e / s,  P -= P φ φᵀ P / s,  s = noise + φᵀ P φ

Unlike forgetting, the drift cannot take P past the prior's, however long a term stays idle.
"""

from streamrbf.jit.compiler import inlined, kernel
from streamrbf.jit.linalg import combine, dot, fill
from streamrbf.jit.record import Record, array
from streamrbf.jit.vector import Array, blocks

DRIFT = 1e-5


class Regression(Record):
    """Weights with a shared covariance."""

    weights: Array = array("outputs", "terms")
    covariance: Array = array("terms", "terms")
    variances: Array = array("terms")  # The prior's.
    terms: Array = array("terms", saved=False)
    product: Array = array("terms", saved=False)


@kernel
def reset_term(regression: Regression, term: int, variance: float) -> None:
    covariance = regression.covariance
    fill(covariance[term], 0.0)
    for other in range(len(covariance)):
        covariance[other, term] = 0.0
    covariance[term, term] = regression.variances[term] = variance
    for output in range(len(regression.weights)):
        regression.weights[output, term] = 0.0


@kernel
def observe(regression: Regression, noise: float) -> float:
    """Take `terms` into the covariance. Return the factor that turns an error into a step."""
    covariance, product, n = regression.covariance, regression.product, len(regression.covariance)
    combine(regression.terms, covariance, n, n, product)
    factor = 1.0 / (noise + max(dot(product, regression.terms, n), 0.0))
    for i in range(n):
        share = factor * product[i]
        for k in blocks(n):
            covariance[i, k] = (1.0 - DRIFT) * (covariance[i, k] - share * product[k])
        covariance[i, i] += DRIFT * regression.variances[i]
    return factor


@inlined
def correct(regression: Regression, output: int, step: float) -> None:
    for k in blocks(len(regression.product)):
        regression.weights[output, k] += step * regression.product[k]


@inlined
def output_of(regression: Regression, output: int) -> float:
    return dot(regression.weights[output], regression.terms, len(regression.terms))
