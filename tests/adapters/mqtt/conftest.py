from contextlib import ExitStack, closing

import pytest

from tests.adapters.mqtt.network import Peer, Wire, until
from tests.adapters.mqtt.services import Served


@pytest.fixture
def serve(start_mosquitto):
    """Starts a service, and waits until it is online. It ends before the brokers do."""
    with ExitStack() as stack:

        def start(where, wait=True, **config):
            served = stack.enter_context(closing(Served(getattr(where, "url", where), **config)))
            until(lambda: not wait or served.online)
            return served

        yield start


@pytest.fixture
def peer(mosquitto):
    with closing(Peer(mosquitto)) as each:
        yield each


@pytest.fixture
def wire(mosquitto):
    with closing(Wire(mosquitto.port)) as each:
        yield each
