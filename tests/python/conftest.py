import gc
import uuid

import nearcast
import pytest

from .support import redis_server, reset_server


@pytest.fixture(autouse=True)
def _keep_off_the_default_bus(monkeypatch):
    monkeypatch.setenv("NEARCAST_URL", f"memory://{uuid.uuid4().hex}")


@pytest.fixture
def memory_url():
    return f"memory://{uuid.uuid4().hex}"


@pytest.fixture
def local_url(tmp_path):
    return f"local://{tmp_path}/bus"


@pytest.fixture(scope="session")
def redis_port(tmp_path_factory):
    with redis_server(tmp_path_factory.mktemp("redis")) as port:
        yield port


@pytest.fixture
def redis_url(redis_port):
    url = f"redis://127.0.0.1:{redis_port}"
    gc.collect()  # An earlier test's subscribers.
    reset_server(url)
    return url


@pytest.fixture(params=["memory", "local"])
def embedded_url(request):
    return request.getfixturevalue(f"{request.param}_url")


@pytest.fixture(params=["local", "redis"])
def shared_url(request):
    """An address that reaches other processes."""
    return request.getfixturevalue(f"{request.param}_url")


@pytest.fixture(params=["memory", "local", "redis"])
def url(request):
    return request.getfixturevalue(f"{request.param}_url")


@pytest.fixture
def client(url):
    return nearcast.from_url(url)
