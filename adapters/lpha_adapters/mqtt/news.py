"""An asset's alarms and models, on their way out. With a state directory they are saved first, so that a
service that is killed never forgets what it has announced."""

import time
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

from lpha_adapters.mqtt.reporter import Reporter
from lpha_stream.model.model import Model

_LONGEST_HOLD = 5.0  # seconds. A disk that hangs must not keep an alarm quiet.


class _Item(NamedTuple):
    number: int
    time: float
    content: Model | dict[str, Any]


class News:
    def __init__(self, reporter: Reporter, request_save: Callable[[], None] | None) -> None:
        self.latest = 0
        """The number of the newest item."""
        self.unsaved_models: dict[int, Model] = {}
        self._reporter, self._request_save, self._held = reporter, request_save, deque[_Item]()

    @property
    def is_held(self) -> bool:
        return bool(self._held)

    @property
    def unsent_alarms(self) -> list[dict[str, Any]]:
        held = (item.content for item in self._held if isinstance(item.content, dict))
        return [*self._reporter.unsent_alarms, *held]

    def tell(self, content: Model | dict[str, Any]) -> None:
        """Takes a model, or an alarm's message."""
        self.latest += 1
        self._held.append(_Item(self.latest, time.monotonic(), content))
        if not self._request_save:
            self.release(self.latest)
            return
        if isinstance(content, Model):
            self.unsaved_models[content.version] = content
        self._request_save()

    def release(self, number: int) -> None:
        """Publishes the items up to this one."""
        while self._held and self._held[0].number <= number:
            if isinstance(content := self._held.popleft().content, Model):
                self._reporter.model(content)
            else:
                self._reporter.alarm(content)

    def release_overdue(self) -> None:
        if self._held and time.monotonic() - self._held[0].time > _LONGEST_HOLD:
            self.release(self.latest)
