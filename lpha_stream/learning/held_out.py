"""Cross-fitting: for each part of the logs, the model as it would be without that part."""

from collections.abc import Sequence
from concurrent.futures import Executor
from functools import partial
from typing import NamedTuple

import numpy as np

from lpha_stream.inference.estimates import Evidence
from lpha_stream.learning.climbing import Stopping
from lpha_stream.learning.em import refine
from lpha_stream.learning.maximisation import Freedom, weak_prior
from lpha_stream.learning.segments import SEARCHED_SAMPLES, Segment, between, count, spread_over
from lpha_stream.learning.structure import FOLDS
from lpha_stream.model.model import Model

_REFIT = Stopping(iterations=3, gain=0.0)

HeldOut = list[tuple[Segment, Evidence]]
"""Stretches of samples, each with what the filter of its fold made of it."""


class Fold(NamedTuple):
    model: Model
    segments: list[Segment]
    """Samples that the model was not fitted to."""


def cross_fit(model: Model, segments: Sequence[Segment], free: Freedom, pool: Executor) -> list[Fold]:
    """Whole logs are held out if there are enough."""
    if len(segments) < 2 * FOLDS:
        edges = np.linspace(0, count(segments), FOLDS + 1).astype(int)
        parts = [between(segments, *edges[f : f + 2]) for f in range(FOLDS)]
    else:
        ordered = sorted(segments, key=lambda segment: 0 if segment.labels is None else segment.labels[-1])
        parts = [ordered[f::FOLDS] for f in range(FOLDS)]
    return list(pool.map(partial(_without, model, free, parts), range(FOLDS)))


def _without(model: Model, free: Freedom, parts: list[list[Segment]], f: int) -> Fold:
    others = [segment for g, part in enumerate(parts) if g != f for segment in part]
    others = list(spread_over(others, SEARCHED_SAMPLES))
    return Fold(refine(model, others, weak_prior(model, len(model.outputs) + 1), free, _REFIT)[0], parts[f])
