"""What the inputs do not explain: noise, and a disturbance that may wander.

With y = (B / A) u + v, the error one step ahead is ε = A v. Box and Jenkins (1970), Time series
analysis, chapter 11:  D(q) (1 - q⁻¹) v = (1 - θ q⁻¹) e, for white e. At θ = 1 nothing wanders.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import linalg, signal

from streamrbf.jit.vector import Array

WANDERING = (1.0, 0.995, 0.98, 0.93, 0.8, 0.5, 0.0)  # Values of θ.
ORDER = 3  # Of D.
LONG_ORDER = 24  # Of the stationary autoregression that forecasts v.
WILD = 5.0  # Times the size that nine errors in ten stay under.
LONGEST = 4096  # Ticks after which a disturbance is taken to be over.
SLOWEST = 0.998
LOADS = 10.0 ** np.arange(-6.0, 0.0)  # Variances of a load's steps, over that of ε.


def stable(polynomial: Array) -> Array:
    """Reflect the roots into the unit circle, which keeps the spectrum's shape."""
    roots = np.roots(polynomial) if np.isfinite(polynomial).all() else np.zeros(0)
    roots, sizes = roots[roots != 0], np.abs(roots[roots != 0])
    inside = roots / sizes * np.minimum(sizes, 1 / sizes).clip(max=SLOWEST)
    return np.atleast_1d(np.poly(inside)).real


def autoregression(values: Array, order: int) -> tuple[Array, float]:
    """Return the polynomial that whitens the values, and the variance that it leaves."""
    if len(values) <= 10 * order:
        return autoregression(values, order // 2) if order else (np.ones(1), 1e-300)
    lagged = np.lib.stride_tricks.sliding_window_view(values, order + 1)[:, ::-1]
    gram = lagged.T @ lagged
    ridge = (1e-10 * gram[0, 0] + 1e-300) * np.eye(order)
    polynomial = np.r_[1.0, -np.linalg.solve(gram[1:, 1:] + ridge, gram[1:, 0])]
    return polynomial, float(np.mean((lagged @ polynomial) ** 2)) + 1e-300


def news_in(table: Array) -> Array:
    """Return what each column's own past did not foretell, and 0 for the first rows."""
    news = np.nan_to_num(table)
    for column in news.T:
        column[:] = signal.lfilter(autoregression(column, LONG_ORDER)[0], [1.0], column)
    news[:LONG_ORDER] = 0.0
    return news


def filtered(top: Array, bottom: Array, table: Array, starts: Array) -> Array:
    """Filter each stretch of rows. Its start is unknown, so what a start can cause is removed."""
    out, order = np.zeros(table.shape), max(len(top), len(bottom), 2) - 1
    for start, stop in pairwise([*starts, len(table)]):
        if stop - start > order:
            transients = signal.lfilter([1.0], bottom, np.eye(stop - start, order), axis=0)
            basis = np.linalg.qr(transients)[0]
            part = signal.lfilter(top, bottom, table[start:stop], axis=0)
            out[start:stop] = part - basis @ (basis.T @ part)
    return out


def starts_of(rows: Array) -> Array:
    return np.flatnonzero(np.diff(rows, prepend=-2) != 1)


class Whitener(NamedTuple):
    """The filter from ε to e."""

    lag: Array = np.ones(1)  # A, made stable.
    theta: float = 1.0
    noise: Array = np.ones(1)  # D

    def __call__(self, table: Array, starts: Array) -> Array:
        top, bottom = self.noise, self.lag
        if self.theta < 1.0:
            top, bottom = np.convolve(top, [1.0, -1.0]), np.convolve(bottom, [1.0, -self.theta])
        return filtered(top, bottom, table, starts)

    @classmethod
    def fitted(cls, lag: Array, errors: Array, starts: Array) -> "Whitener":
        """Return the one that suits these errors best."""
        lag, fits = stable(lag), []
        for theta in WANDERING:
            noise, variance = autoregression(tamed(cls(lag, theta)(errors, starts)), ORDER)
            fits.append((variance, theta, noise))
        return cls(lag, *min(fits, key=lambda fit: fit[0])[1:])


def tamed(errors: Array) -> Array:
    limit = WILD * np.quantile(np.abs(errors), 0.9, axis=0) + 1e-12 if len(errors) else 0.0
    return errors.clip(-limit, limit)


class Residuals:
    """How one output's errors one step ahead depend on each other, and so what comes next.

    Carrying them on removes the noise in a measured state, and keeps a disturbance going.
    """

    def __init__(self, lag: Array, errors: Array, starts: Array) -> None:
        lag, self.scale = stable(lag), np.abs(errors).max(initial=0.0) or 1.0
        errors = errors / self.scale
        noise, variance = autoregression(tamed(Whitener(lag)(errors, starts)), LONG_ORDER)
        response = signal.lfilter(lag, stable(noise), signal.unit_impulse(LONGEST))
        self.covariances = variance * signal.fftconvolve(response, response[::-1])[LONGEST - 1 :]
        self.covariances[0] = self.covariances[0] * (1.0 + 1e-9) + 1e-24

    def _scaled(self, errors: Array) -> Array:
        limit = 1e6 * min(self.scale, 1e300)
        return errors.clip(-limit, limit) / self.scale

    def ahead(self, past: Array, steps: int) -> Array:
        """Return the expected errors after these."""
        n = len(past)
        pull = linalg.solve_toeplitz(self.covariances[:n], self._scaled(past))
        future = np.convolve(self.covariances[: n + steps], pull)[n : len(self.covariances)]
        return self.scale * np.r_[future, np.zeros(steps)][:steps]

    def ahead_under_load(self, past: Array, steps: int) -> Array:
        """Likewise, beside a load that takes a random walk, as fast a one as the past suggests.

        A constant error is carried on whole, so a controller is left with no offset.
        """
        n = len(past)
        whole = linalg.toeplitz(np.r_[self.covariances, np.zeros(n + steps)][: n + steps])
        # The walk adds white noise to the changes, and its level drops out of them.
        changes, moves = np.diff(np.diff(whole, axis=0), axis=1), np.diff(self._scaled(past))
        values, vectors = np.linalg.eigh(changes[: n - 1, : n - 1])
        variances = np.abs(values) + self.covariances[0] * LOADS[:, None]
        along = moves @ vectors
        # Their size is left open. Errors that swing, as under too high a gain, are then no load.
        misfit = np.log((along**2 / variances).sum(axis=1) + 1e-300) * len(along)
        misfit += np.log(variances).sum(axis=1)
        pull = vectors @ (along / variances[misfit.argmin()])
        return past[-1] + self.scale * np.cumsum(changes[n - 1 :, : n - 1] @ pull)
