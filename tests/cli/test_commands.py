"""Commands with no scheduler running."""

import json
import signal
from datetime import datetime

import pytest

from tests.cli.driver import Shell, without_styles
from tests.support.waiting import eventually

SHOP = """
import pathlib

print("printed at import")
landing = hw.Asset("landing", uri="s3://lake/landing/")

@hw.asset(tags=["raw"])
def orders():
    "Every order."
    print("fetched \\x1b[31mred\\x1b[0m \\x1b]0;title\\x07 [bold]orders[/bold]")
    return hw.Output([1, 2], extra={"rows": 2, "by": "Zoë"})

@hw.asset(max_lag="1h", code_version="1")
def revenue(orders):
    return sum(orders)

@hw.asset(reads=[landing, hw.Latest("orders")])
def imported(context):
    pathlib.Path("events.txt").write_text(str([event.extra for event in context.events]))

@hw.task(schedule="manual")
def send(context):
    pathlib.Path("sent.txt").write_text(context.params["to"])
"""
FLAKY = """
import pathlib

@hw.asset
def flaky():
    if not pathlib.Path("fixed").exists():
        raise ValueError("no [red]rows[/red] \\x1b[2J")

@hw.asset
def after(flaky): ...
"""
BLOCKED = """
import pathlib, time

@hw.asset
def slow():
    pathlib.Path("started").touch()
    while not pathlib.Path("go").exists():
        time.sleep(0.02)

@hw.asset
def after(slow): ...
"""


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """Built once. Its tests only look."""
    cli = Shell(tmp_path_factory.mktemp("shop"))
    cli.write(SHOP)
    cli("run", "revenue", "-f", "defs.py")
    return cli


@pytest.fixture(scope="module")
def failed(tmp_path_factory):
    cli = Shell(tmp_path_factory.mktemp("failed"))
    cli.write(FLAKY)
    return cli, cli("run", "-f", "defs.py", code=1)


def test_status_as_json(shop):
    rows = {row["name"]: row for row in shop.json("status")}
    assert {name: row["state"] for name, row in rows.items()} == {
        "landing": "missing",
        "orders": "fresh",
        "revenue": "fresh",
        "imported": "missing",
        "send": "missing",
    }
    revenue = rows["revenue"]
    assert (revenue["late"], revenue["partition"], revenue["max_lag_seconds"]) == (
        False,
        None,
        3600,
    )
    assert 0 < revenue["lag_seconds"] < 3600
    assert datetime.fromisoformat(revenue["updated"]).tzinfo is not None
    assert (rows["landing"]["kind"], rows["send"]["kind"]) == ("external", "task")


def test_json_is_all_that_reaches_standard_output(shop):
    with shop.process("status", "-f", "defs.py", "--json") as process:
        out, err = process.communicate()
    assert len(json.loads(out)) == 5
    assert "printed at import" in err


def test_piped_tables_are_plain_with_a_line_a_row(shop):
    lines = shop("status", "+revenue").out.splitlines()
    assert [line.split()[:2] for line in lines] == [
        ["NAME", "STATE"],
        ["orders", "fresh"],
        ["revenue", "fresh"],
    ]
    assert "max lag 1h" in lines[2]


def test_status_filters_by_state(shop):
    assert set(shop.states("--state", "fresh")) == {"orders", "revenue"}
    assert "Nothing is in that state" in shop("status", "--state", "late").err


def test_why_names_what_it_waits_for(shop):
    assert "landing" in shop("why", "imported").out
    why = shop.json("why", "imported")
    assert why["state"] == "missing"
    assert any(reason["name"] == "landing" for reason in why["reasons"] + why["trail"])
    assert "Closest match: 'revenue'" in shop.refusal("why", "revenu")


def test_assets_show_who_writes_who_reads_and_with_what(shop):
    orders = shop.json("assets", "show", "orders")
    assert [link["job"] for link in orders["writers"]] == ["orders"]
    assert {link["job"]: link["latest"] for link in orders["consumers"]} == {
        "revenue": False,
        "imported": True,
    }
    assert orders["last_update"]["extra"] == {"rows": 2, "by": "Zoë"}
    text = shop("assets", "show", "orders").out
    assert "Every order." in text
    assert '"by": "Zoë"' in text
    assert "Zoë" in shop("assets", "list-updates", "orders").out
    listed = {row["name"]: row["consumers"] for row in shop.json("assets", "list")}
    assert listed["landing"] == ["imported"]
    assert "send" not in listed
    assert "(external)" in shop("assets", "list").out


@pytest.mark.parametrize("naming", [["s3a://lake/landing"], ["--uri", "s3://lake/landing/"]])
def test_a_uri_serves_as_the_name(shop, naming):
    assert [link["job"] for link in shop.json("assets", "list-consumers", *naming)] == ["imported"]
    assert "imported" in shop("assets", "list-consumers", *naming).out


