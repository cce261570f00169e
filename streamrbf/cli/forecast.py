"""`streamrbf forecast`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import streamrbf
from streamrbf.cli import arguments as shared
from streamrbf.cli.messages import say

DEFAULT_HORIZON = 24


def forecast(
    context: typer.Context,
    file: shared.File,
    target: shared.Target,
    time: shared.Time = None,
    inputs: shared.Inputs = None,
    key: shared.Key = None,
    horizon: shared.Horizon = None,
    period: shared.Period = None,
    level: shared.Level = 0.9,
    load: Annotated[
        Path | None, typer.Option(metavar="MODEL", help="Go on from a saved model.")
    ] = None,
    save: Annotated[Path | None, typer.Option(metavar="MODEL", help="Save the model.")] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="OUT.html", help="Write a page of charts.")
    ] = None,
    missing: shared.Missing = None,
    day_first: shared.DayFirst = None,
    decimal: shared.Decimal = None,
    time_format: shared.TimeFormat = None,
    sheet: shared.Sheet = None,
    encoding: shared.Encoding = None,
) -> None:
    """Forecast a column of a file, 24 steps by default.

    The forecasts go to stdout as CSV. What was read, and a backtest, go to stderr.
    """
    inputs = shared.all_inputs(inputs, context.args)
    shared.check_output("--save", save, file)
    shared.check_output("--report", report, file, load, save)

    from streamrbf.cli import forecasts as forecasting
    from streamrbf.cli import models
    from streamrbf.cli.reading import ReadOptions, read_log
    from streamrbf.cli.tables import print_csv

    model = models.open_model(load, horizon or DEFAULT_HORIZON, period, keyed=key is not None)
    horizon, learned_inputs = horizon or models.pattern_of(model).horizon, models.input_names(model)
    inputs = inputs or list(map(str, learned_inputs))
    spelling = (missing or (), day_first, decimal, time_format, sheet, encoding)
    log = read_log(file, ReadOptions(target, inputs, time, key, *spelling))
    say(log.summary)
    models.check_inputs(learned_inputs, list(log.inputs))
    if log.times is None:
        models.check_untimed(model)

    run: Any = forecasting.forecast_sensor if key is None else forecasting.forecast_fleet
    forecasts, sensors = run(model, log, horizon, level)
    if save:
        streamrbf.save(model, save)
    if report:
        from streamrbf.cli.report.page import write_report

        write_report(report, file.name, log.summary, sensors, level)
    print_csv(forecasts)
    if tables := [one.backtest.table for one in sensors if one.backtest]:
        say("Backtest: mean absolute error, against repeating the last reading (persistence).")
        say("\n".join(forecasting.backtest_lines(forecasting.pooled(tables), level)))
    else:
        say("There are too few new rows for a backtest.")
