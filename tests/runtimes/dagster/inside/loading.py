"""The ways in which a project is laid out, and what is said of the parts that do not load."""

from pathlib import Path
from unittest import mock

import headwater as hw
from tests.runtimes.dagster.inside import judge
from tests.runtimes.dagster.inside.judge import project

ASSET = "@dg.asset\ndef {}():\n    return 1\n"


def built(path):
    return sorted(hw.materialize(path, runtime="dagster"))


def refusal(path):
    try:
        built(path)
    except hw.DefinitionError as error:
        return str(error)
    raise AssertionError("It loaded.")


def case_only_what_definitions_list_is_loaded_lazy_or_not():
    both = ASSET.format("listed") + ASSET.format("unlisted")
    assert built(project(both + "defs = dg.Definitions([listed])", "a.py")) == ["listed"]
    lazy = "@dg.definitions\ndef defs():\n    return dg.Definitions([listed])"
    assert built(project(both + lazy, "b.py")) == ["listed"]
    older = "@dg.repository\ndef repo():\n    return [listed]"
    assert built(project(both + older, "c.py")) == ["listed"]
    assert built(project(both, "d.py")) == ["listed", "unlisted"]
    assert "several Definitions" in refusal(
        project("a = dg.Definitions()\nb = dg.Definitions()", "e.py")
    )
    assert "has no Definitions" in refusal(project("", "f.py"))


def case_a_defs_folder_loads_from_its_project_or_by_itself_and_afresh():
    Path("pyproject.toml").write_text(
        '[tool.dg]\ndirectory_type = "project"\n[tool.dg.project]\nroot_module = "mill"\n'
    )
    for package in ("src/mill", "src/mill/defs"):
        project("", f"{package}/__init__.py")
    project("raise SystemExit('a script')", "scripts/tidy.py")
    project(ASSET.format("grain"), "src/mill/defs/assets.py")
    project(ASSET.format("flour"), "src/mill/defs/more/deep.py")
    project(
        """
        from pathlib import Path

        @dg.definitions
        def defs():
            return dg.load_from_defs_folder(path_within_project=Path(__file__).parent)
        """,
        "src/mill/definitions.py",
    )
    project(
        """
        class Constant(dg.Component, dg.Model, dg.Resolvable):
            name: str

            def build_defs(self, context):
                return dg.Definitions([dg.asset(name=self.name)(lambda: 1)])
        """,
        "src/mill/parts.py",
    )
    assert built(".") == built("src/mill/defs") == ["flour", "grain"]
    project(ASSET.format("wheat"), "src/mill/defs/assets.py")
    Path("src/mill/defs/sack").mkdir()
    Path("src/mill/defs/sack/defs.yaml").write_text(
        "type: mill.parts.Constant\nattributes:\n  name: sack\n"
    )
    assert built(".") == built("src/mill/defs") == ["flour", "sack", "wheat"]


def case_each_broken_part_is_named_with_its_reason_and_the_rest_loads():
    path = project("""
        @dg.asset
        def fine():
            return 1

        @dg.asset(required_resource_keys={"warehouse"})
        def unsupplied(): ...

        @dg.asset
        def orphan(nowhere): ...

        odd = dg.TimeWindowPartitionsDefinition(
            start="2026-01-01", fmt="%Y-%m-%d", cron_schedule="0 0 1 1,4 *"
        )

        @dg.asset(partitions_def=odd)
        def uneven(): ...

        @dg.asset(deps=[uneven])
        def below_uneven(): ...

        @dg.asset_check(asset=uneven)
        def of_uneven(): ...

        @dg.asset(op_tags={"dagster/max_retries": "often"})
        def mistagged(): ...

        @dg.asset(deps=[unsupplied], automation_condition=dg.AutomationCondition.eager())
        def waiting(): ...

        lost = dg.define_asset_job("lost", "fien")
        defs = dg.Definitions(
            [fine, unsupplied, orphan, uneven, below_uneven, mistagged, waiting],
            asset_checks=[of_uneven],
            schedules=[dg.ScheduleDefinition(job=lost, cron_schedule="@daily")],
        )
    """)
    left_out = judge.remarks(path, "left_out")
    for start, reason in {
        "The asset unsupplied ": "'warehouse'",
        "The asset orphan ": "nowhere",
        "The asset uneven ": "0 0 1 1,4 *",
        "The asset below_uneven ": "it reads uneven",
        "The check of_uneven ": "with its asset",
        "The asset mistagged ": "takes a number",
        "The asset waiting ": "it reads unsupplied",
        "The job lost ": "fien",
        "The schedule lost_schedule ": "",
    }.items():
        assert any(each.startswith(start) and reason in each for each in left_out), (
            start,
            left_out,
        )
    assert len(left_out) == 9, left_out
    with judge.simulation(path) as sim:
        sim.build("fine")
        sim.advance("1m")
        assert [run.job for run in sim.runs()] == ["fine"], sim.runs()


def case_an_untested_release_is_named():
    path = project(ASSET.format("one"))
    assert not judge.remarks(path, "differs")
    with mock.patch("headwater.runtimes.dagster.releases.version", return_value="1.99.0"):
        (remark,) = judge.remarks(path, "differs")
    assert remark.startswith("Dagster 1.99.0 is untested")
