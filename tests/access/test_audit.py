"""The audit trail has a retention of its own, and moves with the ledger."""

import time

from headwater.model.access import Action

DAY = 86400


def test_only_its_own_setting_shortens_the_trail_and_a_copy_has_it_all(project, tmp_path):
    project.write("@hw.asset\ndef orders(): pass")
    project.run("run")
    project.run("tokens", "create", "ci", "--role", "viewer")
    for days in (401, 399, 2):
        action = Action(time.time() - days * DAY, "ana", "token", "pause", f"{days}d")
        project.ledger.access.record(action)

    def left_by_gc(keep_audit, *options):
        project.env |= {"HEADWATER_KEEP": "1s", "HEADWATER_KEEP_AUDIT": keep_audit}
        project.run("gc", "--keep", "1s", *options)
        return [entry["target"] for entry in project.json("audit", "--actor", "ana")]

    assert left_by_gc("forever") == left_by_gc("", "--dry-run") == ["2d", "399d", "401d"]
    assert left_by_gc("") == ["2d", "399d"]
    assert left_by_gc("30d") == ["2d"]

    def held():
        trail = [entry | {"id": None} for entry in project.json("audit")]  # a copy renumbers them
        return trail, project.json("tokens", "list")

    before = held()
    backup, copy = project.json("db", "backup")["path"], f"sqlite:///{tmp_path}/copy.db"
    project.run("db", "copy", copy, "--from", f"sqlite:///{backup}")
    project.env["HEADWATER_DB"] = copy
    assert held() == before
