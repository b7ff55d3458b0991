"""The Monitor: readings in, events out. Replay, the live service and embedded use all drive this object."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lpha_stream.arrays import Array, as_samples
from lpha_stream.errors import InputError, suggest
from lpha_stream.inference.fixed_lag import LaggedEngine
from lpha_stream.inference.search import Search
from lpha_stream.model.model import Model
from lpha_stream.model.simulation import simulate
from lpha_stream.runtime.alignment import Aligner, Ticks
from lpha_stream.runtime.events import Event, Notice, TimedEstimates
from lpha_stream.runtime.refit import Refit, RefitJob
from lpha_stream.runtime.settings import Settings
from lpha_stream.runtime.window import Window

_FIRST_REFIT = 200
_COMMISSIONED_AFTER, _COMMISSIONED_GAIN = 1000, 0.02


class Monitor:
    """Estimates one asset, and asks for refits. Call it from one thread at a time.

    The keywords are the fields of `Settings`. With `inline`, refits run inside `feed`, at the very sample
    at which they fall due, so that the results do not depend on timing. `unrolled` compiles a kernel for
    this model's shape, which takes seconds the first time and pays off over millions of samples.
    """

    def __init__(
        self, model: Model, *, inline: bool = False, unrolled: bool = False, **settings: Any
    ) -> None:
        self.settings = Settings(**settings)
        self.baseline, self.channels = model, model.inputs + model.outputs
        self.samples = 0
        """How many samples had an output."""
        self._inline, self._unrolled = inline, unrolled
        sizes = len(model.inputs), len(model.outputs)
        self._aligner = Aligner(model.dt, *sizes)
        self._engine = LaggedEngine(model, Search(self.settings.hypotheses), self.settings.lag)
        self._window = Window(self.settings.window if self.settings.refit else 1, *sizes)
        self._waiting = self._aligner.expire()
        self._ticks, self._next_refit = 0, min(_FIRST_REFIT, self.settings.refit_every)
        self._commissioning = not any(mode.samples for mode in model.modes)
        self._absurd, self._rate_noticed = 0, False
        self._compile()

    @property
    def model(self) -> Model:
        """The model in use."""
        return self._engine.model

    @property
    def counts(self) -> dict[str, int]:
        """Everything that was dropped or repaired, by cause."""
        counts = self._aligner.counts | {"absurd": self._absurd}
        return {cause: count for cause, count in counts.items() if count}

    def feed(self, time: ArrayLike, readings: Mapping[str, Any] | ArrayLike) -> list[Event]:
        """Takes the readings at one time, in seconds, or at each of an array of times.

        Readings are values by channel name, or rows in the order of `channels`. A channel may be left
        out, None or NaN. Names that the model does not use are ignored.
        """
        events = self._process(self._aligner.feed(*self._table(time, readings)))
        if not self._rate_noticed and (period := self._aligner.other_period()):
            self._rate_noticed = True
            events.append(_rate_notice(period, self.model.dt))
        return events

    def tick(self, now: float) -> list[Event]:
        """Lets time pass without data. `now` is on the clock of the readings."""
        return self._process(self._aligner.expire(now))

    def flush(self) -> list[Event]:
        """Estimates every sample that is still waiting for later ones, as at the end of a log."""
        events = self.tick(np.inf)
        return events + self._publish(self._waiting.part(0, 0), self._engine.drain(self._engine.columns()))

    def accept(self, refit: Refit) -> list[Event]:
        """Takes the outcome of a job. A better model is swapped in, and the belief carries on."""
        if refit.based_on != self.model.version:
            return [replace(refit, model=None, reason="a newer model was accepted while it ran")]
        if refit.model:
            self._engine.load(refit.model)
        if refit.samples >= _COMMISSIONED_AFTER and refit.gain and refit.gain < _COMMISSIONED_GAIN:
            self.baseline = self.model if self._commissioning else self.baseline
            self._commissioning = False
        return [refit]

    def _table(self, time: ArrayLike, readings: Mapping[str, Any] | ArrayLike) -> tuple[Array, Array]:
        try:
            times = np.array(time, float, ndmin=1)
            if not isinstance(readings, Mapping):
                table = readings if np.ndim(time) else [readings]
                return times, as_samples(table, self.channels, "readings", len(times))
            values = np.empty((len(times), len(self.channels)))
            for column, name in enumerate(self.channels):
                values[:, column] = readings.get(name)
        except (TypeError, ValueError, OverflowError) as error:
            raise InputError(f"times and readings must be numbers, and equally many: {error}") from None
        if readings and readings.keys().isdisjoint(self.channels):
            name = str(next(iter(readings)))
            raise InputError(f"the model has no channel {name!r}. {suggest(name, self.channels)}")
        return times, values

    def _process(self, ticks: Ticks) -> list[Event]:
        events: list[Event] = []
        for segment in ticks.segments():
            if segment.starts_segment:
                self._engine.restart()
            while self.settings.refit and self._ticks + len(segment.rows) >= self._next_refit:
                due = self._next_refit - self._ticks
                events += self._estimate(segment.part(None, due))
                events += self._refit()
                segment = segment.part(due, None)
            events += self._estimate(segment)
        return events

    def _estimate(self, ticks: Ticks) -> list[Event]:
        self._ticks += len(ticks.rows)
        if self.settings.refit:
            self._window.extend(ticks)
        _, rows = self._engine.advance(ticks.Y, ticks.U, self._engine.columns(), self._unrolled)
        return self._publish(ticks, rows)

    def _publish(self, ticks: Ticks, rows: Array) -> list[Event]:
        """Pairs rows of estimates with the oldest ticks that have none yet."""
        if self.settings.lag:
            ticks = Ticks(np.concatenate([self._waiting.rows, ticks.rows]), ticks.inputs)
            ticks, self._waiting = ticks.part(None, len(rows)), ticks.part(len(rows), None)
        time, observed = ticks.time.copy(), ticks.observed
        if not observed.all():
            time, rows = time[observed], rows[observed]
        estimates = TimedEstimates(self.model, rows, time)
        self.samples += len(rows)
        self._absurd += int(estimates.skipped.sum())
        return [estimates] if len(rows) else []

    def _refit(self) -> list[Event]:
        self._next_refit += min(self._next_refit, self.settings.refit_every)
        job = RefitJob(self.model, self.baseline, self._window.ticks(), self._commissioning)
        return self.accept(job.run()) if self._inline else [job]

    def _compile(self) -> None:
        """Calls each kernel that `feed` or a refit will need, on nothing."""
        self._estimate(self._aligner.feed(np.empty(0), np.empty((0, len(self.channels)))))
        if self.settings.lag or (self.settings.refit and not self._inline):
            self._engine.backward(0, False, np.empty((0, 0)))
            simulate(self.model, 1)


def _rate_notice(period: float, dt: float) -> Notice:
    effect = (
        "only the reading nearest to each tick is used" if period < dt else "the ticks between count as lost"
    )
    return Notice(
        f"The outputs arrive every {period:.4g} s, but the model's period is {dt:.4g} s, so {effect}. "
        "Check the unit of the time, or fit a model at this rate."
    )
