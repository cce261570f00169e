"""How large an error is expected to be, and the interval that follows from it.

    variance = level · shape(z) · (1 + leverage) + ignorance

ln(shape) is linear in z, |z| and the same of the prediction, and is learned by gradient steps on
the likelihood, as in Nix and Weigend (1994), Estimating the mean and variance of the target
probability distribution. Ignorance is what guessed inputs and leaving the ranges could mean.
"""

import math

from streamrbf.jit.compiler import inlined, kernel
from streamrbf.jit.linalg import clip, dot, fill, sum_of
from streamrbf.jit.lowering import empty
from streamrbf.jit.vector import blocks, maximum, minimum, positions, where
from streamrbf.network.reading import solve_unknown, unscaled
from streamrbf.network.rls import leverage
from streamrbf.network.state import RLS, Net
from streamrbf.signals.calibration import bin_of, bound, fade
from streamrbf.signals.doubt import FREEDOM, LASTING, MEMORY, rests, student_loss
from streamrbf.signals.tails import withhold

LOWEST_LEVEL = 1e-26
WARM_UP = 2 * LASTING  # Errors to see before judging any.
RECENT = 20.0  # Samples.
CURVE = 0.25  # An error up to this share of the line's may be a curve that is yet to be learned.
EDGE = 3.0  # In standard deviations. The shape goes no further.
MEAN_DISTANCE = math.sqrt(2 / math.pi)  # Of a standard normal value from 0.


@inlined
def n_terms(net: Net) -> int:
    return net.n_inputs + 1 + net.model.layer.n_units


@inlined
def set_leverage(net: Net, exact: bool) -> None:
    """Leverage is the variance that the weights' errors give the prediction, over the noise's."""
    if net.rules.solver == RLS:
        rough = net.now.mahalanobis / (net.fitted + 1.0)
        net.now.leverage = leverage(net, n_terms(net)) if exact else rough
    else:  # LMS's weights jitter as if they rested on only their last 2 n / μ samples.
        samples = min(net.fitted + 1.0, 2.0 * (net.n_inputs + 1) / net.rules.learning_rate)
        net.now.leverage = net.now.mahalanobis / samples


@inlined
def _set_features(net: Net, output: int) -> None:
    now, d = net.now, net.n_inputs
    for k in blocks(d + 1):
        z = where(positions(k) < float(d), now.terms[k], 0.0)
        z = minimum(maximum(where(positions(k) == float(d), now.output[output], z), -EDGE), EDGE)
        now.features[0, k] = z
        now.features[1, k] = where(positions(k) <= float(d), abs(z) - MEAN_DISTANCE, 0.0)


@kernel
def _guess_variance(net: Net, output: int) -> float:
    """aᵀ Λ⁻¹ a over the unknown inputs for the line's slopes a, and their share of the curve."""
    now, spread, relevance, curved = net.now, net.spread, net.model.layer.relevance, 0.0
    for i in range(net.n_inputs):
        curved += now.unknown[i] * relevance[i] * min(1.0 / net.diagonal[i], 1.0)
    curve = max(spread.line_level[output] - net.model.level[output], 0.0)
    solve_unknown(net, spread.line[output])
    straight = dot(spread.line[output], now.work[0], net.n_inputs)
    return max(straight, 0.0) + curve * curved / (sum_of(relevance) + 1e-100)


@inlined
def _shape(net: Net, output: int) -> float:
    now, shape, d = net.now, net.spread.shape, net.n_inputs
    if net.rules.classes or not len(shape):
        return 1.0
    _set_features(net, output)
    power = dot(shape[2 * output], now.features[0], d + 1)
    power += dot(shape[2 * output + 1], now.features[1], d + 1)
    return math.exp(clip(power, 2.0 * EDGE))


@inlined
def expect(net: Net) -> None:
    """Set each output's shape and ignorance."""
    now = net.now
    for output in range(net.n_outputs):
        now.shape[output] = _shape(net, output)
        now.ignorance[output] = now.novelty * net.spread.line_level[output]
        if now.n_unknown and not net.rules.classes:
            now.ignorance[output] += _guess_variance(net, output)


@inlined
def _variance(net: Net, output: int, level: float) -> float:
    now = net.now
    return level * now.shape[output] * (1.0 + now.leverage) + now.ignorance[output]


@inlined
def departure(net: Net, output: int) -> float:
    """If a target rests on one value, return the square of its usual way from there. Else 0."""
    if not rests(net.repeats, output):
        return 0.0
    return min(net.repeats.usual_departure[output] * net.model.targets.inverse[output], 1e100) ** 2


@kernel
def assess(net: Net) -> float:
    """Set the pass's errors and its certainty. Return the mean of r², error² over variance."""
    now, repeats, squares, doubt, known = net.now, net.repeats, 0.0, 0.0, 0.0
    plain = 0.0
    expect(net)
    for output in range(net.n_outputs):
        now.error[output] = error = now.known[output] * (now.target[output] - now.output[output])
        level = net.model.level[output]
        curve = CURVE * net.spread.line_level[output]
        variance = _variance(net, output, level) + curve
        if rests(repeats, output):
            at_rest = net.targets[output] == repeats.mode[output]
            variance = math.inf if at_rest else max(variance, departure(net, output))
        squares += error * error / variance
        plain += error * error / max(variance - curve, LOWEST_LEVEL)
        noise, novel = level * now.shape[output], now.novelty * net.spread.line_level[output]
        guessed = max(now.ignorance[output] - novel, 0.0) if now.n_unknown else 0.0
        doubt += guessed / noise + novel / (noise + curve)
        known += now.known[output]
    now.unexplained = plain / max(known, 1.0)
    now.certainty = net.n_outputs / (net.n_outputs + doubt) if net.spread.count >= WARM_UP else 1.0
    return squares / max(known, 1.0)


