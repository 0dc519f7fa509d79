"""Partitions and their mappings: the same values as in Dagster, or a refusal by name."""

import itertools
import random
from datetime import UTC, datetime

import dagster as dg

from tests.runtimes.dagster.inside import judge
from tests.runtimes.dagster.inside.judge import project, simulation

DAYS = 'dg.DailyPartitionsDefinition("2025-03-06", end_date="2025-03-12"{})'
NEW_YORK = ', timezone="America/New_York"'
REGIONS = 'dg.StaticPartitionsDefinition(["eu", "us"])'
SIZES = 'dg.StaticPartitionsDefinition(["s", "l"])'
CROSSED = 'dg.MultiPartitionsDefinition({{"zone": {}, "area": {}}})'
HOURS = 'dg.HourlyPartitionsDefinition("2025-03-09-00:00", end_date="2025-03-09-05:00"{})'
QUARTERS = (
    'dg.TimeWindowPartitionsDefinition(start="2025-03-09-00:00", end="2025-03-09-02:00", '
    'fmt="%Y-%m-%d-%H:%M", cron_schedule="*/15 * * * *")'
)
WEEKDAYS = (
    'dg.TimeWindowPartitionsDefinition(start="2025-03-06", end="2025-03-12", fmt="%Y-%m-%d", '
    'cron_schedule="0 0 * * 1-5")'
)
WEEK = 'dg.WeeklyPartitionsDefinition("2025-03-02", end_date="2025-03-17")'
WINDOW = "dg.TimeWindowPartitionMapping({}, {}, allow_nonexistent_upstream_partitions=True)"
days = DAYS.format("")
# The parent's partitions, the child's, the mapping, and whether it can be expressed.
PAIRS = [
    (days, days, None, True),
    (days, days, WINDOW.format(-2, 0), True),
    (days, days, WINDOW.format(-1, -1), True),
    (days, days, WINDOW.format(0, 1), True),
    (days, WEEK, WINDOW.format(0, 0), True),
    (days, DAYS.format(NEW_YORK), None, False),
    (HOURS.format(NEW_YORK), HOURS.format(NEW_YORK), WINDOW.format(-1, 0), True),
    (HOURS.format(", minute_offset=20"), HOURS.format(", minute_offset=20"), None, True),
    (QUARTERS, HOURS.format(""), WINDOW.format(0, 0), True),
    (DAYS.format(", hour_offset=6"), DAYS.format(", hour_offset=6"), WINDOW.format(-1, 0), True),
    (DAYS.format(', fmt="%Y%m%d"').replace("-03-", "03"), days, None, True),
    (WEEKDAYS, WEEKDAYS, WINDOW.format(-1, 0), True),
    (days, None, None, True),
    (days, None, "dg.LastPartitionMapping()", True),
    (REGIONS, None, 'dg.SpecificPartitionsPartitionMapping(["us"])', True),
    (None, days, None, True),
    (REGIONS, REGIONS, None, True),
    (CROSSED.format(REGIONS, SIZES), CROSSED.format(REGIONS, SIZES), None, True),
    (CROSSED.format(days, REGIONS), CROSSED.format(days, REGIONS), None, True),
    (CROSSED.format(days, REGIONS), days, None, True),
    (REGIONS, CROSSED.format(days, REGIONS), None, True),
    (days, DAYS.format(", hour_offset=6"), WINDOW.format(0, 0), False),
    (days, days, "dg.LastPartitionMapping()", False),
    (days, days, "dg.AllPartitionMapping()", False),
    (REGIONS, days, None, False),
    (REGIONS, REGIONS, 'dg.StaticPartitionMapping({"eu": "us", "us": "eu"})', False),
    (REGIONS, REGIONS, "dg.AllPartitionMapping()", False),
    (CROSSED.format(REGIONS, SIZES), REGIONS, None, False),
]
PAIR = """
@dg.asset(partitions_def={parent})
def parent_{n}(context):
    return own(context)

given = dg.AssetIn("parent_{n}", partition_mapping={mapping})

@dg.asset(partitions_def={child}, ins={{"given": given}})
def child_{n}(context, given):
    made["child_{n}", own(context)] = dict(given) if isinstance(given, dict) else given
"""
HEAD = """
from tests.runtimes.dagster.inside.partitions import made

def own(context):
    return str(context.partition_key) if context.has_partition_key else "whole"
"""
made = {}


