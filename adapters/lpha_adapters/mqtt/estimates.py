"""Estimates as payloads, thinned where that is asked for."""

import math
from collections.abc import Iterator

import msgpack
import numpy as np

from lpha_adapters.columns import estimate_columns
from lpha_adapters.mqtt.intake import Style
from lpha_adapters.mqtt.outbox import as_json
from lpha_stream.arrays import Integers
from lpha_stream.runtime.events import TimedEstimates

_MOST_PER_MESSAGE = 2000  # A message then stays under a broker's usual limit of 1 MiB.


def payloads(estimates: TimedEstimates, kept: Integers | slice, style: Style) -> Iterator[tuple[bytes, int]]:
    """Each message, with the number of samples in it."""
    columns = {key: each[kept].tolist() for key, each in estimate_columns(estimates).items()}
    model, size = estimates.model, len(columns["time"])
    columns["mode"] = [model.mode_names[k] for k in columns["mode"]]
    columns["condition"] = [model.conditions[k] for k in columns["condition"]]
    columns["alarm"], columns["model_version"] = [estimates.alarm] * size, [model.version] * size
    encode = msgpack.packb if style.format == "msgpack" else as_json
    if style.batch:
        for start in range(0, size, _MOST_PER_MESSAGE):
            part = {key: each[start : start + _MOST_PER_MESSAGE] for key, each in columns.items()}
            yield encode(part), len(part["time"])
    else:
        for row in zip(*columns.values(), strict=True):
            yield encode(dict(zip(columns, row, strict=True))), 1


class Thinner:
    """Keeps the first estimate in each 1/rate seconds of the source's clock, or in a hurry the newest."""

    def __init__(self, rate: float | None) -> None:
        self._rate, self._slot = rate, math.nan

    def keep(self, estimates: TimedEstimates, hurried: bool) -> Integers | slice:
        if not self._rate:
            return slice(-1 if hurried else None, None)
        with np.errstate(over="ignore", invalid="ignore"):
            # Half a period early, so that a sample on a slot's edge does not waver between two.
            slots = np.floor((estimates.time + 0.5 * estimates.model.dt) * self._rate)
            kept, self._slot = np.diff(slots, prepend=self._slot).nonzero()[0], slots[-1]
        return kept[-1:] if hurried else kept
