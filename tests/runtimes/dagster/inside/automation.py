"""When things run: conditions, schedules, sensors, observations, and targets from outside."""

from pathlib import Path

from tests.runtimes.dagster.inside import judge
from tests.runtimes.dagster.inside.judge import project, simulation


def times(sim, job):
    return [run.started.strftime("%d %H:%M") for run in sim.runs(job)]


def case_conditions_run_what_they_cover_and_others_are_named():
    path = project("""
        from datetime import timedelta

        C = dg.AutomationCondition
        week = C.in_latest_time_window(timedelta(days=7))

        def made(title, condition, *deps):
            return dg.asset(name=title, deps=deps, automation_condition=condition)(lambda: None)

        defs = dg.Definitions([
            made("by_hand", None, "feed"),
            made("eager", C.eager().with_label("mine"), "feed"),
            made("legacy", dg.AutoMaterializePolicy.eager().to_automation_condition(), "feed"),
            made("trimmed", C.eager().without(~C.any_deps_missing()), "feed"),
            made("recent", C.eager().without(C.in_latest_time_window()) & week, "feed"),
            made("ticking", C.on_cron("0 14 * * *", "Europe/Berlin")),
            made("after", C.on_cron("0 13 * * *"), "feed"),
            made("plain_tick", C.cron_tick_passed("30 13 * * *") & ~C.in_progress(), "feed"),
            made("either", C.any_deps_updated() | C.cron_tick_passed("0 15 * * *"), "feed"),
            made("once", C.on_missing()),
            made("lazy", C.any_downstream_conditions(), "feed"),
            made("odd", C.eager().ignore(dg.AssetSelection.assets("feed")), "feed"),
            made("odder", C.eager() & ~C.execution_failed(), "feed"),
        ])
    """)
    with simulation(path) as sim:
        sim.advance("2h")
        sim.update("feed")
        sim.advance("2h")
        ran = {job: times(sim, job) for job in {run.job for run in sim.runs()}}
    follows = ["10 12:00", "10 14:00"]
    assert ran == {
        **dict.fromkeys(("eager", "legacy", "trimmed", "recent"), follows),
        "ticking": ["10 13:00"],
        "after": ["10 14:00"],
        "plain_tick": ["10 13:30"],
        "either": ["10 14:00", "10 15:00"],
        "once": ["10 12:00"],
    }, ran
    left_out = judge.remarks(path, "left_out")
    assert [each.split()[4] for each in left_out] == ["odd", "odder"], left_out
    assert any(each.startswith("recent: A lookback") for each in judge.remarks(path, "differs"))


SCHEDULED = """
    class Tone(dg.Config):
        tone: str = "flat"

    @dg.asset(group_name="core")
    def first(config: Tone):
        return config.tone

    @dg.asset(group_name="core")
    def second(context, first):
        return first, context.job_name

    @dg.asset
    def third(context, config: Tone):
        return config.tone, context.run.tags["team"]

    @dg.asset(partitions_def=dg.DailyPartitionsDefinition("2026-03-01"))
    def daily(context):
        return context.partition_key

    loud = {"ops": {"first": {"config": {"tone": "loud"}}}}
    core = dg.define_asset_job("core", "group:core", config=loud)
    days = dg.define_asset_job("days", [daily])

    @dg.schedule(cron_schedule="0 9 * * *", execution_timezone="Asia/Tokyo", target=[third])
    def choosy(context):
        context.log.info("choosing")
        if context.scheduled_execution_time.day == 12:
            return dg.SkipReason("a holiday")
        config = dg.RunConfig({"third": Tone(tone=context.scheduled_execution_time.isoformat())})
        return dg.RunRequest(run_config=config, tags={"team": "ops"})

    @dg.op(config_schema={"day": str})
    def note(context):
        with open("days", "a") as file:
            print(context.op_config["day"], file=file)

    @dg.daily_partitioned_config(start_date="2026-03-01")
    def by_day(start, _):
        return {"ops": {"note": {"config": {"day": f"{start:%d}"}}}}

    @dg.job(config=by_day)
    def noting():
        note()

    defs = dg.Definitions(
        [first, second, third, daily],
        schedules=[
            dg.ScheduleDefinition(job=core, cron_schedule=["0 6 * * *", "0 18 * * *"]),
            dg.build_schedule_from_partitioned_job(days, hour_of_day=2),
            dg.build_schedule_from_partitioned_job(noting),
            choosy,
        ],
    )
"""


def case_schedules_run_their_jobs_with_their_config_and_partitions():
    with simulation(project(SCHEDULED)) as sim:
        sim.advance("2d")
        assert not judge.errors(sim), judge.errors(sim)
        assert times(sim, "second") == ["10 18:00", "11 06:00", "11 18:00", "12 06:00"]
        assert sim.value("second") == ("loud", "core")
        assert times(sim, "third") == ["11 00:00"]
        assert sim.value("third") == ("2026-03-11T09:00:00+09:00", "ops")
        ticked = dict(zip(times(sim, "daily"), sim.runs("daily"), strict=True))
        assert {time: run.partition for time, run in ticked.items()} == {
            "11 02:00": "2026-03-10",
            "12 02:00": "2026-03-11",
        }, sim.runs("daily")
    assert Path("days").read_text().split() == ["10", "11"]


