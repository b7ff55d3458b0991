"""The topics that the dashboard subscribes to, and what a message on each is about."""

import re
from collections.abc import Sequence
from typing import get_args

from lpha_adapters.config import TopicsTable
from lpha_adapters.mqtt.topics import Output, Topics

_NOTHING = ("", "")


class Routes:
    """`only` are the assets that are shown, or none for all."""

    def __init__(self, layout: TopicsTable, only: Sequence[str]) -> None:
        self._topics = topics = Topics(layout, only)
        self._only, names, kinds = only, only or ["+"], get_args(Output)
        self.signals = [topics.output("estimate", name) for name in names] + topics.subscriptions
        self.state = [topics.output(kind, name) for kind in kinds if kind != "estimate" for name in names]
        self.state.append(topics.status("+"))
        self._status = _pattern(topics.status("+"))
        self._outputs = {kind: _pattern(topics.output(kind, "+")) for kind in kinds}

    def find(self, topic: str) -> tuple[str, str]:
        """The kind of message, and the name of its asset or service. Both are empty for any other topic."""
        if match := self._status.fullmatch(topic):
            return "status", "".join(match.groups())
        for kind, pattern in self._outputs.items():
            if match := pattern.fullmatch(topic):
                name = match[1] if pattern.groups else self._only[0]
                return (kind, name) if not self._only or name in self._only else _NOTHING
        asset = self._topics.asset_of(topic)
        return _NOTHING if asset is None else ("telemetry", asset)


def _pattern(subscription: str) -> re.Pattern[str]:
    return re.compile(re.escape(subscription).replace(r"\+", "([^/]*)"))
