"""Everything a network holds, by name.

Sizes: `inputs`, `outputs`, `slots` (units, with room for candidates), `terms` (inputs, the bias and
the slots, in that order), `rows` of memory, and a few that are 0 when their feature is off.
"""

from typing import NamedTuple

from streamrbf.jit.record import Record, array, count, nested, real, setting
from streamrbf.jit.vector import Array
from streamrbf.signals.blending import Blend
from streamrbf.signals.change import Cusum
from streamrbf.signals.doubt import Repeats, Scales
from streamrbf.signals.tails import Tails

RLS, LMS = range(2)
GAUSSIAN, MULTIQUADRIC, INVERSE_MULTIQUADRIC, THIN_PLATE, REFLECTED_SIGMOID = range(5)
CENTERS_KMEANS, CENTERS_GRADIENT, CENTERS_FIXED = range(3)
WIDTHS_GRADIENT, WIDTHS_PER_INPUT, WIDTHS_NEIGHBORS, WIDTHS_ISOTROPIC, WIDTHS_FIXED = range(5)
TREND_NONE, TREND_CONSTANT, TREND_LINEAR = range(3)
# What became of a sample. Where several apply, the last one here is told.
STATUSES = "ok late extrapolated guessed doubted stuck changed restored skipped".split()  # noqa: SIM905
OK, LATE, EXTRAPOLATED, GUESSED, DOUBTED, STUCK, CHANGED, RESTORED, SKIPPED = range(len(STATUSES))
KNOWN, MISSING, SUSPECT = range(3)  # An input.
# A row of experts. The first two are the network's output o and, for classes, ln o.
OUTPUT, LOG_OUTPUT, LAST_ERROR, LINE, FAST, NEIGHBORS = range(6)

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
    classes: int = setting()


class Layer(Record):
    """Radial units. r² = sharpness[k] Σ relevance[i] shape[i, k] (z[i] - centers[i, k])²."""

    n_units: int = count(most="max_units")
    centers: Array = array("inputs", "slots")
    moves: Array = array("drafted_inputs", "slots")  # RLS: how far each center would go.
    relevance: Array = array("inputs")
    sharpness: Array = array("slots")
    shape: Array = array("shaped_inputs", "slots")
    mass: Array = array("slots")  # What k-means has averaged into each center.
    utility: Array = array("slots")  # LMS: the recent rise in squared error without the unit.
    born: Array = array("slots")


class Model(Record):
    """All that a prediction from raw inputs needs."""

    regime: int = count()
    offset: Array = array("outputs")  # The sum of the targets' jumps.
    level: Array = array("outputs")  # The running squared error, scaled, at a typical input.
    inputs: Scales = nested(Scales, columns="inputs")
    targets: Scales = nested(Scales, columns="outputs")
    layer: Layer = nested(Layer)
    weights: Array = array("outputs", "terms")


class Memory(Record):
    """A ring of raw samples, doubted or not."""

    filled: int = count(most="rows")
    cursor: int = count(most="rows")
    inputs: Array = array("rows", "inputs", gaps=True)
    targets: Array = array("outputs", "rows", gaps=True)
    offsets: Array = array("outputs", "rows")  # The model's, when the row came.
    weight: Array = array("rows")  # The user's,
    trust: Array = array("rows")  # and the share of it that the row got when it was last judged.
    born: Array = array("rows")
    regime: Array = array("rows")
    spared: Array = array("rows")
    # Chains of the rows nearest to each unit. A link is 1 + a row, or 0.
    latest: Array = array("cells")
    earlier: Array = array("chained_rows")
    errors: Array = array("fast_outputs", "chained_rows")


class Spread(Record):
    """How large errors are, in scaled units."""

    count: int = count()
    recent: Array = array("outputs")  # Like the level, but quick, and of the final prediction.
    shape: Array = array("signed_outputs", "linear_terms")  # ln(variance), on z and on |z|.
    histogram: Array = array("signed_outputs", "bins")
    increment: float = real()
    line: Array = array("outputs", "inputs")  # The least-squares line's slopes,
    line_level: Array = array("outputs")  # and its mean squared error.


class Tracking(Record):
    """Sets of weights with short memories."""

    line: Array = array("tracked_outputs", "linear_terms")
    fast: Array = array("fast_outputs", "terms")
    last_error: Array = array("tracked_outputs")


class Runs(Record):
    """How a classifier's labels have followed each other."""

    label: int = count(most="last_output")
    latest: int = count()  # The length of its run.
    changes: int = count()
    mixed: int = count()  # 1 once the classes have come back.


class Issued(Record):
    """Predictions that wait for their labels, in a hash table."""

    waiting: int = count()
    keys: Array = array("tickets")  # 0 for an empty slot.
    lessons: Array = array("tickets")  # How many had been learned then.
    experts: Array = array("ticket_rows", "lanes")  # In raw units,
    bands: Array = array("two", "ticket_rows")  # as are the prediction and its spread.
    low: Array = array("inputs")  # The range that predicted rows have walked to.
    high: Array = array("inputs")


class Rival(Record):
    """A model that was set aside, and the evidence that it is right again."""

    held: int = count(most="watching")
    test: Cusum = nested(Cusum)
    model: Model = nested(Model, inputs="kept_inputs", outputs="kept_outputs", slots="kept_slots")


