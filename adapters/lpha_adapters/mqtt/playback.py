"""A log as telemetry messages, and their sending at the log's own pace."""

import asyncio
import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import msgpack
import numpy as np

from lpha_adapters.logs import Log, Readings
from lpha_adapters.mapping import TIME
from lpha_adapters.mqtt.connection import IN_FLIGHT, Connection, Letter, connect
from lpha_adapters.mqtt.endpoint import Endpoint
from lpha_adapters.mqtt.outbox import as_json
from lpha_adapters.payloads import MAX_BYTES, Format
from lpha_adapters.routes import MAPPED
from lpha_stream.errors import InputError

_LONGEST_PAUSE, _USUAL_STEPS = 5.0, 10  # A step longer than so many seconds and usual steps is a jump.
_ALWAYS_DUE = 0.001  # seconds


class Parcel(NamedTuple):
    due: float
    """Seconds of the log from its start, with gaps and clock jumps left out."""
    document: dict[str, Any]
    rows: int


def channels_to_send(log: Log, warn: Callable[[str], None]) -> list[str]:
    """With no model to name them: every number, or of a log with several topics just those mapped, if any."""
    mapped = [name for name in log.mapping.texts if name != TIME]
    unwanted = {*log.text_channels, TIME, MAPPED}
    topics = [[name for name in names if name not in unwanted] for names in log.topics().values()]
    if len(topics) == 1:
        return list(dict.fromkeys([*mapped, *topics[0]]))
    return mapped or [name for names in topics if names and _is_readable(log, names, warn) for name in names]


def _is_readable(log: Log, names: list[str], warn: Callable[[str], None]) -> bool:
    try:
        next(log.read(names))
    except InputError as error:
        warn(f"{error} It is left out.")
        return False
    return True


def is_mapped(log: Log) -> bool:
    """Whether a service with the same mapping would convert the values a second time."""
    converts_time = TIME in log.mapping.texts and log.mapping.sources(TIME)[-1].field.casefold() == TIME
    return converts_time or any(name != TIME for name in log.mapping.texts)


def parcels(blocks: Iterable[Readings], names: Sequence[str], batch: int, mapped: bool) -> Iterator[Parcel]:
    """One sample to a parcel, without its missing values, or arrays of up to `batch`."""
    keys, flag = [TIME, *names], {MAPPED: True} if mapped else {}
    for block, due in _paced(blocks):
        table = np.column_stack([block.time, block.values])
        for start in range(0, len(table), batch):
            rows = table[start : start + batch]
            if batch == 1:
                values = zip(keys, rows[0].tolist(), strict=True)
                document = {key: value for key, value in values if not math.isnan(value)}
            else:
                document = dict(zip(keys, rows.T.tolist(), strict=True))
            yield Parcel(due[start + len(rows) - 1], document | flag, len(rows))


def _paced(blocks: Iterable[Readings]) -> Iterator[tuple[Readings, list[float]]]:
    last, elapsed = math.nan, 0.0
    for block in blocks:
        steps = np.nan_to_num(np.diff(block.time, prepend=last), posinf=0.0, neginf=0.0)
        usual = np.median(steps[steps > 0]) if (steps > 0).any() else 0.0
        steps[np.abs(steps) > max(_LONGEST_PAUSE, _USUAL_STEPS * usual)] = 0.0
        due = elapsed + steps.cumsum()
        last, elapsed = block.time[-1], due[-1]
        yield block, due.tolist()


class Player:
    """Sends at QoS 1, `speed` times as fast as the log ran. At 0, as fast as the broker takes it."""

    def __init__(self, topic: str, format: Format, speed: float) -> None:
        self.messages = self.rows = 0
        """That the broker has acknowledged."""
        self._topic, self._speed = topic, speed
        self._encode = msgpack.packb if format == "msgpack" else as_json

    async def play_to(self, endpoint: Endpoint, parcels: Iterable[Parcel]) -> None:
        try:
            async with connect(endpoint) as connection:
                await self.play(connection, parcels)
        except ConnectionError as error:
            raise ConnectionError(f"{error} {self.rows:,} rows were published.") from None

    async def play(self, connection: Connection, parcels: Iterable[Parcel]) -> None:
        ready: list[Parcel] = []
        began = time.monotonic()
        for parcel in parcels:
            due = began + (parcel.due / self._speed if self._speed else 0.0)
            if ready and (due - time.monotonic() > _ALWAYS_DUE or len(ready) == IN_FLIGHT):
                await self._send(connection, ready)
                ready = []
            if (wait := due - time.monotonic()) > _ALWAYS_DUE:
                await asyncio.sleep(wait)
            ready.append(parcel)
        if ready:
            await self._send(connection, ready)

    async def _send(self, connection: Connection, parcels: list[Parcel]) -> None:
        letters = [Letter(self._topic, self._encode(parcel.document)) for parcel in parcels]
        if (size := max(len(letter.payload) for letter in letters)) > MAX_BYTES:
            raise InputError(
                f"A message has {size:,} bytes, but a service takes {MAX_BYTES:,}. Lower --batch."
            )
        await connection.send(letters, qos=1)
        self.messages += len(parcels)
        self.rows += sum(parcel.rows for parcel in parcels)
