"""The network's settings, checked."""

import dataclasses

from streamrbf.checks import check_real, check_whole
from streamrbf.jit.record import pad
from streamrbf.jit.vector import LANES
from streamrbf.network.growth import CANDIDATES
from streamrbf.network.issued import TICKETS
from streamrbf.network.state import STATUSES, Rules
from streamrbf.signals.calibration import BINS

# Each tuple is in the order of the codes in state.py.
CHOICES = {
    "solver": ("rls", "lms"),
    "basis": (
        "gaussian",
        "multiquadric",
        "inverse_multiquadric",
        "thin_plate",
        "reflected_sigmoid",
    ),
    "centers": ("kmeans", "gradient", "fixed"),
    "widths": ("gradient", "per_input", "neighbors", "isotropic", "fixed"),
    "trend": ("none", "constant", "linear"),
}
SWITCHES = ("growth", "tracking", "robust", "scale", "normalize")
MUTABLE = frozenset({"learning_rate", "forgetting"})  # These may change while learning.
DEFAULT_MEMORY = {"rls": 2000, "lms": 400}
LEARNED_WIDTH = {"rls": 1.25, "lms": 0.5}
SMALLEST_MEMORY = 16


@dataclasses.dataclass(eq=False, repr=False)
class Settings:
    """The constructor's arguments, for a network and for the supervised estimators.

    Parameters
    ----------
    max_units
        The most radial units. It uses only those that lower the error.
    solver
        "rls" for recursive least squares. "lms" is normalized least mean squares: less accurate,
        much faster, and linear in the number of units.
    basis
        "gaussian", "multiquadric", "inverse_multiquadric", "thin_plate" or "reflected_sigmoid".
    centers
        How centers move: "kmeans", "gradient" or "fixed".
    widths
        "gradient" learns a width for each unit and a relevance for each input. "per_input" adds a
        width for each unit and input. "neighbors" and "isotropic" follow the distances between
        centers, and "fixed" keeps `width`.
    width
        The starting width in standard deviations, or a factor on the two rules.
    growth
        Add units where the error is high, and prune useless ones. If False, the first distinct
        samples become the centers.
    learning_rate
        The step size that LMS settles at, up to 1.
    forgetting
        RLS multiplies the weight of the past by this at each sample.
    memory
        How many samples are kept to refit from. The default is 2,000, or 400 for LMS.
    tracking
        Blend in weights with short memories as far as they help, and follow abrupt changes.
    robust
        Doubt spikes, wild errors and stuck readings.
    trend
        What stands beside the units: "linear", "constant" or "none".
    scale
        Standardize the inputs. If False, distances and widths are in the inputs' own units.
    normalize
        Divide the activations by their sum.
    """

    max_units: int = 48
    solver: str = "rls"
    basis: str = "gaussian"
    centers: str = "kmeans"
    widths: str = "gradient"
    width: float | None = None
    growth: bool = True
    learning_rate: float = 0.1
    forgetting: float = 1.0
    memory: int | None = None
    tracking: bool = True
    robust: bool = True
    trend: str = "linear"
    scale: bool = True
    normalize: bool = False

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if getattr(self, name) not in choices:
                raise ValueError(f"{name} must be one of {choices}, not {getattr(self, name)!r}.")
        for name in SWITCHES:
            if getattr(self, name) not in (True, False):
                raise ValueError(f"{name} must be True or False, not {getattr(self, name)!r}.")
        check_whole("max_units", self.max_units, 0, 1_000_000)
        check_real("learning_rate", self.learning_rate, 1e-6, 1.0)
        check_real("forgetting", self.forgetting, 0.8, 1.0)
        if self.width is not None:
            check_real("width", self.width, 1e-6, 1e6)
        if self.memory is not None:
            check_whole("memory", self.memory, 0, 100_000_000)


NAMES = tuple(field.name for field in dataclasses.fields(Settings))


def resolved(settings: Settings) -> Settings:
    """Fill in the defaults that depend on other settings."""
    learned = settings.widths in ("gradient", "per_input")
    width = settings.width or (LEARNED_WIDTH[settings.solver] if learned else 1.0)
    memory = DEFAULT_MEMORY[settings.solver] if settings.memory is None else int(settings.memory)
    return dataclasses.replace(settings, width=width, memory=memory)


def write_rules(settings: Settings, rules: Rules) -> None:
    for name, value in vars(settings).items():
        setattr(rules, name, CHOICES[name].index(value) if name in CHOICES else value)


def axis_sizes(settings: Settings, inputs: int, outputs: int) -> dict[str, int]:
    """Return the length of every axis in state.py."""
    rows = settings.memory or 0
    rls = settings.solver == "rls"
    watching = settings.tracking and rows > 0
    slots = int(settings.max_units) + (CANDIDATES if rls else 0)
    live_terms = inputs + 1 + int(settings.max_units)
    return {
        "two": 2,
        "four": 4,
        "lanes": LANES,
        "statuses": len(STATUSES),
        "bins": BINS,
        "inputs": inputs,
        "outputs": outputs,
        "last_output": max(outputs - 1, 0),
        "rows": rows,
        "slots": slots,
        "max_units": int(settings.max_units),
        "watching": int(watching),
        "linear_terms": inputs + 1,
        "terms": inputs + 1 + pad(int(settings.max_units)),  # Units are read in whole blocks.
        "terms_and_block": inputs + 1 + pad(slots) + LANES,
        "shaped_inputs": inputs if settings.widths == "per_input" else 0,
        "rls_terms": live_terms + 3 if rls else 0,  # Rows are read four at a time.
        # A network without a memory is part of a model that does these things itself.
        "drafted_inputs": inputs if rows and rls else 0,
        "blended": LANES if rows else 0,
        "watched_outputs": outputs if rows else 0,
        "signed_outputs": 2 * outputs if rows else 0,
        "tickets": TICKETS if rows else 0,
        "ticket_rows": TICKETS * outputs if rows else 0,
        "cells": slots + 1 if rows else 0,
        "chained_rows": rows if settings.tracking and rls else 0,
        "fast_outputs": outputs if settings.tracking and rls else 0,
        "tracked_outputs": outputs if settings.tracking else 0,
        "kept_inputs": inputs if watching else 0,
        "kept_outputs": outputs if watching else 0,
        "kept_slots": slots if watching else 0,
    }
