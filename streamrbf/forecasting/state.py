"""Everything a forecaster holds, by name.

Time is counted in ticks. A channel is the series (channel 0) or an input. The network and the
blend are learned at a few steps ahead, the knots, and interpolated between them.
"""

from streamrbf.jit.record import Record, array, count, nested, real, setting
from streamrbf.jit.vector import Array
from streamrbf.network.state import FUNCTION, Net

HUGE = 1e100  # Any larger reading is missing, so that squares stay finite.
LEVELS = 5  # Moving averages of the series, one of them a median.
INTERVALS = 15  # Between stamps, kept to find the step.
LASTING = 4  # Far readings in a row that make a change, not a spike.
# What is kept of an issued forecast, before its experts.
ORIGIN, ISSUED, WIDTH, EXPERTS = range(4)
TERMS_AHEAD = 4  # Experts for each input that is known ahead.


class Plan(Record):
    """What the settings fix."""

    horizon: int = setting()
    history: int = setting()
    depth: int = setting()  # The longest lag, plus one.
    n_knots: int = setting()
    n_lags: int = setting()
    n_channels: int = setting()
    n_ahead: int = setting()  # Channels 1 to n_ahead are known ahead.
    n_profiles: int = setting()
    n_experts: int = setting()
    bins: int = setting()
    knots: Array = array("knots")
    interpolation: Array = array("horizon", "knots")  # Each knot's share in each step.
    queue_start: Array = array("knots")  # Each knot's stretch of `Blend.queue`.
    taps: Array = array("two", "lags")
    # A profile's period is `multiple` times a count, a duration or, with neither, what is found.
    counts: Array = array("profiles")
    durations: Array = array("profiles")
    multiples: Array = array("profiles")
    rates: Array = array("profiles")
    limits: Array = array("profiles")  # On a step, in mean absolute anomalies.


class Clock(Record):
    """Turns stamps into ticks."""

    stamps: int = count()
    last: float = real()  # The latest stamp.
    step: float = real()  # 0 until there are two stamps.
    grid: float = real()  # When the latest tick was due.
    span: float = real()  # The ticks that `step` is averaged over.
    leap: int = count()  # The ticks that the latest stamp advanced, if that was very many,
    before_leap: float = real()  # and the stamp before it.
    intervals: Array = array("intervals")


class Screen(Record):
    """Which readings to believe."""

    believed: int = count()
    low: float = real()
    high: float = real()
    floor: float = real()  # The lowest reading ever,
    floor_hits: float = real()  # and how often it has come lately.
    previous: float = real()
    repeats: int = count()
    usual_repeats: float = real()
    stuck: int = count()
    n_doubted: int = count(most="lasting")
    doubted: Array = array("lasting")


class Window(Record):
    """Running summaries of the channels. Replaying the history rebuilds it."""

    tick: int = count()
    age: int = count()  # Ticks since the first reading.
    last: float = real()  # The latest reading, or what stands in for it.
    movement: float = real()  # The recent mean absolute change.
    spread: float = real()  # The mean distance from the median.
    swing: float = real()  # The first profile's variance, lately
    usual_swing: float = real()  # and in the long run,
    swing_cross: float = real()  # and its recent covariance with the readings.
    recent: Array = array("depth", "channels", gaps=True)
    levels: Array = array("levels")
    profiles: Array = array("profiles", "bins_of_profile")
    expected: Array = array("profiles")  # Each profile's value now, before it learned the reading.
    quick_anomaly: Array = array("profiles")  # Moving averages of reading - expected.
    slow_anomaly: Array = array("profiles")
    anomaly_size: Array = array("profiles")
    misfit: Array = array("baselines")  # How much the series wanders about each baseline.


class Ahead(Record):
    """The inputs that are known ahead."""

    seen: Array = array("ahead")
    value: Array = array("ahead")
    previous: Array = array("ahead")
    smooth: Array = array("ahead")
    mean: Array = array("ahead")
    low: Array = array("ahead")
    high: Array = array("ahead")
    doubted: Array = array("ahead")  # Far values in a row.


class Blend(Record):
    """At each knot, a median regression of what happened on what the experts said."""

    queue: Array = array("issued", "queued", gaps=True)
    gram: Array = array("pairs", "knots")  # The lower triangle, row by row.
    cross: Array = array("experts", "knots")
    weights: Array = array("experts", "knots")
    fitted: Array = array("knots")  # Outcomes in the sums,
    judged: Array = array("knots")  # and in the histogram.
    error_size: Array = array("knots")
    recent_error: float = real()  # One step ahead.
    histogram: Array = array("knots", "error_bins")
    increment: float = real()
    # The forecast is the latest reading + offset + Σ slope * (profile - latest reading).
    offsets: Array = array("knots")
    slopes: Array = array("baselines", "knots")
    shapes: Array = array("baselines", "knots", saved=False)  # profile - latest reading
    experts: Array = array("experts", "knots", saved=False)
    outcome: Array = array("knots", saved=False)
    weight: Array = array("knots", saved=False)


class Forecaster(Record):
    """One forecaster."""

    owned = {name: f"net.{path}" for name, path in FUNCTION.items()} | {
        "stamps": "clock.stamps",
        "last time": "clock.last",
        "step": "clock.step",
        "time due": "clock.grid",
        "ticks": "window.tick",
        "ticks since the first reading": "window.age",
        "history": "history",  # Tick t is in column t % its length.
        "periods": "periods",
        "profiles": "window.profiles",
        "baseline": "baseline",
    }

    plan: Plan = nested(Plan, saved=False)
    inputs: Array = array("extra_channels", saved=False)  # In: the reading's inputs.

    surprise: float = real()
    lessons: int = count()  # Readings since the periods or the baseline changed.
    widened_at: int = count()  # How many readings came before the newest input.
    refit_in: float = real()
    digest: int = count()  # A hash of the readings.
    baseline: int = count(most="profiles")  # 0 for none, or 1 + the profile.
    periods: Array = array("profiles")  # In ticks. 0 while unknown.
    clock: Clock = nested(Clock)
    screen: Screen = nested(Screen)
    window: Window = nested(Window)
    ahead: Ahead = nested(Ahead)
    blend: Blend = nested(Blend)
    history: Array = array("channels", "history", gaps=True)
    # The network's inputs and the baseline's forecasts, until all their outcomes are in.
    past_inputs: Array = array("horizon", "inputs", gaps=True)
    past_baselines: Array = array("horizon", "knots", gaps=True)
    net: Net = nested(Net)
