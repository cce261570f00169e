"""`streamrbf forecast`."""

from typing import Annotated, Any

import typer

from streamrbf.cli import arguments as shared
from streamrbf.cli.messages import say

DEFAULT_HORIZON = 24


@shared.with_spelling
def forecast(
    context: typer.Context,
    file: shared.File,
    target: shared.Target = None,
    time: shared.Time = None,
    inputs: shared.Inputs = None,
    known_ahead: Annotated[
        list[str] | None,
        shared.option("COLUMN", "An input that is filled in for the steps to come."),
    ] = None,
    key: shared.Key = None,
    horizon: shared.Horizon = None,
    period: shared.Period = None,
    level: shared.Level = 0.9,
    quantiles: Annotated[
        str | None, shared.option("SHARES", "Further columns, as in 0.1,0.9.")
    ] = None,
    above: Annotated[
        float | None, shared.option("LIMIT", "Give the chance of passing this.")
    ] = None,
    below: Annotated[float | None, shared.option("LIMIT", "Or of falling under this.")] = None,
    load: shared.Load = None,
    save: shared.Save = None,
    report: shared.Report = None,
    **spelling: Any,
) -> None:
    """Forecast a column of a file, 24 steps by default.

    The forecasts go to stdout as CSV. What was read, and a backtest, go to stderr.
    """
    inputs = shared.all_inputs(inputs, context.args)
    shared.check_target(target, load)
    shared.check_files(file, load, save, report)

    from streamrbf.cli import backtests, checkpoints, models
    from streamrbf.cli import forecasts as forecasting
    from streamrbf.cli.tables import print_csv

    with checkpoints.opened(load, save, "RBFForecaster", "Fleet") as saved:
        target = saved.target(target)
        options = saved.read_options(target=target, inputs=inputs, time=time, key=key, **spelling)
        limits = {side: at for side, at in (("above", above), ("below", below)) if at is not None}
        asked = forecasting.Question(horizon, level, forecasting.read_quantiles(quantiles), limits)
        log, ahead = forecasting.read(file, options, saved, known_ahead or [])
        say(log.summary)
        model = models.forecaster(saved, horizon or DEFAULT_HORIZON, period, key is not None, ahead)
        if log.times is None:
            models.check_untimed(model)
        forecasts, sensors = forecasting.run(model, log, asked)
        saved.save(model)
    if report:
        from streamrbf.cli.report.pages import report_forecasts

        report_forecasts(report, file.name, log.summary, sensors, level)
    print_csv(forecasts)
    say(backtests.summary([one.backtest.table for one in sensors if one.backtest], level))
    for alert in forecasting.alerts(forecasts, asked):
        say(alert)