def test_runs_and_their_logs(shop):
    runs = shop.json("runs", "list")
    assert [(run["job"], run["state"], run["partition"]) for run in runs] == [
        ("revenue", "succeeded", None),
        ("orders", "succeeded", None),
    ]
    first = runs[1]["id"]
    assert f"--before {runs[0]['id']}" in shop("runs", "list", "-n", 1).err
    assert shop.json("runs", "list", "--before", runs[0]["id"]) == runs[1:]
    assert shop.json("runs", "list", "--job", "orders") == runs[1:]
    assert shop.json("runs", "show", first)["steps"][0]["attempts"][0]["outcome"] == "succeeded"
    assert shop("runs", "logs", first).out == "fetched red \\x1b]0;title\\x07 [bold]orders[/bold]\n"
    assert "\x1b[31m" in shop.json("runs", "logs", first)[0]["text"]
    assert "orders (1)" in shop.refusal("runs", "logs", first, "--attempt", 2)


def test_health_says_that_nothing_is_scheduling(shop):
    assert shop.json("health", code=1)["scheduler"] is None
    assert "not running" in shop("health", code=1).out


def test_a_backup_restores(shop, cli):
    backup = shop.json("db", "backup", cli.folder)["path"]
    assert "exists already" in shop.refusal("db", "backup", backup)
    cli("db", "copy", ".headwater/ledger.db", "--from", backup)
    assert cli.json("runs", "list") == shop.json("runs", "list")
    assert "up to date" in cli("db", "upgrade").out
    assert "not empty" in cli.refusal("db", "copy", ".headwater/ledger.db", "--from", backup)


def test_a_ledger_moves_to_postgresql_and_commands_carry_on_there(cli, postgres_url, monkeypatch):
    cli.write(SHOP)
    cli("run", "orders", "-f", "defs.py")
    assert cli.json("db", "copy", "--to", postgres_url)["rows"]["runs"] == 1
    (cli.folder / ".headwater" / "ledger.db").unlink()
    monkeypatch.setenv("HEADWATER_DB", postgres_url)
    assert [run["job"] for run in cli.json("run", "revenue")["runs"]] == ["revenue"]
    assert cli.states("+revenue") == {"orders": "fresh", "revenue": "fresh"}


def test_a_failed_run_exits_1_with_the_users_traceback(failed):
    cli, result = failed
    assert 'defs.py", line 8, in flaky' in result.err
    assert "ValueError: no [red]rows[/red] \\x1b[2J" in result.err
    assert "src/headwater" not in result.err
    assert cli.states() == {"flaky": "failed", "after": "missing"}
    assert "in flaky" in cli("runs", "show", 1).out
    assert "in flaky" in cli("runs", "logs", 1).out
    assert "Root cause: flaky" in cli("why", "after").out


def test_a_failure_is_an_alert(failed):
    cli, _ = failed
    assert [(each["asset"], each["kind"]) for each in cli.json("alerts")] == [("flaky", "failed")]
    assert "ValueError" in cli("alerts", "flaky").out
    assert cli.json("alerts", "after") == cli.json("alerts", "--kind", "late") == []


def test_on_a_terminal_users_text_stays_text_and_state_is_a_word(failed):
    code, shown = failed[0].on_terminal("runs", "list")
    assert code == 0
    assert "\x1b[1;31mfailed" in shown
    assert "\x1b[2J" not in shown
    assert "no [red]rows[/red] \\x1b[2J" in without_styles(shown)


def test_show_prints_the_first_rows_of_a_table_and_survives_a_damaged_one(cli):
    cli.write("""
        import datetime, decimal, pyarrow

        @hw.asset(partitions=hw.Keys(["eu", "us"]))
        def prices(context):
            return pyarrow.table({
                "region": [context.partition.key] * 3,
                "price": [decimal.Decimal("1.50"), None, decimal.Decimal("2.25")],
                "day": [datetime.date(2024, 1, 2)] * 3,
            })
    """)
    assert cli("run", "--quiet", "-f", "defs.py").out.count("\n") == 1
    show = ("assets", "show", "prices", "--partition", "eu", "--rows", 2)
    assert cli.json(*show)["table"] == {
        "columns": ["region", "price", "day"],
        "rows": [["eu", "1.50", "2024-01-02"], ["eu", None, "2024-01-02"]],
        "total_rows": 3,
    }
    assert "eu      1.50   2024-01-02" in cli(*show).out
    for path in cli.folder.glob(".headwater/store/**/*.parquet"):
        path.write_bytes(b"damaged")
    result = cli(*show)
    assert "prices[eu] is fresh" in result.out
    assert "cannot be shown" in result.err


def test_on_a_terminal_each_ended_run_gets_a_line_above_the_bar(cli):
    cli.write(SHOP)
    code, shown = cli.on_terminal("run", "revenue", "-f", "defs.py")
    assert code == 0
    lines = without_styles(shown).replace("\r", "\n").splitlines()
    assert [line.split()[1] for line in lines if line.startswith("succeeded")] == [
        "orders",
        "revenue",
    ]


