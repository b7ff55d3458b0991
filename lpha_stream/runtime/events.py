"""What a Monitor returns."""

from dataclasses import dataclass
from typing import TypeAlias

from lpha_stream.arrays import Array
from lpha_stream.inference.estimates import Estimates
from lpha_stream.model.model import Model
from lpha_stream.runtime.refit import Refit, RefitJob


class TimedEstimates(Estimates):
    """The estimates for one or more samples that had an output, with their times on the source's clock."""

    def __init__(self, model: Model, rows: Array, time: Array) -> None:
        super().__init__(model, rows)
        self.time = time

    @property
    def model_version(self) -> int:
        return self.model.version


@dataclass(frozen=True)
class Notice:
    """Something about the stream that its owner should know."""

    text: str


Event: TypeAlias = TimedEstimates | RefitJob | Refit | Notice
