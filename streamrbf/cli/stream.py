"""`streamrbf stream`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from streamrbf.cli import arguments as shared


def _file(text: str) -> Any:
    return shared.option("FILE", text)


@shared.with_spelling
def stream(
    context: typer.Context,
    checkpoint: Annotated[
        Path, typer.Option(metavar="MODEL", help="Where the model is saved and resumed from.")
    ],
    target: Annotated[
        str | None, shared.option("COLUMN", "The field to predict, if nothing else says.")
    ] = None,
    time: shared.Time = None,
    inputs: shared.Inputs = None,
    key: shared.Key = None,
    horizon: shared.Horizon = None,
    period: shared.Period = None,
    level: shared.Level = 0.9,
    max_keys: Annotated[
        int, typer.Option(metavar="N", min=1, help="Further keys are skipped.")
    ] = 100_000,
    step: shared.Step = None,
    running: shared.Running = None,
    accept: shared.Accept = False,
    mqtt: Annotated[str | None, shared.option("URL", "A broker, as in mqtts://HOST:8883.")] = None,
    subscribe: Annotated[list[str] | None, shared.option("TOPIC", "Read this, not stdin.")] = None,
    publish: Annotated[str | None, shared.option("TOPIC", "Answer here, not on stdout.")] = None,
    mqtt_trust: Annotated[Path | None, _file("The CA of the broker's certificate.")] = None,
    mqtt_cert: Annotated[Path | None, _file("Our certificate for the broker.")] = None,
    mqtt_key: Annotated[Path | None, _file("Its private key.")] = None,
    opcua: Annotated[
        str | None, shared.option("URL", "A server, as in opc.tcp://HOST:4840.")
    ] = None,
    node: Annotated[
        list[str] | None, shared.option("[TAG=]ID", "Read this. {tag} in an id is each tag.")
    ] = None,
    write: Annotated[str | None, shared.option("ID", "Write the answers to this node too.")] = None,
    opcua_trust: Annotated[Path | None, _file("The server's certificate.")] = None,
    opcua_cert: Annotated[Path | None, _file("Our certificate for the server.")] = None,
    opcua_key: Annotated[Path | None, _file("Its private key.")] = None,
    save_every: Annotated[
        float, typer.Option(metavar="SECONDS", min=0, help="The longest wait before saving.")
    ] = 30,
    **spelling: Any,
) -> None:
    """Run the checkpoint's model on live readings, or else a new forecaster.

    It reads JSON lines, CSV or bare numbers, and writes JSON lines. It saves the model as it goes,
    at the end of the input, and on Ctrl-C or SIGTERM. Passwords come from the environment, as
    STREAMRBF_MQTT_USERNAME and STREAMRBF_MQTT_PASSWORD, and likewise with OPCUA.
    """
    given = locals() | {"inputs": shared.all_inputs(inputs, context.args)}
    shared.check_output("--checkpoint", checkpoint)
    for address, uses in (("mqtt", ("subscribe", "publish")), ("opcua", ("node", "write"))):
        if bool(given[address]) != any(given[use] for use in uses):
            raise typer.BadParameter(f"--{address} goes with --{uses[0]} or --{uses[1]}.")
    if subscribe and node:
        raise typer.BadParameter("read either --subscribe or --node.")
    if write and key:
        raise typer.BadParameter("--write has one node, and --key many answers.")

    from streamrbf.cli.live.connecting import run

    run(given)
