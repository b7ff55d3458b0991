"""Estimates given a whole record."""

import numpy as np
from numpy.typing import ArrayLike

from lpha_stream.arrays import Array, as_samples
from lpha_stream.inference.engine import Engine
from lpha_stream.inference.estimates import Estimates
from lpha_stream.inference.search import Search
from lpha_stream.model.model import Model, require_model

_TAPE_BYTES = 8 * 2**20
_UNROLL_FROM = 100_000


class Smoother(Engine):
    """An engine with a long tape. A record that overflows the tape is filtered twice, in pieces."""

    def __init__(self, model: Model, search: Search, longest: int, unrolled: bool = False) -> None:
        fitting = _TAPE_BYTES // Engine(model, search).tape.memory[0].nbytes
        super().__init__(model, search, memory=max(1, min(longest, max(fitting, int(longest**0.5)))))
        self._unrolled = unrolled

    def sweep(self, Y: Array, U: Array, estimates: Array, counting: bool = False) -> None:
        """Smooths one record into `estimates`. If `counting`, they stay filtered, and statistics are added up."""
        size = len(self.tape) - 1
        pieces = [slice(max(0, end - size), end) for end in range(len(Y), 0, -size)]
        self.restart()
        starts = []
        for piece in reversed(pieces):
            starts.append(self.snapshot())
            self.forward(Y[piece], U[piece], estimates[piece], self._unrolled)
        for piece, start in zip(pieces, reversed(starts), strict=True):
            at_end = piece.stop == len(Y)
            if not at_end:
                self.restore(start)
                self.forward(Y[piece], U[piece], estimates[piece], self._unrolled)
            self.backward(
                piece.stop - piece.start,
                at_end,
                estimates[:0] if counting else estimates[piece],
                self._unrolled,
            )


def smooth(
    model: Model,
    Y: ArrayLike,
    U: ArrayLike | None = None,
    *,
    covariance: bool = False,
    hypotheses: int | None = None,
    history: int | None = None,
    merge: bool = True,
) -> Estimates:
    """Each sample's mode and state, given the samples after it too. The options are HybridFilter's."""
    require_model(model)
    outputs = as_samples(Y, model.outputs, "outputs")
    inputs = as_samples(U, model.inputs, "inputs", len(outputs))
    smoother = Smoother(model, Search(hypotheses, history, merge), len(outputs), len(outputs) >= _UNROLL_FROM)
    rows = np.empty((len(outputs), smoother.columns(covariance)))
    smoother.sweep(outputs, inputs, rows)
    return Estimates(model, rows)
