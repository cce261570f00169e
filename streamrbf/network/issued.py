"""Late labels: a row is known again by its inputs, and judged by what was issued for it.

Without that, a correction that leans on the latest label would look better than it is. Joulani,
György and Szepesvári (2013), Online learning under delayed feedback.
"""

from streamrbf.jit.compiler import inlined, kernel
from streamrbf.jit.linalg import fill
from streamrbf.jit.vector import LANES, block, blocks, float_bits, maximum, minimum, where
from streamrbf.network.reading import scaled, unscaled
from streamrbf.network.spread import deviation, expect, set_leverage
from streamrbf.network.state import LARGEST, OUTPUT, Net

TICKETS = 256
ON_TIME = -1


@inlined
def _key(net: Net) -> int:
    """Hash the known inputs to a whole number from 1, which a float holds exactly."""
    key = 0
    for i in range(net.n_inputs):
        if abs(net.inputs[i]) <= LARGEST:
            bits = float_bits(net.inputs[i])
            key += ((bits ^ bits >> 29) & 0xFFFFFFF ^ bits >> 32 & 0xFFFFFFFF) * (2 * i + 11)
    return 1 + key


@kernel
def issue(net: Net) -> None:
    """Note the prediction that was just made."""
    issued, now, targets = net.issued, net.now, net.model.targets
    for k in blocks(net.n_inputs):
        believed = now.unknown[k] * float(now.n_unknown) + abs(net.inputs[k]) * 0.0 <= 0.0
        believed = believed & (abs(net.inputs[k]) <= LARGEST)
        issued.low[k] = where(believed, minimum(net.inputs[k], issued.low[k]), issued.low[k])
        issued.high[k] = where(believed, maximum(net.inputs[k], issued.high[k]), issued.high[k])
    key = _key(net)
    slot = key % 65521 % TICKETS
    # A question never gets its label. Slots differ in how long they wait, so some catch any delay.
    if (
        issued.keys[slot] not in (0.0, float(key))
        and net.seen - issued.lessons[slot] < 64 << slot % 12
    ):
        return
    issued.waiting += int(issued.keys[slot] == 0.0)
    issued.keys[slot], issued.lessons[slot] = float(key), float(net.seen)
    if net.late:  # The spread costs as much as the prediction, so it waits until it is needed.
        set_leverage(net, True)
        expect(net)
    for output in range(net.n_outputs):
        row = slot * net.n_outputs + output
        if net.rules.classes:
            issued.experts[row, block(0)] = now.experts[output, block(0)]
        else:
            raw = now.experts[output, block(0)] * targets.scale[output]
            issued.experts[row, block(0)] = maximum(minimum(raw, LARGEST), -LARGEST)
            issued.experts[row, OUTPUT] = unscaled(targets, output, now.output[output])
            issued.bands[0, row] = net.prediction[output]
            issued.bands[1, row] = (
                min(deviation(net, output) * targets.scale[output], LARGEST) if net.late else 0.0
            )


@kernel
def claim(net: Net, just_predicted: bool) -> int:
    """Return the first row of what was issued for this sample, if that was before the last lesson.

    While labels are late, a sample that is not found tells nothing of what is issued.
    """
    issued, first = net.issued, ON_TIME
    net.late = 0 if just_predicted else max(net.late - 1, 0)
    if issued.waiting:
        key = _key(net)
        slot = key % 65521 % TICKETS
        if issued.keys[slot] == key:
            issued.keys[slot], issued.waiting = 0.0, issued.waiting - 1
            delay = int(min(net.seen - issued.lessons[slot], 1e15))
            net.late = 0 if just_predicted or delay <= 0 else delay + LANES
            first = slot * net.n_outputs if net.late else ON_TIME
    if not net.late:
        fill(issued.low, LARGEST)
        fill(issued.high, -LARGEST)
    return first


@inlined
def recall(net: Net, first: int, output: int) -> tuple[float, float, float]:
    """Put an issued prediction's experts in the pass. Return its output, itself and its spread."""
    issued, targets, row = net.issued, net.model.targets, first + output
    inverse = targets.inverse[output]
    net.now.row[1, block(0)] = minimum(maximum(issued.experts[row, block(0)] * inverse, -1e9), 1e9)
    net.now.row[1, OUTPUT] = 0.0
    own = scaled(targets, output, issued.experts[row, OUTPUT])
    final = scaled(targets, output, issued.bands[0, row])
    return own, final, min(issued.bands[1, row] * inverse, 1e9)
