"""Judging the remembered rows again, by the rule that judged them when they came.

Across refits this is iteratively reweighted least squares: Holland and Welsch (1977), Robust
regression using iteratively reweighted least-squares.
"""

import math

from streamrbf.jit.compiler import allocating, kernel
from streamrbf.jit.linalg import copy, fill, sum_of, zero_row, zeros
from streamrbf.jit.vector import Array, block, blocks, every, maximum, minimum, splat, total, where
from streamrbf.network.admission import CONFIRMED, judge, read_targets
from streamrbf.network.forward import pass_forward
from streamrbf.network.reading import FARTHEST, scale_inputs, unscaled
from streamrbf.network.state import LARGEST, Net, Samples
from streamrbf.signals.doubt import FREEDOM, LASTING, REACH, Scales, is_far, rests, student_weight


@allocating
def _trim(scales: Scales, values: Array) -> None:
    """Narrow the ranges past their most extreme values, which may have come before any range."""
    depth = min(1 + len(values) // (2 * LASTING), LASTING)
    lows, highs = zeros(depth, values.shape[1]), zeros(depth, values.shape[1])
    for k in blocks(values.shape[1] if depth > 1 else 0):
        for rank in range(depth):
            lows[rank, k], highs[rank, k] = splat(LARGEST), splat(-LARGEST)
        for row in range(len(values)):
            low, high = minimum(values[row, k], LARGEST), maximum(values[row, k], -LARGEST)
            if not every((low >= lows[depth - 1, k]) & (high <= highs[depth - 1, k])):
                for rank in range(depth):  # Insertion into the sorted extremes.
                    low, lows[rank, k] = maximum(low, lows[rank, k]), minimum(low, lows[rank, k])
                    high, highs[rank, k] = (
                        minimum(high, highs[rank, k]),
                        maximum(high, highs[rank, k]),
                    )
        low = maximum(lows[depth - 1, k], scales.low[k])
        high = minimum(highs[depth - 1, k], scales.high[k])
        # Trimming would erase a rare event in a column that is otherwise constant.
        varied = (low < high) & (scales.reach[k] > 0.0)
        scales.low[k] = where(varied, low, scales.low[k])
        scales.high[k] = where(varied, high, scales.high[k])
        scales.reach[k] = where(varied, REACH * (high - low), scales.reach[k])


@kernel
def _mend(net: Net, out: Array) -> None:
    """Write the pass's guesses into a raw row, within the ranges."""
    scales = net.model.inputs
    for i in range(net.n_inputs if net.now.n_unknown else 0):
        if net.now.unknown[i]:
            guess = min(max(unscaled(scales, i, net.now.z[i]), scales.low[i]), scales.high[i])
            out[i] = guess if scales.scale[i] > 0.0 else math.nan


@allocating
def _recurring(net: Net, samples: Samples, given: Array, errors: Array) -> Array:
    """Mark wild episodes that start as others did, at like inputs. `errors` is 0 if not wild."""
    n, d, scales, count, last = len(samples.weight), net.n_inputs, net.model.inputs, 0, 0
    starts, episode, marks, moments = zero_row(n), zero_row(n), zero_row(n), zeros(2, d)
    for row in range(n if errors.any() else 0):
        for k in blocks(d):
            z = (given[row, k] - scales.mean[k]) * scales.inverse[k]
            given[row, k] = where(abs(z) <= FARTHEST, z, 0.0)
        if errors[row]:
            if not count or samples.age[last] != samples.age[row] + 1.0:
                starts[count], count = float(row), count + 1
                for k in blocks(d):
                    moments[0, k] += given[row, k]
                    moments[1, k] += given[row, k] * given[row, k]
            episode[row], last = float(count), row
    for k in blocks(d):  # An input counts the more, the closer the episodes lie along it.
        mean = moments[0, k] / (count + 1e-9)
        variance = maximum(moments[1, k] / (count + 1e-9) - mean * mean, 0.0)
        moments[1, k] = 1.0 / (variance + 1.0 / FREEDOM)
    nearest = zeros(2, LASTING)
    for turn in range(count if count >= LASTING else 0):
        first = int(starts[turn])
        fill(nearest[0], math.inf)
        for row in range(n):
            distances = splat(0.0)
            for k in blocks(d):
                offset = given[row, k] - given[first, k]
                distances += moments[1, k] * offset * offset
            distance = total(distances) if episode[row] != episode[first] else math.inf
            if distance < nearest[0, LASTING - 1]:
                near = errors[row] != 0.0 and abs(errors[row] - errors[first]) < abs(errors[first])
                alike = 1.0 if near else 0.0
                for rank in range(LASTING):
                    if distance < nearest[0, rank]:
                        distance, nearest[0, rank] = nearest[0, rank], distance
                        alike, nearest[1, rank] = nearest[1, rank], alike
        votes = 0.0
        for rank in range(LASTING):
            votes += nearest[1, rank] if nearest[0, rank] < math.inf else 0.0
        for row in range(first, n if votes >= LASTING - 1 else 0):
            marks[row] = 1.0 if episode[row] == episode[first] else marks[row]
    return marks


@allocating
def judge_rows(net: Net, samples: Samples, trusted: bool) -> Array:
    """Mend the raw rows and lower their weights. Return the model's weighted squared errors.

    A model that is not `trusted` judges no errors: rows keep their trust, unless they are far.
    """
    now, model, n, outputs = net.now, net.model, len(samples.weight), net.n_outputs
    robust = net.rules.robust != 0 and not net.rules.classes
    if robust:
        _trim(model.inputs, samples.inputs)
        _trim(model.targets, samples.targets)
    wild_run, last_wild = net.change.wild_run, -1.0
    whitening = trusted or sum_of(net.unreliable) > 0.0
    given, squares, errors = zeros(n, net.n_inputs), zero_row(n), zeros(n, outputs)
    for row in range(n):
        copy(samples.inputs[row], given[row])
        copy(samples.inputs[row], net.inputs)
        copy(samples.targets[row], net.targets)
        scale_inputs(net, False, whitening)
        read_targets(net)
        if trusted or outputs > 1:
            pass_forward(net)
        if trusted:
            net.change.wild_run = int(last_wild == samples.age[row] + 1.0)
            squares[row], verdict = judge(net, False)
            last_wild = samples.age[row] if squares[row] > FREEDOM else last_wild
            samples.trust[row] = 1.0 if verdict == CONFIRMED else now.certainty
            copy(now.error, errors[row])
        _mend(net, samples.inputs[row])
        for output in range(outputs):
            far = robust and not trusted and is_far(model.targets, output, net.targets[output])
            if far and not rests(net.repeats, output):
                samples.trust[row] = 0.0
    net.change.wild_run = wild_run
    limit, wild, cost = 1.0, zero_row(n), zero_row(outputs)
    for _ in range(LASTING if robust and trusted else 0):  # Errors may once have been larger.
        capped = 0.0
        for row in range(n):
            capped += min(squares[row], FREEDOM * limit)
        limit = max(capped / n, 1.0)
    for row in range(n if robust else 0):
        wild[row] = total(errors[row, block(0)]) if squares[row] > FREEDOM * limit else 0.0
    raw = zeros(n, net.n_inputs)
    for row in range(n):
        if wild[row]:
            copy(given[row], raw[row])
    recurring = _recurring(net, samples, given, wild) if robust and trusted else wild
    for row in range(n):
        if recurring[row]:
            samples.trust[row] = 1.0
            for k in blocks(net.n_inputs):
                samples.inputs[row, k] = where(
                    abs(raw[row, k]) <= LARGEST, raw[row, k], samples.inputs[row, k]
                )
        elif robust:
            samples.trust[row] *= student_weight(squares[row] / limit)
        samples.weight[row] *= samples.trust[row]
        for output in range(outputs):
            cost[output] += samples.weight[row] * errors[row, output] ** 2
    return cost
