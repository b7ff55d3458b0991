"""Everything that is published about one asset."""

import math
import time
from collections import Counter, deque
from typing import Any

from lpha_adapters.config import ServiceTable
from lpha_adapters.mqtt.estimates import Thinner, payloads
from lpha_adapters.mqtt.intake import Style
from lpha_adapters.mqtt.outbox import Outbox, as_json
from lpha_adapters.mqtt.topics import Topics
from lpha_stream.model.model import Model
from lpha_stream.runtime.events import TimedEstimates

_VALID_FOR = 3  # times `health_every`


class Reporter:
    def __init__(
        self, asset: str, service_id: str, options: ServiceTable, topics: Topics, outbox: Outbox
    ) -> None:
        self.counts: Counter[str] = Counter()
        self.unsent_alarms: deque[dict[str, Any]] = deque()
        self._asset, self._service_id, self._topics, self._outbox = asset, service_id, topics, outbox
        self._format, self._thinner = options.estimate_format, Thinner(options.estimate_rate)
        self._estimate_topic = topics.output("estimate", asset)
        self._validity = _VALID_FOR * options.health_every
        self._model: Model | None = None
        self._condition: str | None = None
        self._since = math.nan
        self._renew_mode_at = -math.inf

    def estimates(self, estimates: TimedEstimates, style: Style, hurried: bool) -> None:
        kept, thinned = self._thinner.keep(estimates, hurried), len(estimates)
        style = Style(self._format, style.batch) if self._format else style
        for payload, samples in payloads(estimates, kept, style):
            self._outbox.estimate(self._estimate_topic, payload, samples)
            thinned -= samples
        self.counts["thinned"] += thinned
        self._follow_condition(estimates)

    def model(self, model: Model) -> None:
        self._model = model
        self.repeat_model()

    def repeat_model(self) -> None:
        if self._model:
            self._outbox.retain(self._topics.output("model", self._asset), self._model.to_json().encode())

    def alarm(self, alarm: dict[str, Any]) -> None:
        self.unsent_alarms.append(alarm)
        self._outbox.alarm(
            self._topics.output("alarm", self._asset), as_json(alarm), self.unsent_alarms.popleft
        )

    def health(self, health: dict[str, Any], last: bool = False) -> None:
        self._outbox.retain(self._topics.output("health", self._asset), as_json(health | self._seal(last)))

    def mode(self, last: bool = False) -> None:
        if self._condition is not None:
            mode = {"condition": self._condition, "since": self._since} | self._seal(last)
            self._outbox.retain(self._topics.output("mode", self._asset), as_json(mode))
            self._renew_mode_at = time.monotonic() + self._validity / 2

    def forget_mode(self) -> None:
        """The next estimate publishes the mode again. Without one, the mode is not known."""
        self._renew_mode_at = -math.inf

    def _follow_condition(self, estimates: TimedEstimates) -> None:
        indices = estimates.condition_index.tolist()
        first = len(indices) - 1
        while first and indices[first - 1] == indices[-1]:
            first -= 1
        if (condition := estimates.model.conditions[indices[-1]]) != self._condition or first:
            self._since = float(estimates.time[first])
        if condition != self._condition or time.monotonic() >= self._renew_mode_at:
            self._condition = condition
            self.mode()

    def _seal(self, last: bool) -> dict[str, Any]:
        """What keeps a retained message from being believed after its service has died."""
        now = time.time()
        return {
            "time": now,
            "service": self._service_id,
            "valid_until": now + (0 if last else self._validity),
        }
