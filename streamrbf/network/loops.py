"""What Python calls: one sample, or a table of them."""

from __future__ import annotations

from streamrbf.jit.compiler import entry, inlined, threaded_entry
from streamrbf.jit.vector import Array
from streamrbf.network.forward import predict
from streamrbf.network.monitor import half_width
from streamrbf.network.state import Net
from streamrbf.network.step import learn, set_leverage


@entry
def predict_sample(net: Net) -> float:
    """Return the first output. All are in `net.prediction`."""
    predict(net)
    return net.prediction[0]


@entry
def learn_sample(net: Net, target: float, weight: float) -> bool:
    """Any targets after the first are in `net.targets`. Returns whether it refitted."""
    net.targets[0], net.weight = target, weight
    return learn(net, predict(net))


@entry
def bounds(net: Net, output: int, level: float) -> tuple[float, float]:
    """Call this straight after predicting."""
    set_leverage(net)
    half = half_width(net, output, level)
    return net.prediction[output] - half, net.prediction[output] + half


@inlined
def _predict_row(net: Net, inputs: Array, row: int, predictions: Array) -> bool:
    raw = net.inputs
    for i in range(net.n_inputs):
        raw[i] = inputs[row, i]
    ordinary = predict(net)
    for output in range(net.n_outputs):
        predictions[row, output] = net.prediction[output]
    return ordinary


@threaded_entry
def predict_rows(net: Net, inputs: Array, predictions: Array) -> None:
    for row in range(len(inputs)):
        _predict_row(net, inputs, row, predictions)


@threaded_entry
def run_rows(net: Net, inputs: Array, targets: Array, weights: Array, predictions: Array) -> None:
    """Predict each row, then learn it."""
    for row in range(len(inputs)):
        net.weight = weights[row]
        for output in range(net.n_outputs):
            net.targets[output] = targets[row, output]
        learn(net, _predict_row(net, inputs, row, predictions))
