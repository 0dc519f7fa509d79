from itertools import pairwise

import pytest

import headwater as hw
from tests.support.simulated import counts, fail, job, keys, kinds, simulate

A, B, C = (hw.Asset(name) for name in "abc")


def consumer(seen, **options):
    @hw.task(name="job", **options)
    def run(context):
        assert not any(event.extra.get("poison") for event in context.events)
        seen.append("".join(event.asset for event in context.events))

    return run


def send(sim, names, gap="1m"):
    for name in names:
        sim.update(name)
        sim.advance(gap)


def test_a_nested_condition_runs_once_and_consumes_everything():
    seen = []
    with simulate(consumer(seen, schedule=A & (B | C))) as sim:
        send(sim, "bcaa")
        assert seen == ["bca"]
        assert "Holds: a. Does not hold yet: b, c." in sim.status("job").why


def test_no_update_is_lost_or_repeated_across_a_run_a_pause_or_an_outage():
    seen = []
    with simulate(consumer(seen, schedule=[A, B], expected_duration="90s")) as sim:
        send(sim, "abab")
        sim.advance("5m")
        sim.pause()
        send(sim, "ba")
        sim.outage("1h")
        sim.resume()
        sim.advance("5m")
        assert seen == ["ab", "ab", "ba"]


def test_within_ignores_older_updates_and_remembers_that_it_held():
    seen = []
    with simulate(consumer(seen, schedule=hw.AssetAll(A, B, within="10m"))) as sim:
        send(sim, "ab", gap="1h")
        assert seen == []
        sim.pause()
        send(sim, "ab")
        sim.advance("1h")
        sim.resume()
        sim.advance("1m")
        assert seen == ["abab"]


def test_a_cron_in_a_condition_holds_once_a_tick_has_passed():
    both = job("both", schedule=A & hw.Cron("0 8 * * *"))
    with simulate(both, job("either", schedule=A | hw.Cron("0 8 * * *"))) as sim:
        send(sim, "aa")
        sim.advance("2d")
        assert counts(sim, "both", "either") == (1, 4)
        send(sim, "a")
        assert counts(sim, "both", "either") == (2, 5)


def test_a_partitioned_condition_holds_per_key():
    days = hw.Daily("2026-03-01")
    left, right = (hw.Asset(name, partitions=days) for name in ("left", "right"))
    with simulate(left, right, job("j", schedule=left & right, partitions=days)) as sim:
        for name, day in (("left", 2), ("right", 3), ("right", 2)):
            sim.update(name, f"2026-03-0{day}")
            sim.advance("1m")
        assert keys(sim, "j") == ["2026-03-02"]


@pytest.mark.parametrize(
    ("debounce", "seconds"),
    [
        (hw.Debounce(quiet="30s"), [120]),
        (hw.Debounce(quiet="30s", max_wait="45s"), [45, 95]),
        (hw.Debounce(min_interval="1m"), [0, 60, 120]),
    ],
)
def test_debounce(debounce, seconds):
    with simulate(job("j", "a", debounce=debounce)) as sim:
        start = sim.now
        send(sim, "a" * 10, gap="10s")
        sim.advance("1h")
        assert [(run.started - start).seconds for run in sim.runs()] == seconds


def test_a_poison_update_fails_alone():
    seen = []
    with simulate(consumer(seen, schedule=A, per_update=True, retries=1)) as sim:
        for poison in (False, True, False):
            sim.update("a", extra={"poison": poison})
        sim.advance("1m")
        sim.outage("1m")
        send(sim, "a")
        assert [run.state for run in sim.runs()] == [
            "succeeded",
            "failed",
            "succeeded",
            "succeeded",
        ]
        assert (seen, sim.status("job").state) == (["a"] * 3, "failed")
        sim.reload([hw.task(name="job", schedule=A, per_update=True)(lambda: None)])
        sim.retry(sim.runs()[1])
        sim.advance("1m")
        assert sim.status("job").state == "fresh"
        assert kinds(sim) == [("failed", "job"), ("recovered", "job")]


def test_a_poison_update_can_be_given_up():
    with simulate(consumer([], schedule=A, per_update=True, max_lag="1m")) as sim:
        for poison in (True, False):
            sim.update("a", extra={"poison": poison})
        sim.advance("1h")
        failed, handled = sim.runs()
        assert f"`headwater runs cancel {failed.id}` gives it up" in sim.status("job").why
        with pytest.raises(hw.UsageError, match="already ended"):
            sim.cancel(handled)
        sim.cancel(failed)
        sim.advance("1m")
        assert [kind for kind, _ in kinds(sim)] == ["failed", "late", "recovered", "recovered"]
        sim.outage("1m")
        sim.advance("1h")
        assert (sim.status("job").state, len(sim.runs())) == ("fresh", 2)
        with pytest.raises(hw.UsageError, match="given up"):
            sim.retry(failed)


