import pytest

from tests.dbt.shop import Shop
from tests.support.postgres import postgres, postgres_url  # noqa: F401
from tests.support.project import project  # noqa: F401


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path / "shop")
