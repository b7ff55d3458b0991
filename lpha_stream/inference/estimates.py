"""What the filter and the smoother return. Each is a view of the rows that the kernels wrote."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from lpha_stream.arrays import Array, Integers
from lpha_stream.kernels.filtering import SUMMARY
from lpha_stream.model.model import Model


class _Rows:
    def __init__(self, model: Model, rows: Array) -> None:
        self.model, self.rows = model, rows

    @property
    def probabilities(self) -> Array:
        """For each mode, in the model's order."""
        return self.rows[..., SUMMARY : SUMMARY + len(self.model.modes)]

    @property
    def condition_probabilities(self) -> Array:
        """For each of `model.conditions`."""
        if len(self.model.conditions) == len(self.model.modes):
            return self.probabilities
        return self.probabilities @ np.eye(len(self.model.conditions))[self.model.condition_of_mode]

    @property
    def state(self) -> Array:
        first = SUMMARY + len(self.model.modes)
        return self.rows[..., first : first + len(self.model.states)]

    def _covariance(self) -> Array:
        nx = len(self.model.states)
        return self.rows[..., -nx * nx :].reshape(*self.rows.shape[:-1], nx, nx)


class Estimate(_Rows):
    """The belief at one sample."""

    @property
    def mode(self) -> str:
        """The likeliest mode."""
        return self.model.mode_names[self.probabilities.argmax()]

    @property
    def condition(self) -> str:
        """The likeliest condition, with all of its modes counted together."""
        return self.model.conditions[self.condition_probabilities.argmax()]

    @property
    def covariance(self) -> Array:
        return self._covariance()

    @property
    def log_likelihood(self) -> float:
        """Of this sample's outputs, given those before."""
        return float(self.rows[0])

    @property
    def skipped(self) -> int:
        """How many readings were too absurd to use."""
        return int(self.rows[1])

    def __repr__(self) -> str:
        return f"<Estimate {self.mode}: probabilities {self.probabilities}, state {self.state}>"


class Estimates(_Rows):
    """The fields of `Estimate`, with a time axis first."""

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def mode_index(self) -> Integers:
        return np.asarray(self.probabilities.argmax(axis=1))

    @cached_property
    def condition_index(self) -> Integers:
        one_each = len(self.model.conditions) == len(self.model.modes)
        return self.mode_index if one_each else self.condition_probabilities.argmax(axis=1)

    @cached_property
    def mode(self) -> NDArray[np.str_]:
        return np.array(self.model.mode_names)[self.mode_index]

    @cached_property
    def condition(self) -> NDArray[np.str_]:
        return np.array(self.model.conditions)[self.condition_index]

    @property
    def covariance(self) -> Array | None:
        """None unless it was asked for."""
        has_room = self.rows.shape[1] > SUMMARY + len(self.model.modes) + len(self.model.states)
        return self._covariance() if has_room else None

    @property
    def log_likelihood(self) -> Array:
        return self.rows[:, 0]

    @property
    def skipped(self) -> Array:
        return self.rows[:, 1]

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self)} samples>"
