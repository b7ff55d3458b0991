"""Plants with known modes, for the tests and for benchmarks/hdp.py."""

import numpy as np

from lpha_stream import Model


def _model(modes, stay, **fields):
    leave = (1 - stay) / max(len(modes) - 1, 1)
    transition = np.where(np.eye(len(modes), dtype=bool), stay if len(modes) > 1 else 1.0, leave)
    named = [
        {"name": f"m{k}", **{key: np.asarray(value).tolist() for key, value in mode.items()}}
        for k, mode in enumerate(modes)
    ]
    guards = [{"name": "always", "transition": transition.tolist()}]
    return Model.from_json({"format": "lpha-model/1", "dt": 0.01, "modes": named, "guards": guards, **fields})


def _names(letter, count):
    return [f"{letter}{k}" for k in range(count)]


def _radius(A):
    return np.abs(np.linalg.eigvals(A)).max()


def switching_var(orders, channels, seed, stay=0.99):
    """A mode for each of these orders, with Gaussian weights, shrunk until stable, and the same noise."""
    rng, states, modes = np.random.default_rng(seed), max(orders) * channels, []
    for order in orders:
        A = np.eye(states, k=-channels)
        A[:channels, : order * channels] = rng.normal(size=(channels, order * channels)) / np.sqrt(channels)
        while _radius(A) > 0.9:
            A[:channels] *= 0.98
        Q = np.diag(0.1 * (np.arange(states) < channels))
        modes.append({"A": A, "C": np.eye(channels, states), "Q": Q, "R": np.zeros((channels, channels))})
    return _model(modes, stay, states=_names("x", states), inputs=[], outputs=_names("y", channels))


def like_five_modes(seed, modes=5, change=0.1):
    """6 states, 3 outputs and 2 inputs. Each fault changes every entry of A and B by about a tenth."""
    rng = np.random.default_rng(seed)
    A, B = rng.normal(size=(6, 6)), 0.2 * rng.normal(size=(6, 2))
    A *= 0.85 / _radius(A)
    shared = {"C": np.eye(3, 6), "Q": 0.02 * np.eye(6), "R": 0.05 * np.eye(3)}
    found = [{"A": A, "B": B, **shared}]
    while len(found) < modes:
        changed = {name: M * (1 + change * rng.normal(size=M.shape)) for name, M in (("A", A), ("B", B))}
        if _radius(changed["A"]) < 0.97:
            found.append(changed | shared)
    return _model(found, 0.995, states=_names("x", 6), inputs=_names("u", 2), outputs=_names("y", 3))


def idle_state(seed, hidden=1):
    """Two modes with two outputs. The last hidden state drives nothing in the first mode."""
    rng, states, modes = np.random.default_rng(seed), 2 + hidden, []
    for k in range(2):
        A = 0.9 * np.linalg.qr(rng.normal(size=(states, states)))[0]
        while np.linalg.norm(A[:2], axis=0).min() < 0.5:
            A = 0.9 * np.linalg.qr(rng.normal(size=(states, states)))[0]
        A[:, -1] *= k
        modes.append({"A": A, "C": np.eye(2, states), "Q": np.eye(states), "R": 0.1 * np.eye(2)})
    return _model(modes, 0.99, states=_names("x", states), inputs=[], outputs=_names("y", 2))
