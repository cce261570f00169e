"""Read a logger's or a spreadsheet's file into a table of readings in time order.

This package imports pandas, so a command imports it inside its own function.
"""

from streamrbf.cli.reading.columns import find_column
from streamrbf.cli.reading.log import Log
from streamrbf.cli.reading.options import InputError, ReadOptions

__all__ = ["InputError", "Log", "ReadOptions", "find_column"]
