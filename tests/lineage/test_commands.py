"""Lineage through the real `headwater` command."""

from tests.lineage.collector import Collector

HIDDEN_READ = """
    from pathlib import Path

    @hw.asset(uri="rates.csv")
    def rates():
        Path("rates.csv").write_text("1")

    @hw.asset({options})
    def prices():
        return {body}
"""


def write(project, options="", body='Path("rates.csv").read_text()'):
    project.write(HIDDEN_READ.format(options=options, body=body))
    (project.folder / "rates.csv").write_text("0")


def test_a_finding_is_reported_everywhere_and_clears_with_a_later_run(project):
    write(project)
    project.run("run")
    (row,) = project.json("lineage", expect=1)
    assert (row["job"], row["asset"], row["kind"]) == ("prices", "rates", "undeclared_read")
    assert row["location"].endswith("definitions.py:11")
    assert 'Add reads=["rates"] to prices.' in project.run("lineage", expect=1).stdout
    assert "without declaring" in project.run("why", "prices").stdout
    assert [alert["kind"] for alert in project.json("alerts")] == ["lineage"]

    write(project, body="1")
    project.run("run", "prices", "--force")
    assert project.json("lineage") == []


def test_strict_mode_fails_the_attempt_and_records_no_update(project):
    write(project)
    project.env["HEADWATER_LINEAGE"] = "strict"
    done = project.run("run", expect=1)
    assert 'reads=["rates"]' in done.stdout + done.stderr
    assert project.ledger.archive.head("prices", "", "") is None
    assert [row["kind"] for row in project.json("lineage", expect=1)] == ["undeclared_read"]

    write(project, options='reads=["rates"]')
    project.run("run")
    assert project.ledger.archive.head("prices", "", "") is not None


def test_a_misspelt_mode_is_refused(project):
    write(project)
    project.env["HEADWATER_LINEAGE"] = "stict"
    refusal = project.run("run", expect=2).stderr
    assert "warn, strict or off" in refusal
    assert "Traceback" not in refusal


def test_hints_are_not_findings_and_check_warns_of_an_observed_cycle(project):
    project.write("""
        from pathlib import Path

        @hw.asset
        def first():
            Path("shared.csv").write_text("1")
            Path("last.csv").read_text()

        @hw.asset(uri="last.csv")
        def last(first):
            Path("last.csv").write_text("1")

        @hw.asset
        def aside():
            Path("shared.csv").read_text()
    """)
    for name in ("shared.csv", "last.csv"):
        (project.folder / name).write_text("0")
    project.run("run")
    checked = project.run("check", expect=None)
    assert "first -> last -> first" in checked.stdout + checked.stderr
    done = project.run("lineage", expect=1)
    assert "shared.csv is written by first and read by aside" in done.stdout
    assert "1 finding." in done.stdout


def test_too_coarse_counts_the_runs_that_it_wasted(project):
    project.write("""
        from pathlib import Path

        sales = hw.Asset("sales", uri="sales", partitions=hw.Keys(["eu", "us", "asia"]))

        @hw.asset(reads=[sales])
        def europe():
            return Path("sales/eu.csv").read_text()
    """)
    (project.folder / "sales").mkdir()
    (project.folder / "sales/eu.csv").write_text("1")
    server = project.serve(workers=1)
    for count, key in enumerate(["eu", "us", "asia", "eu"], start=1):
        server.post("/api/v1/updates", {"asset": "sales", "partition": key}).raise_for_status()
        server.until(
            lambda count=count: (
                sum(not run.live for run in project.ledger.runs(job="europe")) == count
            )
        )
    (row,) = project.json("lineage", expect=1)
    assert (row["kind"], row["partitions"], row["wasted_runs"]) == ("too_coarse", ["eu"], 2)


def test_openlineage_events_of_a_real_run(project):
    project.write("""
        @hw.asset
        def orders():
            return 1

        @hw.asset
        def revenue(orders):
            raise ValueError("no rows")
    """)
    with Collector() as collector:
        project.env["OPENLINEAGE_URL"] = collector.url
        server = project.serve(workers=1)
        server.until(lambda: len(collector.events) >= 4)
        assert [(event["job"]["name"], event["eventType"]) for event in collector.events] == [
            ("orders", "START"),
            ("orders", "COMPLETE"),
            ("revenue", "START"),
            ("revenue", "FAIL"),
        ]
        assert [each["name"] for each in collector.events[-1]["inputs"]] == ["orders"]
        server.stop()
    # The collector is gone now.
    project.run("run", "orders", "--force")


def test_what_a_resource_or_a_cache_read_for_another_step_is_not_unused(project):
    project.write("""
        import functools
        from pathlib import Path

        @hw.asset(uri="a")
        def a(): Path("a").touch()
        @hw.asset(uri="b")
        def b(): Path("b").touch()
        @hw.asset(uri="c")
        def c(): Path("c").touch()

        @hw.resource
        def shared(): return Path("a").read_text()
        @functools.cache
        def cached(): return Path("b").read_text()

        @hw.asset(reads=["a", "b", "c"])
        def first(shared): return cached() + Path("c").read_text()
        @hw.asset(reads=["a", "b", "c"])
        def second(first, shared): return cached()
    """)
    project.run("run", "--workers", "1")
    (row,) = project.json("lineage", expect=1)
    assert (row["job"], row["asset"], row["kind"]) == ("second", "c", "unused_read")


def test_off_leaves_libraries_untouched_until_a_step_asks(project):
    project.write("""
        import sqlite3

        @hw.asset(uri="a.db")
        def plain():
            assert type(sqlite3.connect("a.db")) is sqlite3.Connection

        @hw.asset(lineage="warn", schedule="manual")
        def watched():
            sqlite3.connect("a.db").executescript("create table t (n); select * from t")
    """)
    project.env["HEADWATER_LINEAGE"] = "off"
    project.run("run", "plain")
    project.run("run", "watched")
    assert [row["job"] for row in project.json("lineage", expect=1)] == ["watched"]
