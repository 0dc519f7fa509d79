"""Every alert is closed by whatever ends its cause, in words that say what that was."""

import pytest

import headwater as hw

START = "2026-01-06T06:00:00Z"
KEYS = hw.Keys(["eu"])
OTHER = hw.Asset("other")


def broken(**options):
    return hw.asset(name="a", **options)(lambda: 1 / 0)


def awaited(**options):
    return hw.Asset("a", **{"due_by": "30 * * * *", "partitions": KEYS, **options})


def told(sim, kind):
    return [(each.kind, each.message) for each in sim.alerts() if each.kind in (kind, "recovered")]


@pytest.mark.parametrize(
    ("kind", "before", "after", "words"),
    [
        ("failed", broken(), OTHER, "a has been removed from the definitions."),
        (
            "failed",
            broken(),
            broken(partitions=KEYS, schedule="manual"),
            "another partition scheme",
        ),
        (
            "failed",
            broken(partitions=KEYS),
            broken(partitions=hw.Keys(["us"]), schedule="manual"),
            "a[eu] is no longer among the partitions.",
        ),
        ("overdue", awaited(), OTHER, "removed from the definitions"),
        ("overdue", awaited(), awaited(due_by=None), "a[eu] has no due_by any more."),
        ("overdue", awaited(), awaited(partitions=hw.Keys(["us"])), "no longer among"),
    ],
)
def test_an_edit_closes_an_alert_and_does_not_hide_the_next(kind, before, after, words):
    with hw.Simulation([before], START) as sim:
        sim.advance("1h")
        sim.reload([after])
        sim.advance("1m")
        [opened, closed] = told(sim, kind)
        assert (opened[0], closed[0]) == (kind, "recovered")
        assert words in closed[1]
        sim.reload([before])
        sim.advance("1h")
        assert [each[0] for each in told(sim, kind)] == [kind, "recovered", kind]


def test_removing_a_target_closes_its_late_alert():
    def defined(**options):
        return [broken(), hw.asset(name="b", **options)(lambda a: a)]

    with hw.Simulation(defined(max_lag="5m"), START) as sim:
        sim.advance("1h")
        sim.reload(defined())
        sim.advance("1m")
        assert told(sim, "late")[1:] == [("recovered", "b has no max_lag or due_by any more.")]


@pytest.mark.parametrize("subject", [broken(partitions=KEYS), awaited()])
def test_a_marked_partition_is_not_said_to_have_succeeded_or_arrived(subject):
    with hw.Simulation([subject], START) as sim:
        sim.advance("1h")
        sim.mark("a")
        sim.advance("1m")
        assert [each.message for each in sim.alerts()[1:]] == ["a[eu] has been marked as complete."]


def test_giving_up_an_update_says_so():
    with hw.Simulation([OTHER, broken(schedule=OTHER, per_update=True)], START) as sim:
        sim.update("other")
        sim.advance("1m")
        sim.cancel(sim.runs("a")[-1])
        sim.advance("1m")
        assert told(sim, "") == [("recovered", "a has had its failed update given up.")]


def test_a_task_that_writes_an_overdue_asset_closes_its_alert():
    load = hw.task(name="load", writes=["a"], schedule="manual")(
        lambda: hw.Output(1, asset="a", partition="eu")
    )
    with hw.Simulation([awaited(), load], START) as sim:
        sim.advance("1h")
        sim.trigger("load")
        sim.advance("1m")
        assert told(sim, "overdue")[1:] == [("recovered", "a[eu] has arrived.")]


def test_an_ad_hoc_success_closes_the_alert_of_an_ad_hoc_failure():
    @hw.task(partitions=KEYS, schedule="manual")
    def load(context):
        return 1 / context.params["by"]

    with hw.Simulation([load], START) as sim:
        for by in (0, 1):
            sim.trigger("load", params={"by": by})
            sim.advance("1m")
            sim.outage("1m")
        assert [each.kind for each in sim.alerts()] == ["failed", "recovered"]