def test_retry(cli):
    cli.write(FLAKY)
    run = cli.json("run", "flaky", "-f", "defs.py", code=1)["runs"][0]["id"]
    (cli.folder / "fixed").touch()
    assert "succeeded" in cli("runs", "retry", run).out
    assert cli.states()["flaky"] == "fresh"


def test_an_edit_shows_as_stale_before_anything_loads_it(cli):
    cli.write(SHOP)
    cli("run", "revenue", "-f", "defs.py")
    assert "Nothing to run" in cli("run", "revenue").out
    cli.write(SHOP.replace('code_version="1"', 'code_version="2"'))
    why = cli.json("why", "revenue", "-f", "defs.py")
    assert why["state"] == "stale"
    assert "new_code" in [reason["kind"] for reason in why["reasons"]]
    assert cli.states()["revenue"] == "fresh"  # looking changed nothing
    assert [run["job"] for run in cli.json("run", "revenue")["runs"]] == ["revenue"]
    cli.write("this is not Python")
    assert len(cli.json("runs", "list", "-f", "defs.py")) == 3


def test_gc_removes_old_values_and_keeps_the_current(cli):
    cli.write(SHOP)
    cli("run", "orders", "-f", "defs.py")
    cli("run", "orders", "--force")
    assert "Nothing to remove" in cli("gc").out
    planned = cli.json("gc", "--keep", "0s", "--dry-run")
    assert planned["runs"] == 1
    assert len(cli.json("runs", "list")) == 2
    assert "1 run" in cli("gc", "--keep", "0s").out
    assert [run["job"] for run in cli.json("run", "revenue")["runs"]] == ["revenue"]


def test_an_update_by_hand_is_stored_once_and_runs_nothing(cli):
    cli.write(SHOP)
    (cli.folder / "extra.json").write_text('{"n": 1}', encoding="utf-16")
    update = ("assets", "update", "landing", "--extra", "@extra.json", "--id", "drop-1")
    assert len(cli.json(*update, "-f", "defs.py")["updates"]) == 1
    assert "Nothing new" in cli(*update).out
    assert cli.json("runs", "list") == []
    assert "no partitions" in cli.refusal("assets", "update", "landing", "--partition", "x")
    cli("run")
    assert (cli.folder / "events.txt").read_text() == "[{'n': 1}]"


def test_trigger_passes_params_even_while_paused(cli):
    cli.write(SHOP)
    assert cli.json("pause", "-f", "defs.py") == {"paused": True, "paused_jobs": []}
    cli("trigger", "send", "--params", '{"to": "ops"}')
    assert (cli.folder / "sent.txt").read_text() == "ops"
    assert "Nothing is paused" in cli("resume").out
    assert "Paused: orders." in cli("pause", "tag:raw").out
    assert set(cli.states("--state", "paused")) == {"orders"}


def test_check_warns_and_strict_makes_that_a_finding(cli):
    cli.write("""
        @hw.asset(max_lag="1m", expected_duration="5m")
        def slow(): ...
    """)
    (warning,) = cli.json("check", "-f", "defs.py")["warnings"]
    assert "slow" in warning["message"]
    assert "defs.py:" in cli("check", "-f", "defs.py", "--strict", code=1).out
    assert not (cli.folder / ".headwater").exists()


def test_simulate_runs_no_user_function_and_compares_with_cron(cli):
    cli.write("""
        @hw.asset
        def a():
            raise AssertionError("never run")

        @hw.asset(max_lag="5m")
        def b(a): ...

        @hw.asset(max_lag="2m")
        def c(a): ...
    """)
    found = cli.json("simulate", "--for", "1h", "-f", "defs.py")
    jobs = {job["job"]: job for job in found["jobs"]}
    assert 30 <= jobs["a"]["runs"] == jobs["c"]["runs"] <= 33
    assert jobs["a"]["cron_runs"] > 40
    assert (found["late_seconds"], found["runs"]) == (0, len(found["planned"]))
    assert "% less work than one cron" in cli("simulate", "--for", "1h", "-f", "defs.py").out
    assert "no unit" in cli.refusal("simulate", "--for", "7")


def test_ctrl_c_drains(cli):
    cli.write(BLOCKED)
    with cli.process("run", "-f", "defs.py") as process:
        eventually((cli.folder / "started").exists)
        process.send_signal(signal.SIGINT)
        assert any("Ctrl-C again" in line for line in process.stderr)
        (cli.folder / "go").touch()
        assert process.wait() == 130
    assert cli.states() == {"slow": "fresh", "after": "missing"}


def test_ctrl_c_twice_stops(cli):
    cli.write(BLOCKED)
    with cli.process("run", "-f", "defs.py") as process:
        eventually((cli.folder / "started").exists)
        process.send_signal(signal.SIGINT)
        assert any("Ctrl-C again" in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
        assert process.wait() == 130
    assert [run["state"] for run in cli.json("runs", "list")] == ["cancelled"]
