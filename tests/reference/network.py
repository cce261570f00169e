"""Slow, plain NumPy versions of the kernels."""

import numpy as np

BASES = {
    "gaussian": lambda r: np.exp(-(r**2) / 2),
    "multiquadric": lambda r: np.sqrt(1 + r**2),
    "inverse_multiquadric": lambda r: 1 / np.sqrt(1 + r**2),
    "thin_plate": lambda r: r**2 * np.log(r),
    "reflected_sigmoid": lambda r: 2 / (1 + np.exp(r**2)),
}


def terms(z, centers, precision, basis="gaussian", normalize=False):
    """`centers` and `precision` have a row for each unit."""
    units = BASES[basis](np.sqrt((precision * (z - centers) ** 2).sum(axis=1)))
    return np.concatenate([z, [1.0], units / np.abs(units).sum() if normalize else units])


def ridge_regression(design, targets, ridge):
    return np.linalg.solve(design.T @ design + np.diag(ridge), design.T @ targets)


def rls_step(weights, covariance, phi, target, weight, forgetting):
    gain = covariance @ phi / (forgetting / weight + phi @ covariance @ phi)
    updated = (covariance - np.outer(gain, phi @ covariance)) / forgetting
    return weights + gain * (target - weights @ phi), updated


def lms_step(weights, preconditioner, phi, target, rate):
    direction = preconditioner @ phi
    return weights + rate * (target - weights @ phi) * direction / (phi @ direction)


def conditional_mean(z, unknown, covariance):
    known = ~unknown
    slope = np.linalg.solve(covariance[np.ix_(known, known)], z[known])
    return np.where(unknown, covariance[:, known] @ slope, z)


def backward_elimination(design, targets, ridge, first, keep):
    """Return the columns left after dropping, one at a time, whichever costs least."""

    def cost(columns):
        weights = ridge_regression(design[:, columns], targets, ridge[columns])
        return ((targets - design[:, columns] @ weights) ** 2).sum() + ridge[columns] @ weights**2

    columns = list(range(design.shape[1]))
    while len(columns) > first + keep:
        columns = min(([c for c in columns if c != out] for out in columns[first:]), key=cost)
    return columns
