"""Alarms, with their reasons."""

from dataclasses import asdict, dataclass
from typing import Any


@dataclass(frozen=True)
class Culprit:
    """A channel behind an alarm. The values are those of the sample that raised it, where it has any."""

    name: str
    expected: float | None = None
    observed: float | None = None


@dataclass(frozen=True)
class Alarm:
    """An event when it is raised, and again, with the same `id`, when it is cleared."""

    kind: str
    """fault, unknown, drift, silent, frozen or overload"""
    start: float
    """When it was raised, on the source's clock."""
    onset: float
    """When its cause is likely to have begun."""
    reason: str
    model_version: int
    condition: str | None = None
    evidence: float | None = None
    readings: tuple[Culprit, ...] = ()
    end: float | None = None
    number: int = 0
    """Counts an asset's alarms."""

    @property
    def id(self) -> str:
        return f"{self.kind}-{self.number}-{self.start:.3f}"

    @property
    def state(self) -> str:
        return "raised" if self.end is None else "cleared"

    @property
    def channels(self) -> list[str]:
        return [each.name for each in self.readings]

    def as_dict(self) -> dict[str, Any]:
        fields = asdict(self) | {"readings": [asdict(each) for each in self.readings]}
        del fields["number"]
        return {"id": self.id, "kind": self.kind, "state": self.state, "channels": self.channels} | fields
