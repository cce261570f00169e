"""`streamrbf soft-sensor`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from streamrbf.cli import arguments as shared
from streamrbf.cli.messages import say


@shared.with_spelling
def soft_sensor(
    context: typer.Context,
    file: shared.File,
    target: shared.Target = None,
    lab: Annotated[
        Path | None, shared.option("FILE", "The lab results, if they are apart.")
    ] = None,
    time: shared.Time = None,
    inputs: shared.Inputs = None,
    key: shared.Tags = None,
    step: shared.Step = None,
    running: shared.Running = None,
    delay: Annotated[
        str | None, shared.option("LENGTH", "How late the results come, in rows or as in 2h.")
    ] = None,
    lags: Annotated[
        str | None, shared.option("LAGS", "As in 4 or 10-20. Found if not given.")
    ] = None,
    level: shared.Level = 0.9,
    load: shared.Load = None,
    save: shared.Save = None,
    report: shared.Report = None,
    **spelling: Any,
) -> None:
    """Estimate a lab value on every row of a plant's export.

    A row's estimate uses only the results that had come by then. The inputs are by default all
    tags but other lab values.
    """
    inputs = shared.all_inputs(inputs, context.args)
    shared.check_target(target, load)
    shared.check_files(file, load, save, report, lab)

    from dataclasses import replace

    from streamrbf.cli import checkpoints
    from streamrbf.cli.plant import estimating, laboratory
    from streamrbf.cli.plant.historian import read_export
    from streamrbf.cli.tables import print_csv

    with checkpoints.opened(load, save, "SoftSensor") as saved:
        saved.setting("running", running)
        target = saved.target(target)
        options = saved.read_options(target=target, inputs=inputs, time=time, key=key, **spelling)
        export = read_export(file, replace(options, target="") if lab else options, saved, step)
        say(export.summary)
        if lab:
            results = laboratory.from_file(lab, options, saved, export.times)
        else:
            results = laboratory.from_export(export, saved)
        delay = saved.setting("delay", delay)
        sensor, table = estimating.estimate(
            saved, export, results, bool(inputs), lags, delay, level
        )
        saved.save(sensor)
    score = estimating.score(table, level)
    if report:
        from streamrbf.cli.report.plant import report_estimates

        summary = f"{file.name}: {export.summary}"
        report_estimates(report, summary, saved.notes["target"], sensor, table, score)
    table = table.drop(columns="held")
    if export.times is None:
        table = table.set_axis(range(1, len(table) + 1))
    print_csv(table.rename_axis("row" if export.times is None else "time").reset_index())
    say(" ".join(score).strip())