@kernel
def loss(net: Net) -> float:
    """After `assess`: the targets' negative log-likelihood."""
    total = 0.0
    for output in range(net.n_outputs):
        variance = _variance(net, output, net.model.level[output])
        total += net.now.known[output] * student_loss(
            net.now.error[output] ** 2 / variance, variance
        )
    return total


@inlined
def _average(mean: float, square: float, samples: float, count: int) -> float:
    square = min(square, FREEDOM * mean) if count >= WARM_UP else square
    return max(mean + (square - mean) / min(samples, count + 1.0), LOWEST_LEVEL)


@inlined
def learn_level(net: Net) -> None:
    """Take the network's errors into the levels and the shapes."""
    now, spread, level, d = net.now, net.spread, net.model.level, net.n_inputs
    for output in range(net.n_outputs):
        if now.known[output]:
            ratio = now.error[output] ** 2 / _variance(net, output, level[output])
            if len(spread.shape) and not net.rules.classes and spread.count > RECENT:
                if net.n_outputs > 1:
                    _set_features(net, output)
                step = now.certainty * (min(ratio, FREEDOM) - 1.0) / (MEMORY * (d + 1.0))
                for part in range(2):
                    for k in blocks(d + 1):
                        moved = spread.shape[2 * output + part, k] + step * now.features[part, k]
                        spread.shape[2 * output + part, k] = minimum(maximum(moved, -EDGE), EDGE)
            square = now.error[output] ** 2 / (now.shape[output] * (1.0 + now.leverage))
            square = level[output] + now.certainty * (square - level[output])
            level[output] = _average(level[output], square, MEMORY, spread.count)
    spread.count += 1


@inlined
def _noise(net: Net, output: int, shape: float) -> float:
    return math.sqrt(max(net.model.level[output] * shape, departure(net, output)))


@inlined
def note_tails(net: Net, weight: float, trust: float) -> None:
    """After `assess`. Errors that follow a wild one are a change, and no tail."""
    now = net.now
    for output in range(net.n_outputs if net.change.wild_run <= 1 else 0):
        net.tails.mass[output] += weight * now.known[output]
        if trust < 0.9:
            error = now.error[output] / _noise(net, output, now.shape[output])
            withhold(net.tails, output, error, weight * (1.0 - trust))


@kernel
def to_mean(net: Net, output: int) -> float:
    """Return how far a long tail puts the mean from the network's output."""
    return net.tails.shift[output] * _noise(net, output, _shape(net, output))


@inlined
def deviation(net: Net, output: int) -> float:
    """Return the final prediction's expected error, scaled."""
    unusual = 1.0 + net.now.mahalanobis / (FREEDOM * (net.n_inputs + 1))
    return math.sqrt(_variance(net, output, unusual * net.spread.recent[output] + LOWEST_LEVEL))


@inlined
def calibrate(net: Net, output: int, miss: float, expected: float, counted: bool) -> None:
    """Take in by how much a prediction that was issued missed, and what was expected then."""
    spread, now = net.spread, net.now
    if counted and len(spread.histogram) and spread.count and not now.n_suspects:
        if output == 0:
            spread.increment = fade(spread.histogram, spread.increment)
        ratio = min(abs(miss) / expected, 1e9) ** 2
        spread.histogram[2 * output + int(miss > 0.0), bin_of(ratio)] += spread.increment
    recent = spread.recent[output]
    square = recent + now.certainty * (
        miss**2 / (now.shape[output] * (1.0 + now.leverage)) - recent
    )
    spread.recent[output] = _average(recent, square, RECENT, spread.count)


@kernel
def forget_errors(net: Net) -> None:
    net.spread.count = 0
    for row in range(len(net.spread.shape)):
        fill(net.spread.shape[row], 0.0)
    empty(net.tails)


@kernel
def interval(net: Net, output: int, level: float) -> tuple[float, float]:
    """Return raw bounds, after `expect`. Where two readings are open, they hold both."""
    now, spread, center = net.now, net.spread, net.now.blended[output]
    if spread.count < 2 and net.seen < WARM_UP:
        return -math.inf, math.inf
    suspects = now.other[output] if now.n_suspects else 0.0
    jump = net.change.wild_error[output] if net.change.wild_run else 0.0
    unstuck = now.output[output] - center if net.repeats.stuck[output] else 0.0
    odd = 0.0  # An odd input that is believed may still be wrong, by its distance from its guess.
    for i in range(net.n_inputs if now.mahalanobis > FREEDOM and net.rules.robust else 0):
        if now.whitened[i] ** 2 > FREEDOM * net.diagonal[i]:
            effect = -spread.line[output, i] * now.whitened[i] / net.diagonal[i]
            odd = effect if abs(effect) > abs(odd) else odd
    expected = deviation(net, output) if spread.count >= 2 else 1.0
    below = expected * bound(spread.histogram, 2 * output, 0, spread.increment, level)
    above = expected * bound(spread.histogram, 2 * output, 1, spread.increment, level)
    lower = center + min(0.0, suspects, jump, unstuck, odd) - below
    upper = center + max(0.0, suspects, jump, unstuck, odd) + above
    return unscaled(net.model.targets, output, lower), unscaled(net.model.targets, output, upper)