class Change(Record):
    """The watch for a change of plant. A trial runs while `before` is held."""

    test: Cusum = nested(Cusum)
    onset: int = count()  # The last sample before the trial.
    regimes: int = count()
    wild_run: int = count()
    wild_error: Array = array("outputs")  # The mean of a run of like wild errors.
    trial_mass: float = real()
    trial_errors: Array = array("two", "outputs")  # Of `before`: the mean and the variance.
    before: Rival = nested(Rival)
    shelf: Rival = nested(Rival)


class Pass(Record):
    """What one sample's forward pass computed."""

    status: int = count()
    asked: Array = array("inputs")  # The inputs of the last prediction,
    fresh: int = count()  # and 1 while this is still its pass.
    plain: int = count()  # 1 if every input was there and ordinary.
    kind: Array = array("inputs")  # Unless plain.
    n_suspects: int = count()
    mended: int = count()  # 1 if the suspects are guessed.
    z: Array = array("inputs")
    unknown: Array = array("inputs")  # 1 where z is a guess.
    n_unknown: int = count()
    novelty: float = real()  # The squared distance from the inputs' ranges.
    whitened: Array = array("inputs")  # precision @ z
    mahalanobis: float = real()  # z @ precision @ z
    terms: Array = array("terms_and_block")
    distance: Array = array("slots")  # r² before the sharpness.
    slope: Array = array("slots")  # d(activation) / d(r²)
    pull: Array = array("slots")  # d(output) / d(r²)
    output: Array = array("outputs")  # Of the network alone, scaled.
    other: Array = array("outputs")  # What the other reading of the suspects would add.
    experts: Array = array("outputs", "lanes")
    blended: Array = array("outputs")
    target: Array = array("outputs")  # Scaled.
    known: Array = array("outputs")  # 1 where the target is there.
    error: Array = array("outputs")
    shape: Array = array("outputs")  # The noise's variance here, over the level,
    ignorance: Array = array("outputs")  # and the variance that guesses and novelty add.
    certainty: float = real()  # The share of the sample's weight that these leave.
    unexplained: float = real()  # r² without allowing for curves.
    leverage: float = real()
    gain: Array = array("terms")
    direction: Array = array("terms")
    features: Array = array("two", "linear_terms")
    row: Array = array("two", "lanes")
    work: Array = array("four", "inputs")


class Net(Record):
    """One network."""

    owned = FUNCTION | {
        "samples seen": "seen",
        "counts": "counts",
        "fixed by a fit": "pinned",
        "not one-hot": "dense",
        "shares": "blend.shares",
        "regime": "model.regime",
        "offsets": "model.offset",
        "rows remembered": "memory.filled",
        "row inputs": "memory.inputs",
        "row targets": "memory.targets",
        "row offsets": "memory.offsets",
        "row weights": "memory.weight",
        "row trust": "memory.trust",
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
    counts: Array = array("statuses")
    fitted: int = count()  # Samples that the weights rest on.
    refit_in: float = real()
    young: Array = array("outputs")  # 1 + the examples of an output that came late, or 0.
    mean_weight: float = real()
    unit_ridge: float = real()
    damping: float = real()
    pinned: int = count()  # 1 if a batch fit gave the units centers or widths that are fixed.
    grown_at: int = count()
    lead: float = real()  # LMS: how far the network's squared error is below the line's, in levels,
    staleness: float = real()  # and its squared error on remembered rows.
    dense: Array = array("inputs")  # 1 once an input has had a value other than 1.
    unreliable: Array = array("inputs")  # 1 if the target refuted the input's last odd value.
    model: Model = nested(Model)
    # RLS: the layer that k-means and growth prepare for the next refit.
    draft: Layer = nested(Layer, max_units="slots")
    priority: Array = array("slots")  # Of the draft's candidates.
    precision: Array = array("inputs", "inputs")  # Λ, the inverse covariance of z,
    diagonal: Array = array("inputs")  # and its diagonal.
    factor: Array = array("rls_terms", "rls_terms")  # L, where the weights' covariance is Lᵀ D L,
    pivots: Array = array("rls_terms")  # and the diagonal of D.
    repeats: Repeats = nested(Repeats, columns="watched_outputs")
    spread: Spread = nested(Spread)
    tails: Tails = nested(Tails, columns="watched_outputs", signed_columns="signed_outputs")
    runs: Runs = nested(Runs)
    tracking: Tracking = nested(Tracking)
    blend: Blend = nested(Blend, lanes="blended")
    lowest_shares: Array = array("blended", saved=False)
    late: int = count()  # Lessons for which labels are still taken to be late.
    issued: Issued = nested(Issued)
    change: Change = nested(Change)
    memory: Memory = nested(Memory)


class Samples(NamedTuple):
    """What a refit learns from, mostly oldest first. The refit overwrites the arrays."""

    inputs: Array  # (n, padded inputs): raw, then scaled. NaN is unknown.
    targets: Array  # (n, padded outputs), likewise.
    weight: Array
    trust: Array  # See `Memory`. Judging the rows takes it into their weight.
    age: Array
