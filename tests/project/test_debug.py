"""`runs debug`, through a real terminal."""

import json

import pytest

from tests.cli.driver import Shell, without_styles

SOURCE = """
    import pathlib
    from dataclasses import dataclass
    from headwater.define import Wait

    def edition():
        return int(pathlib.Path("edition").read_text())

    @dataclass
    class Scale:
        by: int = 1

    @hw.asset
    def prices():
        return {"edition": edition()}

    @hw.asset
    def stops(prices):
        doubled = prices["edition"] * 200
        breakpoint()
        return doubled

    with hw.DAG("load", params=Scale, schedule="manual"):
        @hw.task(writes="staged")
        def fetch(prices):
            return [prices["edition"]]

        @hw.task
        def divide(context, rows, staged, prices):
            seen = [rows, staged, prices, context.params.by, context.previous]
            return edition() * 100 // context.params.by

        divide(fetch())

    with hw.DAG("fan", schedule="manual"):
        @hw.task
        def names():
            return ["a", "b" * edition(), "c"]

        @hw.task
        def poll(context, name):
            if context.state is None:
                raise Wait("0.01s", state=name.upper())
            seen = [name, context.state]
            assert name != "b"

        poll.map(names())

    days = hw.Daily("2026-01-01", end="2026-01-04")

    @hw.asset(partitions=days, batch=9)
    def raw(context):
        return {each.key: edition() for each in context.partitions}

    @hw.asset(partitions=days, batch=9)
    def ranged(context, raw):
        raise ValueError("no rows")

    @hw.asset
    def checked():
        return edition()

    @hw.check(checked)
    def is_new(checked):
        return checked > 1
"""


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """Runs that failed on the first edition, after which all that they read was rebuilt."""
    cli = Shell(tmp_path_factory.mktemp("debug"))
    cli.write(SOURCE)
    cli.write('[tool.headwater]\nfile = "defs.py"', "pyproject.toml")
    cli.write("1", "edition")
    cli("trigger", "load", "--workers", 1)
    cli("backfill", "ranged", "stops", "checked", "--workers", 1, code=1)
    cli("trigger", "load", "--params", '{"by": 0}', "--workers", 1, code=1)
    cli("trigger", "fan", "--workers", 1, code=1)
    cli.failed = {run["job"]: run for run in cli.json("runs", "list", "--state", "failed")}
    cli.write("2", "edition")
    cli("backfill", "raw", "prices", "load", "--force", "--no-wake", "--workers", 1)
    return cli


def debugged(shop, job, *arguments, typed=""):
    """Return the exit code and the screen, having checked that nothing was recorded."""

    def stored():
        files = sorted((shop.folder / ".headwater" / "store").rglob("*"))
        return files, [(run["id"], run["attempts"]) for run in shop.json("runs", "list")]

    before = stored()
    code, shown = shop.on_terminal("runs", "debug", shop.failed[job]["id"], *arguments, typed=typed)
    assert stored() == before
    return code, without_styles(shown)


def test_an_exception_opens_the_debugger_on_the_inputs_that_the_step_had(shop):
    code, shown = debugged(shop, "load", typed="p seen\nq\n")
    assert "step divide" in shown
    assert "ZeroDivisionError" in shown
    assert "[[1], [1], {'edition': 1}, 0, 100]" in shown
    assert "headwater/define" not in shown
    assert code == 1


def test_a_breakpoint_works_here_and_a_worker_points_here(shop):
    run = shop.failed["stops"]
    assert f"headwater runs debug {run['id']}" in run["error"]
    code, shown = debugged(shop, "stops", typed="p doubled + 1\nc\n")
    assert "201" in shown
    assert "The step succeeded. Nothing was recorded." in shown
    assert code == 0


def test_a_range_is_called_whole_again(shop):
    code, shown = debugged(shop, "ranged", typed="p sorted(raw.items())\nq\n")
    assert "[('2026-01-01', 1), ('2026-01-02', 1), ('2026-01-03', 1)" in shown
    assert code == 1


def test_an_item_has_its_element_and_the_state_of_its_wait(shop):
    code, shown = debugged(shop, "fan", "--step", "poll", typed="p seen\nq\n")
    assert (code, "step poll[1]" in shown, "['b', 'B']" in shown) == (1, True, True)


def test_checks_run_too_on_what_the_code_makes_now(shop):
    shop.write("0", "edition")
    code, shown = debugged(shop, "checked")
    assert (code, "fails the check is_new" in shown) == (1, True)


def test_what_cannot_be_debugged_is_named(shop):
    id = shop.failed["load"]["id"]
    assert "Closest match: 'divide'" in shop.refusal("runs", "debug", id, "--step", "divid")
    assert "no run 999" in shop.refusal("runs", "debug", 999)
    passed = shop.json("runs", "list", "load", "--state", "succeeded")[0]["id"]
    assert "--step fetch" in shop.refusal("runs", "debug", passed)


def test_params_and_an_unpublished_run_on_the_command_line(shop):
    for command in ("trigger", "run"):
        assert "'by' must be" in shop.refusal(command, "load", "--params", '{"by": "2"}')
    assert "Closest match: 'by'" in shop.refusal(
        "backfill", "raw", "load", "--params", '{"bye": 2}'
    )
    before = shop.json("assets", "list-updates", "staged")
    tried = shop.json("trigger", "load", "--params", json.dumps({"by": 5}), "--no-publish")
    run = shop.json("runs", "show", tried["runs"][0]["id"])
    assert (run["unpublished"], [each["asset"] for each in run["outputs"]]) == (True, ["staged"])
    assert shop.json("assets", "list-updates", "staged") == before
