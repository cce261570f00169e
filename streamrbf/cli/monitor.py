"""`streamrbf monitor`."""

from typing import Annotated, Any

import typer

from streamrbf.cli import arguments as shared
from streamrbf.cli.messages import count, say


@shared.with_spelling
def monitor(
    context: typer.Context,
    file: shared.File,
    time: shared.Time = None,
    inputs: Annotated[
        list[str] | None, shared.option("TAG...", "The tags to watch. By default all.")
    ] = None,
    key: shared.Tags = None,
    step: shared.Step = None,
    running: shared.Running = None,
    false_alarms: Annotated[
        float | None, shared.option("SHARE", "Of healthy rows. By default 0.001.")
    ] = None,
    healthy_until: Annotated[
        str | None,
        shared.option("TIME", "Learn the rows up to here as healthy, with all their modes."),
    ] = None,
    accept: shared.Accept = False,
    load: shared.Load = None,
    save: shared.Save = None,
    report: shared.Report = None,
    **spelling: Any,
) -> None:
    """List the alarms in a plant's export, with their times and the tags to blame.

    The first 500 rows or so are taken as healthy.
    """
    inputs = shared.all_inputs(inputs, context.args)
    shared.check_files(file, load, save, report)

    from streamrbf.cli import checkpoints
    from streamrbf.cli.plant import watching
    from streamrbf.cli.plant.historian import read_export
    from streamrbf.cli.tables import print_csv

    with checkpoints.opened(load, save, "Monitor") as saved:
        saved.setting("running", running)
        options = saved.read_options(inputs=inputs, time=time, key=key, **spelling)
        export = read_export(file, options, saved, step)
        say(export.summary)
        model, table = watching.watch(saved, export, false_alarms, healthy_until, accept)
        saved.save(model)
    alarms = watching.alarms(table)
    watched = (~table["status"].isin(["starting", "stopped"])).sum()
    verdict = f"Watched {count(watched, 'row')}, and found {count(len(alarms), 'alarm')}."
    if model.status == "starting":
        verdict += " The monitor is still learning what is healthy. Give it more rows."
    elif model.alarm:
        verdict += " The last is still up. If that is a new mode of operation, see --healthy-until."
    if report:
        from streamrbf.cli.report.plant import report_alarms

        report_alarms(report, f"{file.name}: {export.summary}", verdict, table, alarms, export.rows)
    print_csv(alarms)
    say(verdict)
