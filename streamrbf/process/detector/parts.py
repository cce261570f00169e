"""Setting up operating regions, and taking a score apart."""

import numpy as np

from streamrbf.jit.vector import Array
from streamrbf.network.settings import Settings
from streamrbf.network.state import Net
from streamrbf.process.detector import regions
from streamrbf.process.detector.regions import Regions


def region_settings(
    max_units: int, memory: int, width: float = 0.5, robust: bool = True
) -> Settings:
    return Settings(
        max_units=max_units,
        solver="lms",
        widths="fixed",
        width=width,
        memory=memory,
        tracking=False,
        robust=robust,
    )


def new_regions(max_units: int, memory: int, most_inputs: int) -> Regions:
    record = Regions.allocate({"slots": int(max_units), "most_inputs": most_inputs})
    record.fading = 1.0 - 1.0 / memory
    return record


def blame(record: Regions, net: Net) -> Array:
    """Return each input's part in the score of the sample that the network holds."""
    d, now, layer = net.n_inputs, net.now, net.model.layer
    if not regions.score(record, net):
        return np.zeros(d)
    broad = layer.relevance[:d] * (now.z[:d] - layer.centers[:d, record.nearest]) ** 2
    broad /= net.rules.width**2
    gaps = layer.relevance[:d] * record.gaps[:d] / (record.gap + 1e-12)
    broad += gaps * regions.gap_term(record, net)
    # An input's Mahalanobis part is what mending it alone would take off the distance.
    joint = now.whitened[:d] ** 2 / net.diagonal[:d] / (now.mahalanobis + 1e-12)
    seen = net.model.inputs.low <= net.model.inputs.high
    own = [
        regions.absence(record, net, i)
        + regions.AWAKENED * (seen[i] and regions.is_awakened(net, i))
        for i in range(d)
    ]
    return broad + joint * regions.joint_term(net) + own
