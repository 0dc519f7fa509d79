"""What workers report beside a result: lineage findings and damaged inputs."""

from contextlib import contextmanager

import pytest
from msgspec.structs import replace

import headwater as hw
from headwater.define.loading import collect
from headwater.ledger import Holder, Ledger
from headwater.model.commands import ReportWatcher, SetFrozen, Trigger
from headwater.model.facts import WatcherHealth
from headwater.model.lineage import Finding, Observation
from headwater.model.records import Failure, Outcome
from headwater.model.times import parse_time
from headwater.model.topology import Topology
from headwater.model.watch import watcher_ids
from headwater.model.work import Result
from headwater.simulate.pretending import pretend
from headwater.simulate.world import World

X = hw.Asset("x", present=True)
UNDECLARED = Observation((Finding("undeclared_read", "x", "It read x.", "Declare it."),))


class Stage:
    """`report` turns the result of a plain success into what the worker says."""

    def __init__(self, ledger, writer, objects, report):
        self.ledger, self.graph = ledger, collect(objects).graph

        def perform(assignment):
            return report(assignment, pretend(Topology(self.graph), assignment)), 1.0

        self.world = World(writer, self.graph, parse_time("2026-01-06T06:00:00Z"), 2, perform)

    def run(self, job, key=None):
        self.world.apply(Trigger(job, key))
        self.world.run_until(self.world.now + 60)

    def load(self, objects):
        self.graph = collect(objects).graph
        self.world.load(self.graph)
        self.world.run_until(self.world.now + 60)

    @property
    def alerts(self):
        return [alert.kind for alert in reversed(self.ledger.alerts())]


@contextmanager
def staged(objects, report):
    with Ledger.throwaway() as ledger:
        writer = ledger.lock(Holder.here("test"))
        yield Stage(ledger, writer, objects, report)
        writer.release()


def manual(**options):
    return [X, hw.asset(name="a", schedule="manual", **options)(lambda: 1)]


def observing(guilty):
    return lambda assignment, result: replace(
        result, observation=UNDECLARED if assignment.partition in guilty else Observation()
    )


@pytest.mark.parametrize(
    ("partitions", "one", "other"),
    [(hw.Keys(["eu", "us"]), "eu", "us"), (hw.Daily("2026-01-01"), "2026-01-02", "2026-01-03")],
)
def test_a_finding_of_one_partition_stays_until_that_runs_clean(partitions, one, other):
    guilty = {one}
    with staged(manual(partitions=partitions), observing(guilty)) as stage:
        stage.run("a", one)
        stage.run("a", other)
        assert stage.alerts == ["lineage"]
        guilty.clear()
        stage.run("a", one)
        assert stage.alerts == ["lineage", "recovered"]


@pytest.mark.parametrize(
    "edit", [{"reads": ["x"]}, {"lineage": "off"}, {"partitions": hw.Keys(["us"])}]
)
def test_an_edit_that_answers_a_finding_closes_its_alert_and_hides_no_later_one(edit):
    options = {"partitions": hw.Keys(["eu", "us"])}
    with staged(manual(**options), observing({"eu"})) as stage:
        stage.run("a", "eu")
        stage.load(manual(**options | edit))
        assert stage.alerts == ["lineage", "recovered"]
        stage.load(manual(**options))
        stage.run("a", "eu")
        assert stage.alerts == ["lineage", "recovered", "lineage"]


def test_removing_a_failing_watcher_closes_its_alert():
    with staged([hw.Asset("x", watch=hw.watch.Files("in/*.csv"))], None) as stage:
        [watcher] = watcher_ids(stage.graph.assets[0])
        stage.world.apply(ReportWatcher(WatcherHealth("x", watcher, error="No such folder.")))
        stage.load([hw.Asset("x")])
        assert stage.alerts == ["watcher", "recovered"]
        assert "watcher removed" in stage.ledger.alerts()[0].message


def damaged(assignment):
    failure = Failure("damaged", "a is damaged")
    return Result(assignment.attempt, Outcome.FAILED, failure=failure, damaged=("a", ""))


STORED = [
    hw.asset(name="a")(lambda: 1),
    hw.asset(name="b", reads={"a": hw.Latest("a")}, schedule="manual")(lambda a: a),
]


def test_a_value_is_rebuilt_once_for_each_load_of_the_definitions():
    with staged(STORED, lambda job, result: damaged(job) if job.job == "b" else result) as stage:
        stage.load(STORED)
        for built in (2, 3):
            stage.run("b")
            stage.run("b")
            assert len(stage.ledger.runs(job="a")) == built
            stage.load(STORED)


@pytest.mark.parametrize("frozen", [False, True])
def test_a_damaged_value_is_rebuilt_unless_it_is_frozen(frozen):
    names = hw.Keys(["eu"])
    jobs = [
        hw.asset(name="a", partitions=names)(lambda: 1),
        hw.asset(name="b", partitions=names, schedule="manual")(lambda a: a),
    ]

    def report(assignment, result):
        broken = replace(damaged(assignment), damaged=("a", "eu"))
        return broken if assignment.job == "b" else result

    with staged(jobs, report) as stage:
        stage.load(jobs)
        stage.world.apply(SetFrozen("a", frozen, "eu", "eu"))
        stage.run("b", "eu")
        assert len(stage.ledger.runs(job="a")) == (1 if frozen else 2)
        assert {run.state for run in stage.ledger.runs(job="b")} == {"failed"}


@pytest.mark.parametrize("outcome", [Outcome.FAILED, Outcome.SKIPPED])
def test_a_rebuild_that_brings_no_value_is_not_asked_for_again(outcome):
    def report(assignment, result):
        if assignment.job == "b":
            return damaged(assignment)
        return result if assignment.run == 1 else Result(assignment.attempt, outcome)

    with staged(STORED, report) as stage:
        stage.load(STORED)
        stage.run("b")
        assert len(stage.ledger.runs(job="a")) == 2
        assert not stage.ledger.requests("trigger", live=True)