def test_why_names_what_handles_an_update_that_a_cancel_has_left():
    source = job("a", partitions=hw.Keys(["x", "y"]), schedule="manual", seconds=60)
    each = hw.task(name="each", reads=["a"], per_update=True, expected_duration="5m")(lambda: None)
    with simulate(source, each, workers=1) as sim:
        backfill = sim.backfill("a")
        sim.advance("90s")
        sim.steer(backfill, "pause")
        assert "Nothing will start" not in sim.status("each").why
        sim.steer(backfill, "cancel")
        sim.advance("1h")
        assert sim.status("each").why.endswith("`headwater run each` handles it.")
        sim.build("each")
        sim.advance("1m")
        sim.cancel(sim.runs("each")[-1])
        sim.advance("1m")
        assert "new input" not in sim.status("each").why
        sim.build("each")
        sim.advance("1h")
        assert sim.status("each").state == "fresh"


@pytest.mark.parametrize("waiting", [0, 2])
def test_a_job_that_stops_being_per_update_is_given_only_what_it_has_not_handled(waiting):
    seen = []
    with simulate(consumer(seen, reads=["a"], per_update=True)) as sim:
        send(sim, "aaa")
        sim.pause("job")
        send(sim, "a" * waiting)
        sim.reload([consumer(seen, reads=["a"])])
        sim.resume("job")
        sim.advance("1m")
        send(sim, "a")
        assert seen == ["a"] * 3 + ["aa"] * bool(waiting) + ["a"]


def test_a_resumed_retry_of_an_old_update_leaves_nothing_to_do():
    seen, failures = [], [ValueError("no rows")]

    def definition(**options):
        with hw.DAG("job", schedule=[A], max_lag="10m", **options) as dag:

            @hw.task
            def load(context):
                if failures:
                    raise failures.pop()
                seen.append(len(context.events))

            hw.task(name="fetch")(lambda: None) >> load
        return dag

    with simulate(definition(per_update=True)) as sim:
        send(sim, "aa")
        sim.retry(sim.runs("job")[0])
        sim.advance("1h")
        assert (sim.status("job").state, sim.status("job").late) == ("fresh", False)
        sim.reload([definition()])
        send(sim, "a")
        assert seen == [1, 1, 1]


def test_a_job_that_becomes_per_update_is_given_the_updates_that_were_waiting():
    seen = []
    with simulate(consumer(seen, reads=["a", "b"])) as sim:
        send(sim, "ab")
        sim.pause("job")
        send(sim, "ba")
        sim.update("b")
        sim.reload([consumer(seen, reads=["a", "b"], per_update=True)])
        sim.resume("job")
        sim.advance("1m")
        assert seen == ["ab", "b", "a", "b"]


def test_three_writers_give_a_busy_consumer_one_more_run():
    writers = [
        hw.task(name=f"w{n}", writes=["t"], schedule="manual")(lambda: None) for n in range(3)
    ]
    with simulate(*writers, job("c", "t", seconds=60)) as sim:
        for name in ("w0", "w0", "w1", "w2"):
            sim.trigger(name)
            sim.advance("5s")
        sim.advance("1h")
        assert len(sim.runs("c")) == 2


def test_a_task_updates_only_the_outputs_that_it_yields():
    days = hw.Daily("2026-03-01")

    @hw.task(writes=["table", "other"])
    def load():
        yield hw.Output(asset="table", partition="2026-03-02")
        yield hw.Output(asset="table", partition="2026-03-04")

    readers = job("r", "table", partitions=days), job("o", "other")
    with simulate(hw.Asset("table", partitions=days), load, *readers) as sim:
        sim.advance("1m")
        assert (sorted(keys(sim, "r")), sim.runs("o")) == (["2026-03-02", "2026-03-04"], [])
        assert [sim.status(name).state for name in ("load", "other", "o")] == [
            "fresh",
            "empty",
            "empty",
        ]


def test_a_jobs_own_writes_never_wake_it():
    with simulate(hw.task(name="t", reads=["log", "a"], writes=["log"])(lambda: None)) as sim:
        send(sim, "a", gap="1h")
        assert len(sim.runs()) == 1


def publishing(calls, broken, **options):
    with hw.DAG("publish", **options) as dag:

        @hw.task(writes=["silver"])
        def build(context):
            calls.append("build")
            return context.params.get("n", 1)

        @hw.task(expected_duration="10s")
        def left(n):
            calls.append("left")
            return n + 1

        @hw.task(expected_duration="10s")
        def right(context, n):
            calls.append("right")
            return (broken and fail(context)) or n + 2

        @hw.task(writes=["gold"])
        def announce(x, y):
            return x * y

        n = build()
        announce(left(n), right(n))
    return dag


def test_branches_run_in_parallel_and_pass_values():
    with simulate(publishing([], [], schedule="manual")) as sim:
        sim.trigger("publish", params={"n": 3})
        sim.advance("12s")
        assert ([run.state for run in sim.runs()], sim.value("gold")) == (["succeeded"], 20)


