"""Backfills and the completeness grid."""

import signal

import pytest

from tests.cli.driver import Shell, without_styles
from tests.support.waiting import eventually

DAYS = """
import pathlib, time

days = hw.Daily("2024-01-29", end="2024-02-05")

@hw.asset(partitions=days, expected_duration="10s")
def sales(context):
    key = context.partition.key
    if pathlib.Path(f"break-{key}").exists():
        raise ValueError("bad day")
    while pathlib.Path(f"hold-{key}").exists():
        pathlib.Path("held").touch()
        time.sleep(0.02)
    return key

@hw.asset(partitions=days, expected_duration="5s")
def report(sales):
    return sales
"""
SCHEMES = """
autumn = hw.Hourly("2024-11-02", end="2024-11-04", tz="America/New_York")
hours = hw.Asset("hours", partitions=autumn)
weeks = hw.Asset("weeks", partitions=hw.Weekly("2023-12-18", end="2024-01-15"))
months = hw.Asset("months", partitions=hw.Monthly("2023-11-01", end="2024-03-01"))
regions = hw.Keys(["eu", "us"])
places = hw.Asset("places", partitions=regions)
weekdays = hw.Daily("2024-03-01", end="2024-03-06", days="mon-fri")
crossed = hw.Asset("crossed", partitions=weekdays * regions)
whole = hw.Asset("whole")
"""


@pytest.fixture(scope="module")
def schemes(tmp_path_factory):
    cli = Shell(tmp_path_factory.mktemp("schemes"))
    cli.write(SCHEMES)
    cli(
        "assets", "update", "crossed", "-p", "2024-03-01|eu", "-p", "2024-03-05|us", "-f", "defs.py"
    )
    return cli


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("hours", ["2024-11-02 " + " ." * 24, "2024-11-03 " + " ." * 25]),
        ("weeks", ["2023" + " " * 52 + "..", "2024  .."]),
        ("months", ["2023" + " " * 22 + ". .", "2024  . ."]),
        ("places", ["eu         missing", "us         missing"]),
        ("crossed", ["eu", "2024-03  #     . .", "us", "2024-03  .     . #"]),
    ],
)
def test_the_calendar_of_each_scheme(schemes, name, lines):
    shown = [line.rstrip() for line in schemes("partitions", name).out.splitlines()]
    assert [line for line in shown if line in lines] == lines


def test_gaps_of_crossed_partitions_follow_each_key(schemes):
    text = schemes("partitions", "crossed").out
    assert "2 of 6 complete" in text
    assert "2024-03-04|eu to 2024-03-05|eu" in text
    assert "2024-03-01|us to 2024-03-04|us" in text


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["partitions", "whole"], "no partitions"),
        (["partitions", "months", "--from", "03/04/2024"], "ambiguous"),
        (["partitions", "months", "--from", "2024-02", "--to", "2023-12"], "reversed"),
        (["why", "crossed", "--partition", "2024-03-02|eu"], "Nearest: '2024-03-01'"),
        (["assets", "update", "places", "--partition", "../eu"], "not one of the keys"),
        (["backfill", "months", "--dry-run"], "external"),
        (["backfill", "--dry-run"], "selection is empty"),
        (["backfill", "x", "--dry-run", "--force", "--only", "stale"], "Leave one"),
        (["backfill", "x", "--dry-run", "--concurrency", "0"], "at least 1"),
    ],
)
def test_bad_keys_and_ranges_are_refused(schemes, arguments, expected):
    assert expected in schemes.refusal(*arguments)


def test_a_dry_run_counts_and_estimates_and_stores_nothing(cli):
    cli.write(DAYS)
    arguments = ("backfill", "report", "--from", "2024-02-01", "--dry-run", "-f", "defs.py")
    preview = cli.json(*arguments, "--workers", 1)
    assert preview["runs_by_job"] == {"sales": 4, "report": 4}
    assert preview["work_seconds"] == preview["elapsed_seconds"] == 60
    assert "8 runs, 1m of work" in cli(*arguments).out
    assert not (cli.folder / ".headwater").exists()


