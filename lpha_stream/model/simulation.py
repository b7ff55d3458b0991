"""Samples drawn from a model."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lpha_stream.arrays import Array, Integers, as_samples, root
from lpha_stream.errors import InputError
from lpha_stream.kernels.simulation import Plant, roll_out
from lpha_stream.model.model import Model, require_model

_LEVEL, _HOLD = 5.0, 20
MAX_SAMPLES = 100_000_000


@dataclass(frozen=True)
class Simulation:
    """Every array has the samples along its first axis."""

    model: Model
    time: Array
    U: Array
    Y: Array
    states: Array
    modes: Integers

    @property
    def labels(self) -> NDArray[np.str_]:
        """The condition at each sample."""
        return np.array([mode.condition for mode in self.model.modes])[self.modes]


def simulate(
    model: Model,
    n: int,
    U: ArrayLike | None = None,
    *,
    seed: int | np.random.Generator | None = 0,
    modes: ArrayLike | None = None,
) -> Simulation:
    """Draws n samples.

    Without U, each input holds a level of ±5·U(0.4, 1.6) for 20 samples at a time. `modes` forces the
    mode of each sample, by its index, except where it is -1. A diffuse initial state starts at `mu`.
    """
    require_model(model)
    if not 1 <= n <= MAX_SAMPLES:
        raise InputError(f"the number of samples is {n}, but must be from 1 to {MAX_SAMPLES:,}.")
    rng = np.random.default_rng(seed)
    nx, ny = len(model.states), len(model.outputs)
    logged = _steps(n, len(model.inputs), rng) if U is None else as_samples(U, model.inputs, "inputs", n)
    if not np.isfinite(logged).all():
        raise InputError("a simulation needs every value of the inputs.")
    path = np.full(n, -1) if modes is None else np.array(np.broadcast_to(modes, n), np.int64)
    if path.max() >= len(model.modes):
        raise InputError(f"there is no mode {path.max()}: the model has {len(model.modes)}, counted from 0.")
    if path[0] < 0:
        path[0] = rng.choice(len(model.modes), p=model.initial / model.initial.sum())
    Z = np.full((n + 1, ny + nx), np.nan)
    Z[0, ny:] = model.mu[path[0]] + root(np.nan_to_num(model.V[path[0]])) @ rng.normal(size=nx)
    acting = np.column_stack([logged[np.maximum(np.arange(n) - model.input_delay, 0)], np.ones(n)])
    noise = rng.normal(size=(n, ny + nx))
    if model.tails:
        noise *= np.sqrt(model.tails / rng.chisquare(model.tails, (n, 1)))
    roll_out(_plant(model), np.ascontiguousarray(acting), noise, rng.random(n), path, Z)
    if not (finite := np.isfinite(Z[1:]).all(axis=1)).all():
        raise InputError(f"the model is unstable: its state overflowed at sample {finite.argmin()}.")
    time = np.round(np.arange(n) * model.dt, 12)
    return Simulation(model, time, logged, Z[1:, :ny].copy(), Z[1:, ny:].copy(), path)


def _steps(n: int, inputs: int, rng: np.random.Generator) -> Array:
    shape = (-(-n // _HOLD), inputs)
    return np.repeat(_LEVEL * rng.choice([-1.0, 1.0], shape) * rng.uniform(0.4, 1.6, shape), _HOLD, axis=0)[
        :n
    ]


def _plant(model: Model) -> Plant:
    (F, H, noise), (rows, threshold, owner) = model.joint, model.inequalities
    on_z, on_u = np.hsplit(rows, [F.shape[1]])
    F, H, noise, on_z, on_u = (each.copy() for each in (F, H, root(noise), on_z, on_u))  # C order
    return Plant(
        F, H, noise, model.transitions.cumsum(axis=2), on_z, on_u, threshold, owner, model.guard_delay
    )
