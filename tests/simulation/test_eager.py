from datetime import timedelta

import pytest

import headwater as hw
from tests.support.simulated import at, counts, fail, job, kinds, simulate


def skip(context):
    raise hw.Skip


def test_values_flow_and_a_diamonds_join_runs_once():
    @hw.asset(reads=["x"])
    def a(context):
        return len(context.events)

    @hw.asset(expected_duration="30s")
    def slow(a):
        return a + 10

    @hw.asset
    def slower(slow):
        return slow + 100

    @hw.asset
    def join(a, slower):
        return a, slower

    with simulate(a, slow, slower, join) as sim:
        for news in (1, 2):
            for _ in range(news):
                sim.update("x")
            sim.advance("5m")
            assert (len(sim.runs("join")), sim.value("join")) == (news, (news, news + 110))


def test_a_busy_upstream_cannot_starve_its_reader():
    with simulate(job("a", "x", seconds=10), job("b", "a", "x")) as sim:
        for _ in range(100):
            sim.update("x")
            sim.advance("3s")
        assert len(sim.runs("b")) >= 14


def test_three_updates_during_a_run_give_one_more_run_with_all_three():
    seen = []
    reader = job("c", "x", seconds=60, body=lambda c: seen.append([e.extra["n"] for e in c.events]))
    with simulate(reader) as sim:
        for n in range(4):
            sim.update("x", extra={"n": n})
            sim.advance("5s")
        assert sim.status("c").state == "running"
        sim.advance("1h")
        assert seen == [[0], [1, 2, 3]]


def test_inputs_bind_when_a_run_starts():
    tries = []

    @hw.asset(schedule="manual")
    def a(context):
        return context.params["n"]

    @hw.asset(retries=1, retry_delay="1m")
    def b(a):
        tries.append(a)
        assert len(tries) > 1

    with simulate(a, b) as sim:
        for n in (1, 2):
            sim.trigger("a", params={"n": n})
            sim.advance("10s")
        sim.advance("5m")
        assert tries == [1, 1, 2]


@pytest.mark.parametrize(
    ("options", "body", "reader_runs"),
    [
        ({}, lambda context: 1, 2),
        ({"fingerprint": True}, lambda context: 1, 1),
        ({}, lambda context: hw.Output(context.run_id, data_version="v"), 1),
        ({}, lambda context: 1 if context.run_id == 1 else skip(context), 1),
    ],
)
def test_only_a_declared_sameness_spares_consumers(options, body, reader_runs):
    with simulate(job("a", body=body, **options), job("b", "a")) as sim:
        sim.advance("1m")
        sim.trigger("a")
        sim.advance("1m")
        assert counts(sim, "a", "b") == (2, reader_runs)
        assert (sim.value("a"), sim.status("b").state) == (1, "fresh")


def test_a_slot_whose_inputs_are_all_empty_is_empty_without_running():
    jobs = job("a", body=skip), job("b", "a"), job("c", "b"), job("s"), job("d", "c", "s")
    with simulate(*jobs) as sim:
        sim.advance("1m")
        assert [sim.status(name).state for name in "abcd"] == ["empty"] * 3 + ["fresh"]
        assert counts(sim, "a", "b", "c", "d") == (1, 0, 0, 1)


def test_a_failure_is_retried_with_backoff_and_then_waits_for_news():
    times = []
    broken = job(
        "a", "x", retries=2, retry_delay="10s", body=lambda c: (times.append(c.now), fail(c))
    )
    with simulate(broken, job("b", "a")) as sim:
        sim.update("x")
        sim.advance("1d")
        assert [(time - times[0]).seconds for time in times] == [0, 11, 32]
        assert [(run.state, run.attempts) for run in sim.runs()] == [("failed", 3)]
        assert "waits for a, which failed" in sim.status("b").why
        sim.update("x")
        sim.advance("1d")
        assert counts(sim, "a", "b") == (2, 0)
        assert kinds(sim) == [("failed", "a")]


def test_a_failed_rebuild_keeps_its_value_and_its_updates_go_to_the_next_run():
    def body(context):
        assert not context.events[-1].extra.get("bad")
        return len(context.events)

    with simulate(job("a", "x", body=body)) as sim:
        states = []
        for extra in ({}, {"bad": True}, {}):
            sim.update("x", extra=extra)
            sim.advance("1m")
            states.append((sim.status("a").state, sim.value("a")))
        assert states == [("fresh", 1), ("failed", 1), ("fresh", 2)]


def test_new_code_retries_a_failed_slot():
    with simulate(job("a", body=fail), job("b", "a")) as sim:
        sim.advance("1m")
        sim.reload([job("a", code_version="fixed"), job("b", "a")])
        sim.advance("1m")
        assert [run.state for run in sim.runs()] == ["failed", "succeeded", "succeeded"]


def test_new_code_during_a_run_gives_one_more():
    with simulate(job("a", seconds=60)) as sim:
        sim.advance("10s")
        sim.reload([job("a", seconds=60, code_version="2")])
        sim.advance("1h")
        assert [run.state for run in sim.runs()] == ["succeeded"] * 2
        assert sim.status("a").state == "fresh"


def test_a_new_input_makes_a_job_stale():
    with simulate(job("a"), job("z"), job("b", "a")) as sim:
        sim.advance("1m")
        sim.reload([job("a"), job("z"), job("b", "a", "z")])
        assert "now reads z" in sim.status("b").why
        sim.advance("1m")
        assert counts(sim, "a", "z", "b") == (1, 1, 2)


