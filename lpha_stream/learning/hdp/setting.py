"""What all the chains share: the lags or the states, and the priors. Also where each chain starts."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from lpha_stream.arrays import Array, Integers
from lpha_stream.errors import InputError
from lpha_stream.inference.segments import Segment, noise_floor
from lpha_stream.learning.climbing import Progress
from lpha_stream.learning.discovery import Discovery, as_model
from lpha_stream.learning.hdp.alignment import align
from lpha_stream.learning.hdp.ard import ARD
from lpha_stream.learning.hdp.gibbs import Gibbs, sums_by_mode
from lpha_stream.learning.hdp.mniw import MNIW, InverseWishart
from lpha_stream.learning.hdp.moves import close_transients, explore
from lpha_stream.learning.hdp.plants import Autoregression, Plant, StateSpace, with_outputs
from lpha_stream.learning.hdp.units import Units, dither
from lpha_stream.learning.kinds import best_kind
from lpha_stream.learning.maximisation import equation
from lpha_stream.learning.options import FitOptions
from lpha_stream.learning.preparation import filled
from lpha_stream.learning.regression import Linear
from lpha_stream.learning.switching import expect
from lpha_stream.model.model import Model

_STRETCHES = 100  # of a start with too many modes


class Setting:
    def __init__(
        self,
        segments: Sequence[Segment],
        conditions: tuple[str, ...],
        options: FitOptions,
        pool: Executor,
        progress: Progress,
    ) -> None:
        _check(options, conditions)
        self.options, self.conditions, self.units = options, conditions, Units.of(segments)
        self._segments = self.units.standard(segments)
        self._output_floor = noise_floor(self._segments)
        whole = [
            Segment(np.nan_to_num(drawn.Y), segment.U, segment.labels)
            for segment, drawn in zip(self._segments, filled(self._segments), strict=True)
        ]
        self._outputs = np.concatenate([segment.Y for segment in whole])

        gaussian = replace(options, heavy_tails=False)
        discovery = Discovery(whole, len(conditions), gaussian, pool, progress)
        found, self._structure = discovery.run()
        rows = discovery.setting(self._structure)[0]
        self._modes: Integers = expect(found, rows).weights.argmax(axis=1)
        noise = dither(self._autoregression().rows, self._output_floor, np.random.default_rng(options.seed))
        self._outputs += noise
        self._segments = with_outputs(self._segments, np.concatenate([s.Y for s in self._segments]) + noise)
        self._lagged = self._scaled(self._autoregression())
        self._states: tuple[Array, InverseWishart] | None = None
        if options.kind == "state-space":
            # Equal shares and no conditions leave the modes in their order.
            plain = found._replace(initial=np.full(found.modes, 1 / found.modes), condition=None)
            unlabelled = [segment._replace(labels=None) for segment in whole]
            start = best_kind(
                as_model(plain, self._structure, rows, (), gaussian), unlabelled, gaussian, progress
            )
            self._states = self._first_states(start[0])

        self.plant = self._plant()
        self.floor = self._floor(self.plant)
        self.conjugate = self._scaled(self.plant)
        self.prior = self._ard() if options.prior == "ard" else self.conjugate
        if found.modes > options.truncation:
            self._modes = np.zeros_like(self._modes) if rows.labels is None else np.maximum(rows.labels, 0)

    def chain(self, index: int) -> Gibbs:
        """A chain that has found its modes, as an autoregression, whose evidence needs no states."""
        rng = np.random.default_rng([self.options.seed, index])
        search = self._gibbs(self._autoregression(), self._lagged, self._lagged, self._start(index, rng), rng)
        explore(search, self._lagged, self._output_floor)
        if self._states:
            close_transients(search, max(self._structure.lags))
        plant = self._plant() if self._states else search.plant
        return self._gibbs(plant, self.prior, self.conjugate, search.modes, rng)

    def _start(self, index: int, rng: Generator) -> Integers:
        """EM's modes, one mode, or too many: chains that agree in the end say more if they started apart."""
        if index == 0 or self.conditions:
            return self._modes
        if index % 2:
            return np.zeros_like(self._modes)
        stretch = np.arange(len(self._modes)) * _STRETCHES // len(self._modes)
        return rng.integers(self.options.truncation, size=_STRETCHES).take(stretch)

    def _gibbs(self, plant: Plant, prior: MNIW | ARD, like: MNIW, modes: Integers, rng: Generator) -> Gibbs:
        linear = like.expected(sums_by_mode(plant.rows, modes, self.options.truncation))
        return Gibbs(plant, prior, modes, linear, rng)

    def _floor(self, plant: Plant) -> Array:
        hidden = plant.rows.outputs - self.units.outputs
        return np.pad(self._output_floor, (0, hidden), constant_values=1e-12)

    def _scaled(self, plant: Plant) -> MNIW:
        sums = sums_by_mode(plant.rows, self._modes, self._modes.max() + 1)
        return MNIW.scaled_from(plant.rows, self._floor(plant), sums)

    def _autoregression(self) -> Autoregression:
        return Autoregression(self._segments, self._structure, self._outputs)

    def _plant(self) -> Plant:
        if self._states:
            return StateSpace(self._segments, self._structure.delay, *self._states)
        return self._autoregression()

    def _first_states(self, model: Model) -> tuple[Array, InverseWishart]:
        """A draw of the states under a first model, which gives every chain one basis; and a prior for R."""
        rng, sensors = np.random.default_rng(self.options.seed), InverseWishart.about(model.R.mean(axis=0))
        guess = np.pad(self._outputs, [(0, 0), (0, len(model.states) - self.units.outputs)])
        guess[:, : self.units.outputs] += rng.multivariate_normal(
            0 * sensors.scale[0], sensors.scale, len(guess)
        )
        plant = StateSpace(self._segments, self._structure.delay, guess, sensors)
        size = max(self.options.truncation, len(model.modes))
        first = Linear(*(np.resize(each, (size, *each.shape[1:])) for each in equation(model, "ABbQ")))
        plant.draw(first, self._modes, rng)
        align(plant, self._scaled(plant), self._modes, size, self.options.prior == "ard", rng)
        return plant.values, InverseWishart.about(plant.R)

    def _ard(self) -> ARD:
        """A block for each lag or each state, and one for each of the other terms."""
        targets, terms = self.conjugate.mean.shape
        optional, width = (targets, 1) if self._states else (self._structure.lags.outputs, targets)
        widths = [width] * optional + [1] * (terms - optional * width)
        return ARD(np.repeat(np.arange(len(widths)), widths), optional, self.conjugate.noise)


def _check(options: FitOptions, conditions: tuple[str, ...]) -> None:
    if len(conditions) > options.truncation:
        raise InputError(
            f"there are {len(conditions)} conditions, more than the truncation of {options.truncation}."
        )
    outputs = len(options.outputs or ())
    if options.kind == "state-space" and (options.order or outputs) < outputs:
        raise InputError(
            f"order is {options.order}, but hdp needs a state for each of the {outputs} outputs."
        )
