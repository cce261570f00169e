"""A plant's log in standard deviations, without its spikes."""

import numpy as np

from streamrbf.jit.vector import Array
from streamrbf.signals.doubt import REACH

SPIKES = 0.02  # The largest share of a column's values that may be spikes.


def standardized(
    table: Array, bad: Array | bool = False, spikes: float = SPIKES
) -> tuple[Array, Array, Array, Array]:
    """Return the scaled table, which of its values are held over bad ones and spikes, and the
    columns' means and scales."""
    table = np.where(bad, np.nan, table)
    table = np.where(np.isnan(table).all(axis=0), 0.0, table)
    ranks = np.rint(np.outer((spikes, 1.0 - spikes), (~np.isnan(table)).sum(axis=0) - 1))
    low, high = np.take_along_axis(np.sort(table, axis=0), ranks.astype(int), axis=0)
    held = bad | (np.maximum(low - table, table - high) > REACH * (high - low)) & (high > low)
    first = (~held).argmax(axis=0)
    rows = np.maximum.accumulate(np.where(held, first, np.arange(len(table))[:, None]))
    table = np.take_along_axis(table, rows, axis=0) - low
    span = np.nanmax(np.abs(table), axis=0)
    table /= np.where(span > 1e-290, span, np.inf)
    mean, scale = np.nanmean(table, axis=0), np.nanstd(table, axis=0)
    return (table - mean) / np.where(scale > 0.0, scale, 1.0), held, low + span * mean, span * scale
