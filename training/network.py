"""The starting network in PyTorch: the twin of `streamrbf.forecasting.gate`."""

import numpy as np
import torch
from torch import nn

from streamrbf.forecasting import experts as e
from streamrbf.forecasting.context import READY
from streamrbf.forecasting.gate import (
    BY_MISSES,
    CHOICES,
    N_OUTPUTS,
    N_TRUSTS,
    N_WEIGHTS,
    TRUSTS,
    WIDTHS,
)
from streamrbf.forecasting.state import REMAINDER, WEEKLY

LEVELS = torch.tensor([0.1, 0.5, 0.9])[:, None, None]


def recipes():
    """Write `experts.candidates` as sums of experts."""
    table, lanes = np.zeros((e.N_CANDIDATES, e.N_EXPERTS, 8), "f4"), np.arange(8)
    table[1, e.MEANS, 2] = table[2, e.MEDIANS, 3] = table[3, e.MEDIANS, 5] = 1
    table[4, [e.LINES, e.SLOPES], 2] = table[5, [e.LINES, e.SLOPES], 6] = 1
    table[6:8, e.NEAREST], table[7, e.OFFSETS] = 1, -1
    for first, rows in (
        (8, [e.SHAPES, e.NEAR_ANOMALY, e.DRIFTS]),
        (16, [e.SHAPES, e.CYCLE_ANOMALY]),
    ):
        for row in rows:
            table[first + lanes, row, lanes] = 1
        table[first + REMAINDER, e.SHAPES, WEEKLY] = 1
    return table.reshape(e.N_CANDIDATES, -1).T


def families():
    """Each profile's experts are trusted together, and so are the other kinds."""
    table = np.tile(np.arange(8), (e.N_EXPERTS, 1))
    table[e.MEANS], table[e.MEDIANS] = 8, 9
    table[[e.LINES, e.SLOPES]], table[[e.OFFSETS, e.NEAREST]] = 10, 11
    return table.ravel()


def changes(batch):
    """Return what each expert says at each step."""
    return (batch["experts"][:, None] * batch["ahead"][:, :, e.COURSES]).flatten(2)


class Gate(nn.Module):
    """Inputs are standardized and outputs whitened, by maps that `export` folds into the layers."""

    def __init__(self, sample, size, units):
        super().__init__()
        series = sample["series"].flatten(1).float()
        own = sample["own"].flatten(2).flatten(0, 1).float()
        self.means = (series.mean(0), own.mean(0))
        self.deviations = (series.std(0) + 0.02, own.std(0) + 0.02)
        said = (changes(sample) * sample["weight"][..., None]).flatten(0, 1)
        said = said / (1 + said.norm(dim=1, keepdim=True) / 30)
        covariance = (said.T @ said / len(said)).double()
        deviation = covariance.diag().sqrt() + 1e-3
        values, vectors = torch.linalg.eigh(covariance / deviation / deviation[:, None])
        whitening = 0.1 * (vectors * (values + 0.03) ** -0.5) @ vectors.T / deviation
        self.whitening = whitening.float()
        self.gains = torch.cat(
            [torch.full((WIDTHS - CHOICES,), 2.0), torch.full((N_OUTPUTS - WIDTHS,), 1.5)]
        )
        self.starts = torch.cat(
            [torch.zeros(WIDTHS - CHOICES), torch.full((N_OUTPUTS - WIDTHS,), -2.3)]
        )
        self.recipes, self.families = torch.tensor(recipes()), torch.tensor(families())
        self.trusts = nn.functional.one_hot(self.families, N_TRUSTS).T.float()
        self.shared = nn.Linear(series.shape[1], size)
        self.own = nn.Linear(own.shape[1], size, bias=False)
        self.centers = nn.Parameter(0.7 * torch.randn(units, size))
        self.log_sharpness = nn.Parameter(torch.full((units,), -2.5))
        self.outputs = nn.Parameter(torch.zeros(size + 1 + units, N_OUTPUTS))

    def _output_layer(self):
        size = self.centers.shape[1]
        scales = torch.cat(
            [torch.full((size,), 0.2), torch.ones(1), torch.full((len(self.centers),), 4.0)]
        )
        layer = self.outputs * scales[:, None]
        layer = torch.cat(
            [layer[:, :N_WEIGHTS] @ self.whitening, layer[:, N_WEIGHTS:] * self.gains], 1
        )
        starts = torch.zeros_like(layer)
        starts[size, N_WEIGHTS:] = self.starts
        return layer + starts

    def forward(self, batch):
        """Return the experts' weights, and the widths' below and above, at each knot."""
        series, own = batch["series"].flatten(1).float(), batch["own"].flatten(2).float()
        x = (series - self.means[0]) / self.deviations[0]
        x = x + 0.05 * torch.randn_like(x) if self.training else x
        z = self.shared(x)[:, None] + self.own((own - self.means[1]) / self.deviations[1])
        distance = (z * z).sum(-1, keepdim=True) - 2 * z @ self.centers.T + (self.centers**2).sum(1)
        units = (
            torch.softmax(-distance * self.log_sharpness.exp(), -1)
            * batch["has units"][:, None, None]
        )
        out = torch.cat([z, torch.ones_like(z[..., :1]), units], -1) @ self._output_layer()
        weights, choices, trusts, widths = out.tensor_split([CHOICES, TRUSTS, WIDTHS], -1)
        unready = nn.functional.pad((batch["series"][:, READY] < 0).float().repeat(1, 2), (8, 0))
        misses = own[..., : e.N_CANDIDATES] + own[..., e.N_CANDIDATES : 2 * e.N_CANDIDATES]
        choices = torch.softmax(choices - BY_MISSES * misses - 30 * unready[:, None], -1)
        weights = weights * (2 * torch.sigmoid(trusts) @ self.trusts) + choices @ self.recipes.T
        return weights, widths.clamp(-12, 4).exp().unflatten(-1, (2, -1))

    @torch.no_grad()
    def export(self):
        """Return the arrays of `gate.Prior`."""
        shared, own = self.shared.weight / self.deviations[0], self.own.weight / self.deviations[1]
        layer, size = self._output_layer(), self.centers.shape[1]
        arrays = {
            "shared": shared,
            "own": own,
            "offsets": self.shared.bias - shared @ self.means[0] - own @ self.means[1],
            "centers": self.centers,
            "sharpness": self.log_sharpness.exp(),
            "outputs": torch.cat(
                [layer[: size + 1], torch.zeros(7, N_OUTPUTS), layer[size + 1 :]]
            ).T,
            "recipes": self.recipes,
            "families": self.families.float(),
        }
        return {name: values.detach().contiguous().numpy() for name, values in arrays.items()}


def quantiles(batch, weights, widths):
    """Return the forecasts of the change at `LEVELS`."""
    middle, sizes = (weights * changes(batch)).sum(-1), batch["ahead"][:, :, e.SPREADS :].flatten(2)
    change = middle.detach()
    by_forecast = [
        0.3 * (sizes[..., 0] + change).relu(),
        0.3 * (sizes[..., 1] - change).relu(),
        change.abs(),
    ]
    sizes = torch.cat([torch.stack(by_forecast, -1), sizes[..., 3:], batch["least"]], -1)
    below, above = (widths * sizes[:, :, None]).sum(-1).unbind(-1)
    return torch.stack([middle - below, middle, middle + above])


def losses(batch, gate):
    """Return the pinball loss of each level and example."""
    error = batch["outcome"] - quantiles(batch, *gate(batch))
    return 2 * batch["weight"] * torch.maximum(LEVELS * error, (LEVELS - 1) * error)