def expected_of(graph, n):
    """What Dagster's mapping names for each of the child's partitions. A value is its own key."""
    parent, child = (graph.get(dg.AssetKey(f"{each}_{n}")) for each in ("parent", "child"))
    mine, theirs = child.partitions_def, parent.partitions_def
    for key in mine.get_partition_keys() if mine else ["whole"]:
        keys = ["whole"]
        if theirs:
            subset = mine and mine.subset_with_partition_keys([key])
            mapping = graph.get_partition_mapping(child.key, parent.key)
            found = mapping.get_upstream_mapped_partitions_result_for_partitions(
                subset, mine, theirs
            )
            keys = list(found.partitions_subset.get_partition_keys())
        if keys:  # with no parents at all a slot is empty
            yield (f"child_{n}", key), keys[0] if len(keys) == 1 else {each: each for each in keys}


def case_each_mapping_reads_what_dagster_reads_or_is_refused_by_name():
    text = "".join(
        PAIR.format(n=n, parent=parent, child=child, mapping=mapping)
        for n, (parent, child, mapping, _) in enumerate(PAIRS)
    )
    path = project(HEAD + text + "defs = dg.Definitions(dg.load_assets_from_current_module())")
    graph, left_out = judge.theirs(path).resolve_asset_graph(), judge.remarks(path, "left_out")
    expected = {}
    with simulation(path, "2025-04-01T00:00:00Z") as sim:
        for n, (_, child, _, expressible) in enumerate(PAIRS):
            refused = any(
                f"child_{n} is left out: it reads parent_{n}," in each for each in left_out
            )
            assert expressible is not refused, (PAIRS[n], left_out)
            if not refused:
                expected.update(expected_of(graph, n))
                if child is None and PAIRS[n][2]:
                    sim.backfill(f"parent_{n}")
                    sim.advance("1m")
                sim.backfill(f"child_{n}") if child else sim.build(f"child_{n}")
        sim.advance("1h")
        assert not judge.errors(sim), judge.errors(sim)
    differing = {k: (made.get(k), v) for k, v in expected.items() if made.get(k) != v}
    assert not differing, differing


def case_partitioned_values_and_checks_equal_those_of_materialize():
    path = project("""
        days = dg.DailyPartitionsDefinition("2026-03-01", timezone="Europe/Berlin")
        before = dg.TimeWindowPartitionMapping(start_offset=-1, end_offset=-1)

        @dg.asset(partitions_def=days)
        def paid(context):
            return int(context.partition_time_window.start.timestamp()) % 1000003

        last = dg.AssetIn("balance", partition_mapping=before)

        @dg.asset(partitions_def=days, ins={"last": last})
        def balance(paid, last):
            return paid + (last or 0)

        @dg.asset(partitions_def=dg.DailyPartitionsDefinition("2026-03-01", end_date="2026-03-04"))
        def short(context):
            return context.partition_key

        @dg.asset_check(asset=paid, partitions_def=days)
        def even(paid):
            return dg.AssetCheckResult(passed=paid % 2 == 0, metadata={"saw": paid})

        @dg.asset_check(asset=short)
        def all_days(short):
            return dg.AssetCheckResult(passed=True, metadata={"saw": short})

        defs = dg.Definitions([paid, balance, short], asset_checks=[even, all_days])
    """)
    defs, keys = judge.theirs(path), ["2026-03-01", "2026-03-02", "2026-03-03"]
    with dg.DagsterInstance.ephemeral() as instance, simulation(path, workers=1) as sim:
        sim.backfill(["balance", "short"], keys[0], keys[-1])
        sim.advance("1h")
        sim.trigger("short", keys[-1])
        sim.advance("1m")
        for key in keys:
            result = judge.materialize(
                defs, instance, selection=["paid", "balance"], partition_key=key
            )
            assert sim.value("balance", key) == result.asset_value("balance"), judge.errors(sim)
            (theirs,), (ours,) = result.get_asset_check_evaluations(), sim.quality("paid", key)
            assert (ours.passed, ours.extra["saw"]) == (theirs.passed, theirs.metadata["saw"].value)
            result = judge.materialize(defs, instance, selection=["short"], partition_key=key)
        (theirs,), (ours,) = result.get_asset_check_evaluations(), sim.quality("short", keys[-1])
        assert ours.extra["saw"] == theirs.metadata["saw"].value == {key: key for key in keys}


