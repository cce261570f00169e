"""Predicting, which changes nothing that is learned."""

from __future__ import annotations

from streamrbf.jit.compiler import inlined, kernel
from streamrbf.jit.linalg import combine, dot
from streamrbf.network.basis import activate
from streamrbf.network.hedge import hedge, is_strange
from streamrbf.network.scaling import input_value, read_inputs, scaled, unscaled
from streamrbf.network.state import Model, Net
from streamrbf.network.tracker import correction


@inlined
def n_terms(net: Net) -> int:
    return net.n_inputs + 1 + net.model.layer.n_units


@kernel
def predict(net: Net) -> bool:
    """Predict from `net.inputs` into `net.prediction`. Return whether the inputs were ordinary."""
    now, model, n = net.now, net.model, net.n_inputs
    ordinary = read_inputs(net)
    activate(net, model.layer, now.z, now.terms)
    combine(now.z, net.precision, n, n, now.whitened)
    now.mahalanobis = max(dot(now.z, now.whitened, n), 0.0)
    for output in range(net.n_outputs):
        now.output[output] = dot(model.weights[output], now.terms, n_terms(net))
        now.blended[output] = now.output[output]
        if net.rules.tracking:
            now.blended[output] += correction(net, output)
    if is_strange(net):
        hedge(net, n_terms(net))
    for output in range(net.n_outputs):
        net.prediction[output] = unscaled(model.targets, output, now.blended[output])
    return ordinary


@kernel
def raw_error(net: Net, model: Model) -> float:
    """Return a model's mean squared error on the sample as it stands, with nothing doubted.

    It is in the live model's scaled units, and overwrites the forward pass.
    """
    now, live, squares = net.now, net.model.targets, 0.0
    for i in range(net.n_inputs):
        value = input_value(net, i)
        now.z[i] = scaled(model.inputs, i, value) if value == value else 0.0
    activate(net, model.layer, now.z, now.terms)
    for output in range(net.n_outputs):
        z = dot(model.weights[output], now.terms, net.n_inputs + 1 + model.layer.n_units)
        error = (net.targets[output] - unscaled(model.targets, output, z)) * live.inverse[output]
        if error == error:
            squares += min(abs(error), 1e9) ** 2
    return squares / net.n_outputs
