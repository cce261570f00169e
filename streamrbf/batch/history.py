"""The rows of history that a fit learns from, and those that the network goes on remembering."""

from typing import NamedTuple

import numpy as np

from streamrbf.batch.kernels import scale_rows, take_scales
from streamrbf.jit.record import pad
from streamrbf.jit.vector import Array
from streamrbf.network.model import Network
from streamrbf.network.state import LARGEST, Samples
from streamrbf.signals.doubt import FEWEST_TO_DOUBT, LASTING, REACH, UNLIKELY

TRIMMED = 0.02  # Of each end of a column, to find its usual range.
RESERVED_SHARE = 0.25  # Of a set of rows, split evenly among the classes or targets.


class History(NamedTuple):
    """Raw rows, oldest first, with NaN for what is unknown."""

    inputs: Array
    targets: Array
    weight: Array
    age: Array  # How many rows came later.
    members: Array  # Which outputs a row is an example of.


def usable_history(network: Network, inputs: Array, targets: Array, weight: Array) -> History:
    """Keep the rows that have a target and a weight, and are neither forgotten nor spikes."""
    inputs, targets = (np.where(abs(v) <= LARGEST, v, np.nan) for v in (inputs, targets))
    one_hot = network.net.rules.classes
    members = targets == 1.0 if one_hot else ~np.isnan(targets)
    keep = members.any(axis=1) & (weight > 0)
    if not keep.any():
        raise ValueError("There is nothing to fit: no row has both a target and a weight above 0.")
    age = keep.sum() - keep.cumsum()
    keep &= network.settings.forgetting**age > UNLIKELY
    if network.settings.robust and one_hot:
        for of_class in members.T & keep:  # A far reading may be usual for its class.
            keep[of_class] = ~_has_spike(inputs[of_class])
    elif network.settings.robust:
        # A far input is confirmed by a far target, and the other way round.
        keep[keep] = _has_spike(inputs[keep]) == _has_spike(targets[keep])
    return History(inputs[keep], targets[keep], weight[keep], age[keep], members[keep])


def _has_spike(table: Array) -> Array:
    """Mark the rows with a value far outside its column's usual range, unless that lasts."""
    from scipy.ndimage import binary_opening

    spiked = np.zeros(len(table), dtype=bool)
    for column in table.T:
        rows = np.flatnonzero(~np.isnan(column))
        if len(rows) >= FEWEST_TO_DOUBT:
            values, depth = column[rows], 1 + int(TRIMMED * len(rows))
            low, high = np.partition(values, [depth, -1 - depth])[[depth, -1 - depth]]
            far = (np.maximum(low - values, values - high) > REACH * (high - low)) & (low < high)
            spiked[rows] |= far & ~binary_opening(far, np.ones(LASTING))
    return spiked


def padded(table: Array) -> Array:
    wider = np.zeros((len(table), pad(table.shape[1])))
    wider[:, : table.shape[1]] = table
    return wider


def scaled_samples(network: Network, history: History, trust: Array) -> Samples:
    """Set the network's scales, and return the scaled samples.

    Unknown inputs are guessed from the known ones, in `history` too.
    """
    net, d, inputs = network.net, network.n_inputs, history.inputs
    weight = trust * history.weight * network.settings.forgetting**history.age
    samples = Samples(padded(inputs), padded(history.targets), weight, trust, 1.0 * history.age)
    take_scales(net, samples)
    unknown, scaling = np.isnan(inputs), net.model.inputs
    net.dense[:d] = (~unknown & (inputs != 1.0)).any(axis=0)
    if (rows := unknown.any(axis=1)).any():
        guessed = padded(inputs[rows])
        scale_rows(net, guessed)
        samples.inputs[rows] = guessed
        raw = scaling.mean[:d] + guessed[:, :d] * scaling.scale[:d]
        inputs[rows] = np.where(unknown[rows] & (scaling.scale[:d] > 0), raw, inputs[rows])
    return samples


def latest_members(members: Array, size: int) -> Array:
    """Mark each output's latest examples, within their share of a set of `size` rows."""
    quota = int(RESERVED_SHARE * size / members.shape[1])
    later = members[::-1].cumsum(axis=0, dtype=np.int32)[::-1]
    return (members & (later <= quota)).any(axis=1)


def representative_rows(
    history: History, size: int, latest: int, random: np.random.Generator
) -> Array:
    """Return up to `size` rows in order: the `latest`, some for every output, and a random draw."""
    n = len(history.weight)
    certain = latest_members(history.members, size) | (np.arange(n) >= n - latest)
    return np.sort(np.argsort(random.random(n) - certain)[:size])


def fill_memory(
    network: Network, history: History, trust: Array, random: np.random.Generator
) -> None:
    """Refits see only the memory, so it stands for all of history as well as for the present."""
    net, size = network.net, network.net.rules.memory
    rows = representative_rows(history, size, size // 4, random)
    memory, n = net.memory, len(rows)
    memory.filled = memory.cursor = n
    memory.inputs[:n, : network.n_inputs] = history.inputs[rows]
    memory.targets[:, :n] = history.targets[rows].T
    memory.weight[:n], memory.born[:n] = history.weight[rows], net.seen - history.age[rows]
    memory.trust[:n] = trust[rows]
