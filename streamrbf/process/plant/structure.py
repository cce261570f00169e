"""Choosing a plant's lags, from the orders and dead times of its linear models."""

import numpy as np

from streamrbf.jit.vector import Array
from streamrbf.process.plant.dead_times import missed_lag
from streamrbf.process.plant.disturbance import news_in
from streamrbf.process.plant.identification import Line, Wire, identify, lags_by_column
from streamrbf.process.plant.log import Log

STARTING_LAGS = 4
LONGEST_LAG = 2000
NEAR = 120  # Lags that are always tried. Of the others, those around a sign of an effect are.
SCREENINGS = 3  # An effect that is found can uncover a weaker one.
HIGHEST_ORDER = 6
ROWS_PER_LAG = 8
SLACK = 4  # Needless lags that are not worth a new network.
CLEAR = 4.5  # Standard errors. Noise alone reaches about 3.5 among a hundred lags.


def _clear_lags(line: Line, column: int, news: Array) -> list[int]:
    """Return the line's lags of an input, if their weights are beyond chance."""
    terms = [j for j, wire in enumerate(line.wires) if wire[0] == column]
    lags = [line.wires[j][1] for j in terms]
    weights, covariance = line.weights[terms], line.covariance[np.ix_(terms, terms)]
    evidence = weights @ np.linalg.pinv(covariance, hermitian=True) @ weights
    # Errors that are large just when the input acts make chance larger (White 1980).
    moves, squares = news[:, column] ** 2, line.errors**2
    usual = moves.sum() * squares.sum() / max(np.count_nonzero(squares), 1) + 1e-300
    chance = max([1.0, *(np.roll(moves, lag) @ squares / usual for lag in lags)])
    return lags if evidence > chance * (CLEAR**2 + len(terms)) else []


def _revised(lags: list[int], needed: set[int], wanted: set[int]) -> list[int]:
    will_do = needed.issubset(lags) and len(lags) <= len(wanted) + SLACK
    return lags if will_do or not needed else sorted(wanted)


def _with_long_lags(
    scaled: Log, news: Array, offered: dict[int, list[int]], longest: int
) -> list[Line]:
    """Identify the lines, and again with any longer lags that their errors point to."""
    lines, inputs = identify(scaled, offered), range(scaled.n_outputs, len(offered))
    for _ in range(SCREENINGS if lines else 0):
        errors, new = [line.errors for line in lines], {}
        for column in inputs:
            if (lag := missed_lag(news[:, column], errors, offered[column], longest)) is not None:
                around = range(max(lag - NEAR // 2, 0), min(lag + NEAR // 4, longest) + 1)
                new[column] = set(around).difference(offered[column])
        wider = {c: sorted({*lags, *new.get(c, ())}) for c, lags in offered.items()}
        rivals = identify(scaled, wider) if new else []
        # Long lags cost rows, so lines that gain nothing by them are the worse ones.
        if not any(new[c].intersection(_clear_lags(line, c, news)) for c in new for line in rivals):
            break
        lines, offered = rivals, wider
    return lines


def chosen_wires(log: Log, wiring: Array, searched: list[bool], all_rows: bool) -> list[Wire]:
    """`searched` says whether the outputs' lags may change, and the inputs'.

    A signal keeps its lags for as long as the log shows no effect of it. But if the log has
    `all_rows` so far, it has those that a long lag was found in, and that lag was chance.
    """
    lags = lags_by_column(wiring, log.table.shape[1])
    rows = max(map(len, log.stretches(0)), default=0)
    near, longest = min(rows // ROWS_PER_LAG, NEAR), min(rows // 2, LONGEST_LAG)
    if not near:
        return list(map(tuple, wiring.tolist()))
    outputs = range(log.n_outputs if searched[0] else 0)
    inputs = range(log.n_outputs, len(lags) if searched[1] else 0)
    offered = lags | {c: sorted({*range(1, HIGHEST_ORDER + 1), *lags[c]}) for c in outputs}
    offered |= {c: sorted({*range(near + 1), *lags[c]}) for c in inputs}
    scaled = log.standardized()[0]
    news = news_in(scaled.table)
    lines = _with_long_lags(scaled, news, offered, longest) if inputs else identify(scaled, offered)
    for column in inputs if lines else ():
        found = {lag for line in lines for lag in _clear_lags(line, column, news)}
        # One more to either side leaves room for curves, and for a shift.
        beside = {lag + step for lag in found for step in (-1, 1) if 0 <= lag + step <= longest}
        lags[column] = _revised(lags[column], found, found | beside)
        if all_rows and not found and lags[column][-1] > NEAR:
            lags[column] = list(range(STARTING_LAGS))
    for output, line in zip(outputs, lines, strict=False):
        order = len(line.lag_polynomial(output)) - 1
        found = set(range(1, order + 1))
        lags[output] = _revised(lags[output], found, {*found, min(order + 1, HIGHEST_ORDER)})
    return [(column, lag) for column, some in lags.items() for lag in some]
