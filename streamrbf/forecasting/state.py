"""Everything a forecaster holds, by name. Time is counted in ticks.

Most summaries come eight at a time, a lane each: eight spans, eight profiles, eight analogs.
The signal is the series in the model's own units, less what the inputs known ahead explain.
"""

from streamrbf.jit.record import Record, array, count, nested, real, setting
from streamrbf.jit.vector import Array
from streamrbf.signals.doubt import Repeats, Scales
from streamrbf.signals.regression import Regression

HUGE = 1e100  # Any larger reading is missing, so that squares stay finite.
TINY = 1e-150
# The profiles: one of a short cycle, four of the day, two of the week, and the day's rest.
SHORT, YESTERDAY, QUICK, STEADY, COARSE, LAST_WEEK, WEEKLY, REMAINDER = range(8)
MIRRORED = 24  # Ticks at the start of `Forecaster.signal` that are repeated after its end.
INTERVALS = 15  # Between stamps, kept to find the step.
KINDS = None, "counter", "angle"
_, COUNTER, ANGLE = range(len(KINDS))


def lane(*, saved: bool = True) -> Array:
    return array("lanes", saved=saved)


class Plan(Record):
    """What the settings fix."""

    prior: int = setting()  # The address of the starting network, which all forecasters share.
    history: int = setting()
    room: int = setting()  # The most bins of a profile.
    n_knots: int = setting()
    n_lessons: int = setting()
    n_noise_bins: int = setting()
    n_taps: int = setting()
    n_features: int = setting()  # Of the sensor's own units: the taps, and then the moment.
    n_inputs: int = setting()
    n_ahead: int = setting()  # The first inputs are known ahead.
    max_units: int = setting()
    finds_cycles: int = setting()
    kind: int = setting()
    last_knot: float = setting(float)
    lowest: float = setting(float)
    highest: float = setting(float)
    knots: Array = array("probes")  # Then step 2 and the last knot but one step.
    taps: Array = array("two", "taps")
    periods: Array = lane()  # Those that were given: four in ticks, and four in seconds.


class Clock(Record):
    """Turns stamps into ticks."""

    stamps: int = count()
    first: float = real()
    first_value: float = real()
    before: float = real()
    last: float = real()
    step: float = real()  # 0 until there are two stamps.
    grid: float = real()  # When the latest tick was due.
    span: float = real()  # The ticks that `step` is averaged over.
    intervals: Array = array("intervals")
    weekends: float = real()  # Those that a daily log has left out lately,
    weekend_stamps: float = real()  # and the stamps that it had in them.
    zone: int = count(saved=False)  # The address of a `Zone`, or 0 unless the times are dates.
    zone_in_use: int = count(saved=False)
    offset: float = real()  # Of local time from UTC,
    change: float = real()  # until this time,
    next_offset: float = real()  # and after it.
    epoch: float = real()  # A local time at which every cycle began.
    before_leap: float = real()  # The stamp before the latest long gap,
    after_leap: float = real()  # the one after it,
    leap_tick: int = count()  # the first one's tick,
    leap_span: int = count(most="history")  # and how much history there was.
    old: float = real()  # The latest stamp that was not new,
    old_run: float = real()  # how many such have followed each other,
    against: float = real()  # and the evidence that they are right. Negative if they are repeats.


class Screen(Record):
    """Which readings to believe. signal = (reading - offset) / gain."""

    offset: float = real()
    gain: float = real()
    former_offset: float = real()
    former_gain: float = real()  # 0 if there has been no change.
    returning: float = real()  # Readings in a row that the former map fits too.
    largest: float = real()  # Of the signal's steps, fading.
    former_largest: float = real()
    hindsight: int = count()  # Whether the first readings have been judged again.
    previous: float = real()  # The latest reading, believed or not.
    far_run: float = real()
    frozen: int = count()  # Whether the forecast is `previous`.
    doubted: float = real()  # How far `previous` was from what was foreseen, if it was doubted.
    episodes: float = real()
    lasted: float = real()
    away: int = count(most="one")  # Whether the map is the newer one,
    changes: float = real()  # and how often the map has changed lately.
    trial: Array = lane()  # Sums over the readings since a jump.
    extremes: Array = lane()  # The lowest and highest readings, their visits and their ticks.
    repeats: Repeats = nested(Repeats, columns="one")


class Levels(Record):
    """Summaries of the signal that know of no cycle."""

    seen: float = real()
    last: float = real()
    means: Array = lane()
    medians: Array = lane()  # The last two lanes are a low and a high quantile.
    lines: Array = lane()
    slopes: Array = lane()
    mean_misses: Array = lane()
    median_misses: Array = lane()
    line_misses: Array = lane()
    variogram: Array = lane()
    recent_variogram: Array = lane()
    habits: Array = lane()


class Cycles(Record):
    """Each profile's cycle, and the place in it."""

    found: Array = array("two")  # A short cycle and a main one, or 0.
    proposed: float = real()  # The main one at the latest search.
    periods: Array = lane()  # In ticks. 0 for a profile that is not in use.
    durations: Array = lane()  # In seconds, if it keeps to the clock.
    phases: Array = lane()  # In ticks.
    bins: Array = lane()
    strides: Array = lane()  # Bins a tick.


