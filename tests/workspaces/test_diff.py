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
    assert "Set HEADWATER_TOKEN" in project.run("diff", expect=2).stderr
    server.stop()
    assert "Cannot reach HEADWATER_URL" in project.run("diff", expect=2).stderr
