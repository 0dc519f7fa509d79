from datetime import timedelta

import pytest

import headwater as hw
from headwater.define.groups import Group
from tests.batches.tool import Tool
from tests.support.simulated import counts, job, simulate

DAYS = hw.Daily("2026-03-01")


def states(sim, *names):
    return [sim.status(name).state for name in names]


def built(tool, *definitions, **options):
    """A simulation whose first build is over."""
    sim = simulate(hw.Asset("raw"), *definitions, **options)
    sim.update("raw")
    sim.advance("5m")
    tool.take()
    return sim


def chain(tool, **options):
    return [tool.job("a", "raw", **options), tool.job("b", "a"), tool.job("c", "b")]


def test_one_call_serves_a_chain_and_consumers_start_as_each_member_is_reported():
    tool = Tool()
    with built(tool, *chain(tool), job("report", "a", seconds=1)) as sim:
        began = sim.now
        sim.update("raw")
        sim.advance("1m")
        assert tool.take() == [["a", "b", "c"]]
        a, b, c, report = (sim.runs(name)[-1] for name in ("a", "b", "c", "report"))
        assert [(each.ended - began).seconds for each in (a, b, c)] == [6, 7, 8]
        assert report.started == a.ended
        assert a.batch == b.batch == c.batch is not None and report.batch is None
        assert counts(sim, "a", "b", "c") == (2, 2, 2)
        assert states(sim, "a", "b", "c", "report") == ["fresh"] * 4


def test_a_failure_releases_the_descendants_and_the_retry_takes_them_along():
    tool = Tool()
    with built(tool, *chain(tool, retries=1), tool.job("other", "raw")) as sim:
        tool.acts["a"] = lambda m: m.fail("no table") if m.context.attempt == 1 else m.succeed()
        sim.update("raw")
        sim.advance("1m")
        assert tool.take() == [["a", "other", "b", "c"], ["a", "b", "c"]]
        released = sim.runs("c")[1]
        assert (released.state, released.started) == ("cancelled", None)
        assert "as a did not succeed" in released.error
        assert states(sim, "a", "b", "c", "other") == ["fresh"] * 4
        assert not sim.alerts()


def test_a_verdict_of_the_tool_holds_all_below_it():
    tool = Tool()
    with built(tool, *chain(tool), tool.check("a", "unique"), job("report", "c")) as sim:
        tool.acts["a"] = lambda m: m.succeed(checks={"unique": hw.CheckResult(False, "3 rows")})
        sim.update("raw")
        sim.advance("1m")
        assert tool.take() == [["a", "b", "c"]]
        assert [(q.passed, q.message) for q in sim.quality("a")] == [(False, "3 rows")]
        assert sim.status("a").state == "failed" and "unique" in sim.status("report").why
        assert [run.state for run in sim.runs("b")] == ["succeeded", "cancelled"]
        sim.accept("a")
        sim.advance("1m")
        assert tool.take() == [["b", "c"]]
        assert states(sim, "b", "c", "report") == ["fresh"] * 3


def test_descendants_wait_for_a_blocking_check_that_the_tool_does_not_run():
    tool = Tool()
    with built(tool, *chain(tool), hw.check("a", name="own")(lambda: True)) as sim:
        sim.update("raw")
        sim.advance("1m")
        assert tool.take() == [["a"], ["b", "c"]]


def test_a_descendant_that_waits_for_a_job_outside_runs_once_in_a_later_call():
    tool = Tool()
    jobs = [tool.job("a", "raw"), job("python", "a"), tool.job("join", "a", "python")]
    with built(tool, *jobs, tool.job("last", "join"), tool.job("beside", "a")) as sim:
        sim.update("raw")
        sim.advance("1m")
        assert tool.take() == [["a", "beside"], ["join", "last"]]


