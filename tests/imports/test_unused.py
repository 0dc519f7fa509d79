"""A feature that a project does not use is not imported, in any of its processes."""

import re

from tests.support.project import project  # noqa: F401

DEFINITIONS = """
@hw.asset
def orders(): return 1

@hw.asset
def report(orders): return orders
"""
LIBRARIES = (
    "alembic", "apprise", "authlib", "boto3", "confluent_kafka", "cronsim", "deltalake",
    "distributed", "dotenv", "duckdb", "fast_sugiyama", "fsspec", "httpx", "httpx2", "numpy",
    "openlineage", "pandas", "polars", "psycopg", "pyarrow", "pyiceberg", "rich", "sqlalchemy",
    "sqlglot", "yaml",
)  # fmt: skip
FEATURES = (
    "compat.airflow", "compat.dagster", "dbt", "execute.dask", "ledger.postgres",
    "runtimes.airflow", "runtimes.dagster", "scheduler.edits", "simulate", "watch", "web.sso",
)  # fmt: skip
UNUSED = (*LIBRARIES, *(f"headwater.{name}" for name in FEATURES))


def imported(output):
    return set(re.findall(r"^import time:.*\| +(\S+)$", output, re.MULTILINE))


def among(modules, names):
    """Python does not list a module that is imported by name, but it does list its parts."""
    return [name for name in names if any(f"{each}.".startswith(f"{name}.") for each in modules)]


def test_a_server_and_a_command_import_only_what_they_use(project):  # noqa: F811
    project.write(DEFINITIONS)
    project.env["PYTHONPROFILEIMPORTTIME"] = "1"  # each process then lists its imports
    server = project.serve()
    server.until(lambda: server.get("/api/v1/runs?job=report&state=succeeded").json()["items"])
    assert server.get("/").status_code == 200
    status = imported(project.run("status").stderr)
    server.stop()

    served = imported(server.output)
    assert {"headwater.plan", "headwater.define", "jinja2"} <= served  # all three kinds of process
    assert among(served, UNUSED) == []

    serving = ("asyncio", "http.client", "jinja2", "starlette", "uvicorn", "headwater.define")
    assert "headwater.plan" in status
    assert among(status, (*UNUSED, *serving)) == []
