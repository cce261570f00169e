"""Everything a network holds, by name.

Sizes: `inputs`, `outputs`, `slots` (units, with room for candidates), `terms` (inputs, the bias and
the slots, in that order), `rows` of memory, and a few that are 0 when their feature is off.
"""

from __future__ import annotations

from typing import NamedTuple

from streamrbf.jit.record import Record, array, count, nested, real, setting
from streamrbf.jit.vector import Array

RLS, LMS = range(2)
GAUSSIAN, MULTIQUADRIC, INVERSE_MULTIQUADRIC, THIN_PLATE, REFLECTED_SIGMOID = range(5)
CENTERS_KMEANS, CENTERS_GRADIENT, CENTERS_FIXED = range(3)
WIDTHS_GRADIENT, WIDTHS_PER_INPUT, WIDTHS_NEIGHBORS, WIDTHS_ISOTROPIC, WIDTHS_FIXED = range(5)
TREND_NONE, TREND_CONSTANT, TREND_LINEAR = range(3)
# How a remembered row's values were judged when they arrived.
UNCHECKED, PLAUSIBLE, CONFIRMED, ON_TRIAL = range(4)
# What raised an alarm: a run of errors, or far values that are explained or may be a fault.
ERRORS, FAR_EXPLAINED, FAR_UNEXPLAINED = range(3)

LARGEST = 1e300  # Anything larger is unknown, like NaN, so that differences stay finite.
ABSENT = -1.7e308  # Stands for a key that a sample lacks.
# What a prediction rests on, as a checkpoint names it.
FUNCTION = {
    "input means": "model.inputs.mean",
    "input scales": "model.inputs.scale",
    "target means": "model.targets.mean",
    "target scales": "model.targets.scale",
    "units": "model.layer.n_units",
    "centers": "model.layer.centers",
    "relevance": "model.layer.relevance",
    "sharpness": "model.layer.sharpness",
    "shapes": "model.layer.shape",
    "weights": "model.weights",
}


class Rules(Record):
    """The settings, as codes and numbers."""

    solver: int = setting()
    basis: int = setting()
    centers: int = setting()
    widths: int = setting()
    trend: int = setting()
    max_units: int = setting()
    memory: int = setting()
    growth: int = setting()
    tracking: int = setting()
    robust: int = setting()
    scale: int = setting()
    normalize: int = setting()
    width: float = setting(float)
    forgetting: float = setting(float)
    learning_rate: float = setting(float)


class Scaling(Record):
    """Per column: z = (x - mean) * inverse, and which values are believed."""

    mean: Array = array("columns")
    scale: Array = array("columns")  # 0 for a column that has not varied.
    inverse: Array = array("columns")
    low: Array = array("columns")  # Above `high` until the column has had a value.
    high: Array = array("columns")
    reach: Array = array("columns")  # A value further than this from [low, high] is doubted.
    streak: Array = array("columns")  # A fading count of doubted values,
    streak_end: Array = array("columns")  # and the number of the sample with the last.


class Layer(Record):
    """Radial units. r² = sharpness[k] Σ relevance[i] shape[i, k] (z[i] - centers[i, k])²."""

    n_units: int = count(most="max_units")
    centers: Array = array("inputs", "slots")
    relevance: Array = array("inputs")
    sharpness: Array = array("slots")
    shape: Array = array("shaped_inputs", "slots")
    mass: Array = array("slots")  # What k-means has averaged into each center.
    utility: Array = array("slots")  # LMS: the recent rise in squared error without the unit.
    born: Array = array("slots")


class Model(Record):
    """All that a prediction from raw inputs needs."""

    regime: int = count()
    error_level: float = real()  # The monitor's level when the model was set aside.
    inputs: Scaling = nested(Scaling, columns="inputs")
    targets: Scaling = nested(Scaling, columns="outputs")
    layer: Layer = nested(Layer)
    weights: Array = array("outputs", "terms")


class Memory(Record):
    """A ring of raw samples."""

    filled: int = count(most="rows")
    cursor: int = count(most="rows")
    inputs: Array = array("rows", "inputs", gaps=True)
    targets: Array = array("outputs", "rows", gaps=True)
    weight: Array = array("rows")
    born: Array = array("rows")
    regime: Array = array("rows")
    status: Array = array("rows")
    spared: Array = array("rows")


class Monitor(Record):
    """Running squared errors of each output, in scaled units."""

    count: int = count()
    level: Array = array("outputs")  # Of the network alone, over about 100 samples.
    recent: Array = array("outputs")  # Of the final prediction, over about 20.
    histogram: Array = array("calibrated_outputs", "bins")
    increment: float = real()


class Tracker(Record):
    """A fast linear model of the network's error, and the blend that decides how far to use it."""

    weights: Array = array("tracked_outputs", "linear_terms")
    last_error: Array = array("tracked_outputs")
    moments: Array = array("tracked_outputs", "moments")


