"""Starts the demo's parts, in order, and stops them again."""

import asyncio
import contextlib
import json
import logging
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from paho.mqtt.client import MQTTMessage
from rich.console import Console
from rich.live import Live

from lpha_adapters.config import BrokerTable, Config
from lpha_adapters.demo.broker import LOOPBACK, embedded_broker, free_port
from lpha_adapters.demo.rover import GAIN_ERROR, Rover
from lpha_adapters.demo.score import Score
from lpha_adapters.demo.views import Narrator, errors, picture
from lpha_adapters.mqtt.connection import connect
from lpha_adapters.mqtt.endpoint import Endpoint
from lpha_adapters.mqtt.playback import Player
from lpha_adapters.mqtt.process import explaining_the_wait, log_to_stderr, run_until_signalled
from lpha_adapters.mqtt.service import Service

_ASSET = "rover"
_FRAME, _LINE = 0.1, 1.0  # seconds


def run_demo(seconds: float, seed: int, to_stderr: bool) -> dict[str, Any]:
    console = Console(stderr=to_stderr, markup=False, highlight=False)
    console.print(
        "A simulated rover's wheel sticks now and then. The service must tell when.\n"
        f"Its model's motor is {GAIN_ERROR:.0%} too strong at first, and refits correct that.",
        soft_wrap=True,
    )
    log_to_stderr(logging.ERROR)
    with explaining_the_wait(), TemporaryDirectory() as folder:
        rover, model_file = Rover(seed), Path(folder, "rover.json")
        rover.imperfect_model.save(model_file)
        broker = BrokerTable(url=f"mqtt://{LOOPBACK}:{free_port()}", username="demo")
        service = Service(Config(model=model_file, broker=broker))
    console.print(
        f"Topics: lpha/{_ASSET}/# at {broker.url}. Ctrl-C ends the demo.\n",
        soft_wrap=True,
    )
    score = Score(rover.condition_at)
    run_until_signalled(partial(_perform, service, rover, score, console, seconds))
    if not console.is_terminal:
        console.print("", errors(score), sep="\n")
    return score.summary()


async def _perform(
    service: Service, rover: Rover, score: Score, console: Console, seconds: float, stop: asyncio.Event
) -> None:
    endpoint = Endpoint.from_config(service.config.broker)
    estimates, alarms = (service.topics.output(kind, _ASSET) for kind in ("estimate", "alarm"))
    handlers = {estimates: score.add_estimates, alarms: score.add_alarm}

    def receive(message: MQTTMessage) -> None:
        if handler := handlers.get(
            message.topic
        ):  # amqtt also sends retained messages that nobody asked for.
            handler(json.loads(message.payload))

    async with embedded_broker(endpoint.port), connect(endpoint, receive=receive) as connection:
        await connection.listen(list(handlers))
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(service.run(stop))
            player = Player(service.topics.telemetry(_ASSET), "json", speed=1)

            async def drive() -> None:
                await service.link.online.wait()
                await player.play(connection, rover.telemetry())

            acts = tasks.create_task(drive()), tasks.create_task(_display(score, console))
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(stop.wait(), seconds)
            for act in acts:
                act.cancel()
            stop.set()


async def _display(score: Score, console: Console) -> None:
    if console.is_terminal:
        with Live(console=console, auto_refresh=False) as live:
            while True:
                live.update(picture(score, console.width), refresh=True)
                await asyncio.sleep(_FRAME)
    narrator = Narrator(score)
    while True:
        await asyncio.sleep(_LINE)
        for line in narrator.news():
            console.print(line, soft_wrap=True)
