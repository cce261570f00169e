"""Slow, plain NumPy versions of the forecaster's kernels."""

import numpy as np
from scipy.special import expit, softmax

from streamrbf.forecasting import experts, gate


def gate_outputs(network, series, own, has_units):
    """Return one knot's weights for the experts and for the widths."""
    size = len(network.shared)
    z = network.shared @ series.ravel() + network.own @ own.ravel() + network.offsets
    units = softmax(-network.sharpness * ((z - network.centers) ** 2).sum(axis=1)) * has_units
    out = (
        network.outputs[:, :size] @ z
        + network.outputs[:, size]
        + network.outputs[:, size + 8 :] @ units
    )
    weights, choices, trusts, widths = np.split(out, [gate.CHOICES, gate.TRUSTS, gate.WIDTHS])
    unready = np.r_[np.zeros(8), np.tile(series[6] < 0, 2)]
    choices = softmax(choices - gate.BY_MISSES * (own[:3] + own[3:6]).ravel() - 30 * unready)
    weights = weights * 2 * expit(trusts)[network.families.astype(int)] + network.recipes @ choices
    return weights, np.exp(widths.clip(-12, 4)).reshape(2, -1)


def said(values, ahead):
    """Return what each expert says at a step."""
    return (values * ahead[experts.COURSES]).ravel()


def analog_distances(y, taps, fading, most):
    """Return the distance at each lag."""
    windows = np.lib.stride_tricks.sliding_window_view(y, taps)[::-1]
    return np.fmin((windows - windows[0]) ** 2, most) @ fading ** np.arange(taps)[::-1]


def periodogram(y, size):
    steps = np.diff(y, prepend=y[0])
    window = np.sin(np.pi * (np.arange(len(y)) + 0.5) / len(y)) ** 2
    return np.abs(np.fft.rfft((steps - np.average(steps, weights=window)) * window, size)) ** 2
