"""What a classifier adds to the network, which has one output for each class.

The outputs o are least-squares estimates of the classes' probabilities, but stray outside [0, 1]
and are timid near its ends. So p = softmax(a o + b ln o), with a and b learned by online Newton
steps on the log loss. It starts at a = 0 and b = 1, where p is o itself.
"""

from __future__ import annotations

import math

from streamrbf.jit.compiler import entry, inlined, kernel
from streamrbf.jit.record import Record, array, count, real
from streamrbf.jit.vector import Array
from streamrbf.network.forward import predict
from streamrbf.network.monitor import PLAUSIBLE_SIGMAS
from streamrbf.network.scaling import widen
from streamrbf.network.state import LARGEST, LMS, Net

FLOOR = 0.01  # Under the logarithm.
OVERSHOOT = 0.25
FADING = 0.999
STEEPEST = 20.0
LEAST_POWER = 0.05
LONG_RUN = 16
UNEXPECTED = 0.1  # A probability.
LEAST_TRUST = 0.3  # The share of its weight that a misclassified sample keeps.


class Head(Record):
    """The calibration, and the run of equal labels."""

    owned = {"slope": "slope", "power": "power"}  # noqa: RUF012

    slope: float = real()  # a
    power: float = real()  # b
    # The log loss's curvature in a and b, less a prior of 1 on the diagonal.
    by_slope: float = real()
    by_both: float = real()
    by_power: float = real()
    last_label: int = count(most="outputs")
    run: int = count()
    probability: Array = array("outputs", saved=False)


@inlined
def _evidence(output: float) -> tuple[float, float]:
    return min(max(output, -OVERSHOOT), 1.0 + OVERSHOOT), math.log(min(max(output, FLOOR), 1e6))


@kernel
def _weigh_classes(net: Net, head: Head) -> int:
    predict(net)
    probability, best, total = head.probability, 0, 0.0
    for k in range(net.n_outputs):
        linear, logarithm = _evidence(net.prediction[k])
        probability[k] = head.slope * linear + head.power * logarithm
        best = k if probability[k] > probability[best] else best
    highest = probability[best]
    for k in range(net.n_outputs):
        probability[k] = math.exp(probability[k] - highest)
        total += probability[k]
    for k in range(net.n_outputs):
        probability[k] /= total
    return best


@entry
def classify(net: Net, head: Head) -> int:
    """Fill in the probabilities for `net.inputs`. Return the likeliest class."""
    return _weigh_classes(net, head)


@kernel
def _calibrate(net: Net, head: Head, label: int, weight: float) -> None:
    """θ += H⁻¹ (f[label] - E f), where f is the evidence and H sums its covariance under p."""
    weight = min(weight / net.mean_weight, PLAUSIBLE_SIGMAS**2)
    mean_u = mean_v = uu = uv = vv = 0.0
    for k in range(net.n_outputs):
        (u, v), p = _evidence(net.prediction[k]), head.probability[k]
        mean_u, mean_v = mean_u + p * u, mean_v + p * v
        uu, uv, vv = uu + p * u * u, uv + p * u * v, vv + p * v * v
    head.by_slope = FADING * head.by_slope + weight * (uu - mean_u * mean_u)
    head.by_both = FADING * head.by_both + weight * (uv - mean_u * mean_v)
    head.by_power = FADING * head.by_power + weight * (vv - mean_v * mean_v)
    uu, uv, vv = head.by_slope + 1.0, head.by_both, head.by_power + 1.0
    u, v = _evidence(net.prediction[label])
    u, v, gain = u - mean_u, v - mean_v, weight / max(uu * vv - uv * uv, 1.0)
    slope = head.slope + gain * (vv * u - uv * v)
    head.slope = min(max(slope, 0.0), STEEPEST)
    # Where the slope meets a bound, the power does its share of the step.
    power = head.power + gain * (uu * v - uv * u) + (slope - head.slope) * uv / vv
    head.power = min(max(power, LEAST_POWER), STEEPEST)


@entry
def calibrate(net: Net, head: Head, label: int, weight: float) -> None:
    """Learn from the probabilities that `net.inputs` get, before the network learns them."""
    _weigh_classes(net, head)
    _calibrate(net, head, label, weight)


@inlined
def _believe_inputs(net: Net) -> None:
    """An unexpected label confirms a far reading, which may be the very sign of a rare class."""
    for i in range(net.n_inputs):
        if abs(net.inputs[i]) <= LARGEST:
            widen(net.model.inputs, i, net.inputs[i])


@entry
def prepare(net: Net, head: Head, label: int, weight: float) -> float:
    """Calibrate on a label with this weight, and get ready to learn it. Return the first target."""
    _weigh_classes(net, head)
    if weight:
        _calibrate(net, head, label, weight)
    scaling, n = net.model.targets, net.n_outputs
    # Among near-perfect predictions a mistake, whose squared error is 2, would look wild.
    least = LEAST_TRUST * 2.0 / (n * PLAUSIBLE_SIGMAS**2)
    for k in range(n):
        net.targets[k] = 1.0 if k == label else 0.0
        net.monitor.level[k] = max(net.monitor.level[k], least * scaling.inverse[k] ** 2)
    head.run = head.run + 1 if label == head.last_label else 1
    head.last_label = label
    if head.run >= LONG_RUN:
        # A fit to one class alone is perfect, so a trial would see a new plant and drop the rest.
        net.change.onset, net.change.alarm = 0, 0.0
    if net.now.n_doubted and head.probability[label] < UNEXPECTED:
        _believe_inputs(net)
    if net.rules.solver == LMS:
        _keep_units_narrow(net)
    return net.targets[0]


@inlined
def _keep_units_narrow(net: Net) -> None:
    """On targets as noisy as labels, LMS's gradient would widen the units until they are flat."""
    relevance, total = net.model.layer.relevance, 0.0
    for i in range(net.n_inputs):
        total += relevance[i]
    if 0.0 < total < 1.0:
        for i in range(net.n_inputs):
            relevance[i] /= total
