"""The network's settings, checked."""

from __future__ import annotations

import numbers
from dataclasses import dataclass
from typing import Any

from streamrbf.core.calibration import BINS
from streamrbf.core.growth import CANDIDATES
from streamrbf.core.record import pad
from streamrbf.core.state import Rules
from streamrbf.core.tracker import MOMENTS
from streamrbf.core.vector import LANES
from streamrbf.values import is_whole

# Each tuple is in the order of the codes in core/state.py.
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


def check_whole(name: str, value: Any, lowest: int, highest: int) -> None:
    if not (is_whole(value) and lowest <= value <= highest):
        raise ValueError(
            f"{name} must be a whole number from {lowest} to {highest:,}, not {value!r}."
        )


def check_real(name: str, value: Any, lowest: float, highest: float) -> None:
    real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (real and lowest <= value <= highest):
        raise ValueError(f"{name} must be a number from {lowest:g} to {highest:g}, not {value!r}.")


@dataclass(frozen=True)
class Settings:
    """See `RBFRegressor` for their meaning. With `memory=0` the owner calls `refit` itself."""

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

    @property
    def rows(self) -> int:
        return DEFAULT_MEMORY[self.solver] if self.memory is None else int(self.memory)

    def write(self, rules: Rules) -> None:
        for name, choices in CHOICES.items():
            setattr(rules, name, choices.index(getattr(self, name)))
        for name in (*SWITCHES, "max_units", "forgetting", "learning_rate"):
            setattr(rules, name, getattr(self, name))
        learned = self.widths in ("gradient", "per_input")
        rules.width = self.width or (LEARNED_WIDTH[self.solver] if learned else 1.0)
        rules.memory = self.rows

    def sizes(self, inputs: int, outputs: int) -> dict[str, int]:
        """Return the length of every axis in core/state.py."""
        rls = self.solver == "rls"
        watching = self.tracking and self.rows > 0
        slots = int(self.max_units) + (CANDIDATES if rls else 0)
        live_terms = inputs + 1 + int(self.max_units)
        return {
            "three": 3,
            "bins": BINS,
            "moments": MOMENTS,
            "inputs": inputs,
            "outputs": outputs,
            "rows": self.rows,
            "slots": slots,
            "max_units": int(self.max_units),
            "watching": int(watching),
            "linear_terms": inputs + 1,
            "terms": inputs + 1 + pad(int(self.max_units)),  # Units are read in whole blocks.
            "terms_and_block": inputs + 1 + pad(slots) + LANES,
            "shaped_inputs": inputs if self.widths == "per_input" else 0,
            "rls_terms": live_terms if rls else 0,
            "calibrated_outputs": outputs,
            "tracked_outputs": outputs if self.tracking else 0,
            "kept_inputs": inputs if watching else 0,
            "kept_outputs": outputs if watching else 0,
            "kept_slots": slots if watching else 0,
        }
