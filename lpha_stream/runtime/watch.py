"""Turns the detector's changes into alarms, and keeps those that are active."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from lpha_stream.arrays import Array
from lpha_stream.inference.detector import default_calibration, detector
from lpha_stream.inference.estimates import Evidence
from lpha_stream.kernels import detection
from lpha_stream.kernels.detection import FAULTS, FROZEN, SILENT, UNKNOWN
from lpha_stream.kernels.unrolling import compiled
from lpha_stream.model.model import Model
from lpha_stream.runtime.alarms import Alarm, Culprit

_MOST_CHANNELS = 3
Readings = tuple[Array, Array, Array]  # time, Y, U


class Watch:
    def __init__(self, model: Model, unrolled: bool = False) -> None:
        self._unrolled = unrolled
        self.model, self.record = model, detector(model, model.calibration or default_calibration(model))
        self.active: dict[int | str, Alarm] = {}
        self.raised = 0
        self.unknown_muted = False
        self.explained = True

    @property
    def kinds(self) -> str:
        return "+".join(sorted({alarm.kind for alarm in self.active.values()}))

    def compile(self) -> None:
        detection.is_frozen(self.record, 0)
        detection.silent_from(self.record, 0)
        detection.watch_silence(self.record, -math.inf)

    def scan(self, readings: Readings, evidence: Evidence) -> Iterator[tuple[int, Callable[[], list[Alarm]]]]:
        """Yields each tick from which the alarms differ, with the call that changes them; then the end."""
        watch, stop = compiled(detection.watch, self._unrolled), 0
        while True:
            before = self.record.active.tobytes()
            stop = watch(self.record, readings, evidence.estimates.rows, evidence.table, stop)
            after = self.record.active.tobytes()
            if after == before:
                yield len(evidence.table), list
                return
            # Silence is noticed before a tick is taken, and everything else after.
            t = stop if self.record.active[SILENT] and SILENT not in self.active else stop - 1
            yield t, partial(self._changes, readings, evidence, t)

    def listen(self, now: float) -> list[Alarm]:
        """Lets time pass without a sample."""
        d = self.record
        if not d.started and not d.heard.any():
            d["heard"] = now or 1e-300
        if d.active[SILENT] or not detection.watch_silence(d, now):
            return []
        return [self.raise_(SILENT, self._silence())]

    def raise_(self, key: int | str, alarm: Alarm) -> Alarm:
        self.raised += 1
        self.active[key] = replace(alarm, number=self.raised)
        return self.active[key]

    def clear(self, key: int | str, end: float) -> Alarm:
        return replace(self.active.pop(key), end=end)

    def forgive(self, now: float) -> list[Alarm]:
        """Clears the alarms that blame the model, and the evidence for them."""
        self.start_over()
        return [self.clear(key, now) for key in (UNKNOWN, "drift") if key in self.active]

    def start_over(self) -> bool:
        """Forgets the residuals. Returns whether `unknown`, muted or not, was never due since last time."""
        d, explained, self.explained = self.record, self.explained, True
        d["average"] = d["alone"] = d["deviation"] = d["score"] = d.active[UNKNOWN] = 0
        d["offset"] = d["offset_age"] = 0
        return explained

    def _changes(self, readings: Readings, evidence: Evidence, t: int) -> list[Alarm]:
        due, alarms = self.record.active.tolist(), []
        self.explained &= not due[UNKNOWN]
        due[UNKNOWN] &= not self.unknown_muted
        for key, active in enumerate(due):
            if active and key not in self.active:
                alarm = self._silence() if key == SILENT else self._describe(key, readings, evidence, t)
                alarms.append(self.raise_(key, alarm))
            elif not active and key in self.active:
                alarms.append(self.clear(key, float(readings[0][t])))
        return alarms

    def _silence(self) -> Alarm:
        d, names = self.record, self.model.inputs + self.model.outputs
        overdue = np.array([detection.silent_from(d, c) for c in range(len(names))])
        start, since = float(overdue.min()), float(d.heard[overdue.argmin()])
        silent = [name for name, heard in zip(names, d.heard, strict=True) if heard <= since + d.timeout / 2]
        source = "the asset" if set(silent) >= set(self.model.outputs) else ", ".join(silent)
        reason = f"Nothing has come from {source} for {start - since:.3g} s."
        readings = tuple(map(Culprit, silent))
        return Alarm("silent", start, since, reason, self.model.version, None, start - since, readings)

    def _describe(self, key: int, readings: Readings, evidence: Evidence, t: int) -> Alarm:
        d, model, time, y = self.record, self.model, float(readings[0][t]), readings[1][t]
        expected, condition = evidence.expected[t], None
        if key == UNKNOWN:
            kind, blame, reason = "unknown", d.score, "No mode explains {}."
        elif key == FROZEN:
            kind, blame = "frozen", np.array([detection.is_frozen(d, o) for o in range(len(y))], float)
            reason = f"{{}} has not changed in {d.building[key]} samples, though the robot was moving."
        else:
            kind, condition, expected = (
                "fault",
                model.conditions[key - FAULTS],
                evidence.expected_if_healthy[t],
            )
            healthy = np.where([not mode.fault for mode in model.modes], evidence.predicted[t], -1)
            blame = np.abs(d.alone[healthy.argmax(), :, 0])
            reason = "The readings are those of this fault. It shows most in {}."
        observed = np.where(np.isfinite(y), y, d.last[len(model.inputs) :])
        culprits = tuple(
            Culprit(model.outputs[o], _number(expected[o]), _number(observed[o]))
            for o in np.argsort(-blame)[:_MOST_CHANNELS]
            if blame[o] >= 0.7 * blame.max()
        )
        reason = reason.format(", ".join(each.name for each in culprits))
        onset = time - max(int(d.building[key]) - 1, 0) * model.dt
        return Alarm(kind, time, onset, reason, model.version, condition, float(d.evidence[key]), culprits)


def _number(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
