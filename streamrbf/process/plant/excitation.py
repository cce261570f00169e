"""Whether a log can tell each input's gain, judged by linear regressions."""

import numpy as np

from streamrbf.jit.vector import Array
from streamrbf.process.plant.log import Log
from streamrbf.signals.ring import COLUMN, LAG

STILL = "shows no clear effect: it has not moved enough, has none, or acts later than was tried"
CLOSED_LOOP = "has moved only in step with the output, as in closed loop"
TOGETHER = "has moved only in step with other inputs"
CLEAR_SIGMAS = 4.0
FOLLOWING = 0.02  # An input follows other signals if they leave this share of its surprises.
EXACT = 1e-6
ORDER = 4  # The lags by which one signal may follow others.


def _residual(target: Array, regressors: Array) -> Array:
    design = np.column_stack([np.ones(len(target)), regressors])
    return target - design @ np.linalg.lstsq(design, target, rcond=1e-10)[0]


def _left(target: Array, regressors: Array) -> float:
    return float(np.mean(_residual(target, regressors) ** 2))


def doubts(log: Log, wiring: Array) -> dict[int, str]:
    """Return the reason to doubt each input's gain, by column, for those that have one."""
    outputs, columns, lags = log.n_outputs, wiring[:, COLUMN], wiring[:, LAG]
    inputs = np.unique(columns[columns >= outputs]).tolist()
    rows = log.rows(max(lags.max(), ORDER))
    if len(rows) <= 2 * (len(wiring) + ORDER * log.table.shape[1]):
        return dict.fromkeys(inputs, STILL)
    table = log.table - np.median(log.table[rows], axis=0)
    span = np.abs(table[rows]).max(axis=0)
    table = table / np.where(span > 0, span, 1.0)
    features, present = log._replace(table=table).lagged(rows, wiring), table[rows]
    past = table[rows[:, None] - np.arange(1, ORDER + 1)]  # Row, lag, column.
    past_outputs = past[..., :outputs].reshape(len(rows), -1)
    noise = np.mean(_residual(present[:, :outputs], features) ** 2, axis=0) + 1e-24

    found = {}
    for column in inputs:
        value, own = present[:, column], past[..., column]
        news, move = _left(value, own), value - own[:, 0]
        others = np.delete(np.concatenate([present[:, None], past], axis=1), column, axis=2)
        others = others[..., outputs:].reshape(len(rows), -1)
        # A controller that acts within the row looks like a plant without dead time. Only its
        # exactness gives it away.
        controller = np.hstack([present[:, :outputs], past[:, 0, :outputs]])
        exact = _left(move, controller) < EXACT * move.var()
        if not np.ptp(value):
            found[column] = STILL
        elif exact or _follows(value, own, past_outputs, news):
            found[column] = CLOSED_LOOP
        elif _follows(value, own, others, news):
            found[column] = TOGETHER
        elif not _has_clear_gain(features, columns == column, present[:, :outputs], noise):
            found[column] = STILL
    return found


def _follows(value: Array, own: Array, signals: Array, news: float) -> bool:
    return news > 1e-20 and _left(value, np.hstack([own, signals])) < FOLLOWING * news


def _has_clear_gain(features: Array, mine: Array, targets: Array, noise: Array) -> bool:
    """Test the sum of an input's coefficients: that of one lag, beside the others' differences."""
    lagged = features[:, mine]
    rest = np.hstack([features[:, ~mine], lagged[:, 1:] - lagged[:, :1]])
    alone = _residual(lagged[:, 0], rest)
    energy = alone @ alone
    explained = (alone @ targets) ** 2 / (energy + 1e-300)
    return bool(energy > 1e-16 * len(alone) and (explained > CLEAR_SIGMAS**2 * noise).any())
