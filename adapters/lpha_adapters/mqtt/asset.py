"""One asset: blocks go into its Monitor, and each event that comes out goes to its place."""

import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Protocol

import numpy as np

from lpha_adapters.mqtt.inbox import Turn
from lpha_adapters.mqtt.intake import Block, Intake, Style
from lpha_adapters.mqtt.news import News
from lpha_adapters.mqtt.reporter import Reporter
from lpha_adapters.state.clips import Clip, Recorder
from lpha_adapters.state.recall import Start
from lpha_adapters.state.saved import Saved, standing
from lpha_stream.adaptation.refit import Refit, RefitJob
from lpha_stream.runtime.events import Alarm, Event, Notice, TimedEstimates

log = logging.getLogger("lpha")


class Store(Protocol):
    def save_soon(self, asset: "Asset") -> None: ...

    def save_clip(self, clip: Clip) -> None: ...


class Asset:
    def __init__(
        self,
        intake: Intake,
        start: Start,
        reporter: Reporter,
        request_refit: Callable[[], None],
        store: Store | None,
    ) -> None:
        self.name, self.intake, self.monitor, self.reporter = intake.name, intake, start.monitor, reporter
        self.news, self._store = News(reporter, partial(store.save_soon, self) if store else None), store
        self.is_idle = False
        """It has been quiet for so long that it is being put away."""
        self.has_changed, self.is_saved, self.saved_at = False, False, time.monotonic()
        self.state_error: str | None = None
        self._recorder = Recorder(self.name, self.monitor.channels)
        self.quiet = 0.0
        """For how many seconds the service has listened without getting a reading."""
        self._request_refit, self._first_time = request_refit, time.time()
        self._style, self._hurried, self._lag = Style(), False, 0.0
        self._heard = False  # since the latest tick
        self._fed_until, self._shed_reported = math.nan, 0
        self._last_refit: dict[str, Any] | None = None
        self._notice: str | None = None
        self._begin(start)

    @property
    def version(self) -> int:
        return self.monitor.model.version

    def take(self, turn: Turn, blocks: list[Block]) -> None:
        """Estimates the blocks that were read from a turn's messages."""
        self._hurried = turn.hurried
        for block in blocks:
            self._feed(block)
        self._hurried = False
        if turn.messages:
            self._lag = time.monotonic() - turn.messages[0].arrival

    def tick(self, elapsed: float) -> None:
        """Lets time pass in which the service was listening, and none of this asset's messages waited."""
        for block in self.intake.release(time.monotonic()):
            self._feed(block)
        self.quiet, self._heard = 0.0 if self._heard else self.quiet + elapsed, False
        self._dispatch(self.monitor.tick(self._source_time + self.quiet))
        self._keep(self._recorder.finished(time.monotonic()))

    def accept(self, refit: Refit) -> None:
        self._dispatch(self.monitor.accept(refit))

    def overrule(self, events: list[Event]) -> None:
        """Takes what came of an operator's change to the Monitor."""
        self.quiet, self.is_idle = 0.0, False
        self._dispatch(events)
        self.news.tell(self.monitor.model)

    def finish(self, resumes: bool) -> None:
        """Estimates whatever was waiting for later readings, unless a restart will bring those."""
        for block in self.intake.release(math.inf):
            self._feed(block)
        if not resumes:
            self._dispatch(self.monitor.flush())
        self._keep(self._recorder.finished(math.inf))

    def health(self) -> dict[str, Any]:
        return standing(self.monitor) | {
            "counts": dict(self.intake.counts + Counter(self.monitor.counts) + self.reporter.counts),
            "lag": self._lag,
            "quiet": self.quiet,
            "model_id": self.intake.deployment.model_id,
            "last_refit": self._last_refit,
            "last_error": self.intake.last_error,
            "notice": self._notice,
            "state_error": self.state_error,
        }

    def snapshot(self) -> Saved:
        return Saved(
            self.name,
            self.intake.deployment.model_id,
            time.time(),
            self._source_time,
            self.monitor.checkpoint(),
            self.health() | {"state_error": None},
            dict(self.intake.counts + self.reporter.counts),
            self.intake.reader.angles,
            self.news.unsent_alarms,
        )

    def _begin(self, start: Start) -> None:
        if saved := start.saved:
            self._first_time, self._last_refit = saved.source_time, saved.health.get("last_refit")
            self._shed_reported = saved.counts.get("shed_messages", 0)
            self.intake.counts.update(saved.counts)
            self.intake.reader.resume(saved.angles)
            self.reporter.model(self.monitor.model)
        else:
            self.news.tell(self.monitor.model)
        for alarm in start.unsent:
            self.news.tell(alarm)
        if start.notice:
            self._dispatch([Notice(start.notice)])

    @property
    def _source_time(self) -> float:
        return self._first_time if (latest := self.intake.source_time) is None else latest

    def _feed(self, block: Block) -> None:
        self._style, self._heard, self.has_changed, self.is_idle = block.style, True, True, False
        times, values = np.array(block.times), np.array(block.rows)
        if self._store:
            self._recorder.add(times, values)
        if self.intake.counts["shed_messages"] > self._shed_reported:
            self._report_overload(next(filter(math.isfinite, block.times), self._source_time))
        self._dispatch(self.monitor.feed(times, values))
        self._keep(self._recorder.finished())
        self._fed_until = next(filter(math.isfinite, reversed(block.times)), self._fed_until)

    def _report_overload(self, resumed: float) -> None:
        self._shed_reported = self.intake.counts["shed_messages"]
        start = self._fed_until if self._fed_until < resumed else resumed
        self._dispatch(self.monitor.report_overload(start, resumed))

    def _dispatch(self, events: Iterable[Event]) -> None:
        for event in events:
            match event:
                case TimedEstimates():
                    self.reporter.estimates(event, self._style, self._hurried)
                case Alarm():
                    self.news.tell(event.as_dict())
                    self._keep(self._recorder.mark(event) if event.state == "raised" else [])
                    reason = f" {event.reason}" if event.end is None else ""
                    kind = f"{event.kind} {event.condition!r}" if event.condition else event.kind
                    log.warning("%s: %s alarm %s.%s", self.name, kind, event.state, reason)
                case RefitJob():
                    self._request_refit()
                case Refit():
                    self._note_refit(event)
                case Notice():
                    self._notice = event.text
                    log.warning("%s: %s", self.name, event.text)

    def _keep(self, clips: list[Clip]) -> None:
        if self._store:
            for clip in clips:
                self._store.save_clip(clip)

    def _note_refit(self, refit: Refit) -> None:
        outcome = {"accepted": refit.accepted, "reason": refit.reason, "gain": refit.gain}
        self._last_refit, self.has_changed = outcome | {"time": time.time()}, True
        if refit.accepted:
            self.news.tell(self.monitor.model)
            log.info("%s: model version %d is in use.", self.name, self.version)
