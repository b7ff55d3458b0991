"""Logs that are made of named columns: finding a channel's column, and converting it."""

import math
from collections.abc import Sequence

import numpy as np

from lpha_adapters.fields import split
from lpha_adapters.logs.log import Floats, Log
from lpha_adapters.mapping import TIME, Source
from lpha_adapters.timestamps import EPOCH_SECONDS, EPOCH_TICKS


class ColumnLog(Log):
    """A log whose fields are all known before it is read."""

    def _match(self, field: str, columns: Sequence[str]) -> str | None:
        if field in columns:
            return field
        for path in (split(field), ("field", *split(field))):  # `rostopic echo -p` adds the prefix.
            matches = [column for column in columns if split(column) == path]
            if len(matches) > 1:
                raise self.error(f"{field!r} could be {' or '.join(map(repr, matches))}. Spell it exactly.")
            if matches:
                return matches[0]
        return None

    def _locate(self, name: str, names: Sequence[str], columns: Sequence[str]) -> tuple[str, Source]:
        """The column that holds one of the channels that are asked for, and its conversion."""
        for source in self.mapping.sources(name):
            if column := self._match(source.field, columns):
                return column, source
        stand_in = self.mapping.stand_in(name, [TIME, *names])
        if stand_in and (column := self._match(name, columns)):
            self._warn_of_stand_in(name)
            return column, stand_in
        raise self._unknown(name, columns)


class Converter:
    """Applies a source's conversion to one block after another."""

    def __init__(self, source: Source, log: Log) -> None:
        self._source = source
        self._log = log
        self._last = math.nan
        self._turns = 0.0

    def __call__(self, values: Floats) -> Floats:
        source = self._source
        if (infinite := np.isinf(values)).any():
            sentence = f"{source.field!r} has infinite values, which are read as missing."
            self._log.note("infinite_values", sentence, int(infinite.sum()))
            values = np.where(infinite, np.nan, values)
        if source.is_plain:
            return values
        with np.errstate(over="ignore", invalid="ignore"):
            if source.period:
                values = self._unwrap(values, source.period)
            return values * (source.scale or 1) + source.offset

    def _unwrap(self, values: Floats, period: float) -> Floats:
        present = ~np.isnan(values)
        if not len(angles := values[present]):
            return values
        if np.ptp(angles) > 2 * period:
            name = self._source.field
            self._log.warn(
                f"{name!r} spans more than a turn of {period:g}. For degrees, use unwrap({name}, 360)."
            )
        steps = np.nan_to_num(np.diff(angles, prepend=self._last))
        turns = self._turns - np.cumsum(np.round(steps / period))
        self._last, self._turns = angles[-1], turns[-1]
        unwrapped = values.copy()
        unwrapped[present] += turns * period
        return unwrapped


def to_seconds(counts: Floats, source: Source, ticks: float | None) -> Floats:
    """Numeric times in seconds, by the rules of `timestamps.seconds`."""
    counts = np.where(np.isinf(counts), np.nan, counts)
    if source.scale is not None:
        return counts * source.scale + source.offset
    if ticks is not None:
        return counts / ticks + source.offset
    earliest, latest = EPOCH_SECONDS
    if (counts >= latest).any():
        for each in EPOCH_TICKS:
            scaled = counts / each
            counts = np.where((earliest <= scaled) & (scaled < latest), scaled, counts)
    return counts + source.offset
