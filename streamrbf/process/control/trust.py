"""Whether a model, and the latest readings, are fit to steer by."""

import numpy as np

from streamrbf.jit.vector import Array
from streamrbf.process.plant import excitation
from streamrbf.process.plant.linearization import ramp_rates, steady_gains
from streamrbf.process.plant.model import PlantModel
from streamrbf.process.plant.simulator import Simulator
from streamrbf.signals.doubt import FEWEST_TO_DOUBT, LASTING

CLEAR = 4.0  # Standard errors.
FINE = 30.0
MISSED = 0.5  # Standard deviations by which an output should have moved, and has not.


def is_sound(model: PlantModel, moved: Array) -> bool:
    """Whether each input that is moved has had moves of its own, and has a clear effect."""
    if not model.has_learned:
        return False
    log, outputs = model.log(model.plant.snapshot_at), len(model.outputs)
    if not excitation.doubts(log, model.wiring).keys().isdisjoint(outputs + moved):
        return False
    simulator, n = model.simulator(), len(model.inputs)

    def effects(wiring: Array, slopes: Array) -> Array:
        gains = steady_gains(wiring, slopes, n, simulator.integrates)
        return np.where(np.isnan(gains), ramp_rates(wiring, slopes, n), gains)[:, moved]

    end = log.rows(simulator.depth)[-1] + 1
    values, errors = simulator.figures(effects, log.table[end - 1 - simulator.depth : end], True)
    return bool((np.abs(values) > CLEAR * errors).any(axis=0).all())


def frozen(simulator: Simulator, past: Array) -> Array:
    """Return whether each output has kept one exact value through moves that should have shown,
    or for some ticks though its noise is far above its resolution."""
    n = simulator.net.n_outputs
    runs = np.cumprod(past[::-1, :n] == past[-1, :n], axis=0).sum(axis=0)
    missed = np.zeros(n, dtype=bool)
    for output in np.flatnonzero(runs > 2):
        before, inputs = past[: len(past) - runs[output] + 1], past[1 - runs[output] :, n:]
        values = before[:, output]
        noise = np.median(np.abs(np.diff(values, 2))) if len(values) > FEWEST_TO_DOUBT else 0.0
        finest = np.diff(np.unique(values)).min(initial=np.inf)
        resolution = max(finest, 1e-6 * np.abs(values).max())
        real, held = (
            simulator.run(*simulator.planned(before, some))[0][-1, output]
            for some in (inputs, before[-1:, n:].repeat(len(inputs), axis=0))
        )
        missed[output] = abs(real - held) > MISSED * simulator.net.model.targets.scale[output]
        missed[output] |= runs[output] >= LASTING and noise > FINE * resolution
    return missed