def case_a_backfill_policy_makes_one_call_for_a_range():
    path = project("""
        days = dg.DailyPartitionsDefinition("2026-02-01")

        def ranged(title, policy):
            @dg.asset(name=title, partitions_def=days, backfill_policy=policy)
            def body(context) -> None:
                with open(title, "a") as file:
                    print(*context.partition_keys, file=file)
            return body

        defs = dg.Definitions([
            ranged("whole", dg.BackfillPolicy.single_run()),
            ranged("fours", dg.BackfillPolicy.multi_run(4)),
        ])
    """)
    keys = [f"2026-02-{day:02}" for day in range(1, 11)]
    with simulation(path) as sim:
        sim.backfill(["whole", "fours"], keys[0], keys[-1])
        sim.advance("1h")
        for job, sizes in (("whole", [10]), ("fours", [2, 4, 4])):
            assert set(sim.grid(job, keys[0], keys[-1]).values()) == {"fresh"}, judge.errors(sim)
            with open(job) as file:
                calls = sorted(line.split() for line in file)
            assert (sorted(map(len, calls)), list(itertools.chain(*calls))) == (sizes, keys), calls


def case_partitions_fall_due_when_dagster_first_lists_them():
    from headwater.runtimes.dagster.partitions import Spelling

    rng = random.Random(1)
    for _ in range(40):
        options = {
            "timezone": rng.choice(["UTC", "America/New_York", "Europe/Berlin", "Asia/Kolkata"]),
            "end_offset": rng.choice([0, 0, 1]),
            "minute_offset": rng.choice([0, 30]),
        }
        kind = rng.choice(["Daily", "Weekly", "Monthly", "Hourly"])
        options |= {} if kind == "Hourly" else {"hour_offset": rng.choice([0, 6, 23])}
        options |= {"day_offset": rng.randint(1, 6)} if kind in ("Weekly", "Monthly") else {}
        start = (
            datetime(2025, 10, 20) if kind == "Hourly" else datetime(2025, 1, rng.randint(1, 28))
        )
        definition = getattr(dg, f"{kind}PartitionsDefinition")(start, **options)
        now = datetime(2025, 11, 3, rng.randrange(24), rng.randrange(60), tzinfo=UTC)
        spelling = Spelling(definition)
        periods = spelling.compiled.periods
        keys = [
            periods.key(n)
            for n in periods.between(periods.first, periods.newest_due(now.timestamp()))
        ]
        theirs = definition.get_partition_keys(now)
        assert list(map(spelling.theirs, keys)) == theirs, (kind, options, now)
        assert list(map(spelling.ours, theirs)) == keys, (kind, options)


def case_dynamic_partitions_grow_and_shrink_from_assets_and_sensors():
    path = project("""
        customers = dg.DynamicPartitionsDefinition(name="customers")
        eager = dg.AutomationCondition.eager()

        class Wanted(dg.Config):
            add: list[str] = []
            drop: list[str] = []

        @dg.asset
        def roster(context, config: Wanted) -> None:
            context.instance.add_dynamic_partitions("customers", config.add)
            for key in config.drop:
                context.instance.delete_dynamic_partition("customers", key)

        @dg.asset(partitions_def=customers, automation_condition=eager)
        def invoice(context):
            return context.partition_key.upper()

        @dg.asset
        def summary(context, invoice):
            return invoice, context.instance.get_dynamic_partitions("customers")

        @dg.sensor(target=[invoice])
        def newcomers(context):
            if not context.instance.has_dynamic_partition("customers", "zed"):
                added = [customers.build_add_request(["zed"])]
                runs = [dg.RunRequest(partition_key="zed")]
                return dg.SensorResult(runs, dynamic_partitions_requests=added)

        defs = dg.Definitions([roster, invoice, summary], sensors=[newcomers])
    """)
    steps = [
        ("roster", {"add": ["ann", "bob"]}, ["ann", "bob"]),
        ("newcomers", None, ["ann", "bob", "zed"]),
        ("newcomers", None, ["ann", "bob", "zed"]),
        ("roster", {"drop": ["ann"]}, ["bob", "zed"]),
        ("roster", {"add": ["ann"]}, ["ann", "bob", "zed"]),
    ]
    with simulation(path) as sim:
        for job, params, keys in steps:
            sim.trigger(job, params=params)
            sim.advance("1m")
            sim.outage("1m")
            sim.trigger("summary")
            sim.advance("1m")
            assert not judge.errors(sim), judge.errors(sim)
            assert sim.value("summary") == ({key: key.upper() for key in keys}, keys), sim.value(
                "summary"
            )
        assert len(sim.runs("invoice", "zed")) == 1
