"""Fixtures for every suite. Being here, it also lets them import `tools`."""

import pytest


@pytest.fixture
def private_bus(tmp_path, monkeypatch):
    """An empty host bus, which is also the default address of this process and its children."""
    url = f"local://{tmp_path / 'bus'}"
    monkeypatch.setenv("NEARCAST_URL", url)
    return url
