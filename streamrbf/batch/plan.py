"""How a fit is to be done, checked before it starts."""

from dataclasses import dataclass

from streamrbf.checks import check_real, check_whole
from streamrbf.jit.record import pad
from streamrbf.jit.vector import Array
from streamrbf.network.model import Network
from streamrbf.network.settings import Settings
from streamrbf.network.state import LARGEST

CHOICES = {
    "centers": ("ols", "kmeans", "random", "even", "samples"),
    "widths": (None, "isotropic", "neighbors", "fixed"),
    "weights": ("ridge", "pinv", "targets"),
}
RULES = ("isotropic", "neighbors")
MOST_BYTES = 2**32
COPIES = 4  # Of the samples, at the peak.
SQUARES = 16  # Matrices of terms by terms, at the peak.


@dataclass(frozen=True)
class Plan:
    """See `fit` for their meaning. Given centers are raw, with the network's order of inputs."""

    centers: str | Array
    widths: str | None
    width: float | None
    weights: str
    ridge: float | None
    goal: float
    epochs: int
    momentum: float
    seed: int
    progress: bool

    def check(self, settings: Settings) -> None:
        for name, choices in CHOICES.items():
            value = getattr(self, name)
            if not (name == "centers" and isinstance(value, Array)) and value not in choices:
                raise ValueError(f"fit's {name} must be one of {choices}, not {value!r}.")
        check_real("goal", self.goal, 0.0, LARGEST)
        check_whole("epochs", self.epochs, 0, 10_000_000)
        check_real("momentum", self.momentum, 0.0, 0.999)
        check_whole("seed", self.seed, 0, 2**64)
        if self.ridge is not None:
            check_real("ridge", self.ridge, 0.0, 1e100)
            if self.weights != "ridge":
                raise ValueError(f'ridge needs weights="ridge", not {self.weights!r}.')
        if self.goal and not (self.epochs or self.places_by("ols")):
            raise ValueError('goal needs centers="ols" or some epochs, which are what it stops.')
        if self.weights == "targets" and not settings.normalize:
            raise ValueError('weights="targets" needs a model with normalize=True.')
        if settings.widths in RULES and self.widths not in (None, settings.widths):
            raise ValueError(
                f"The model's widths={settings.widths!r} would soon overwrite fit's "
                f'widths={self.widths!r}. Make the model with widths="fixed".'
            )
        if isinstance(self.centers, Array) and not (abs(self.centers) <= LARGEST).all():
            raise ValueError("The table of centers needs a finite value for every feature of X.")

    def places_by(self, method: str) -> bool:
        return isinstance(self.centers, str) and self.centers == method

    @property
    def by_evidence(self) -> bool:
        return self.weights == "ridge" and self.ridge is None


def check_room(network: Network, n_rows: int, n_units: int = 0) -> None:
    """Refuse a fit that needs too much memory. `n_units` counts if their weights are solved for."""
    row = pad(network.n_inputs) + pad(network.n_outputs) + 2
    needed = 8 * (COPIES * n_rows * row + SQUARES * (row + n_units) ** 2)
    if needed > MOST_BYTES:
        units = f" with {n_units:,} units" if n_units else ""
        raise ValueError(
            f"A fit to {n_rows:,} rows of {network.n_inputs:,} inputs{units} needs about "
            f"{needed / 2**30:,.1f} GB, and the limit is {MOST_BYTES / 2**30:g} GB. Lower "
            "max_units, or fit the first rows and pass the rest to learn_many."
        )
