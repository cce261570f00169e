"""River's pipeline, with a short cut from a window's ring to a regressor's inputs."""

import dataclasses
import math
from typing import Any

from river import compose

from streamrbf.estimators.regressor import RBFRegressor
from streamrbf.estimators.window import SlidingWindow
from streamrbf.estimators.window_layout import TARGET, Row
from streamrbf.jit.compiler import entry
from streamrbf.jit.dicts import read_dict
from streamrbf.jit.record import Record, array, setting
from streamrbf.jit.vector import Array
from streamrbf.network.loops import learn_sample, predict_sample
from streamrbf.network.state import ABSENT, Net
from streamrbf.signals.ring import Ring, advance

RETRY = 16  # Rows between attempts to open the short cut.
NUMBERS = float, int


class Wiring(Record):
    """Sources count through the present row, and then through the ring's taps."""

    n_present: int = setting()
    row: Array = array("present")
    inputs: Array = array("inputs")  # The source of each of the network's inputs,
    columns: Array = array("columns")  # and of each of the ring's columns, or -1 for the target.


@entry
def wire(
    wiring: Wiring, ring: Ring, net: Net, x: object, keys: object, learning: bool, target: float
) -> bool:
    """Load the network's inputs, and if learning move the ring on. Return whether x was read."""
    if not read_dict(x, keys, wiring.row):
        return False
    for i in range(net.n_inputs):
        source = int(wiring.inputs[i])
        if source < wiring.n_present:
            net.inputs[i] = wiring.row[source]
        else:
            lag = ring.lagged[source - wiring.n_present]
            net.inputs[i] = ABSENT if math.isnan(lag) else lag
    if learning:
        for column in range(ring.n_columns):
            source = int(wiring.columns[column])
            ring.row[column] = target if source < 0 else wiring.row[source]
        advance(ring)
    return True


@dataclasses.dataclass(slots=True)
class ShortCut:
    """It holds while the window has these keys and this ring, and the model this network."""

    window: SlidingWindow
    model: RBFRegressor
    keys: frozenset[Any]
    ring: Ring
    net: Net
    wiring: Wiring
    present: tuple[Any, ...]
    stale: bool = False

    def step(self, x: Row, y: float | None) -> float | None:
        """Predict, or with a target learn. Return None if that has to go the long way."""
        window, model, net = self.window, self.model, self.net
        try:
            window._lock.acquire()  # Half the cost of `with`.
            model._lock.acquire()
            history = window._history
            series = history.steady
            if (
                series is None
                or history.keys is not self.keys
                or series.ring.ring is not self.ring
                or model._net is not net
            ):
                self.stale = True
                return None
            asked = series.asked
            if y is None:
                if not wire.quick(self.wiring, self.ring, net, x, self.present, False, 0.0):
                    return None
                asked.append(x)
                return predict_sample.quick(net, None, None)
            try:
                if asked.count(x) != len(asked):
                    return None
            except (TypeError, ValueError):  # An earlier row held a value that cannot compare.
                return None
            if not wire.quick(self.wiring, self.ring, net, x, self.present, True, y):
                return None
            asked.clear()
            learn_sample.quick(net, None, None, y, 1.0)
            return y
        finally:
            model._lock.release()
            window._lock.release()


def _short_cut(steps: list[Any]) -> ShortCut | None:
    if list(map(type, steps)) != [SlidingWindow, RBFRegressor]:
        return None
    window, model = steps
    with window._lock, model._lock:
        history = window._history
        if history.steady is None:
            return None
        ring, present, inputs = history.steady.ring, list(history.keys), model._inputs.names
        sources = {name: at for at, name in enumerate([*present, *ring.names])}
        if sources.keys() - history.hidden != set(inputs):
            return None
        sizes = {"present": len(present), "inputs": len(inputs), "columns": ring.columns.width}
        wiring = Wiring.allocate(sizes)
        wiring.n_present, wiring.inputs[: len(inputs)] = len(present), [sources[n] for n in inputs]
        wiring.columns[: ring.columns.width] = [
            (sources | {TARGET: -1} if history.blank else sources)[n] for n in ring.columns.names
        ]
        return ShortCut(window, model, history.keys, ring.ring, model._net, wiring, tuple(present))


class Pipeline(compose.Pipeline):
    """What `SlidingWindow(...) | model` makes. Its numbers are those of River's own."""

    _cut: ShortCut | None = None
    _wait = 0

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_cut": None}

    def _add_step(self, obj: Any, at_start: bool) -> None:
        self._cut = None
        super()._add_step(obj, at_start)

    def predict_one(self, x: Row, **params: Any) -> Any:
        cut = self._cut
        if params or cut is None or (prediction := cut.step(x, None)) is None:
            return super().predict_one(x, **params)
        return prediction

    def learn_one(self, x: Row, y: Any = None, **params: Any) -> None:
        cut = self._cut
        if params or cut is None or not isinstance(y, NUMBERS) or cut.step(x, y) is None:
            super().learn_one(x, y, **params)
            self._wait += 1
            if (cut is None or cut.stale) and self._wait % RETRY == 0:
                self._cut = _short_cut(list(self.steps.values()))
