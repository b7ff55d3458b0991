"""One asset: blocks go into its Monitor, and each event that comes out goes to its place."""

import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from lpha_adapters.mqtt.inbox import Turn
from lpha_adapters.mqtt.intake import Block, Intake, Style
from lpha_adapters.mqtt.reporter import Reporter
from lpha_stream.runtime.events import Alarm, Event, Notice, TimedEstimates
from lpha_stream.runtime.monitor import Monitor
from lpha_stream.runtime.refit import Refit, RefitJob

log = logging.getLogger("lpha")


class Asset:
    def __init__(
        self, intake: Intake, monitor: Monitor, reporter: Reporter, request_refit: Callable[[RefitJob], None]
    ) -> None:
        self.name, self.intake, self.monitor, self.reporter = intake.name, intake, monitor, reporter
        self.quiet = 0.0
        """For how many seconds the service has listened without getting a reading."""
        self._request_refit, self._created = request_refit, time.time()
        self._style, self._hurried, self._lag = Style(), False, 0.0
        self._heard = False  # since the latest tick
        self._fed_until, self._shed_reported = math.nan, 0
        self._last_refit: dict[str, Any] | None = None
        self._notice: str | None = None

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

    def accept(self, refit: Refit) -> None:
        self._dispatch(self.monitor.accept(refit))

    def finish(self) -> None:
        """Estimates whatever was waiting for later readings."""
        for block in self.intake.release(math.inf):
            self._feed(block)
        self._dispatch(self.monitor.flush())

    def health(self) -> dict[str, Any]:
        return {
            "alarms": [alarm.as_dict() for alarm in self.monitor.alarms],
            "samples": self.monitor.samples,
            "counts": dict(self.intake.counts + Counter(self.monitor.counts) + self.reporter.counts),
            "lag": self._lag,
            "quiet": self.quiet,
            "model_id": self.intake.deployment.model_id,
            "model_version": self.monitor.model.version,
            "commissioning": self.monitor.commissioning,
            "last_refit": self._last_refit,
            "last_error": self.intake.last_error,
            "notice": self._notice,
        }

    @property
    def _source_time(self) -> float:
        return self._created if (latest := self.intake.source_time) is None else latest

    def _feed(self, block: Block) -> None:
        self._style, self._heard = block.style, True
        if self.intake.counts["shed_messages"] > self._shed_reported:
            self._report_overload(next(filter(math.isfinite, block.times), self._source_time))
        self._dispatch(self.monitor.feed(np.array(block.times), np.array(block.rows)))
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
                    self.reporter.alarm(event)
                    log.warning("%s: %s alarm %s. %s", self.name, event.kind, event.state, event.reason)
                case RefitJob():
                    self._request_refit(event)
                case Refit():
                    self._note_refit(event)
                case Notice():
                    self._notice = event.text
                    log.warning("%s: %s", self.name, event.text)

    def _note_refit(self, refit: Refit) -> None:
        outcome = {"accepted": refit.accepted, "reason": refit.reason, "gain": refit.gain}
        self._last_refit = outcome | {"time": time.time()}
        if refit.accepted:
            self.reporter.model(self.monitor.model)
            log.info("%s: model version %d is in use.", self.name, self.monitor.model.version)
