"""Many forecasters in one call, each known by the address of its block.

This lives beside the forecaster's kernels because the compile cache is keyed on the folder.
"""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic, overload

from streamrbf.core.compiler import entry, threaded_entry
from streamrbf.core.forecasting.outlook import forecast, half_widths
from streamrbf.core.forecasting.state import Forecaster
from streamrbf.core.forecasting.step import learn
from streamrbf.core.lowering import RecordType
from streamrbf.core.vector import Array

FACTS = GRID, STEP, LAST, SURPRISE = range(4)


def member_at(address: int) -> Forecaster:
    """Open the forecaster whose block starts at an address. The block must stay alive."""
    length = ctypes.c_int64.from_address(int(address)).value
    return Forecaster(np.asarray((ctypes.c_double * length).from_address(int(address))))


@intrinsic
def _open(typing: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(signature.return_type))

    return RecordType(Forecaster)(types.int64), emit


overload(member_at)(lambda address: lambda address: _open(address))


@threaded_entry
def learn_members(addresses: Array, rows: Array, readings: Array) -> None:
    """Teach each member its row of time, value and inputs."""
    for i in range(len(addresses)):
        state, row = member_at(addresses[i]), rows[i]
        for column in range(2, readings.shape[1]):
            state.inputs[column - 2] = readings[row, column]
        learn(state, readings[row, 1], readings[row, 0])


@threaded_entry
def forecast_members(addresses: Array, futures: Array, out: Array) -> None:
    """Fill a row of `out` for each member. `futures` has one table for all, or one each."""
    for i in range(len(addresses)):
        forecast(member_at(addresses[i]), futures[min(i, len(futures) - 1)], out[i])


@threaded_entry
def bound_members(addresses: Array, level: float, out: Array) -> None:
    for i in range(len(addresses)):
        half_widths(member_at(addresses[i]), level, out[i])


@entry
def describe_members(addresses: Array, out: Array) -> None:
    """Fill a column of FACTS for each member, with NaN for a time or step that is unknown."""
    for i in range(len(addresses)):
        state = member_at(addresses[i])
        clock = state.clock
        out[GRID, i], out[STEP, i] = clock.grid, clock.step if clock.step else np.nan
        out[LAST, i] = clock.last if clock.stamps else np.nan
        out[SURPRISE, i] = state.surprise
