from tests.support.postgres import postgres, postgres_url  # noqa: F401
from tests.support.project import project  # noqa: F401
