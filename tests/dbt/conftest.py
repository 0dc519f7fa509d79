import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.dbt.shop import Shop
from tests.support.environments import environment
from tests.support.postgres import postgres, postgres_url  # noqa: F401
from tests.support.project import project  # noqa: F401

WARM = Path(__file__).with_name("warm.py")


def pytest_itemcollected(item):
    item.add_marker(pytest.mark.timeout(600))  # each starts dbt several times


@pytest.fixture(scope="session")
def warm_dbt():
    """Shell lines that run dbt, starting from a parse of its own macros if it has no other."""
    python = environment("dbt") / "bin" / "python"
    parsed = environment("dbt") / "partial_parse.msgpack"  # dbt ignores it once it is outdated
    with tempfile.TemporaryDirectory() as folder:  # a socket's path must be short
        serve = [python, WARM, "serve", f"{folder}/socket"]
        with subprocess.Popen(serve, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
            try:
                assert server.stdout.readline()
                run = f'{python} -S {WARM} {folder}/socket "$@"'
                if not parsed.exists():
                    empty = Shop(Path(folder, "empty"), run)
                    subprocess.run([empty.executable, "parse", "-q"], cwd=empty.folder, check=True)
                    shutil.move(empty.folder / "target" / parsed.name, parsed)
                yield f'if [ "$1" = parse ]; then cp -n {parsed} "$6"; fi\n{run}'
            finally:
                server.kill()


@pytest.fixture
def shop(tmp_path, warm_dbt):
    return Shop(tmp_path / "shop", warm_dbt)
