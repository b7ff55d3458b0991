"""Random plants, so that nothing is measured only on the models that it was developed with."""

import numpy as np

from lpha_stream import Model


def random_plant(seed: int, modes: int = 5, states: int = 6, outputs: int = 3, inputs: int = 2) -> Model:
    """Like `five-modes`: each mode is one stable plant with its A and B disturbed by about 15%."""
    rng = np.random.default_rng(seed)

    def stable(A: np.ndarray, radius: float) -> np.ndarray:
        return A * min(1.0, radius / np.abs(np.linalg.eigvals(A)).max())

    A, B = stable(rng.normal(size=(states, states)), 0.9), 0.3 * rng.normal(size=(states, inputs))
    C = np.eye(outputs, states) if outputs <= states else rng.normal(size=(outputs, states))
    leaving = 0.005 / max(modes - 1, 1)
    return Model.from_json(
        {
            "format": "lpha-model/1",
            "dt": 0.01,
            "states": [f"x{k}" for k in range(states)],
            "inputs": [f"u{k}" for k in range(inputs)],
            "outputs": [f"y{k}" for k in range(outputs)],
            "modes": [
                {
                    "name": f"mode{k}",
                    "A": stable(A * (1 + 0.15 * rng.normal(size=A.shape) * bool(k)), 0.95).tolist(),
                    "B": (B * (1 + 0.15 * rng.normal(size=B.shape) * bool(k))).tolist(),
                    "C": C.tolist(),
                    "Q": (0.02 * np.eye(states)).tolist(),
                    "R": (0.05 * np.eye(outputs)).tolist(),
                }
                for k in range(modes)
            ],
            "guards": [
                {"name": "always", "transition": (leaving + (1 - modes * leaving) * np.eye(modes)).tolist()}
            ],
        }
    )


def random_autoregression(seed: int, modes: int = 5, outputs: int = 6, order: int = 2) -> Model:
    rng = np.random.default_rng(seed)
    size = 0.6 / np.sqrt(outputs * order)
    leaving = 0.01 / max(modes - 1, 1)
    return Model.from_json(
        {
            "format": "lpha-model/1",
            "kind": "autoregressive",
            "dt": 0.01,
            "outputs": [f"y{k}" for k in range(outputs)],
            "modes": [
                {
                    "name": f"mode{k}",
                    "A": (size * rng.normal(size=(order, outputs, outputs))).tolist(),
                    "Q": np.eye(outputs).tolist(),
                }
                for k in range(modes)
            ],
            "guards": [
                {"name": "always", "transition": (leaving + (1 - modes * leaving) * np.eye(modes)).tolist()}
            ],
        }
    )
