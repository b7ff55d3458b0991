"""The sampler works on signals with unit variance, so that no prior depends on the logs' units."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from lpha_stream.arrays import Array, root
from lpha_stream.inference.segments import Segment
from lpha_stream.learning.design import Design, columns
from lpha_stream.learning.preparation import filled
from lpha_stream.learning.regression import Linear
from lpha_stream.learning.structure import Structure
from lpha_stream.learning.switching import learner, residual_map

_FEW_GAPS = 0.02  # of an input's samples


class Units(NamedTuple):
    """Of the outputs and then the inputs."""

    centre: Array
    scale: Array
    outputs: int

    @staticmethod
    def of(segments: Sequence[Segment]) -> "Units":
        values = np.concatenate([np.column_stack([segment.Y, segment.U]) for segment in segments])
        centre, moves = np.nanmean(values, axis=0), np.nanmax(values, axis=0) > np.nanmin(values, axis=0)
        scale = np.where(moves, np.nanstd(values, axis=0), np.where(centre == 0, 1.0, np.abs(centre)))
        return Units(centre, scale, segments[0].Y.shape[1])

    def standard(self, segments: Sequence[Segment]) -> list[Segment]:
        """A sample that lacks an input is no evidence. If many do, a line is drawn across them instead."""
        gaps = np.concatenate([np.isnan(segment.U) for segment in segments]).mean(axis=0)
        often = gaps > _FEW_GAPS
        parts = []
        for segment, whole in zip(segments, filled(segments), strict=True):
            U = np.where(often, whole.U, segment.U)
            Y, U = np.hsplit((np.column_stack([segment.Y, U]) - self.centre) / self.scale, [self.outputs])
            parts.append(Segment(Y.copy(), np.where(often, np.nan_to_num(U), U), segment.labels))
        return parts

    def of_columns(self, targets: int, structure: Structure) -> tuple[Array, Array]:
        """The centre and the scale of each column of a design. Hidden states have no units."""
        hidden, inputs = [self.outputs] * (targets - self.outputs), len(self.scale) - self.outputs
        channels = [channel for channel, _ in columns(targets, inputs, structure.lags, structure.delay)]
        centre, scale = np.insert(self.centre, hidden, 0.0), np.insert(self.scale, hidden, 1.0)
        return np.append(centre[channels], 0.0), np.append(scale[channels], 1.0)

    def restored(self, linear: Linear, structure: Structure) -> Linear:
        n = linear.noise.shape[-1]
        centre, scale = self.of_columns(n, structure)
        weights = linear.weights * scale[:n, None] / scale[n:]
        weights[..., -1] += centre[:n] - weights @ centre[n:]
        return Linear(weights, linear.noise * np.outer(scale[:n], scale[:n]))


def dither(rows: Design, floor: Array, rng: Generator) -> Array:
    """Noise to add where the outputs have less than their floor, as a stuck or a copied channel has.

    Without noise a mode's likelihood grows with its size, and the largest would swallow the others.
    """
    pooled = learner(rows, floor, 1.0, False).pooled
    residuals = rows.table[rows.complete] @ residual_map(pooled, rows)[0].T
    lacking = pooled.noise[0] - residuals.T @ residuals / len(residuals)
    return rng.standard_normal((len(rows), rows.outputs)) @ root(lacking).T