class Change(Record):
    """The watch for an abrupt change of plant."""

    alarm: float = real()
    baseline: float = real()
    onset: int = count()  # The sample at which the running trial began, or 0.
    cause: int = count()
    elapsed: int = count()  # Samples in the trial so far.
    far_run: int = count()  # How many of its latest samples in a row were far,
    near_run: int = count()  # or were not.
    over: int = count()  # 1 once the trial awaits its verdict.
    regimes: int = count()
    shelved: int = count(most="watching")
    before_error: float = real()
    shelf_error: float = real()
    before: Model = nested(Model, inputs="kept_inputs", outputs="kept_outputs", slots="kept_slots")
    shelf: Model = nested(Model, inputs="kept_inputs", outputs="kept_outputs", slots="kept_slots")


class Pass(Record):
    """What one sample's forward pass computed."""

    z: Array = array("inputs")
    unknown: Array = array("inputs")  # 1 where z is a guess.
    n_unknown: int = count()
    n_doubted: int = count()  # Far values, including those that are vouched for.
    strict: int = count()  # 1 to doubt even the far values that were vouched for.
    whitened: Array = array("inputs")  # precision @ z
    mahalanobis: float = real()  # z @ precision @ z
    terms: Array = array("terms_and_block")
    distance: Array = array("slots")  # r² before the sharpness.
    slope: Array = array("slots")  # d(activation) / d(r²)
    pull: Array = array("slots")  # d(output) / d(r²)
    output: Array = array("outputs")  # Of the network alone, scaled.
    believed: Array = array("outputs")  # For strange inputs: the output if they are real,
    tamed: Array = array("outputs")  # and if they are a glitch.
    extreme: int = count()
    tracked: Array = array("outputs")
    blended: Array = array("outputs")
    error: Array = array("outputs")
    known: Array = array("outputs")  # 1 where the target is there and believed.
    leverage: float = real()
    gain: Array = array("terms")
    direction: Array = array("terms")
    work: Array = array("three", "inputs")


class Net(Record):
    """One network."""

    owned = FUNCTION | {
        "samples seen": "seen",
        "fixed by a fit": "pinned",
        "not one-hot": "dense",
        "regime": "model.regime",
        "rows remembered": "memory.filled",
        "row inputs": "memory.inputs",
        "row targets": "memory.targets",
        "row weights": "memory.weight",
        "row numbers": "memory.born",
        "row regimes": "memory.regime",
    }

    n_inputs: int = setting()
    n_outputs: int = setting()
    rules: Rules = nested(Rules, saved=False)
    # The sample, raw.
    inputs: Array = array("inputs", saved=False)
    targets: Array = array("outputs", saved=False)
    weight: float = real(saved=False)
    prediction: Array = array("outputs", saved=False)  # Out: in the targets' own units.
    now: Pass = nested(Pass, saved=False)

    seen: int = count()
    fitted: int = count()  # Samples that the weights rest on.
    refit_in: float = real()
    repeats: int = count()
    mean_weight: float = real()
    unit_ridge: float = real()
    inertia: float = real()  # RLS: the mass of a center, as a share of all samples.
    damping: float = real()
    earned: float = real()  # LMS: units that may be added because the others paid.
    pinned: int = count()  # 1 if a batch fit gave the units centers or widths that are fixed.
    grown_at: int = count()
    previous_inputs: Array = array("inputs")
    previous_targets: Array = array("outputs")
    spike_inputs: Array = array("inputs")  # The running mean of z at lone far targets,
    spikes: int = count()  # and how many there have been.
    place: Array = array("inputs")  # See events.py.
    vouched: Array = array("inputs")  # How far outside its range an input has proved real.
    dense: Array = array("inputs")  # 1 once an input has had a value other than 1.
    model: Model = nested(Model)
    # RLS: the layer that k-means and growth prepare for the next refit.
    draft: Layer = nested(Layer, max_units="slots")
    priority: Array = array("slots")  # Of the draft's candidates.
    precision: Array = array("inputs", "inputs")  # The inverse covariance of z.
    root: Array = array("rls_terms", "rls_terms")  # S, with weight covariance P = S Sᵀ.
    glitchiness: float = real()  # The share of recent extreme inputs that the target ignored.
    cautious: Array = array("outputs", "linear_terms")
    monitor: Monitor = nested(Monitor)
    tracker: Tracker = nested(Tracker)
    change: Change = nested(Change)
    memory: Memory = nested(Memory)


class Samples(NamedTuple):
    """What a refit learns from, oldest or newest first. The refit overwrites the arrays."""

    inputs: Array  # (n, padded inputs): raw, then scaled. NaN is unknown.
    targets: Array  # (n, padded outputs), likewise.
    weight: Array
    status: Array
