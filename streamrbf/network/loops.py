"""What Python calls: one sample, or a table. A classifier's one target is a class's number.

A sample is a dict with a tuple of its keys, or is already in `net.inputs` if these are None.
"""

import math

from streamrbf.jit.compiler import entry, inlined, threaded_entry
from streamrbf.jit.dicts import read_dict
from streamrbf.jit.linalg import copy
from streamrbf.jit.vector import Array, blocks, every
from streamrbf.network.forward import predict
from streamrbf.network.issued import issue
from streamrbf.network.spread import expect, interval, set_leverage
from streamrbf.network.state import Net
from streamrbf.network.step import learn


@inlined
def _set_class(net: Net, label: float) -> None:
    for k in range(net.n_outputs):
        net.targets[k] = label if label != label else 1.0 if k == label else 0.0


@inlined
def _likeliest(net: Net) -> float:
    best = 0
    for k in range(net.n_outputs):
        best = k if net.prediction[k] > net.prediction[best] else best
    return float(best)


@entry
def predict_sample(net: Net, x: object, keys: object) -> float:
    """Return the first of `net.prediction` or the likeliest class, or NaN if x was not read."""
    if not read_dict(x, keys, net.inputs):
        return math.nan
    predict(net, True)
    issue(net)
    copy(net.inputs, net.now.asked)
    net.now.fresh = net.now.plain
    return _likeliest(net) if net.rules.classes else net.prediction[0]


@entry
def learn_sample(net: Net, x: object, keys: object, target: float, weight: float) -> bool:
    """Return whether x was read. Any targets after the first are in `net.targets`."""
    if not read_dict(x, keys, net.inputs):
        return False
    net.targets[0], net.weight = target, weight
    if net.rules.classes:
        _set_class(net, target)
    same = net.now.fresh != 0
    for k in blocks(net.n_inputs):
        same &= every(net.inputs[k] == net.now.asked[k])
    if not same:
        predict(net, False)
    net.now.fresh = 0
    learn(net, False)
    return True


@entry
def bounds(net: Net, output: int, level: float) -> tuple[float, float]:
    """Call this straight after predicting, and for the first output first."""
    if output == 0:
        set_leverage(net, True)
        expect(net)
    return interval(net, output, level)


@threaded_entry
def run_rows(
    net: Net, level: float, inputs: Array, targets: Array, weights: Array, out: Array
) -> None:
    """Predict each row if `out` has rows, and then learn it if `targets` has."""
    asked, raw, net.now.fresh = len(out) > 0, net.inputs, 0
    for row in range(len(inputs)):
        for i in range(net.n_inputs):
            raw[i] = inputs[row, i]
        predict(net, asked)
        if level:
            set_leverage(net, True)
            expect(net)
        for output in range(out.shape[1] if asked else 0):
            labelled = net.rules.classes != 0 and len(targets) > 0
            out[row, output, 0] = _likeliest(net) if labelled else net.prediction[output]
            if level:
                out[row, output, 1], out[row, output, 2] = interval(net, output, level)
        teaching = len(targets) > 0 and weights[row] > 0.0 and abs(targets[row, 0]) <= 1e300
        if asked and not teaching:
            issue(net)
        if len(targets):
            net.weight = weights[row]
            for output in range(targets.shape[1]):
                net.targets[output] = targets[row, output]
            if net.rules.classes:
                _set_class(net, targets[row, 0])
            if asked and not net.now.plain:
                predict(net, False)
            learn(net, asked)
