"""`headwater diff`, as a person runs it."""

import base64
import json
import zlib

BEFORE = """
import os

LIMIT = 5
BUCKET = os.environ.get("BUCKET")

def tidy(rows):
    return rows

@hw.asset(expected_duration="1m")
def orders():
    return tidy([1, 2])[:LIMIT]

@hw.asset(reads=["orders"], code_version="1")
def totals():
    return BUCKET

@hw.asset
def report(totals):
    return totals
"""


def edit(project, old, new):
    assert old in BEFORE
    project.write(BEFORE.replace(old, new))


def diff(project, expect=0):
    return json.loads(project.run("diff", "--json", expect=expect).stdout)


def test_it_compares_with_the_ledger_and_changes_nothing(project):
    project.write(BEFORE)
    assert diff(project)["added"] == ["orders", "report", "totals"]
    assert not project.home.exists()
    project.run("run")
    revision = project.ledger.revision()

    # Neither comments, nor moves, nor the environment are edits.
    project.env["BUCKET"] = "another"
    edit(project, "def orders():\n", '\n\ndef orders():\n    """Of today."""\n    # a remark\n')
    assert project.run("diff").stdout.split("\n") == [
        "Changed:",
        "  orders: description: none -> Of today.",
        "",
        "1 changed.",
        "",
    ]

    for old, new in (("LIMIT = 5", "LIMIT = 6"), ("return rows", "return rows[1:]")):
        edit(project, old, new)
        found = diff(project)
        assert [each["job"] for each in found["unversioned"]] == ["orders"]
        assert not (found["changed"] or found["rebuilds"])

    edit(project, '"1")\ndef totals():\n    return BUCKET', '"2")\ndef totals():\n    return 2')
    found = diff(project)
    assert (found["changed"], found["unversioned"], found["breaks"]) == (["totals"], [], [])
    assert [(row["job"], row["runs"]) for row in found["rebuilds"]] == [
        ("totals", 1),
        ("report", 1),
    ]

    for name, reader in (("orders", "totals"), ("totals", "report")):
        edit(project, f"def {name}(", "def other(")
        found = diff(project, expect=1)
        assert (found["added"], found["removed"]) == (["other"], [name])
        assert (found["breaks"][0]["reader"], found["breaks"][0]["asset"]) == (reader, name)

    edit(project, "def report(totals)", "def report(totlas)")
    assert "Closest match: 'totals'" in project.run("diff", expect=2).stderr
    assert project.ledger.revision() == revision


def test_markdown_keeps_names_as_text(project):
    project.write('hw.task(name="<b>*x*</b>|@team")(lambda: 1)\nhw.task(name="a_b")(lambda: 1)')
    lines = project.run("diff", "--markdown").stdout.splitlines()
    assert r"- \<b\>\*x\*\</b\>\|@&#8203;team" in lines and "- a_b" in lines


def test_it_asks_a_server_and_needs_its_token(project, tmp_path):
    project.write(BEFORE)
    project.env["HEADWATER_TOKEN"] = token = "t" * 32
    server = project.serve()
    server.until(lambda: len(project.ledger.runs(limit=9)) == 3)
    served = project.ledger.definitions()
    edit(project, "def orders(", "def sales(")
    project.env |= {"HEADWATER_URL": f"{server.url}/", "HEADWATER_HOME": str(tmp_path / "none")}
    shown = project.run("diff", expect=1).stdout
    assert "totals reads orders, which would lose its writer" in shown
    assert project.ledger.definitions() == served

    unsound = {"graphs": {"": {"jobs": [{"name": "a", "steps": [{"name": "a", "writes": ["b"]}]}]}}}
    for body in (b"junk", zlib.compress(json.dumps(unsound).encode())):
        given = {"definitions": base64.b64encode(body).decode()}
        answer = server.post("/api/v1/diff", given, headers={"Authorization": f"Bearer {token}"})
        assert (answer.status_code, answer.json()["field"]) == (400, "definitions")

    project.env["HEADWATER_TOKEN"] = "wrong"
    assert "The token is wrong" in project.run("diff", expect=2).stderr
    server.stop()
    assert "Check the URL and that the server runs" in project.run("diff", expect=2).stderr


SALES = "@hw.asset\ndef orders(): return [1, 2]\n@hw.asset\ndef stock(): return 3\n"
FINANCE = "@hw.asset\ndef revenue(orders): return sum(orders)\n"


def test_one_teams_checkout_is_compared_with_the_whole_workspace(project):
    (project.folder / "headwater.toml").write_text(
        '[projects.sales]\npath = "sales.py"\n[projects.finance]\npath = "finance.py"\n'
    )
    project.write(SALES, "sales.py")
    project.write(FINANCE, "finance.py")
    project.run("run")
    assert {row["name"]: row["project"] for row in project.json("status", "project:finance")} == {
        "revenue": "finance"
    }

    def proposed(source, *arguments, expect):
        project.write(source, "checkout/defs.py")
        done = project.run("diff", "--json", "-f", "checkout/defs.py", *arguments, expect=expect)
        return done.stderr if expect == 2 else json.loads(done.stdout)

    found = proposed(SALES.replace("asset\ndef o", "asset(code_version='2')\ndef o"), expect=0)
    assert (found["projects"], found["removed"]) == (["sales"], [])
    assert [(r["job"], r["project"]) for r in found["rebuilds"]] == [
        ("orders", "sales"),
        ("revenue", "finance"),
    ]
    [broken] = proposed(SALES.replace("orders", "sold"), expect=1)["breaks"]
    assert (broken["kind"], broken["reader"], broken["project"]) == ("writer", "revenue", "finance")
    daily = SALES.replace("asset\ndef o", "asset(partitions=hw.Daily('2026-01-01'))\ndef o")
    assert [each["kind"] for each in proposed(daily, expect=1)["breaks"]] == ["shape"]
    [refused] = proposed(SALES.replace("orders()", "orders(revenue)"), expect=1)["breaks"]
    assert "cycle" in refused["message"]
    newcomer = FINANCE.replace("revenue", "tax")
    assert "Give --project" in proposed(newcomer, expect=2)
    assert proposed(newcomer, "--project", "taxes", expect=0)["added"] == ["tax"]

    assert "--replace" in project.run("run", "-f", "checkout/defs.py", expect=2).stderr
    (project.folder / "headwater.toml").write_text('[projects.finance]\npath = "finance.py"\n')
    assert diff(project, expect=1)["removed"] == ["orders", "stock"]


def test_a_checkout_does_not_replace_a_stopped_servers_graph(project):
    def jobs():
        return [job.name for job in project.ledger.definitions()[0].jobs]

    project.write(SALES)
    project.serve().stop()
    project.write("@hw.asset\ndef orders(): return []", "laptop/defs.py")
    for command in (["run"], ["dev", "--port", 0]):
        refused = project.run(*command, "-f", "laptop/defs.py", expect=2).stderr
        assert all(part in refused for part in ("definitions.py", "headwater diff", "--replace"))
    assert "uses those" in project.run("pause", "stock", "-f", "laptop/defs.py").stderr
    assert jobs() == ["orders", "stock"]

    project.write(SALES + FINANCE)
    project.run("run")
    assert jobs() == ["orders", "stock", "revenue"]
    project.run("run", "-f", "laptop/defs.py", "--replace")
    assert jobs() == ["orders"]
    project.run("run", "-f", "laptop/defs.py")
