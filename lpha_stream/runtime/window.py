"""The most recent ticks, for refits."""

import numpy as np

from lpha_stream.arrays import Array
from lpha_stream.kernels.alignment import CHANNELS, FIRST
from lpha_stream.runtime.alignment import Ticks


class Window:
    """A ring of fixed size."""

    def __init__(self, size: int, inputs: int, outputs: int) -> None:
        self._rows, self._inputs = np.empty((size, CHANNELS + inputs + outputs)), inputs
        self._end = self._length = 0
        self._broken = False

    def __len__(self) -> int:
        return self._length

    def extend(self, rows: Array) -> None:
        size, rows = len(self._rows), rows[-len(self._rows) :]
        before_wrap = min(len(rows), size - self._end)
        self._rows[self._end : self._end + before_wrap] = rows[:before_wrap]
        if self._broken and len(rows):
            self._rows[self._end, FIRST], self._broken = 1, False
        if before_wrap < len(rows):
            self._rows[: len(rows) - before_wrap] = rows[before_wrap:]
        self._end, self._length = (self._end + len(rows)) % size, min(self._length + len(rows), size)

    def discard(self, latest: int) -> None:
        """Drops the latest ticks. Those that come next start a new segment."""
        latest = min(latest, self._length)
        self._end, self._length, self._broken = (
            (self._end - latest) % len(self._rows),
            self._length - latest,
            True,
        )

    def ticks(self) -> Ticks:
        """A copy, oldest first."""
        return Ticks(self._rows[np.arange(self._end - self._length, self._end)], self._inputs)