def test_a_failure_shows_in_the_grid_until_it_is_repaired(cli):
    cli.write(DAYS)
    broken = cli.folder / "break-2024-02-01"
    broken.touch()
    result = cli("backfill", "sales", "--to", "2024-02-02", "-f", "defs.py", code=1)
    assert "ValueError: bad day" in result.err
    assert "8 of 9 done, 1 failed" in result.out
    assert cli.grid("sales") == ["fresh"] * 3 + ["failed", "fresh", "missing", "missing"]
    text = cli("partitions", "sales").out
    assert "2024-02  X # . ." in text
    assert "2024-02-03 to 2024-02-04" in text
    assert "bad day" in cli("why", "sales", "--partition", "2024-02-01").out
    (backfill,) = cli.json("backfills", "list")
    assert (backfill["state"], backfill["done"], backfill["failed"]) == ("failed", 8, 1)
    assert "bad day" in cli("backfills", "show", backfill["id"]).out
    broken.unlink()
    repair = cli.json("backfill", "sales", "--only", "failed")
    assert [(run["job"], run["partition"]) for run in repair["runs"]] == [
        ("sales", "2024-02-01"),
        ("report", "2024-02-01"),
    ]
    assert cli.grid("sales", "--to", "2024-02-02") == ["fresh"] * 5


def test_a_detached_backfill_waits_and_can_be_steered(cli):
    cli.write(DAYS)
    id = cli.json("backfill", "+report", "--detach", "--no-wake", "-f", "defs.py")["id"]
    assert "fresh" not in cli.grid("sales")
    assert "paused" in cli("backfills", "pause", id).out
    assert "0 of 14 done" in cli("backfills", "list").out
    assert cli.json("backfills", "show", id)["wake"] is False
    assert "14 of 14 done" in cli("backfills", "resume", id).out
    assert cli.grid("report") == ["fresh"] * 7
    id = cli.json("backfill", "sales", "--force", "--detach")["id"]
    assert cli.json("backfills", "cancel", id)["state"] == "cancelled"


def test_a_killed_backfill_resumes_where_it_stopped(cli):
    cli.write(DAYS)
    hold = cli.folder / "hold-2024-02-01"
    hold.touch()
    with cli.process("backfill", "sales", "--concurrency", 1, "-f", "defs.py") as process:
        eventually((cli.folder / "held").exists)
        process.send_signal(signal.SIGKILL)
    hold.unlink()
    (backfill,) = cli.json("backfills", "list")
    assert (backfill["state"], backfill["done"]) == ("open", 6)
    assert backfill["left_seconds"] is not None
    for shown in (cli("status"), cli("why", "sales")):
        assert "was interrupted" in shown.out + shown.err
    cli("backfills", "resume", backfill["id"])
    assert cli.grid("sales") == ["fresh"] * 7
    assert len(cli.json("runs", "list", "sales", "--state", "succeeded")) == 7


def test_a_very_large_backfill_asks_first_on_a_terminal(cli):
    cli.write('@hw.asset(partitions=hw.Hourly("2020-01-01", end="2022-01-01"))\ndef clicks(): ...')
    code, shown = cli.on_terminal("backfill", "clicks", "-f", "defs.py", typed="n\n")
    assert code == 1
    assert "17,544 runs" in shown
    assert cli.json("backfills", "list") == []


def test_a_terminal_shows_a_progress_bar(cli):
    cli.write(DAYS.replace("    return key", "    time.sleep(0.1)\n    return key"))
    code, shown = cli.on_terminal("backfill", "sales", "--concurrency", 1, "-f", "defs.py")
    assert code == 0
    assert "━" in shown
    assert "14 of 14 done" in without_styles(shown)


def test_mark_adopts_data_and_carry_takes_it_to_a_new_scheme(cli):
    cli.write(DAYS)
    marking = ("partitions", "sales", "--mark", "--from", "2024-01-30", "--to", "2024-01-31")
    assert "Marked 2 partitions" in cli(*marking, "-f", "defs.py").out
    assert cli.grid("sales")[:4] == ["missing", "fresh", "fresh", "missing"]
    cli.write(DAYS.replace("hw.Daily", "hw.Hourly"))
    preview = cli.json("partitions", "sales", "--carry", "--dry-run", "-f", "defs.py")
    assert (preview["complete_before"], preview["count"]) == (2, 48)
    assert "Marked 48 partitions" in cli("partitions", "sales", "--carry", "-f", "defs.py").out
    assert cli.grid("sales").count("fresh") == 48
    assert cli.json("runs", "list") == []


def test_resume_counts_the_waiting_runs_before_it_starts_them(cli):
    cli.write(DAYS)
    cli("pause", "sales", "-f", "defs.py")
    assert cli.json("resume", "sales", "--dry-run")["waiting_runs"] == 1
    assert cli.json("pause")["paused_jobs"] == cli.json("resume")["paused_jobs"] == ["sales"]
    assert "1 run" in cli("resume", "sales", "--skip-missed").out