def test_a_job_that_comes_back_takes_in_what_it_missed():
    with simulate(job("a", "x"), job("b", "a")) as sim:
        sim.update("x")
        sim.advance("1m")
        sim.reload([job("a", "x")])
        sim.update("x")
        sim.advance("1m")
        sim.reload([job("a", "x"), job("b", "a")])
        sim.advance("1m")
        assert counts(sim, "a", "b") == (2, 2)


def test_a_timeout_fails_the_attempt():
    with simulate(job("a", seconds=100, timeout="10s")) as sim:
        sim.advance("1m")
        assert [(run.state, run.ended) for run in sim.runs()] == [
            ("failed", at("2026-03-07T00:00:10Z"))
        ]


def test_a_cancelled_slot_is_held_until_news_comes():
    with simulate(job("a", "x", seconds=60)) as sim:
        sim.update("x")
        sim.advance("10s")
        sim.cancel(sim.runs()[0])
        sim.advance("1h")
        assert [run.state for run in sim.runs()] == ["cancelled"]
        assert "was cancelled" in sim.status("a").why
        sim.update("x")
        sim.advance("1h")
        assert sim.status("a").state == "fresh"


def test_pools_limit_and_priorities_order():
    jobs = [job(f"p{n}", pool="db", priority=n, seconds=10) for n in range(3)]
    with simulate(hw.Pool("db", 1), *jobs, job("free")) as sim:
        sim.advance("5s")
        assert "pool db" in sim.status("p0").why
        assert sim.status("free").state == "fresh"
        sim.advance("1m")
        assert [sim.runs(f"p{n}")[0].started.second for n in range(3)] == [20, 10, 0]


def test_manual_jobs_run_only_when_asked_and_nothing_pulls_them():
    with simulate(job("m", schedule="manual"), job("t", "m", max_lag="1m")) as sim:
        sim.advance("1h")
        assert sim.runs() == []
        sim.trigger("m")
        sim.advance("1h")
        assert counts(sim, "m", "t") == (1, 1)


def test_a_pause_holds_work_but_not_people():
    with simulate(job("a", "x"), job("tick", schedule="* * * * *")) as sim:
        sim.pause()
        sim.update("x")
        sim.advance("10m30s")
        assert sim.runs() == []
        assert "paused" in sim.status("a").why
        sim.trigger("a")
        sim.advance("2s")
        sim.resume("tick")
        sim.update("x")
        sim.advance("2s")
        assert counts(sim, "a", "tick") == (1, 1)


def test_an_outage_costs_no_retry_and_collapses_missed_ticks():
    with simulate(job("a", seconds=60), job("tick", schedule="*/5 * * * *")) as sim:
        sim.advance("10s")
        sim.outage("52m")
        sim.advance("2m")
        assert [(r.job, r.state, r.attempts) for r in sim.runs()] == [
            ("a", "succeeded", 2), ("tick", "succeeded", 1),
        ]  # fmt: skip
        sim.outage("1s")
        sim.advance("10s")
        assert len(sim.runs()) == 2


def test_ticks_that_outrun_their_job_collapse():
    with simulate(job("slow", schedule="* * * * *", seconds=600)) as sim:
        sim.advance("61m")
        assert len(sim.runs()) == 7


def test_a_cron_in_a_zone_follows_the_clock_change():
    ticking = job("a", schedule="0 7,8 * * *", tz="America/Los_Angeles")
    with simulate(ticking, start="2020-03-07T00:00:00Z") as sim:
        sim.advance("3d")
        assert [(run.started.day, run.started.hour) for run in sim.runs()] == [
            (7, 15), (7, 16), (8, 14), (8, 15), (9, 14), (9, 15),
        ]  # fmt: skip


def test_an_edited_cron_counts_from_when_it_is_loaded():
    with simulate(job("a", schedule="0 12 * * *")) as sim:
        sim.advance("10h")
        sim.reload([job("a", schedule="0 8 * * *")])
        sim.advance("21h")
        assert sim.runs() == []
        sim.advance("2h")
        assert len(sim.runs()) == 1


def test_a_build_takes_only_what_is_missing_stale_failed_or_late():
    jobs = job("a"), job("b", "a", max_lag="1h"), job("c", "a"), job("m", schedule="manual")
    with simulate(*jobs) as sim:
        sim.pause()
        for wait, expected in (("1m", 1), ("2h", 1), ("1m", 2), ("1m", 2)):
            sim.build()
            sim.advance(wait)
            assert counts(sim, "a", "b", "c", "m") == (expected,) * 3 + (0,)


def test_a_long_chain_needs_no_deep_stack():
    chain = [job("n0"), *(job(f"n{i}", f"n{i - 1}") for i in range(1, 1500))]
    with simulate(*chain, job("t", "n1499", max_lag="1d"), execute=False) as sim:
        sim.advance(timedelta(seconds=1502))
        assert (len(sim.runs()), sim.status("t").state) == (1501, "fresh")


def test_why_says_when_a_missing_parent_will_be_built():
    with simulate(job("a", schedule="0 8 * * *"), job("b", "a")) as sim:
        sim.advance("1m")
        assert "It runs next at 2026-03-07 08:00:00 UTC" in sim.status("b").why