def test_writes_count_when_their_step_succeeds_and_a_retry_resumes():
    calls, broken = [], [True]
    with simulate(publishing(calls, broken), job("s", "silver"), job("g", "gold")) as sim:
        sim.advance("3s")
        assert (sim.runs("s")[0].state, sim.runs("publish")[0].state) == ("succeeded", "running")
        sim.advance("1m")
        broken.clear()
        sim.retry(sim.runs("publish")[0])
        sim.advance("1m")
        assert sorted(calls) == ["build", "left", "right", "right"]
        assert (counts(sim, "s", "g"), sim.value("gold")) == ((1, 1), 6)


@pytest.mark.parametrize("options", [{}, {"schedule": A}, {"debounce": "5m"}])
def test_an_update_that_comes_just_before_a_retry_gets_a_run_of_its_own(options):
    seen, broken = [], [True]
    with hw.DAG("dag", **options) as dag:
        second = hw.task(name="second")(lambda context: broken and fail(context))
        consumer(seen, reads=["a"]) >> second
    with simulate(dag) as sim:
        send(sim, "a", gap="1h")
        broken.clear()
        sim.update("a")
        sim.retry(sim.runs()[0])
        sim.advance("1h")
        assert (seen, sim.status("dag").state) == (["a", "a"], "fresh")


@pytest.mark.parametrize("trouble", ["fails", "is slow"])
def test_a_later_step_does_not_make_the_readers_of_an_earlier_one_late(trouble):
    broken = []
    with hw.DAG("dag", schedule="@hourly") as dag:
        first = hw.task(name="first", writes=["x"])(lambda context: broken and fail(context))
        second = hw.task(name="second", expected_duration="40m" if trouble == "is slow" else "1s")
        first >> second(lambda context: trouble == "fails" and fail(context))
    with simulate(dag, job("report", "x", max_lag="10m")) as sim:
        sim.advance("3h30m")
        assert (counts(sim, "report"), ("late", "report") in kinds(sim)) == ((3,), False)
        broken.append(True)
        sim.advance("2h")
        assert (sim.status("report").late, sim.status("report").lag.seconds) == (True, 90 * 60)


def test_an_ad_hoc_run_leaves_the_grid_alone():
    dag = publishing([], [], schedule="manual", partitions=hw.Daily("2026-03-05"))
    with simulate(dag, job("g", "gold")) as sim:
        sim.trigger("publish")
        sim.trigger("publish")
        sim.advance("12s")
        assert [(run.state, run.partition) for run in sim.runs()] == [("succeeded", None)] * 2
        assert set(sim.grid("publish").values()) == {"missing"}


def test_steps_after_a_skipped_one_are_skipped():
    with hw.DAG("d") as dag:

        @hw.task
        def gate():
            raise hw.Skip

        gate() >> hw.task(name="after", writes=["out"])(lambda: 1 / 0)()

    with simulate(dag) as sim:
        sim.advance("1m")
        assert (sim.runs()[0].state, sim.status("out").state) == ("succeeded", "empty")


def test_ad_hoc_runs_count_towards_max_active_runs():
    days = hw.Daily("2026-03-05")
    with simulate(publishing([], [], schedule="manual", partitions=days, max_active_runs=1)) as sim:
        for partition in (None, None, "2026-03-05"):
            sim.trigger("publish", partition)
        sim.advance("1m")
        assert sorted(run.started.second for run in sim.runs()) == [0, 12, 24]


def test_ad_hoc_runs_wait_in_line_across_a_restart_and_a_lowered_limit():
    def manual(limit):
        days = hw.Daily("2026-03-01")
        options = {"partitions": days, "max_active_runs": limit, "expected_duration": "10s"}
        return hw.task(name="job", schedule="manual", **options)(lambda: None)

    with simulate(manual(3), workers=3) as sim:
        for partition in (None, "2026-03-05", None, None, "2026-03-06", None):
            sim.trigger("job", partition)
        sim.reload([manual(1)])
        sim.advance("15s")
        sim.cancel(sim.runs()[3])
        sim.outage("1s")
        sim.advance("2m")
        done = sorted((r.started, r.ended) for r in sim.runs() if r.state == "succeeded")
        assert len(done) == 5
        assert all(before[1] <= after[0] for before, after in pairwise(done))


def test_a_run_that_a_pause_holds_leaves_the_limit_to_people():
    limited = job("a", partitions=hw.Daily("2026-03-01"), max_active_runs=1)
    with simulate(job("hog", seconds=60, priority=1), limited, workers=1) as sim:
        sim.advance("1s")
        sim.pause("a")
        sim.trigger("a", "2026-03-02")
        sim.advance("5m")
        assert [(run.partition, run.state) for run in sim.runs("a")] == [
            ("2026-03-06", "queued"),
            ("2026-03-02", "succeeded"),
        ]
