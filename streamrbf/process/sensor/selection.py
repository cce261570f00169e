"""Choosing a few features out of hundreds, by stepwise regression on the labels so far."""

import numpy as np

from streamrbf.jit.vector import Array

PENALTY = 2.0  # Times the logarithm of the number of rivals, as in the risk inflation criterion.
LABELS_PER_FEATURE = 3
OUTLIER_SIGMAS = 5.0
FARTHEST = 6.0  # In standard deviations.
MAD_TO_SIGMA = 1.4826


def choose(table: Array, values: Array, favored: Array, most: int) -> list[int]:
    """Return the columns that explain the values, whose rows are in time order.

    Favored columns need less evidence. A column may get in through its square.
    """
    columns, target = standardized(table), standardized(values[:, None])[:, 0]
    width = columns.shape[1]
    candidates = np.hstack([columns, columns * columns])
    cost = np.full(2 * width, PENALTY * np.log(2 * width))
    cost[favored] = PENALTY * np.log(max(len(favored), 2))

    chosen, residual = _stepwise(candidates, target, cost, most)
    if not (kept := ~outliers(residual)).all():
        candidates, target = candidates[kept], target[kept]
        chosen, residual = _stepwise(candidates, target, cost, most)
    # Drift hides features from a plain regression, but not from one on y(k) - r y(k - 1).
    r = residual[1:] @ residual[:-1] / (residual @ residual + 1e-300)
    if r > 2.0 / np.sqrt(len(residual)):
        changes = candidates[1:] - r * candidates[:-1], target[1:] - r * target[:-1]
        chosen = chosen[: most // 2] + _stepwise(*changes, cost, most)[0]
    return list(dict.fromkeys(column % width for column in chosen))[:most]


def outliers(errors: Array) -> Array:
    distance = np.abs(errors - np.median(errors))
    return distance > OUTLIER_SIGMAS * MAD_TO_SIGMA * np.median(distance)


def mistyped(table: Array, values: Array) -> Array:
    """Mark the one value, if any, that a linear fit to the others misses by far the most."""
    n, marks = len(values), np.zeros(len(values), dtype=bool)
    basis = np.linalg.qr(np.column_stack([np.ones(n), standardized(table)]))[0]
    target = standardized(values[:, None])[:, 0]
    residual = target - basis @ (target @ basis)
    saving = residual**2 / np.maximum(1.0 - (basis**2).sum(axis=1), 1e-9)  # By leaving each out.
    worst, freedom = saving.argmax(), n - basis.shape[1] - 1
    rest = max(residual @ residual - saving[worst], 1e-12)
    marks[worst] = freedom > 3 and saving[worst] * freedom > OUTLIER_SIGMAS**2 * rest
    return marks


def standardized(table: Array) -> Array:
    """Scale each column by the range that holds most of it. Unknown values become its middle."""
    ordered, count = np.sort(table, axis=0), (~np.isnan(table)).sum(axis=0)
    least, low, middle, high, most = (
        ordered[np.rint(share * np.maximum(count - 1, 0)).astype(int), np.arange(len(count))]
        for share in (0.0, 0.1, 0.5, 0.9, 1.0)
    )
    scale = np.where(high > low, (high - low) / 2.5, most - least)
    with np.errstate(all="ignore"):
        return np.nan_to_num(np.clip((table - middle) / scale, -FARTHEST, FARTHEST))


def _stepwise(table: Array, target: Array, cost: Array, most: int) -> tuple[list[int], Array]:
    """Add columns while they pay their cost in n log(squared error), then drop any that don't."""
    n = len(target)
    table, target = table - table.mean(axis=0), target - target.mean()
    energy = np.einsum("ij,ij->j", table, table)
    left, agreement, squares = energy.copy(), target @ table, target @ target + 1e-300
    floor = 1e-12 * squares
    chosen: list[int] = []
    shadows = np.zeros((0, len(cost)))  # Each column's part along the orthonormalized chosen ones.
    while len(chosen) < min(most, n // LABELS_PER_FEATURE) and squares > floor:
        gain = agreement**2 / (np.maximum(left, 0.0) + 1e-6 * energy + 1e-300)
        freedom = n - len(chosen) - 2
        profit = -freedom * np.log(np.maximum(1.0 - gain / squares, 1e-12)) - cost
        best = int(profit.argmax())
        if profit[best] <= 0.0:
            break
        length = np.sqrt(left[best])
        shadow = (table[:, best] @ table - shadows[:, best] @ shadows) / length
        along = agreement[best] / length
        left, agreement, squares = left - shadow**2, agreement - along * shadow, squares - along**2
        chosen.append(best)
        shadows = np.vstack([shadows, shadow])

    while chosen:
        design = table[:, chosen]
        inverse = np.linalg.pinv(design.T @ design, hermitian=True)
        weights = inverse @ (target @ design)
        residual = target - design @ weights
        rise = weights**2 / np.diag(inverse) / max(residual @ residual, floor)
        profit = (n - len(chosen) - 1) * np.log1p(rise) - cost[chosen]
        if profit.min() > 0.0 or len(chosen) == 1:
            return chosen, residual
        del chosen[int(profit.argmin())]
    return chosen, target
