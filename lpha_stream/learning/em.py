"""Expectation-maximisation from a starting model."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from lpha_stream.errors import InputError
from lpha_stream.inference.search import Search
from lpha_stream.learning.expectation import Expectation, Statistics
from lpha_stream.learning.maximisation import Freedom, Prior, maximise
from lpha_stream.learning.segments import Segment
from lpha_stream.model.model import Model

Progress = Callable[[str, float], None]
"""Called with what is being done, and the share of it that is finished."""


class Scored(Protocol):
    @property
    def log_likelihood(self) -> float: ...


P = TypeVar("P")
S = TypeVar("S", bound=Scored)


class Stopping(NamedTuple):
    iterations: int
    gain: float
    """EM ends after two iterations in a row that raise the log-likelihood by less than this."""


def climb(
    start: P,
    expect: Callable[[P], S],
    improve: Callable[[P, S], P],
    stopping: Stopping,
    progress: Progress | None = None,
) -> tuple[P, S, list[float]]:
    """The best parameters met, their statistics, and the log-likelihood of the start and of each iteration.

    An approximate E-step can go downhill, so the last parameters need not be the best.
    """
    best = parameters, statistics = start, expect(start)
    history, stalls = [float(statistics.log_likelihood)], 0
    for iteration in range(stopping.iterations):
        try:
            with np.errstate(all="ignore"):
                parameters = improve(parameters, statistics)
                statistics = expect(parameters)
        except (InputError, np.linalg.LinAlgError):  # The parameters have degenerated.
            break
        if not np.isfinite(statistics.log_likelihood):
            break
        history.append(float(statistics.log_likelihood))
        stalls = stalls + 1 if history[-1] - best[1].log_likelihood < stopping.gain else 0
        if history[-1] > best[1].log_likelihood:
            best = parameters, statistics
        if progress:
            progress("Refining the model", (iteration + 1) / stopping.iterations)
        if stalls == 2:
            break
    return *best, history


def refine(
    model: Model,
    segments: Sequence[Segment],
    prior: Prior,
    free: Freedom,
    stopping: Stopping,
    search: Search = Search(),  # noqa: B008
    unrolled: bool = False,
    progress: Progress | None = None,
) -> tuple[Model, Statistics, list[float]]:
    """EM on the state-space form."""
    expect = Expectation(model, segments, search, unrolled)
    return climb(
        model, expect, lambda now, statistics: maximise(now, statistics, prior, free), stopping, progress
    )
