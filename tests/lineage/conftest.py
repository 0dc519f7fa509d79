import pytest

from headwater import lineage
from tests.support.postgres import postgres, postgres_url  # noqa: F401
from tests.support.project import project  # noqa: F401


@pytest.fixture(autouse=True)
def project_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lineage.install()
