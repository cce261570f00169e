"""Choosing a plant's lags, from the orders and dead times of its linear models."""

import numpy as np

from streamrbf.jit.vector import Array
from streamrbf.process.plant.identification import Line, Wire
from streamrbf.process.plant.log import Log
from streamrbf.process.plant.selection import identify

LONGEST_LAG = 120
HIGHEST_ORDER = 6
ROWS_PER_LAG = 8
SLACK = 4  # Needless lags that are not worth a new network.
CLEAR = 4.5  # Standard errors. Noise alone reaches about 3.5 among a hundred lags.


def _clear_lags(line: Line, column: int) -> list[int]:
    """Return the line's lags of an input, if their weights are beyond chance."""
    terms = [j for j, wire in enumerate(line.wires) if wire[0] == column]
    weights, covariance = line.weights[terms], line.covariance[np.ix_(terms, terms)]
    evidence = weights @ np.linalg.pinv(covariance, hermitian=True) @ weights
    return [line.wires[j][1] for j in terms] if evidence > CLEAR**2 + len(terms) else []


def _revised(lags: list[int], needed: set[int], wanted: set[int]) -> list[int]:
    will_do = needed.issubset(lags) and len(lags) <= len(wanted) + SLACK
    return lags if will_do or not needed else sorted(wanted)


def chosen_wires(log: Log, wiring: Array, searched: list[bool]) -> list[Wire]:
    """`searched` says whether the outputs' lags may change, and the inputs'.

    A signal keeps its lags for as long as the log shows no effect of it.
    """
    outputs, columns = log.measured.shape[1], range(log.table.shape[1])
    lags = {column: wiring[wiring[:, 0] == column, 1].tolist() for column in columns}
    longest = min(max(map(len, log.stretches(0)), default=0) // ROWS_PER_LAG, LONGEST_LAG)
    offered = dict(lags)
    for column in columns:
        if searched[column >= outputs]:
            widest = range(1, HIGHEST_ORDER + 1) if column < outputs else range(longest + 1)
            offered[column] = sorted({*widest, *lags[column]})
    lines = identify(log, {c: some for c, some in offered.items() if some})[0] if longest else []
    for column in columns[outputs:] if searched[1] else ():
        found = {lag for line in lines for lag in _clear_lags(line, column)}
        # One more to either side leaves room for curves, and for a shift.
        wanted = {lag + step for lag in found for step in (-1, 0, 1)} & {*offered[column]}
        lags[column] = _revised(lags[column], found, wanted)
    for output, line in enumerate(lines if searched[0] else ()):
        order = len(line.lag_polynomial(output)) - 1
        found = set(range(1, order + 1))
        lags[output] = _revised(lags[output], found, {*found, min(order + 1, HIGHEST_ORDER)})
    return [(column, lag) for column, some in lags.items() for lag in some]
