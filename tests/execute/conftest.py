from tests.support.aws import aws  # noqa: F401
from tests.support.project import project  # noqa: F401
