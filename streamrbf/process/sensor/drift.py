"""What the regression leaves unexplained, as a Gaussian process over the latest labels.

Rasmussen and Williams (2006), Gaussian processes for machine learning, equation 2.25:
drift = kᵀ K⁻¹ (y - X w). Each label teaches the weights what the other recent labels could not have
foreseen, as in Vecchia (1988). The estimate is linear in the labels and never feeds itself.
"""

from typing import Any

import numpy as np

from streamrbf.jit.compiler import allocating, inlined, kernel
from streamrbf.jit.lanes import exp, lanes
from streamrbf.jit.linalg import cholesky, combine, copy, dot, inverse_root, zero_row
from streamrbf.jit.vector import Vector, total
from streamrbf.process.sensor.state import RECENT, Sensor
from streamrbf.signals.doubt import FREEDOM
from streamrbf.signals.regression import correct, observe

# Eight kinds of drift: rough or smooth in time, local to a place, or in the taps' gains.
RATE = 1.0 / np.array([3.0, 30.0, 300.0, 2.0, 8.0, 60.0, 60.0, 60.0])  # Per label.
SMOOTH = np.array([0.0, 0.0, 0.0, 1.0, 1.0, 0.0, 0.0, 0.0])
LOCALITY = np.array([0.0, 0.0, 0.0, 0.0, 0.0, 0.5, 2.0, 0.0])
IN_GAINS = np.array([0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0])


@inlined
def correlations(age: float, distance: float, product: float) -> Vector:
    """Return each kind's (1 + s a) exp(-a - l d²), times z · z' for the drift in the gains."""
    aged = age * lanes(RATE)
    factor = 1.0 + lanes(SMOOTH) * aged + lanes(IN_GAINS) * (product - 1.0)
    return factor * exp(-1.0 * aged - distance * lanes(LOCALITY))


@inlined
def wild_variance(square: Any, expected: Any) -> Any:
    """Return half of a squared error's part beyond belief. The label counts as that noisy."""
    beyond = square - FREEDOM * expected
    return 0.25 * (beyond + abs(beyond))


@inlined
def _covariance(sensor: Sensor, age: float, distance: float, product: float) -> float:
    fit = sensor.fit
    return total(lanes(fit.variances.drift) * correlations(age / fit.spacing, distance, product))


@kernel
def drift_now(sensor: Sensor) -> float:
    """Return the drift at `sensor.now`, and set the variance that the newest label leaves of it."""
    drift, fit, now = sensor.drift, sensor.fit, sensor.now
    for slot in range(min(drift.seen, RECENT)):
        distance = product = 0.0
        for p in range(fit.n_places):
            distance += fit.nearness[p] * (now.place[p] - drift.place[p, slot]) ** 2
            product += fit.nearness[p] * now.place[p] * drift.place[p, slot]
        age = abs(now.tick - drift.tick[slot])
        now.covariance[slot] = _covariance(sensor, age, distance, product)
    now.variance = _own_variance(sensor) + fit.variances.noise
    if drift.seen:
        theirs = drift.covariance[drift.newest, drift.newest] + drift.noise[drift.newest]
        told = now.covariance[drift.newest] ** 2 / theirs
        now.variance = max(now.variance - told, fit.variances.noise)
    return dot(now.covariance, drift.pull, RECENT)


@inlined
def _own_variance(sensor: Sensor) -> float:
    product = 0.0
    for p in range(sensor.fit.n_places):
        product += sensor.fit.nearness[p] * sensor.now.place[p] ** 2
    return _covariance(sensor, 0.0, 0.0, product)


@kernel
def remember(sensor: Sensor, label: float, noise: float) -> int:
    """After `drift_now`: let this label take the place of the one that came first."""
    drift, now, slot = sensor.drift, sensor.now, sensor.drift.seen % RECENT
    if now.tick > drift.tick[drift.newest] or not drift.seen:
        drift.newest = slot
    drift.seen += 1
    drift.tick[slot], drift.label[slot] = now.tick, label
    drift.noise[slot] = sensor.fit.variances.noise + noise
    now.covariance[slot] = _own_variance(sensor)
    for other in range(min(drift.seen, RECENT)):
        drift.covariance[slot, other] = drift.covariance[other, slot] = now.covariance[other]
    for p in range(sensor.fit.n_places):
        drift.place[p, slot] = now.place[p]
    copy(sensor.fit.regression.terms, drift.terms[slot])
    return slot


@allocating
def condition(sensor: Sensor, slot: int) -> None:
    """Renew the pull of the latest labels, after teaching the weights the one in `slot`, if any."""
    drift, regression, n = sensor.drift, sensor.fit.regression, min(sensor.drift.seen, RECENT)
    root = inverse_root(cholesky(drift.covariance, drift.noise, n, n), n)  # K⁻¹ = Lᵀ L
    given, half, width = zero_row(RECENT), zero_row(RECENT), len(regression.terms)
    if slot >= 0:
        # With c = K⁻¹ e, the label's news is cᵀ y, its terms are cᵀ X, and its variance is c[slot].
        for other in range(n):
            half[other] = root[other, slot]
        combine(half, root, n, n, given)
        combine(given, drift.terms, n, width, regression.terms)
        error = dot(given, drift.label, n) - dot(regression.weights[0], regression.terms, width)
        correct(regression, 0, error * observe(regression, given[slot]))
    for other in range(n):
        given[other] = drift.label[other] - dot(regression.weights[0], drift.terms[other], width)
    for other in range(n):
        half[other] = dot(root[other], given, n)
    combine(half, root, n, n, drift.pull)