def case_a_lag_target_from_outside_replaces_a_schedule_and_saves_runs():
    path = project("""
        @dg.asset(deps=["feed"], tags={"team": "finance"})
        def ledger(): ...

        @dg.asset(deps=[ledger], tags={"team": "finance"})
        def revenue(): ...

        often = dg.ScheduleDefinition("often", cron_schedule="*/10 * * * *", target="*")
        defs = dg.Definitions([ledger, revenue], schedules=[often])
    """)
    counts = []
    for settings in (
        "",
        '[tool.headwater.jobs."tag:team=finance"]\nschedule = ""\nmax_lag = "10m"',
    ):
        Path("pyproject.toml").write_text(settings)
        with simulation(path, execute=False) as sim:
            for _ in range(3):
                sim.update("feed")
                sim.advance("2h")
            assert sim.status("revenue").state == "fresh" and not sim.alerts()
            counts.append(len(sim.runs("revenue")))
    assert counts[0] >= 35 and counts[1] <= 4, counts


def case_sensors_keep_their_cursors_and_run_each_key_once():
    path = project("""
        import os

        class File(dg.Config):
            name: str

        @dg.asset
        def raw(config: File):
            return config.name

        @dg.asset
        def clean(raw):
            with open("cleaned", "a") as file:
                print(raw, file=file)

        class Drop(dg.ConfigurableResource):
            folder: str

        @dg.sensor(asset_selection=[raw, clean])
        def arrivals(context, drop: Drop):
            context.log.info("looking")
            context.update_cursor(str(int(context.cursor or 0) + 1))
            for name in sorted(os.listdir(drop.folder)):
                if name == "bad":
                    raise ValueError(f"unreadable at tick {context.cursor}")
                yield dg.RunRequest(run_key=name, run_config=dg.RunConfig({"raw": File(name=name)}))

        @dg.op
        def announce(context):
            with open("announced", "a") as file:
                print(context.run.tags["dagster/run_key"], file=file)

        @dg.job
        def telling():
            announce()

        @dg.asset_sensor(asset_key=clean.key, job=telling)
        def one(context, event):
            return dg.RunRequest(run_key=f"one:{event.dagster_event.asset_key.path[0]}")

        @dg.multi_asset_sensor(monitored_assets=[raw.key, clean.key], job=telling)
        def both(context):
            if all(context.latest_materialization_records_by_key().values()):
                context.advance_all_cursors()
                return dg.RunRequest(run_key=f"both:{len(os.listdir('drop'))}")

        @dg.run_failure_sensor
        def page(context): ...

        defs = dg.Definitions(
            [raw, clean],
            sensors=[arrivals, one, both, page],
            resources={"drop": Drop(folder="drop")}
        )
    """)
    drop = Path("drop")
    drop.mkdir()
    with simulation(path) as sim:
        for names in ([], ["a", "b"], [], ["c", "bad"], []):
            (drop / "bad").unlink(missing_ok=True)
            for name in names:
                (drop / name).touch()
            for sensor in ("arrivals", "one", "both"):
                sim.trigger(sensor)
                sim.advance("1m")
            sim.outage("1m")
        assert judge.errors(sim) == {"arrivals": "ValueError: unreadable at tick 4"}, judge.errors(
            sim
        )
        assert sim.runs("raw")[0].cause == "The sensor arrivals launched it."
    assert Path("cleaned").read_text().split() == ["a", "b", "c"]
    assert Path("announced").read_text().split() == ["one:clean", "both:2", "both:3"]
    assert [each.split()[2] for each in judge.remarks(path, "left_out")] == ["page"]


def case_an_observed_source_wakes_its_readers_only_when_its_version_changes():
    path = project("""
        from pathlib import Path

        hourly, eager = dg.AutomationCondition.on_cron("@hourly"), dg.AutomationCondition.eager()
        regions = dg.StaticPartitionsDefinition(["eu", "us"])

        @dg.observable_source_asset(automation_condition=hourly)
        def upload():
            return dg.DataVersion(Path("version").read_text())

        @dg.observable_source_asset(partitions_def=regions, automation_condition=hourly)
        def regional():
            return dg.DataVersionsByPartition({"eu": Path("version").read_text(), "us": "fixed"})

        @dg.asset(deps=[upload], automation_condition=eager)
        def parsed(): ...

        @dg.asset(deps=[regional], partitions_def=regions, automation_condition=eager)
        def split(): ...

        defs = dg.Definitions([upload, regional, parsed, split])
    """)
    with simulation(path) as sim:
        for version in "112":
            Path("version").write_text(version)
            sim.advance("61m")
        assert not judge.errors(sim), judge.errors(sim)
        assert times(sim, "parsed") == times(sim, "split")[::2] == ["10 13:00", "10 15:00"]
        assert [run.partition for run in sim.runs("split")] == ["eu", "us", "eu"]


def case_partitioned_assets_on_crons_take_each_day_once_and_in_order():
    path = project("""
        days, C = dg.DailyPartitionsDefinition("2026-01-01"), dg.AutomationCondition

        @dg.asset(partitions_def=days, automation_condition=C.on_cron("0 2 * * *"))
        def landed(context):
            return context.partition_key

        @dg.asset(partitions_def=days, automation_condition=C.on_cron("0 2 * * *"))
        def together(landed):
            return landed

        @dg.asset(partitions_def=days, automation_condition=C.on_cron("0 5 * * *"))
        def later(landed):
            return landed

        @dg.asset(partitions_def=days, automation_condition=C.eager())
        def following(later):
            return later

        defs = dg.Definitions([landed, together, later, following])
    """)
    with simulation(path) as sim:
        sim.advance("2d")
        for job, hour in (("landed", 2), ("together", 2), ("later", 5), ("following", 5)):
            ran = [(run.partition, run.started.day, run.started.hour) for run in sim.runs(job)]
            # The first tick also takes the day that was the newest at the load.
            days = [("2026-03-09", 11, hour), ("2026-03-10", 11, hour), ("2026-03-11", 12, hour)]
            assert sorted(ran) == days, (job, ran)
