"""Sizes that a model implies for its own quantities, so that no threshold depends on the units."""

import numpy as np

from lpha_stream.arrays import Array, diagonal
from lpha_stream.model.model import Model

_DIFFUSE = 1e6  # times the variance of the noise; the smoother loses this factor twice over in precision
_RICCATI_STEPS = 8


def _spread(A: Array, source: Array) -> Array:
    """Each variance, at the first step at which any of the source reaches it. A is applied each step."""
    variance = diagonal(source)
    for _ in range(A.shape[-1]):
        if variance.all():
            break
        source = A @ source @ A.mT
        variance = np.where(variance > 0, variance, diagonal(source))
    return variance


def output_noise(model: Model) -> Array:
    """The variance that one sample's noise gives each output, in the noisiest mode."""
    noise = diagonal(model.joint.noise)[:, : len(model.outputs)].max(axis=0)
    if not noise.all():
        late = (model.C**2 @ _spread(model.A, model.Q)[..., None]).max(axis=(0, 2))
        noise = np.where(noise > 0, noise, np.where(late > 0, late, 1.0))
    return np.asarray(noise)


def state_noise(model: Model) -> Array:
    """For each state, the larger of its own noise and the variance that would just show in the outputs."""
    information = _spread(model.A.mT, model.C.mT @ (model.C / output_noise(model)[:, None])).max(axis=0)
    visible = np.divide(1, information, out=np.zeros_like(information), where=information > 1e-100)
    noise = np.maximum(_spread(model.A, model.Q).max(axis=0), visible)
    return np.where(noise > 0, noise, 1.0)


def input_noise(model: Model) -> Array:
    """The squared change of each input that moves the plant as much as its noise does."""
    noise = np.concatenate([output_noise(model), state_noise(model)])
    effect = (model.joint.H[..., :-1] ** 2 / noise[:, None]).sum(axis=1).max(axis=0)
    return np.asarray(1 / np.maximum(effect, 1e-100))


def initial_covariance(model: Model) -> Array:
    return np.where(np.isnan(model.V), np.diag(_DIFFUSE * state_noise(model)), model.V)


def to_rest(model: Model) -> Array:
    """(modes, states, outputs + states): takes (gap, drift) to δ with C δ = gap and (A - I) δ ≈ drift.

    It is least squares in units of the noise, in which the outputs count far more. Zero unless V is diffuse.
    """
    unit = np.sqrt(state_noise(model))
    weight = np.concatenate([np.sqrt(_DIFFUSE / output_noise(model)), 1 / unit])
    equations = np.concatenate([model.C, model.A - np.eye(len(unit))], axis=1)
    inverse = unit[:, None] * np.linalg.pinv(weight[:, None] * equations * unit) * weight
    return np.where(np.isnan(model.V[:, :1, :1]), inverse, 0.0)


def input_response(model: Model, lags: int) -> Array:
    """(modes, outputs, lags, inputs): the weight of u[k - lag] in each mode's settled prediction of y[k]."""
    (F, H, noise), ny = model.joint, len(model.outputs)
    P, jitter = np.zeros_like(model.Q), np.diag(1e-9 * output_noise(model))
    for _ in range(_RICCATI_STEPS if model.inputs else 1):
        Z = F @ P @ F.mT + noise
        gain = np.linalg.solve(Z[:, :ny, :ny] + jitter, Z[:, :ny, ny:]).mT
        P = Z[:, ny:, ny:] - gain @ Z[:, :ny, ny:]
    z, responses = H[..., :-1], []
    for _ in range(lags):
        responses.append(z[:, :ny])
        z = F @ (z[:, ny:] - gain @ z[:, :ny])
    return np.stack(responses, axis=2)
