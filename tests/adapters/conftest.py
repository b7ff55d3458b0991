import os
import uuid

import pytest

from tests.adapters.mqtt.network import MOSQUITTO, Mosquitto


@pytest.fixture(autouse=True)
def default_state(tmp_path_factory, monkeypatch):
    """Stands in for the user's state directory, in this process and in those that it starts."""
    home = tmp_path_factory.getbasetemp() / f"state-{uuid.uuid4().hex}"
    monkeypatch.setenv("XDG_STATE_HOME", str(home))
    monkeypatch.setattr("lpha_adapters.state.directory.user_state_path", lambda name: home / name)
    return home / "lpha-stream"


@pytest.fixture
def start_mosquitto(tmp_path_factory):
    """Starts a broker on a free loopback port, with the shipped settings and any others."""
    if not MOSQUITTO and not os.environ.get("CI"):
        pytest.skip("Mosquitto is not installed")
    brokers = []

    def start(*settings):
        brokers.append(Mosquitto(tmp_path_factory.mktemp("mosquitto"), *settings))
        return brokers[-1]

    yield start
    for broker in brokers:
        broker.kill()


@pytest.fixture
def mosquitto(start_mosquitto):
    return start_mosquitto()
