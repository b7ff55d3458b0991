"""The refit policy: when a refit falls due, on which samples, and what its outcome means."""

import sys
from dataclasses import replace

from lpha_stream.arrays import Array
from lpha_stream.model.model import Model
from lpha_stream.runtime.alarms import Alarm, Culprit
from lpha_stream.runtime.refit import Refit, RefitJob
from lpha_stream.runtime.settings import Settings
from lpha_stream.runtime.window import Window

_FIRST_REFIT = 200
_COMMISSIONING_WINDOW, _COMMISSIONING_GAIN = 1000, 0.02
_DRIFT = 0.25  # the log-likelihood, for each reading, that an error of 0.7 standard deviations costs


class Upkeep:
    def __init__(self, model: Model, settings: Settings) -> None:
        self.baseline, self._settings = model, settings
        self.proven = bool(model.calibration)
        """Whether the baseline has been seen to explain the robot."""
        self.overruled = False
        """Whether an operator has stepped in since the latest job."""
        self.awaited = False
        """Whether a job is out."""
        self.window = Window(settings.window, len(model.inputs + model.outputs))
        self.interval = min(_FIRST_REFIT, settings.refit_every)
        self.ticks_to_refit = self.interval if settings.refit else sys.maxsize

    @property
    def commissioning(self) -> bool:
        return self._settings.refit and not self.proven

    def afresh(self, baseline: Model, proven: bool) -> "Upkeep":
        """With an empty window. A baseline that is not proven does not hold refits to its own samples."""
        if self._settings.refit and not proven:
            baseline = baseline.replace(modes=tuple(replace(mode, samples=0) for mode in baseline.modes))
        upkeep = Upkeep(baseline, self._settings)
        upkeep.proven, upkeep.overruled = proven, True
        return upkeep

    def paused(self, alarms: list[Alarm]) -> bool:
        """A fault that the model knows is something to learn from. Any other trouble is not."""
        return not self.commissioning and any(alarm.kind != "fault" for alarm in alarms)

    def take(self, values: Array, alarms: list[Alarm]) -> None:
        self.ticks_to_refit -= len(values)
        if self._settings.refit and not self.paused(alarms):
            self.window.extend(values)

    def discard(self, ticks: int) -> None:
        """Drops the samples since an alarm's likely onset, and as many again: the onset is noticed late."""
        self.window.cut(2 * ticks)

    def schedule_next(self) -> None:
        self.ticks_to_refit, self.interval = self.interval, min(2 * self.interval, self._settings.refit_every)

    def job(self, model: Model, alarms: list[Alarm]) -> RefitJob | None:
        """A refit of the window as it is now, unless refits are paused."""
        self.overruled, self.awaited = False, not self.paused(alarms)
        return (
            None
            if self.paused(alarms)
            else RefitJob(model, self.baseline, self.window.chunks(), self.commissioning)
        )

    def review(self, refit: Refit, model: Model, explained: bool) -> None:
        """Commissioning ends once the model has explained new samples, and a refit can add little."""
        enough = refit.samples >= min(_COMMISSIONING_WINDOW, self._settings.window)
        if enough and explained and refit.gain is not None and refit.gain < _COMMISSIONING_GAIN:
            self.baseline, self.proven = model, True

    def drift_alarm(self, refit: Refit, time: float) -> Alarm | None:
        if not (refit.model and refit.drift and refit.drift.size > _DRIFT):
            return None
        size, output, expected, observed = refit.drift
        culprit = Culprit(self.baseline.outputs[output], expected, observed)
        reason = f"Refits have carried the model far from its baseline, most of all for {culprit.name}."
        onset = time - refit.samples * self.baseline.dt
        return Alarm("drift", time, onset, reason, refit.model.version, None, size, (culprit,))
