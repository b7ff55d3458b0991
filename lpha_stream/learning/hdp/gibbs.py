"""The blocked Gibbs sampler."""

from typing import Protocol

import numpy as np
from numpy.random import Generator

from lpha_stream.arrays import Array, Integers
from lpha_stream.learning.design import Design
from lpha_stream.learning.hdp.mniw import Dynamics
from lpha_stream.learning.hdp.paths import ModePath
from lpha_stream.learning.hdp.plants import Plant
from lpha_stream.learning.hdp.transitions import StickyHDP, count_transitions
from lpha_stream.learning.regression import Linear
from lpha_stream.learning.switching import products


class Prior(Protocol):
    def draw(self, now: Dynamics, sums: Array, rng: Generator) -> Dynamics:
        """Each mode's dynamics, given the sums of its rows."""


def sums_by_mode(rows: Design, modes: Integers, size: int) -> Array:
    used = np.flatnonzero(np.bincount(modes))
    sums = np.zeros((size, rows.table.shape[1], rows.table.shape[1]))
    sums[used] = products(rows, (modes == used[:, None]).T.astype(float))
    return sums


def named(rows: Design, modes: Integers, size: int) -> Integers:
    """The label that each mode's samples carry, or -1."""
    condition = np.full(size, -1)
    if rows.labels is not None:
        condition[modes[rows.labels >= 0]] = rows.labels[rows.labels >= 0]
    return condition


class Gibbs:
    """One chain, from these modes. `linear` has every mode up to the truncation level."""

    def __init__(
        self,
        plant: Plant,
        prior: Prior,
        modes: Integers,
        linear: Linear,
        rng: Generator,
        sticky: StickyHDP = StickyHDP(),  # noqa: B008
    ) -> None:
        self.plant, self.prior, self.sticky, self.rng = plant, prior, sticky, rng
        self.size, self.modes, self.dynamics = len(linear.noise), modes, Dynamics(linear)
        self.transitions = sticky.start(self.size)
        self.path = ModePath(plant.rows, self.size)

    def sums(self) -> Array:
        return sums_by_mode(self.plant.rows, self.modes, self.size)

    def sweep(self) -> float:
        """Draws everything once. Returns the log-likelihood of the outputs."""
        rows, rng = self.plant.rows, self.rng
        self.dynamics = self.prior.draw(self.dynamics, self.sums(), rng)
        counts = count_transitions(self.modes, rows.guard, self.size)
        self.transitions = self.sticky.draw(self.transitions, counts, rng)
        # Each mode belongs to a condition. Until it holds a labelled sample, any is as likely as another.
        condition = named(rows, self.modes, self.size)
        condition = np.where(
            condition < 0, rng.integers(self.path.conditions or 1, size=self.size), condition
        )
        self.modes, of_rows = self.path.draw(rows, self.dynamics.linear, self.transitions, condition, rng)
        of_outputs = self.plant.draw(self.dynamics.linear, self.modes, rng)
        return of_rows if of_outputs is None else of_outputs
