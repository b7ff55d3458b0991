"""`lpha run`: the live service."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lpha_adapters.cli import options
from lpha_adapters.cli.terminal import say_json
from lpha_stream.errors import InputError

if TYPE_CHECKING:
    from lpha_adapters.mqtt.service import Service

Broker = Annotated[
    str | None,
    typer.Option(metavar="URL", help="mqtt://HOST:PORT, or mqtts:// for TLS. By default, this machine."),
]


def run(
    model_file: Annotated[
        Path | None, typer.Argument(metavar="MODEL", help="A model file, unless the config names one.")
    ] = None,
    broker: Broker = None,
    assets: Annotated[
        list[str] | None, typer.Option("--asset", metavar="NAME", help="Serve only this asset. Repeatable.")
    ] = None,
    no_refit: options.NoRefit = False,
    lag: options.Lag = None,
    maps: options.Maps = None,
    time: options.Time = None,
    config: options.Config = None,
    service_id: Annotated[
        str | None, typer.Option("--id", metavar="ID", help="Names the service and its session.")
    ] = None,
    estimate_rate: Annotated[
        float | None, typer.Option(metavar="HZ", help="Publish at most so many estimates a second.")
    ] = None,
    metrics_port: Annotated[
        int | None, typer.Option(metavar="PORT", help="Serve Prometheus metrics, on loopback.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a summary on exit.")] = False,
) -> None:
    """Estimate live telemetry from an MQTT broker, and keep each asset's model current."""
    from lpha_adapters.config import load_config
    from lpha_adapters.mapping import Mapping
    from lpha_adapters.mqtt.process import explaining_the_wait, log_to_stderr, run_until_signalled
    from lpha_adapters.mqtt.service import Service

    configured = load_config(config).with_options(
        broker={"url": broker},
        service={"only": assets or None, "id": service_id, "estimate_rate": estimate_rate},
        monitor={"refit": False if no_refit else None, "lag": lag},
        metrics={"port": metrics_port},
    )
    configured = configured.model_copy(update={"model": model_file or configured.model})
    log_to_stderr()
    with explaining_the_wait():
        service = Service(configured, Mapping.from_options(maps, time))
    with _metrics(service):
        summary = run_until_signalled(service.run)
    if as_json:
        say_json(summary)


def _metrics(service: "Service") -> AbstractContextManager[None]:
    if not (port := service.config.metrics.port):
        return nullcontext()
    try:
        from lpha_adapters.mqtt.metrics import serving_metrics
    except ModuleNotFoundError:
        raise InputError('Metrics need an extra. In the checkout, run: pip install ".[metrics]"') from None
    return serving_metrics(service, service.config.metrics.address, port)