def test_news_from_outside_during_the_call_is_not_taken_as_absorbed():
    tool = Tool()
    jobs = [hw.Asset("side"), tool.job("a", "raw"), tool.job("b", "a", "side")]
    with built(tool, *jobs) as sim:
        sim.update("side")
        sim.advance("1m")
        tool.take()
        sim.update("raw")
        sim.advance("2s")
        sim.update("side")
        sim.advance("1m")
        assert tool.take() == [["a", "b"], ["b"]]
        assert states(sim, "b") == ["fresh"]


@pytest.mark.parametrize("news", ["update", "trigger"])
def test_a_retry_reads_what_its_parent_made_though_news_came_during_the_call(news):
    def read(member):
        given.append(member.arguments()["a"])
        member.fail("no table") if len(given) == 1 else member.succeed()

    tool, given = Tool(), []
    b = hw.asset(name="b", reads=["side"], retries=1)(lambda a: None)
    with built(tool, hw.Asset("side"), tool.job("a", "raw"), tool.group.add(b)) as sim:
        sim.update("side")
        sim.advance("1m")
        tool.acts = {"a": lambda member: member.succeed(hw.Output("new")), "b": read}
        sim.update("raw")
        sim.advance("2s")
        sim.update("side") if news == "update" else sim.trigger("b")
        sim.advance("5m")
        assert given == ["new", "new"] and states(sim, "b") == ["fresh"]


def test_paused_and_manual_descendants_stay_out():
    tool = Tool()
    with built(tool, *chain(tool), tool.job("by_hand", "a", schedule="manual")) as sim:
        sim.pause("b")
        sim.update("raw")
        sim.advance("1m")
        assert tool.take() == [["a"]]
        sim.resume("b")
        sim.advance("1m")
        assert tool.take() == [["b", "c"]]


def test_a_member_may_need_no_work_and_one_that_is_not_needed_may_be_released():
    tool, seen = Tool(), []
    with built(tool, *chain(tool)) as sim:
        tool.acts["a"] = lambda m: (seen.append(m.only_data), m.succeed(seconds=0))
        tool.acts["b"] = lambda m: m.skip()
        tool.acts["c"] = lambda m: m.succeed() if m.needed else m.release()
        sim.update("raw")
        sim.advance("1m")
        sim.trigger("a")
        sim.advance("1m")
        assert seen == [True, False]
        assert [run.state for run in sim.runs("c")] == ["succeeded", "cancelled", "cancelled"]
        assert states(sim, "a", "b", "c") == ["fresh"] * 3
        assert len(tool.take()) == 2


def test_values_pass_within_the_call_whatever_the_order_of_the_reports():
    def run(call):
        first, second, view = call.members
        view.succeed(seconds=0)
        first.succeed(hw.Output(20))
        second.succeed(hw.Output(second.arguments()["first"] + 1))

    group = Group("values", run)
    jobs = [
        group.add(hw.asset(name="first")(lambda: None)),
        group.add(hw.asset(name="second")(lambda first: None)),
        group.add(job("view", "second")),
    ]
    assert hw.materialize(jobs) == {"first": 20, "second": 21, "view": None}
    with simulate(*jobs) as sim:
        sim.advance("1m")
        assert sim.value("second") == 21 and states(sim, "view") == ["fresh"]


def test_an_error_of_the_call_fails_only_those_that_were_due_and_unreported():
    tool = Tool()
    with built(tool, *chain(tool)) as sim:
        tool.acts["b"] = lambda m: 1 / 0
        sim.update("raw")
        sim.advance("1m")
        assert [sim.runs(n)[-1].state for n in "abc"] == ["succeeded", "failed", "cancelled"]
        assert "ZeroDivisionError" in sim.runs("b")[-1].error
        tool.acts["b"] = lambda m: None
        sim.trigger("b")
        sim.advance("1m")
        assert "was not reported" in sim.runs("b")[-1].error