class Profiles(Record):
    """The shapes of the cycles. An anomaly is the signal less a profile."""

    age: Array = lane()  # In ticks.
    seen: Array = lane()  # Readings since the first cycle ended.
    table: Array = array("profiles", "bins")
    expected: Array = lane()  # Before the profile learned the latest reading.
    anomaly: Array = lane()
    smoothed: Array = array("smoothings", "lanes")
    misses: Array = array("misses", "lanes")
    middle: Array = lane()
    swing: Array = array("two", "lanes")
    drift: Array = lane()
    best: int = count(most="lanes")  # The profile that foresees best, or 8 for none.
    noise: Array = array("two", "noise_bins")  # The size of its errors, by phase,
    errors: Array = lane()  # and lately.
    rhythm: Array = lane()  # How well each of those foretells the next size.


class Analogs(Record):
    """The earlier moments that are most like the present, best first."""

    lags: Array = lane()  # 0 for none.
    distances: Array = lane()


class Lessons(Record):
    """Forecasts that wait for their outcomes, and what earlier ones have taught."""

    count: float = real()
    opened: Array = array("lessons")  # The tick of each, or 0.
    candidates: Array = array("waiting", "candidates")
    issued: Array = array("issued", "probes")
    features: Array = array("lessons", "features")
    misses: Array = array("knots", "candidates")
    recent_misses: Array = array("knots", "candidates")


class Mixture(Record):
    """What the gate has chosen at each knot, and what that comes to at the origin."""

    due: float = real()  # Readings until the gate is asked again,
    calm: float = real()  # unless the errors' size has left this.
    weights: Array = array("knots", "experts_in_all")
    widths: Array = array("knots", "spreads")
    margins: Array = array("two", "knots")
    experts: Array = array("experts", "lanes")
    courses: Array = array("knots", "courses")
    corrections: Array = array("knots")


class Calibration(Record):
    """How the errors have compared with the band."""

    stretch: Array = array("two", "knots")  # Of the widths below and above, less 1.
    bias: Array = array("knots")  # Of the median, in the least of the candidates' misses.
    by_phase: Array = array("noise_bins")  # And a further one for the time of day.
    histograms: Array = array("three", "error_bins")  # Below, above, and one step ahead.
    increment: float = real()
    surprise_increment: float = real()
    likeness: Array = lane()  # Of the errors at pairs of steps.


class Units(Record):
    """The sensor's own network, which learns what the gate's forecasts miss."""

    n_units: int = count(most="units")
    centers: Array = array("features", "units")
    usual: float = real()  # Its mean squared error.
    relevance: Array = array("features")
    mass: Array = array("units")
    features: Array = array("features")
    said: Array = array("knots")
    agreement: Array = array("two", "knots")  # Of what it said with what was missed.
    regression: Regression = nested(Regression, outputs="knots", terms="own_terms")


class Inputs(Record):
    """The inputs, as they are believed, and the signal's response to those known ahead."""

    seen: Array = array("inputs")
    latest: Array = array("inputs")
    variances: Array = array("inputs")
    scales: Scales = nested(Scales, columns="inputs")
    held: Array = array("held", "history", gaps=True)  # The series, then each input's last value.
    now: Array = array("ahead", "lanes")
    then: Array = array("ahead", "lanes")
    baseline: Array = array("response_terms")
    sums: Array = array("response_sums")
    regression: Regression = nested(Regression, outputs="one", terms="response_terms")


class Forecaster(Record):
    """One forecaster."""

    owned = {  # noqa: RUF012
        "stamps": "clock.stamps",
        "first time": "clock.first",
        "time before last": "clock.before",
        "last time": "clock.last",
        "step": "clock.step",
        "time due": "clock.grid",
        "weekends left out": "clock.weekends",
        "ticks": "tick",
        "ticks remembered": "span",
        "ticks since the last believed": "waited",
        "history": "history",  # Tick t is in column t % its length.
        "cycles found": "cycles.found",
        "periods": "cycles.periods",
        "phases": "cycles.phases",
        "bins": "cycles.bins",
        "profiles": "profiles.table",
        "profile ages": "profiles.age",
        "offset": "screen.offset",
        "gain": "screen.gain",
        "counts": "counts",
    }

    plan: Plan = nested(Plan, saved=False)
    given: Array = array("inputs", saved=False)  # In: the reading's inputs.

    tick: int = count()
    waited: int = count()  # Ticks since the origin, which is the latest believed reading.
    span: int = count(most="history")  # How many ticks of the history are filled.
    whole: int = count()  # Whether the history still holds all that has been learned.
    borrowed: int = count()  # Whether that was learned from another sensor.
    review_in: float = real()  # In readings.
    digest: int = count()  # A hash of the readings' rises and falls.
    status: int = count(most="last_status")
    counts: Array = array("statuses")
    surprise: float = real()
    miss: float = real()  # The latest reading's error, over the band's reach.
    history: Array = array("channels", "history", gaps=True)  # As read: the series, and the inputs.
    signal: Array = array("mirrored_history", gaps=True)
    clock: Clock = nested(Clock)
    cycles: Cycles = nested(Cycles)
    # What follows is learned from the history, and emptied to learn it again.
    screen: Screen = nested(Screen)
    levels: Levels = nested(Levels)
    profiles: Profiles = nested(Profiles)
    analogs: Analogs = nested(Analogs)
    lessons: Lessons = nested(Lessons)
    mixture: Mixture = nested(Mixture)
    calibration: Calibration = nested(Calibration)
    units: Units = nested(Units)
    inputs: Inputs = nested(Inputs)
