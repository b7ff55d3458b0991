import pytest

from lpha_stream import fit
from tests.detection.machines import hopper, motor, steps


@pytest.fixture(scope="session")
def hopper_model():
    logs = [hopper(seed) for seed in range(6)]
    names = {"inputs": ["left", "right"], "outputs": ["height", "tilt"]}
    return fit([log[:, 2:] for log in logs], [log[:, :2] for log in logs], dt=0.01, modes=2, **names).model


@pytest.fixture(scope="session")
def motor_model():
    log = motor(steps(0, 3000))
    return fit(log[:, 1:], log[:, :1], dt=0.02, inputs=["voltage"], outputs=["speed", "current"]).model
