"""How large errors usually are, and how large the next one may be."""

from __future__ import annotations

import math

from streamrbf.jit.compiler import inlined, kernel
from streamrbf.jit.linalg import fill
from streamrbf.network.scaling import guess_variance
from streamrbf.network.state import Net
from streamrbf.signals.calibration import bin_of, fade, quantile

PLAUSIBLE_SIGMAS = 5.0  # Larger errors count for less.
LEVEL_RATE = 0.01
RECENT_RATE = 0.05
LOWEST_LEVEL = 1e-26
WARM_UP = 8  # Errors to see before judging any.


@inlined
def _average(mean: float, square: float, rate: float, count: int) -> float:
    if count >= WARM_UP:
        square = min(square, PLAUSIBLE_SIGMAS**2 * mean)
    if count * rate < 1.0:
        rate = 1.0 / (count + 1)
    return max(mean + rate * (square - mean), LOWEST_LEVEL)


@inlined
def mean_level(net: Net) -> float:
    level = 0.0
    for output in range(net.n_outputs):
        level += net.monitor.level[output]
    return level / net.n_outputs


@inlined
def _spread(net: Net) -> float:
    """Return how much more squared error to expect here than at a familiar input."""
    return 1.0 + net.now.leverage + net.now.mahalanobis / (16.0 * net.n_inputs + 1.0)


@inlined
def _expected_square(net: Net, output: int) -> float:
    monitor = net.monitor
    square = (0.8 * monitor.recent[output] + LOWEST_LEVEL) * _spread(net)
    return square + guess_variance(net, output) if net.now.n_unknown else square


@inlined
def observe(net: Net, weight_of_guesses: float, calibrate: bool) -> None:
    """Take the pass's errors into the running levels and the interval's histogram."""
    monitor, now = net.monitor, net.now
    calibrate &= len(monitor.histogram) > 0
    if calibrate:
        monitor.increment = fade(monitor.histogram, monitor.increment)
    for output in range(net.n_outputs):
        if now.known[output]:
            miss = (now.error[output] + now.output[output] - now.blended[output]) ** 2
            if calibrate and monitor.count:
                ratio = miss / _expected_square(net, output)
                monitor.histogram[output, bin_of(ratio)] += monitor.increment
            square = weight_of_guesses * now.error[output] ** 2 / (1.0 + now.leverage)
            level, recent = monitor.level[output], monitor.recent[output]
            monitor.level[output] = _average(level, square, LEVEL_RATE, monitor.count)
            square = weight_of_guesses * miss / _spread(net)
            monitor.recent[output] = _average(recent, square, RECENT_RATE, monitor.count)
    monitor.count += 1


@kernel
def start_afresh(net: Net) -> None:
    """Forget the errors so far, which say nothing about those to come."""
    net.monitor.count = 0
    for output in range(len(net.tracker.weights)):
        fill(net.tracker.weights[output], 0.0)
        fill(net.tracker.moments[output], 0.0)
    fill(net.tracker.last_error, 0.0)


@kernel
def half_width(net: Net, output: int, level: float) -> float:
    """Return the interval's half width in raw units. The pass needs its leverage."""
    monitor, targets = net.monitor, net.model.targets
    if monitor.count < 2:
        return math.inf if net.seen < WARM_UP else 3.0 * targets.scale[output]
    ratio = quantile(monitor.histogram[output], monitor.increment, level)
    return ratio * math.sqrt(_expected_square(net, output)) * targets.scale[output]
