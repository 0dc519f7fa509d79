import pytest

from tests.support.aws import aws  # noqa: F401
from tests.support.project import project  # noqa: F401
from tests.watch.rig import Rig


@pytest.fixture
def rig():
    made = Rig()
    yield made
    made.close()
