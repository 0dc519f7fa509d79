"""`[tool.headwater.jobs]`: options from outside."""

import random
import textwrap

import pytest

import headwater as hw
from headwater.model.graph import Origin
from headwater.project.loading import load

START = "2026-01-05T12:00:00Z"
SHOP = """
    @hw.asset(schedule="*/5 * * * *")
    def orders(): return 1

    @hw.asset(tags="finance", schedule=["orders"])
    def revenue(): return 1

    @hw.asset
    def audit(): return 1

    hw.Schedule("0 * * * *", [audit])
"""


def settings(cli, text, head='[tool.headwater]\nfile = "defs.py"\n'):
    text = textwrap.dedent(text).replace("[jobs.", "[tool.headwater.jobs.")
    return cli.write(head + text, "pyproject.toml")


def test_a_target_from_outside_replaces_the_schedules(cli):
    path = cli.write(SHOP)
    settings(
        cli,
        """
        [jobs."*"]
        schedule = ""
        max_lag = "downstream"
        [jobs."tag:finance"]
        max_lag = "1h"
        """,
        head="",
    )
    with hw.Simulation(path, START) as sim:
        sim.advance("6h")
        assert not sim.status("revenue").late
        assert 6 <= len(sim.runs("orders")) == len(sim.runs("revenue")) <= 8
        assert len(sim.runs("audit")) <= 1
    [revenue] = [j for j in cli.json("simulate", "-f", path)["jobs"] if j["job"] == "revenue"]
    assert 24 <= revenue["runs"] <= 30
    why = cli("why", "revenue", "-f", path).out
    assert 'max_lag = "1h" is set by [tool.headwater.jobs."tag:finance"]' in why
    assert 'schedule is taken off by [tool.headwater.jobs."*"]' in why
    checked = cli("check", "-f", path).out
    assert '[tool.headwater.jobs."tag:finance"] sets max_lag = "1h" on revenue.' in checked
    assert 'max_lag = "downstream" on orders, audit.' in checked


VALUES = {
    "schedule": ["0 8 * * *", "@hourly", "manual"],
    "max_lag": ["30m", "2h"],
    "due_by": ["0 9 * * *"],
    "catchup": [True, False],
    "lookback": [1, 3],
    "freeze_after": ["45d"],
    "max_active_runs": [2],
    "priority": [-1, 5],
    "code_version": ["2", 3],
    "description": ["Text"],
    "retries": [0, 4],
    "retry_delay": ["5s"],
    "timeout": ["1h"],
    "expected_duration": ["2m"],
    "requires": [["gpu"]],
    "lineage": ["off", "strict"],
    "fingerprint": [True],
}


@pytest.mark.parametrize("seed", range(12))
def test_tables_give_the_graph_that_the_same_options_in_python_would(cli, seed):
    rng = random.Random(seed)
    selections = {"*": "abc", "a": "a", "b+": "bc", "+b": "ab", "tag:odd": "ac", "b, c": "bc"}

    def some(*others):
        return {key: rng.choice([*VALUES[key], *others]) for key in rng.sample([*VALUES], 4)}

    def graph(options, tables=""):
        source = "days = hw.Daily('2026-01-01')\n" + "".join(
            f"@hw.asset(partitions=days, tags={tag!r}, **{options[name]!r})\n"
            f"def {name}({up}): ...\n"
            for name, up, tag in (("a", "", "odd"), ("b", "a", "even"), ("c", "b", "odd"))
        )
        path = cli.write(source)
        settings(cli, tables)
        return load(Origin("file", str(path), str(cli.folder))).graph

    own, tables = {name: some() for name in "abc"}, ""
    merged = {name: dict(options) for name, options in own.items()}
    for selection in rng.sample([*selections], 3):
        table = some("")
        tables += f'[jobs."{selection}"]\n'
        tables += "".join(
            f"{k} = {str(v).lower() if v is True or v is False else repr(v)}\n"
            for k, v in table.items()
        )
        for name in selections[selection]:
            merged[name] = {k: v for k, v in (merged[name] | table).items() if v != ""}
    for got, expected in zip(graph(own, tables).jobs, graph(merged).jobs, strict=True):
        for field in set(got.__struct_fields__) - {"overrides"}:
            assert getattr(got, field) == getattr(expected, field), field


def test_tables_as_objects_zones_conditions_and_tags_that_later_tables_see(cli):
    path = cli.write(SHOP)
    settings(
        cli,
        """
        [jobs.orders]
        tz = "Asia/Tokyo"
        tags = ["raw"]
        [jobs."tag:raw"]
        Max-Active-Runs = 1
        pool = {name = "warehouse", slots = 2}
        [jobs.audit]
        schedule = ["orders", "revenue"]
        debounce = {quiet = "1m", max_wait = "5m"}
        pool = "warehouse"
        """,
    )
    graph = load(Origin("file", str(path), str(cli.folder))).graph
    orders, _, audit = graph.jobs
    assert (str(orders.cron), orders.max_active_runs) == ("*/5 * * * * (Asia/Tokyo)", 1)
    assert (str(audit.condition), audit.debounce.max_wait_seconds) == ("(orders & revenue)", 300)
    assert (graph.pools, audit.steps[0].pool, graph.schedules) == (
        {"warehouse": 2},
        "warehouse",
        (),
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('[jobs."tag:finanse"]\nmax_lag = "1h"', r"tag:finanse.*selects no job.*'finance'"),
        ('[jobs.orders]\nmax_lagg = "1h"', r"orders.*no option 'max_lagg'.*'max_lag'"),
        ('[jobs.orders]\nmax_lag = "soon"', "bad max_lag"),
        ("[jobs.orders]\nretries = true", "bad retries"),
        ('[jobs.orders]\ndebounce = {quite = "1m"}', "bad debounce.*'quiet'"),
        ('[jobs.orders]\npartitions = "daily"', "in code only"),
        ("[jobs.orders]\nlookback = 2", "'orders' cannot take.*needs time partitions"),
        ('[jobs.orders]\nmax_lag = "downstream"', "Remove one"),
        ('[jobs.orders]\npool = "db"', "nothing declares the pool 'db'"),
        ('[jobs.orders]\nschedule = ["revenue"]', "cycle"),
        ('[jobs.raw.orders]\nmax_lag = "1h"', r'in quotes.*"raw\.orders"'),
        ('[tool.headwater.jobs]\nmax_lag = "1h"', "a table for each selection"),
        ("[jobs.orders]\nmax_lag = 1h", "not valid TOML"),
    ],
)
def test_a_mistake_in_a_table_is_named(cli, text, expected):
    path = cli.write(SHOP)
    settings(cli, text)
    with pytest.raises(hw.DefinitionError, match=expected):
        hw.Simulation(path)


