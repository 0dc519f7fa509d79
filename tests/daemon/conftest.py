import pytest

from tests.support.postgres import postgres, postgres_url  # noqa: F401
from tests.support.project import project  # noqa: F401


@pytest.fixture
def on_postgres(request):
    url = request.getfixturevalue("postgres_url")
    request.getfixturevalue("project").env["HEADWATER_DB"] = url


@pytest.fixture(params=["sqlite", "postgresql"])
def on_each_database(request):
    if request.param == "postgresql":
        request.getfixturevalue("on_postgres")
