"""Finding dead times: stepwise regression over every input, lag and filter.

One pass over the tape picks each input's most promising lag for each filter. Those are then scored
exactly, as in Tipping and Faul (2003), Fast marginal likelihood maximisation for sparse Bayesian
models. A tap must pay for the number of its rivals, as in the risk inflation criterion.
"""

import numpy as np

from streamrbf.jit.vector import Array
from streamrbf.process.sensor import loops
from streamrbf.process.sensor.evidence import Evidence, Posterior
from streamrbf.process.sensor.state import (
    CURVED,
    FILTER,
    FILTERS,
    INPUT,
    LAG,
    LENGTHS,
    TIME_CONSTANTS,
    Sensor,
)
from streamrbf.process.sensor.terms import curve

SCREENED = 600  # The latest labels, from which the lags are picked.
SHORT = 16, 64
AT_ONCE = 3
PENALTY = 2.5  # Times the logarithm of the number of a tap's rivals.
KEPT = 0.6  # A tap stays for this share of what it cost to enter.


def values_of(sensor: Sensor, taps: Array, rows: Array) -> Array:
    """Return the taps' values on these rows of the tape."""
    values = np.empty((len(rows), len(taps)))
    loops.tabulate.quick(sensor, np.array(taps, float, order="C"), np.array(rows, np.int64), values)
    return values


def bent(taps: Array, values: Array) -> Array:
    """Return the taps' terms."""
    return np.where(taps[:, CURVED], curve(values), values)


def cost(sensor: Sensor, taps: Array) -> Array:
    """A longer dead time has more rivals, and needs more evidence."""
    steps = taps[:, LAG] / (1.0 + 0.5 * np.take(TIME_CONSTANTS, taps[:, FILTER]))
    rivals = sensor.n_inputs * len(FILTERS) * (steps + 2.0) ** 1.5 * 4.0 ** taps[:, CURVED]
    return PENALTY * np.log(rivals)


def candidates(
    sensor: Sensor, rows: Array, pull: Array, found: Array, given: Array | None
) -> Array:
    """Return the taps worth scoring. If lags were given, they are among those."""
    rows, pull = rows[-SCREENED:], pull[-SCREENED:] - pull[-SCREENED:].mean()
    sums = np.zeros((sensor.n_inputs, 4, sensor.reach))
    loops.correlate_lags(sensor, rows, pull, sums)
    plain, bends, total, squares = sums[..., ::-1].swapaxes(0, 1)
    energy = np.maximum(squares - total**2 / len(rows), 0.0) + 1e-9
    scores = {(0, 0): plain**2 / energy, (0, 1): bends**2}
    if given is None:
        # These convolutions wrap round, which spoils only the part that is cut off.
        spectra = np.fft.rfft(plain) * np.fft.rfft(FILTERS, sensor.reach)[:, None]
        for which, smooth in enumerate(np.fft.irfft(spectra[1:]), 1):
            scores[which, 0] = smooth[:, LENGTHS[which] - 1 :] ** 2
    else:
        allowed = np.zeros(plain.shape, dtype=bool)
        allowed[given[:, INPUT], given[:, LAG]] = True
        scores = {(0, 0): np.where(allowed, scores[0, 0], -1.0)}
    taps = []
    for kind, table in scores.items():
        lags = table.argmax(axis=1).tolist()
        taps += [(i, lags[i], *kind) for i in np.flatnonzero(table.max(axis=1) > 0.0).tolist()]
    # The filters already explain much of a short lag, which then scores low however right it is.
    for longest in SHORT if given is None else ():
        taps += [(i, lag, 0, 0) for i, lag in enumerate(scores[0, 0][:, :longest].argmax(1))]
    for i, lag, which, curved in found.tolist() if given is None else ():
        near = range(max(lag - 2, 0), min(lag + 2, sensor.reach - LENGTHS[which]) + 1)
        taps += [(i, other, which, curved) for other in near]
    return np.array(sorted(set(taps) - set(map(tuple, found.tolist()))), dtype=int).reshape(-1, 4)


def best(evidence: Evidence, posterior: Posterior, columns: Array, costs: Array) -> list[int]:
    """Return the columns that lower n log(squared error) by more than they cost."""
    solved = evidence.flat(posterior.precision @ evidence.blocked(columns))
    whole = np.einsum("ij,ij->j", columns, solved)
    solved -= posterior.solved @ (posterior.covariance @ (posterior.solved.T @ columns))
    energy, agreement = np.einsum("ij,ij->j", columns, solved), posterior.pull @ columns
    squares, freedom = posterior.pull @ evidence.labels, len(columns) - 2
    chosen: list[int] = []
    shadows = np.zeros((0, len(costs)))  # Each column's part along the orthonormalized chosen ones.
    while len(chosen) < AT_ONCE and len(costs) and squares > 0.0:
        gain = agreement**2 / np.where(energy > 1e-6 * whole + 1e-12, energy, np.inf)
        profit = -freedom * np.log(np.maximum(1.0 - gain / squares, 1e-9)) - costs
        if not profit[new := int(profit.argmax())] > 0.0:
            break
        length = np.sqrt(energy[new])
        shadow = (solved[:, new] @ columns - shadows[:, new] @ shadows) / length
        agreement, squares = agreement - shadow * agreement[new] / length, squares - gain[new]
        energy, shadows = energy - shadow**2, np.vstack([shadows, shadow])
        chosen.append(new)
    return chosen


def weakest(posterior: Posterior, terms: slice, costs: Array) -> int | None:
    """Return the one of these terms that least earns its place, if any does not."""
    variance = np.diag(posterior.covariance)[terms] * posterior.determined[terms]
    profit = posterior.weights[terms] ** 2 / (np.abs(variance) + 1e-300) - KEPT * costs
    return int(profit.argmin()) if len(costs) and profit.min() < 0.0 else None
