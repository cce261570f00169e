"""`streamrbf soft-sensor`."""

from typing import Annotated

import typer

from streamrbf.cli import arguments as shared
from streamrbf.cli.messages import say


def soft_sensor(
    context: typer.Context,
    file: shared.File,
    target: shared.Target,
    time: shared.Time = None,
    inputs: shared.Inputs = None,
    delay: Annotated[
        str, typer.Option(metavar="LENGTH", help="How late the results come, in rows or as in 2h.")
    ] = "0",
    level: shared.Level = 0.9,
    missing: shared.Missing = None,
    day_first: shared.DayFirst = None,
    decimal: shared.Decimal = None,
    time_format: shared.TimeFormat = None,
    sheet: shared.Sheet = None,
    encoding: shared.Encoding = None,
) -> None:
    """Estimate a sparse lab column on every row of a file.

    Each result stands on the row where its sample was drawn. A row's estimate uses only the results
    that had come by then. The inputs are by default all other well-filled columns of numbers.
    """
    inputs = shared.all_inputs(inputs, context.args)

    from streamrbf.cli import estimates
    from streamrbf.cli.reading import ReadOptions, read_log
    from streamrbf.cli.tables import print_csv

    spelling = (missing or (), day_first, decimal, time_format, sheet, encoding)
    log = read_log(file, ReadOptions(target, inputs, time, None, *spelling))
    say(log.summary)
    readings = log.inputs if inputs else estimates.without_lab_columns(log)
    if readings.empty:
        raise ValueError("No other column has readings to estimate from. Name some with --inputs.")
    say(f"Inputs: {', '.join(map(repr, readings))}.")
    due = estimates.arrival_rows(log, delay)
    table = estimates.estimate(log, readings, due, level)
    print_csv(table)
    say(estimates.score(table, due))
