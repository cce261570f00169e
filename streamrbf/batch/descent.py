"""Gradient descent with momentum on centers, widths and weights together.

Each parameter's step is divided by its own curvature, as their sizes differ by orders of
magnitude. A step that raises the error is taken back, and the rate halved.
"""

from collections.abc import Callable

import numpy as np

from streamrbf.batch.design import n_terms
from streamrbf.batch.kernels import apply_width_rule, differentiate
from streamrbf.batch.plan import RULES, Plan
from streamrbf.jit.vector import Array
from streamrbf.network.model import Network
from streamrbf.network.state import Samples

SPEED_UP = 1.1
SLOWEST = 1e-15
DAMPING = 1e-3  # Of the mean curvature, so that idle units do not fly off.
LARGEST_MOVE = 0.5  # Of a width's logarithm.


def descend(
    network: Network, samples: Samples, plan: Plan, goal: Array, advance: Callable[[], object]
) -> None:
    """Refine the draft and the weights until each output's mean squared error meets its goal."""
    known = ~np.isnan(samples.targets[:, : network.n_outputs])
    allowed = goal * (samples.weight @ known)
    net, d, m = network.net, network.n_inputs, network.net.draft.n_units
    parameters = (
        net.model.weights[:, : d + 1 + m],
        net.draft.centers[:, :m],
        net.draft.sharpness[:m],
    )
    weights, centers, sharpness = parameters
    squares, downhill = _downhill(network, samples)
    rate, velocity = network.settings.learning_rate, [0.0 * part for part in downhill]
    for _ in range(plan.epochs):
        if (squares <= allowed).all() or rate < SLOWEST:
            break
        before = [part.copy() for part in parameters]
        velocity = [plan.momentum * v + rate * g for v, g in zip(velocity, downhill, strict=True)]
        weights += velocity[0]
        centers += velocity[1][:d]
        sharpness *= np.exp(velocity[1][d].clip(-LARGEST_MOVE, LARGEST_MOVE))
        if network.settings.widths in RULES:
            apply_width_rule(net)
        new_squares, new_downhill = _downhill(network, samples)
        if new_squares.sum() < squares.sum():
            squares, downhill, rate = new_squares, new_downhill, rate * SPEED_UP
        else:
            for part, old in zip(parameters, before, strict=True):
                part[:] = old
            rate, velocity = rate / 2, [0.0 * part for part in downhill]
        advance()


def _downhill(network: Network, samples: Samples) -> tuple[Array, list[Array]]:
    """Return each output's squared error, and the steps for the weights and for the units."""
    squares = np.zeros(network.n_outputs)
    by_weight = np.zeros((2, network.n_outputs, n_terms(network)))
    by_unit = np.zeros((2, network.n_inputs + 1, network.net.draft.n_units))
    differentiate(network.net, samples, by_weight, by_unit, squares)
    return squares, [
        gradient / (curvature + DAMPING * curvature.sum() / max(curvature.size, 1) + 1e-300)
        for gradient, curvature in (by_weight, by_unit)
    ]
