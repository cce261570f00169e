"""Predicting, which changes nothing that is learned:  ŷ = w · terms + shares · experts"""

from streamrbf.jit.compiler import inlined, kernel
from streamrbf.jit.linalg import dot
from streamrbf.jit.vector import block
from streamrbf.network.basis import activate
from streamrbf.network.reading import read_inputs, scaled, take_reading, unscaled
from streamrbf.network.spread import n_terms, set_leverage, to_mean
from streamrbf.network.state import DOUBTED, EXTRAPOLATED, GUESSED, OK, STUCK, Net
from streamrbf.network.tracking import consult, weigh_classes
from streamrbf.signals.blending import mixed
from streamrbf.signals.doubt import FREEDOM

STRANGE = 12.0  # zᵀΛz over the inputs. Past it, a prediction leans toward the line.


@inlined
def pass_forward(net: Net) -> None:
    """Set the network's own outputs from z."""
    now, model = net.now, net.model
    activate(net, model.layer, now.z, now.terms)
    for output in range(net.n_outputs):
        now.output[output] = dot(model.weights[output], now.terms, n_terms(net))


@kernel
def reread(net: Net, mended: bool) -> None:
    take_reading(net, mended)
    pass_forward(net)


@kernel
def _compare_readings(net: Net) -> None:
    now = net.now
    reread(net, False)
    for output in range(net.n_outputs):
        now.other[output] = now.output[output]
    reread(net, True)
    for output in range(net.n_outputs):
        now.other[output] -= now.output[output]


@inlined
def blend_experts(net: Net) -> None:
    now, repeats = net.now, net.repeats
    doubt = DOUBTED if now.mended else GUESSED if now.n_unknown else OK
    now.status = max(doubt, EXTRAPOLATED if now.novelty > 1.0 else OK)
    if net.rules.classes:
        consult(net)
        weigh_classes(net, now.experts, net.prediction)
        return
    if net.rules.tracking:
        consult(net)
    strange = now.mahalanobis > STRANGE * (net.n_inputs + 1)
    strange &= net.rules.robust != 0 and net.rules.scale != 0
    if strange:
        set_leverage(net, True)
    for output in range(net.n_outputs):
        now.blended[output] = now.output[output]
        if net.rules.tracking:
            now.blended[output] += mixed(net.blend, now.experts[output, block(0)])
        if len(net.tails.shift) and net.tails.shift[output]:
            now.blended[output] += to_mean(net, output)
        if strange:
            gap = now.blended[output] - dot(net.spread.line[output], now.z, net.n_inputs)
            doubt = FREEDOM**2 * net.model.level[output] * now.leverage
            now.blended[output] -= gap * doubt / (gap * gap + doubt + 1e-300)
        net.prediction[output] = unscaled(net.model.targets, output, now.blended[output])
        if len(repeats.stuck) and repeats.stuck[output] and net.rules.tracking and not net.late:
            now.blended[output] = scaled(net.model.targets, output, repeats.last[output])
            net.prediction[output], now.status = repeats.last[output], STUCK


@kernel
def predict(net: Net, asked: bool) -> None:
    """Predict from `net.inputs` into `net.prediction`."""
    read_inputs(net, asked)
    if net.now.n_suspects:
        _compare_readings(net)
    else:
        pass_forward(net)
    blend_experts(net)
