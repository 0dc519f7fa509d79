"""Virtual environments with the real dbt, Airflow and Dagster, built once and kept.

    environment("airflow") / "bin" / "headwater"

Each is apart from the one that runs the tests, as a user's would be, and because their
dependencies conflict. `python -m tests.support.environments` builds them all beforehand.
"""

import fcntl
import functools
import os
import subprocess
import sys
from pathlib import Path

from uv import find_uv_bin

ROOT = Path(__file__).parents[2]
# dbt-core 1.12 has a dependency that downloads a program while it installs.
_DBT = ("dbt-core>=1.11,<1.12", "dbt-duckdb>=1.11,<1.12")
_HEADWATER = ("--editable", f"{ROOT}[parquet,sql]")
REQUIREMENTS = {
    "dbt": (*_DBT, "dbt-postgres"),
    "airflow": (
        *_HEADWATER,
        "apache-airflow==3.3.2",
        "apache-airflow-providers-amazon",
        "apache-airflow-providers-common-sql",
        "apache-airflow-providers-databricks",
        "apache-airflow-providers-postgres",
        "apache-airflow-providers-standard",
    ),
    "dagster": (
        *_HEADWATER,
        *_DBT,
        "dagster>=1.13.27,<1.14",
        "dagster-dbt>=0.29.27",  # left open, the resolver prefers a new sqlglot and a 2021 release
        "dagster-duckdb-pandas",
    ),
}
NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
    "DAGSTER_DISABLE_TELEMETRY": "1",
    "SCARF_NO_ANALYTICS": "true",
}


@functools.cache
def environment(name):
    """Return the folder of an environment. Of several processes that ask, one builds it."""
    os.environ.update(NO_TELEMETRY)
    folder = Path(sys.prefix) / "environments" / name
    folder.mkdir(parents=True, exist_ok=True)
    stamp = folder / "requirements.txt"
    wanted = "\n".join([*REQUIREMENTS[name], (ROOT / "pyproject.toml").read_text()])
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not stamp.exists() or stamp.read_text() != wanted:
            _uv("venv", "--allow-existing", "--python", sys.executable, folder)
            _uv("pip", "install", "--python", folder / "bin" / "python", *REQUIREMENTS[name])
            stamp.write_text(wanted)
    return folder


def _uv(*arguments):
    subprocess.run([find_uv_bin(), "--quiet", *arguments], check=True)


if __name__ == "__main__":
    for each in REQUIREMENTS:
        environment(each)