def test_a_timeout_fails_its_own_member_and_the_others_go_again():
    tool = Tool()
    jobs = [tool.job("hangs", "raw", seconds=60, timeout="10s"), tool.job("quick", "raw")]
    with built(tool, *jobs) as sim:
        assert "timed out" in sim.runs("hangs")[0].error
        assert [run.state for run in sim.runs("quick")] == ["succeeded"]


def test_cancelling_a_parent_stops_a_call_that_holds_only_its_descendants():
    tool = Tool()
    with built(tool, *chain(tool)) as sim:
        sim.trigger("a")
        sim.advance("1s")
        sim.cancel(sim.runs("a")[-1])
        sim.advance("1m")
        assert [sim.runs(name)[-1].state for name in "abc"] == ["cancelled"] * 3
        assert states(sim, "b", "c") == ["fresh"] * 2


@pytest.mark.parametrize(("exclusive", "wait"), [(True, 6), (False, 2)])
def test_an_exclusive_group_has_one_call_at_a_time(exclusive, wait):
    tool = Tool(exclusive=exclusive)
    with built(tool, tool.job("a", "raw"), tool.job("b", "raw")) as sim:
        began = sim.now
        sim.trigger("a")
        sim.advance("2s")
        sim.trigger("b")
        sim.advance("1s")
        assert ("call of tool" in sim.status("b").why) is exclusive
        sim.advance("1m")
        assert sim.runs("b")[-1].started == began + timedelta(seconds=wait)


def test_a_whole_group_runs_all_of_its_jobs():
    tool = Tool(whole=True)
    with built(tool, tool.job("a", "raw"), tool.job("b", "raw"), tool.job("c", "a")) as sim:
        sim.trigger("c")
        sim.advance("1m")
        assert tool.take() == [["a", "b", "c"]]
        assert states(sim, "a", "b", "c") == ["fresh"] * 3


def test_no_job_widens_a_range_to_periods_that_nothing_calls_for():
    whole, eager = Tool(whole=True), Tool("eager")
    options = {"partitions": DAYS, "batch": 9}
    jobs = [whole.job(name, schedule="manual", **options) for name in "ab"]
    with built(eager, *jobs, eager.job("rates", "raw"), eager.job("c", "rates", **options)) as sim:
        sim.backfill("a", "2026-03-02", "2026-03-02")
        sim.update("raw")
        sim.advance("1m")
        assert whole.take() == [["a[2026-03-02]", "b[2026-03-02]"]]
        assert eager.take() == [["rates", "c[2026-03-06]"]]


def test_groups_and_ranges_combine():
    tool = Tool()
    options = {"partitions": DAYS, "batch": 3}
    jobs = [tool.job("events", "raw", **options), tool.job("sessions", "events", **options)]
    with built(tool, *jobs, tool.job("total", "sessions")) as sim:
        sim.backfill("events", "2026-03-01", "2026-03-05", concurrency=1)
        sim.advance("5m")

        def both(*days):
            return [f"{name}[2026-03-0{day}]" for name in ("events", "sessions") for day in days]

        assert tool.take() == [both(4, 5), [*both(1, 2, 3), "total"]]
        assert set(sim.grid("sessions").values()) == {"fresh"}


def test_a_restart_in_mid_call_keeps_what_was_reported():
    tool = Tool()
    with built(tool, *chain(tool)) as sim:
        sim.update("raw")
        sim.advance("6s")
        sim.outage("1m")
        sim.advance("1m")
        assert tool.take() == [["a", "b", "c"], ["b", "c"]]
        assert states(sim, "a", "b", "c") == ["fresh"] * 3


def test_a_job_at_its_limit_shares_the_call_through_the_run_that_it_has_queued():
    tool = Tool(exclusive=True)
    daily = tool.job("daily", "raw", partitions=DAYS, batch=10, max_active_runs=1)
    with built(tool, tool.job("a", "raw"), daily) as sim:
        sim.update("raw")
        sim.advance("1m")
        assert [[name.partition("[")[0] for name in call] for call in tool.take()] == [
            ["a", "daily"]
        ]
