"""One workspace of two teams behind one server, with a token of each kind."""

import contextlib

import httpx
import pytest

import headwater as hw
from tests.support.postgres import postgres, postgres_url  # noqa: F401
from tests.support.project import Project, project  # noqa: F401

ADMIN = "short secret"
DAYS = 'hw.Daily("2026-01-01", end="2026-01-04")'
SALES = f"""
import pathlib, threading

drop, shared = hw.Asset("drop"), hw.Asset("shared")

@hw.asset(partitions={DAYS}, schedule="manual")
def orders(context):
    return 1

@hw.asset(schedule="manual", reads=["drop", "shared"])
def slow_sales():
    threading.Event().wait()

@hw.asset(partitions=hw.Keys(["eu", "us"]), schedule="manual")
def regions():
    return 1
"""
FINANCE = f"""
import threading

@hw.asset(partitions={DAYS})
def revenue(orders):
    return orders

@hw.asset(schedule="manual", reads=["shared"])
def slow_finance():
    threading.Event().wait()

@hw.asset(schedule="manual")
def broken():
    raise ValueError("no")

@hw.asset(partitions=hw.Keys(["eu", "us"]), schedule="manual")
def taxes(regions):
    return 1
"""


class Company:
    def __init__(self, made, more_sales=""):
        self.project = made
        (made.folder / "pyproject.toml").unlink()
        for name, source in (("sales", SALES + more_sales), ("finance", FINANCE)):
            made.write(source, f"{name}/{name}_jobs.py")
            settings = f'[tool.headwater]\nfile = "{name}_jobs.py"\n'
            (made.folder / name / "pyproject.toml").write_text(settings)
        (made.folder / "headwater.toml").write_text(
            '[projects.sales]\npath = "sales"\n[projects.finance]\npath = "finance"\n'
        )
        made.env["HEADWATER_TOKEN"] = ADMIN
        self.server = made.serve(workers=4)
        self.tokens = {"nobody": None, "admin": ADMIN}
        admin = self.client("admin")
        self.server.until(lambda: {"revenue", "orders"} <= {row.name for row in admin.status()})
        for name, role, limits in (
            ("viewer", "viewer", {}),
            ("operator", "operator", {}),
            ("root", "admin", {}),
            ("sales", "operator", {"project": "sales"}),
            ("sales-admin", "admin", {"project": "sales"}),
            ("partner", None, {"assets": ["drop"]}),
        ):
            self.tokens[name] = admin.create_token(name, role, **limits).token

    def client(self, who):
        return hw.Client(self.server.url, self.tokens[who])

    def http(self, who="nobody"):
        return browser_of(self.server, self.tokens[who])


def browser_of(server, token=None):
    headers = {"authorization": f"Bearer {token}"} if token else {}
    return httpx.Client(
        base_url=server.url, headers=headers, trust_env=False, verify=False, timeout=60
    )


@pytest.fixture(scope="session")
def company(tmp_path_factory):
    with contextlib.closing(Project(tmp_path_factory.mktemp("company"))) as made:
        yield Company(made)
