from importlib import import_module

import pytest

from tests.support.project import project  # noqa: F401
from tests.watch.clouds import Cloud
from tests.watch.rig import Rig


@pytest.fixture
def rig():
    made = Rig()
    yield made
    made.close()


@pytest.fixture
def cloud(monkeypatch):
    """The objects of gs:// and abfss://, by path."""
    monkeypatch.setattr(Cloud, "objects", {})
    for scheme in Cloud.protocol:
        monkeypatch.setitem(import_module("fsspec.registry")._registry, scheme, Cloud)
    return Cloud.objects
