"""The `streamrbf` command. Each subcommand imports its libraries itself, so that help is quick."""

import io
import logging
import sys

import typer

from streamrbf.cli.forecast import forecast
from streamrbf.cli.inspect import inspect
from streamrbf.cli.messages import say
from streamrbf.cli.monitor import monitor
from streamrbf.cli.soft_sensor import soft_sensor
from streamrbf.cli.stream import stream

app = typer.Typer(
    help="Forecasts, soft sensors and alarms, from logger files and live streams.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (forecast, soft_sensor, monitor, stream):  # Spare words are further --inputs.
    app.command(no_args_is_help=True, context_settings={"allow_extra_args": True})(command)
app.command(no_args_is_help=True)(inspect)


class _CompileNotice(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        self.setLevel(logging.CRITICAL)  # Once is enough.
        say(
            "Compiling the model for this machine, which can take half a minute. Later runs "
            "reuse it."
        )


def main(arguments: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    compiling = logging.getLogger("streamrbf.compiling")
    compiling.setLevel(logging.INFO)
    compiling.handlers = [_CompileNotice()]
    try:
        app(arguments, prog_name="streamrbf")
    except OSError as error:
        say(f"Error: {error.filename}: {error.strerror}." if error.filename else f"Error: {error}")
        sys.exit(1)
    except (ValueError, MemoryError) as error:  # The library words these for users too.
        say(f"Error: {str(error) or 'There is not enough memory.'}")
        sys.exit(1)