def test_another_file_of_the_project_gets_the_tables_that_fit_it(cli):
    cli.write(SHOP)
    cli.write("@hw.asset\ndef orders(): return 1", "part.py")
    settings(cli, '[jobs.orders]\nmax_lag = "1h"\n[jobs.revenue]\nmax_lag = "1h"')
    found = cli.json("check", "-m", "part", "--strict", code=1)
    assert ['"revenue"] is not applied' in each["message"] for each in found["warnings"]] == [True]
    assert any('"1h" on orders' in each["message"] for each in found["remarks"])


def test_a_broken_file_with_no_settings_of_ours_does_not_stop_named_definitions(cli):
    cli.write("[project\n", "pyproject.toml")
    assert hw.materialize(cli.write("@hw.asset\ndef a(): return 1")) == {"a": 1}


def test_a_misspelt_table_is_not_passed_over_beside_named_definitions(cli):
    path = cli.write(SHOP)
    settings(cli, "[tool.headwater.job.orders]\nretries = 1", head="")
    with pytest.raises(hw.DefinitionError, match="no setting 'job'"):
        hw.materialize(path)


def test_no_option_hides_a_change_to_a_job_of_a_group(cli):
    source = """
        from headwater.define.groups import Group

        @hw.asset(code_version="{}")
        def model(): ...

        model = Group("tool", lambda call: None).add(model)
    """
    settings(cli, '[jobs.model]\ncode_version = "2"')
    versions = set()
    for edit in ("before", "after"):
        origin = Origin("file", str(cli.write(source.format(edit))), str(cli.folder))
        versions.add(load(origin).topology.jobs["model"].job.code_version)
    assert versions == {"before2", "after2"}
    settings(cli, "[jobs.model]\nfingerprint = true")
    with pytest.raises(hw.DefinitionError, match="would never see its data change"):
        load(origin)


def test_dev_follows_the_settings_and_the_env_file(project):
    """One server for all that a save must bring about."""
    source = "import os\n@hw.asset(description=os.environ.get('SHADE', 'none'))\ndef {}(): return 1"
    project.write(source.format("orders"))
    project.write(source.format("other"), "other.py")

    def save(name, text):
        (draft := project.folder / "draft").write_text(text)
        draft.replace(project.folder / name)

    def shown(name, field):
        return server.get(f"/api/v1/assets/{name}").json().get(field)

    head = '[tool.headwater]\nfile = "definitions.py"\nenv_file = ".env"\n'
    save("pyproject.toml", head)
    save(".env", "SHADE=red")
    server = project.serve(command="dev", workers=1)
    assert shown("orders", "description") == "red"
    save(".env", "SHADE=blue")
    server.until(lambda: shown("orders", "description") == "blue")
    save("pyproject.toml", head + '[tool.headwater.jobs.orders]\nmax_lag = "1h"')
    server.says('sets max_lag = "1h" on orders')
    server.until(lambda: shown("orders", "max_lag_seconds") == 3600)
    assert "is set by" in server.get("/assets/orders").text
    save("pyproject.toml", head + "[tool.headwater.jobs.orders]\nmax_lag = ")
    server.says("not valid TOML")
    assert shown("orders", "max_lag_seconds") == 3600
    save("pyproject.toml", head.replace("definitions", "other"))
    server.until(lambda: shown("other", "description") == "blue")


def test_the_files_of_other_tools_take_tables_too(cli):
    path = cli.write(
        """
        import dagster as dg

        @dg.asset
        def raw(): return 1

        @dg.asset
        def mart(raw): return raw
        """
    )
    settings(cli, '[jobs."*"]\nschedule = ""\nmax_lag = "downstream"\n[jobs.mart]\nmax_lag = "1h"')
    with hw.Simulation(path, START) as sim:
        sim.advance("4h")
        assert 4 <= len(sim.runs("mart")) <= 6
        assert not sim.status("mart").late


def test_a_runtime_is_named_by_flag_or_setting_and_a_wrong_one_is_refused(cli):
    cli.write(SHOP)
    assert "Closest match: 'airflow'" in cli.refusal(
        "check", "-f", "defs.py", "--runtime", "airflw"
    )
    assert "goes with -f" in cli.refusal("check", "--runtime", "airflow")
    settings(cli, 'runtime = "prefect"')
    assert "the runtimes are airflow and dagster" in cli.refusal("check")
