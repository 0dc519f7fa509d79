from tests.cli.conftest import cli  # noqa: F401
from tests.support.project import project  # noqa: F401
