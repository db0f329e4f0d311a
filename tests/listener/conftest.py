"""A running `nearcast serve`, and an embedded client on the same bus."""

import nearcast
import pytest
from tools.programs import PREFIX, started


@pytest.fixture
def port(private_bus, monkeypatch):
    monkeypatch.delenv("NEARCAST_PASSWORD", raising=False)
    with started(PREFIX / "bin" / "nearcast", "serve", "--port", 0) as listener:
        yield int(listener.stdout.readline().rsplit(":", 1)[1])


@pytest.fixture
def embedded(private_bus):
    return nearcast.from_url(private_bus)
