"""The parts of the service's messages that the dashboard reads. docs/mqtt.md describes them."""

from pydantic import BaseModel, ConfigDict


class _Message(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, protected_namespaces=())


class Status(_Message):
    status: str


class Culprit(_Message):
    name: str
    expected: float | None = None
    observed: float | None = None


class Alarm(_Message):
    id: str
    kind: str
    state: str
    start: float
    end: float | None = None
    condition: str | None = None
    reason: str = ""
    readings: tuple[Culprit, ...] = ()


class Sealed(_Message):
    service: str
    time: float
    valid_until: float


class Mode(Sealed):
    condition: str


class Refit(_Message):
    accepted: bool
    reason: str = ""


class Health(Sealed):
    alarms: tuple[Alarm, ...] = ()
    samples: int = 0
    state_error: str | None = None
    counts: dict[str, int] = {}
    quiet: float = 0.0
    commissioning: bool = False
    last_refit: Refit | None = None
    last_error: str | None = None
    notice: str | None = None
