import pytest

from tests.support.environments import environment
from tests.support.project import Project


@pytest.fixture
def project(tmp_path):
    """A project for the `headwater` that has the real Dagster beside it."""
    programs = environment("dagster") / "bin"
    made = Project(tmp_path, command=programs / "headwater")
    (made.folder / "pyproject.toml").write_text(
        '[tool.headwater]\nfile = "definitions.py"\nruntime = "dagster"\n'
    )
    yield made
    made.close()
