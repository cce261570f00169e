"""`streamrbf stream`."""

from pathlib import Path
from typing import Annotated

import typer

from streamrbf.cli import arguments as shared


def stream(
    context: typer.Context,
    checkpoint: Annotated[
        Path, typer.Option(metavar="MODEL", help="Where the model is saved and resumed from.")
    ],
    target: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN", help="The field to forecast, if not 'value' or the only one."
        ),
    ] = None,
    time: shared.Time = None,
    inputs: shared.Inputs = None,
    key: shared.Key = None,
    horizon: shared.Horizon = None,
    period: shared.Period = None,
    level: shared.Level = 0.9,
    save_every: Annotated[
        float, typer.Option(metavar="SECONDS", min=0, help="The longest wait before saving.")
    ] = 30,
    missing: shared.Missing = None,
    day_first: shared.DayFirst = None,
    decimal: shared.Decimal = None,
    time_format: shared.TimeFormat = None,
    encoding: shared.Encoding = None,
) -> None:
    """Answer each line of stdin with a forecast, 1 step by default.

    It reads JSON lines, CSV or bare numbers, and writes JSON lines. It saves the model as it goes,
    at the end of the input, and on Ctrl-C or SIGTERM.
    """
    inputs = shared.all_inputs(inputs, context.args)
    shared.check_output("--checkpoint", checkpoint)

    from streamrbf.cli import models
    from streamrbf.cli.live.answers import Answerer
    from streamrbf.cli.live.lines import LineReader
    from streamrbf.cli.live.service import serve
    from streamrbf.cli.reading import ReadOptions

    saved = checkpoint if checkpoint.exists() else None
    model = models.open_model(saved, horizon or 1, period, keyed=key is not None)
    learned_inputs = models.input_names(model)
    inputs = inputs or list(map(str, learned_inputs))
    spelling = (missing or (), day_first, decimal, time_format, None, encoding)
    options = ReadOptions(target or "", inputs, time, key, *spelling)
    answerer = Answerer(model, horizon or models.pattern_of(model).horizon, level)
    reader = LineReader(options, learned_inputs, models.last_time(model))
    serve(reader, answerer, checkpoint, save_every, encoding or "utf-8-sig")
