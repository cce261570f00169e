"""Letting a sample in: its targets, inputs that wake, and the verdict on suspect inputs.

The verdict is a likelihood ratio test of the target under two readings of the inputs, as they came
and mended: Neyman and Pearson (1933), On the most efficient tests of statistical hypotheses.
"""

from streamrbf.jit.compiler import inlined, kernel
from streamrbf.jit.linalg import dot
from streamrbf.jit.vector import blocks, maximum, minimum, splat, where
from streamrbf.network.forward import reread
from streamrbf.network.reading import FARTHEST, find_suspects, input_value, scaled
from streamrbf.network.spread import WARM_UP, assess, loss, set_leverage
from streamrbf.network.state import LARGEST, SUSPECT, Net
from streamrbf.signals.change import MOST_EVIDENCE
from streamrbf.signals.doubt import FREEDOM, LASTING, believe, has_lasted, is_far, outside

SILENT, CONFIRMED, REFUTED = range(3)


@inlined
def read_targets(net: Net) -> None:
    now = net.now
    for output in range(net.n_outputs):
        known = abs(net.targets[output]) <= LARGEST
        now.known[output] = 1.0 if known else 0.0
        now.target[output] = (
            scaled(net.model.targets, output, net.targets[output]) if known else 0.0
        )


@inlined
def _missed(net: Net) -> float:
    """Return the squared error, and what the weights' own errors could have hidden of it."""
    now, n = net.now, net.n_outputs
    return dot(now.error, now.error, n) + now.leverage * dot(now.known, net.model.level, n)


@kernel
def _ask_targets(net: Net) -> int:
    """Return the verdict, and leave the pass at the reading that holds.

    Without one, far inputs are guessed and odd ones believed.
    """
    reread(net, False)
    set_leverage(net, True)
    as_given, lead, missed = assess(net), -loss(net), _missed(net)
    reread(net, True)
    set_leverage(net, True)
    as_mended = assess(net)
    lead += loss(net)
    verdict = SILENT
    if abs(lead) > MOST_EVIDENCE and (as_given if lead > 0.0 else as_mended) < FREEDOM:
        # A wide spread would suit any second fault, so a number has to have been foreseen.
        # One that follows a wild one is in doubt itself, and confirms nothing.
        foreseen = net.rules.classes != 0 or LASTING**2 * missed < _missed(net)
        foreseen &= not net.change.wild_run
        verdict = REFUTED if lead < 0.0 else CONFIRMED if foreseen else SILENT
    far = False
    for i in range(net.n_inputs):
        far |= net.now.kind[i] == SUSPECT and is_far(net.model.inputs, i, input_value(net, i))
    if verdict == CONFIRMED or (verdict == SILENT and not far):
        reread(net, False)
    return verdict


@inlined
def judge(net: Net, exact: bool) -> tuple[float, int]:
    """Return the sample's r² and the verdict on its suspects. This is the same online and later."""
    now, verdict = net.now, SILENT
    set_leverage(net, exact)
    square = assess(net)
    if net.rules.robust and net.spread.count >= WARM_UP:
        if square > FREEDOM and now.mahalanobis > FREEDOM and not now.n_suspects:
            find_suspects(net, False, True)
        if now.n_suspects:
            verdict = _ask_targets(net)
            set_leverage(net, exact)
            square = assess(net)
    return square, verdict


@kernel
def wake_inputs(net: Net) -> bool:
    """Give inputs their first value, or their first change. Return whether any changed."""
    scales, woken = net.model.inputs, False
    for i in range(net.n_inputs):
        value = input_value(net, i)
        if value != 1.0 and net.inputs[i] == value:
            net.dense[i] = 1.0
        if value != value or scales.reach[i]:
            continue
        if scales.low[i] > scales.high[i]:
            one_hot = value == 1.0 and net.seen > 1
            scales.low[i] = scales.high[i] = 0.0 if one_hot else value
            scales.mean[i] = scales.low[i] if net.rules.scale else 0.0
            for row in range(net.memory.filled if one_hot else 0):
                net.memory.inputs[row, i] = 0.0
        step = outside(scales, i, value)
        if step > max(1e-15 * abs(value), 1e-290):
            if net.rules.scale:
                scales.scale[i], scales.inverse[i] = step, 1.0 / step
            believe(scales, i, value)
            scales.reach[i], net.precision[i, i], net.diagonal[i] = 4.0 * LARGEST, 1.0, 1.0
            net.refit_in, woken = min(net.refit_in, float(WARM_UP + net.n_inputs)), True
    return woken


@inlined
def believe_plain(net: Net) -> None:
    scales, raw = net.model.inputs, net.inputs
    for k in blocks(net.n_inputs):
        scales.low[k] = minimum(raw[k], scales.low[k])
        scales.high[k] = maximum(raw[k], scales.high[k])
        scales.far_run[k], net.dense[k] = splat(0.0), where(raw[k] == 1.0, net.dense[k], 1.0)


@kernel
def has_moved(net: Net) -> bool:
    """Count the far inputs. Return whether one has now lasted."""
    scales, lasted = net.model.inputs, False
    for i in range(net.n_inputs):
        value = input_value(net, i)
        if net.now.kind[i] == SUSPECT and is_far(scales, i, value):
            lasted |= has_lasted(scales, i, value)
    return lasted


@kernel
def recalibrate(net: Net) -> None:
    """Until a trial ends, read the far inputs as if their instruments had a new zero or unit."""
    scales = net.model.inputs
    for i in range(net.n_inputs if net.rules.scale else 0):
        if net.now.unknown[i] and is_far(scales, i, input_value(net, i)):
            step, mean = scales.far_step[i], scales.mean[i]
            gain = (
                min(step * scales.inverse[i], FARTHEST)
                if step > scales.reach[i] and scales.far_run[i] >= LASTING
                else 1.0
            )
            scales.scale[i], scales.inverse[i] = gain * scales.scale[i], scales.inverse[i] / gain
            scales.mean[i] = scales.far_value[i] - net.now.z[i] * scales.scale[i]
            scales.low[i] = scales.mean[i] + gain * (scales.low[i] - mean)
            scales.high[i] = scales.mean[i] + gain * (scales.high[i] - mean)
            scales.reach[i] *= gain


@kernel
def believe_inputs(net: Net, verdict: int, even_far: bool) -> None:
    """Take the inputs into their ranges, and note what the verdict says of odd ones."""
    scales = net.model.inputs
    for i in range(net.n_inputs):
        value = input_value(net, i)
        far = net.now.kind[i] == SUSPECT and is_far(scales, i, value)
        if value == value and (not far or even_far or verdict == CONFIRMED):
            believe(scales, i, value)
        if net.now.kind[i] == SUSPECT and not far:
            net.unreliable[i] = 1.0 if verdict == REFUTED else 0.0
