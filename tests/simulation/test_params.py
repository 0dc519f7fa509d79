"""`params=`: what is refused, which runs get the values, and runs that publish nothing."""

import dataclasses
import enum
import random
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import pytest

import headwater as hw
from headwater.define import asking
from headwater.model.questions import NewRun

START = "2026-01-05T12:00:00Z"


class Speed(enum.Enum):
    SLOW = "slow"
    FAST = "fast"


@dataclass
class Window:
    days: int = 7


@dataclass
class Settings:
    limit: Annotated[int, msgspec.Meta(ge=1)] = 10
    mode: Literal["full", "delta"] = "delta"
    since: date | None = None
    speed: Speed = Speed.SLOW
    folder: Path = Path("in")
    window: Window = field(default_factory=Window)
    weights: dict[int, float] = field(default_factory=dict)
    regions: list[str] = field(default_factory=list)


@dataclass
class Region:
    region: str
    limit: int = 3


def recording(name, seen, **options):
    def job(context):
        seen.append((name, context.partition and context.partition.key, context.params))
        return len(seen)

    return hw.asset(name=name, **options)(job)


def test_a_run_gets_the_dataclass_and_a_scheduled_one_its_defaults():
    seen = []
    with hw.Simulation([recording("a", seen, params=Settings, schedule="0 * * * *")], START) as sim:
        sim.advance("61m")
        given = {"since": "2026-01-02", "speed": "fast", "folder": "x/y", "weights": {"1": 2}}
        sim.trigger("a", params=given | {"window": {"days": 1}})
        sim.advance("1m")
        sim.trigger("a", params=Settings(limit=2))
        sim.advance("1m")
    assert [params for *_, params in seen[-3:]] == [
        Settings(),
        Settings(10, "delta", date(2026, 1, 2), Speed.FAST, Path("x/y"), Window(1), {1: 2.0}),
        Settings(limit=2),
    ]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"limt": 1}, "no param 'limt'. Closest match: 'limit'"),
        ({"limit": "5"}, "'limit' must be a whole number, not text"),
        ({"limit": True}, "'limit' must be a whole number"),
        ({"limit": 0}, "'limit' is out of range"),
        ({"mode": "ful"}, """'mode' must be one of "delta", "full". Closest match: 'full'"""),
        ({"since": "2026-13-01"}, "'since' must be a date"),
        ({"window": {"day": 1}}, "no field 'window.day'. Closest match: 'days'"),
        ({"regions": ["eu", 1]}, "'regions[1]' must be text"),
        ({"weights": {"one": 1}}, "each key of 'weights'"),
    ],
)
def test_bad_params_are_refused_by_name_before_anything_runs(given, expected):
    seen = []
    job = recording(
        "a", seen, params=Settings, partitions=hw.Daily("2026-01-01"), schedule="manual"
    )
    with hw.Simulation([job], START) as sim:
        for ask in (
            lambda: sim.trigger("a", "2026-01-01", params=given),
            lambda: sim.build("a", params=given),
            lambda: sim.backfill("a", params=given),
            lambda: hw.materialize([job], "2026-01-01", params=given),
        ):
            with pytest.raises(hw.UsageError) as caught:
                ask()
            assert expected in str(caught.value)
        sim.advance("1m")
        assert not (seen or sim.runs())


def test_the_description_judges_random_values_as_the_dataclass_itself_does():
    """The judge is msgspec on the real class, which the scheduler never has."""
    rng = random.Random(1)
    leaves = [int, float, str, bool, date, Literal["a", "b"], Speed, Window, tuple[int, str]]
    values = [
        None,
        1,
        1.5,
        True,
        "a",
        "fast",
        "2026-01-01",
        {},
        {"days": 2},
        {"days": ""},
        [1, "a"],
    ]
    wraps = [lambda t: t, lambda t: t | None, lambda t: list[t], lambda t: dict[str, t]]
    types = [outer(inner(leaf)) for leaf in leaves for inner in wraps for outer in wraps[1:]]
    classes = [dataclasses.make_dataclass("Shape", [("x", each)]) for each in types]
    jobs = [recording(f"j{n}", [], params=cls) for n, cls in enumerate(classes)]
    accepted = 0
    with hw.Simulation(jobs, START) as sim:
        for _ in range(500):
            n, value = rng.randrange(len(jobs)), rng.choice(values)
            for _ in range(rng.randrange(3)):
                value = rng.choice([[value], {"days": value}])
            try:
                msgspec.convert({"x": value}, classes[n])
            except msgspec.ValidationError:
                with pytest.raises(hw.UsageError, match="'x"):
                    sim.trigger(f"j{n}", params={"x": value})
            else:
                sim.trigger(f"j{n}", params={"x": value})
                accepted += 1
        sim.advance("1h")
        assert accepted > 20
        assert {run.state for run in sim.runs()} == {"succeeded"}


def test_a_field_with_no_default_keeps_a_job_for_people():
    seen = []
    with hw.Simulation([recording("a", seen, params=Region)], START) as sim:
        sim.advance("1h")
        for ask in (sim.trigger, sim.build):
            with pytest.raises(hw.UsageError, match="'region' has no default"):
                ask("a")
        sim.build(params={"region": "eu"})
        sim.advance("1m")
    assert seen == [("a", None, Region("eu"))]
    for options in ({"schedule": "@daily"}, {"max_lag": "1h"}):
        with pytest.raises(hw.DefinitionError, match=r"runs by itself.*'region'"):
            hw.Simulation([recording("a", seen, params=Region, **options)])


def test_what_cannot_be_params_is_refused_at_its_line():
    for bad, expected in (
        (Settings(), "a dataclass itself"),
        (dict, "a dataclass itself"),
        (dataclasses.make_dataclass("Odd", [("pen", random.Random)]), "Odd.pen has a type"),
    ):
        with pytest.raises(hw.DefinitionError, match=expected):
            recording("a", [], params=bad)


def test_a_build_gives_each_selected_job_its_own_fields_even_if_it_is_fresh():
    seen = []
    jobs = [
        recording("plain", seen),
        recording("a", seen, params=Settings, reads=["plain"]),
        recording("b", seen, params=Window, reads=["a"]),
    ]
    with hw.Simulation(jobs, START) as sim:
        sim.advance("1h")
        seen.clear()
        sim.build("plain", "a", "b", params={"limit": 2, "days": 3})
        sim.advance("1h")
        assert seen == [("a", None, Settings(limit=2)), ("b", None, Window(3))]
        sim.build("plain", params={"anything": [1]})
        sim.advance("1h")
    assert seen[2:] == [
        ("plain", None, {"anything": [1]}),
        ("a", None, Settings()),
        ("b", None, Window()),
    ]


@pytest.mark.parametrize("force", [False, True])
def test_a_backfill_keeps_its_params_over_a_restart_and_gives_them_to_no_other_job(force):
    seen, days = [], hw.Daily("2026-01-01")
    jobs = [
        recording("a", seen, params=Settings, partitions=days, expected_duration="1m"),
        recording("b", seen, params=Window, partitions=days, reads=["a"]),
        recording("c", seen, params=Window, partitions=days, reads=["b"]),
    ]
    with hw.Simulation(jobs, START, workers=1) as sim:
        sim.advance("1h")
        seen.clear()
        params = {"limit": 2, "days": 3}
        sim.backfill(["a", "b"], "2026-01-01", "2026-01-03", force=force, params=params)
        sim.advance("100s")
        sim.outage("1m")
        sim.advance("1h")
        assert [len(sim.runs(name)) for name in "abc"] == [4, 4, 4]
    expected = {"a": Settings(limit=2), "b": Window(3), "c": Window()}
    assert {name for name, *_ in seen} == set(expected)
    assert all(params == expected[name] for name, _, params in seen)


def test_a_refusal_by_the_dataclass_itself_is_not_retried():
    @dataclass
    class Even:
        n: int = 0

        def __post_init__(self):
            if self.n % 2:
                raise ValueError("n must be even")

    with hw.Simulation([recording("a", [], params=Even, retries=3, schedule="manual")]) as sim:
        sim.trigger("a", params={"n": 1})
        sim.advance("1h")
        [run] = sim.runs()
    assert (run.attempts, run.error) == (1, "Bad params for a: n must be even")


def test_every_step_and_check_of_a_job_gets_them_in_materialize():
    with hw.DAG("load", params=Region) as load:

        @hw.task(writes="rows")
        def fetch(context):
            return [context.params.region] * context.params.limit

    @hw.check("rows")
    def enough(context, rows):
        return len(rows) == context.params.limit

    assert hw.materialize([load, enough], params=Region("eu", 2))["rows"] == ["eu", "eu"]


@pytest.fixture
def shop():
    days = hw.Daily("2026-01-03")

    @hw.asset(partitions=days)
    def orders(context):
        return context.partition.key

    with hw.DAG("sales", params=Window, partitions=days) as sales:

        @hw.task(writes=hw.Asset("staged", partitions=days))
        def stage(context, orders):
            return orders, context.params.days, context.unpublished

        @hw.task(writes=hw.Asset("totals", partitions=days))
        def total(staged):
            return [staged, 1 / staged[1]]

        stage >> total

    @hw.check("totals")
    def positive(totals):
        return totals[1] > 0

    with hw.Simulation(
        [orders, sales, positive, recording("report", [], reads=["totals"])], START
    ) as sim:
        sim.advance("1h")
        yield sim


@pytest.mark.parametrize(("days", "error"), [(2, None), (0, "ZeroDivision"), (-1, "positive")])
def test_an_unpublished_run_changes_nothing_however_it_ends(shop, days, error):
    def world():
        states = [shop.status(name).state for name in ("sales", "totals", "report")]
        others = [run for run in shop.runs() if not run.unpublished]
        return states, others, shop.value("totals", "2026-01-04"), shop.alerts(), shop.quality()

    before = world()
    shop.trigger("sales", "2026-01-04", params={"days": days}, publish=False)
    shop.outage("1m")
    shop.advance("1h")
    run = shop.runs("sales")[-1]
    assert run.unpublished
    assert error in run.error if error else run.state == "succeeded"
    if days:
        assert shop.unpublished("totals", "2026-01-04") == [("2026-01-04", days, True), 1 / days]
    if error:
        shop.retry(run)
        shop.advance("1h")
        assert shop.runs("sales")[-1].id > run.id
    assert world() == before


def test_an_unpublished_run_builds_nothing_upstream_and_respects_a_freeze(shop):
    with pytest.raises(hw.UsageError, match=r"builds nothing upstream.*orders"):
        shop.trigger("sales", "2026-01-03", publish=False)
    shop.freeze("sales", "2026-01-04", "2026-01-04")
    with pytest.raises(hw.UsageError, match="frozen"):
        shop.trigger("sales", "2026-01-04", publish=False)


def test_an_unpublished_run_launches_nothing():
    @hw.task(schedule="manual")
    def sensor():
        asking.launch("sensor", [NewRun(("launched",), (None,))])

    with hw.Simulation([sensor, recording("launched", [], schedule="manual")], START) as sim:
        for publish in (False, True):
            sim.trigger("sensor", publish=publish)
            sim.advance("1m")
            assert len(sim.runs("launched")) == publish


def test_an_unpublished_range_stays_out_of_the_batch_of_a_backfill():
    @hw.asset(partitions=hw.Daily("2026-01-01"), batch=10, params=Window, schedule="manual")
    def sales(context):
        return {each.key: context.params.days for each in context.partitions}

    with hw.Simulation([sales], START) as sim:
        sim.backfill("sales", last="2026-01-02", params={"days": 1})
        sim.trigger("sales", "2026-01-02", params={"days": 2}, publish=False)
        sim.advance("1h")
        assert (sim.value("sales", "2026-01-02"), sim.unpublished("sales", "2026-01-02")) == (1, 2)


@pytest.mark.parametrize("restart", [False, True])
def test_a_trigger_with_no_params_is_not_answered_by_a_run_with_some(restart):
    seen = []
    job = recording("a", seen, params=Window, schedule="manual", expected_duration="1m")
    with hw.Simulation([job], START) as sim:
        for params in ({"days": 1}, {"days": 2}, None):
            sim.trigger("a", params=params)
        sim.advance("90s")
        if restart:
            sim.outage("1m")
        sim.advance("10m")
        assert [run.params for run in sim.runs()] == [{"days": 1}, {"days": 2}, {}]


def test_a_backfill_makes_with_its_params_a_partition_that_a_wake_took_first():
    days = hw.Daily("2026-01-02")

    @hw.asset(partitions=days)
    def raw(): ...

    @hw.asset(partitions=days, params=Window)
    def sums(context, raw):
        return context.params.days

    with hw.Simulation([raw, sums], START) as sim:
        sim.backfill("sums", params={"days": 30})
        sim.advance("10m")
        assert [sim.value("sums", key) for key in sim.grid("sums")] == [30, 30, 30]


def test_a_parent_that_needs_params_is_not_run_without_them():
    @hw.asset(params=Region)
    def sales(context, rates):
        return context.params.region

    @hw.asset(schedule="manual")
    def report(sales):
        return sales

    with hw.Simulation([hw.Asset("rates"), sales, report], START) as sim:
        sim.update("rates")
        sim.trigger("report")
        sim.advance("1m")
        assert sim.runs() == []
        sim.trigger("sales", params={"region": "eu"})
        sim.advance("1m")
        sim.update("rates")
        sim.build("report")
        sim.advance("1m")
        assert [run.state for run in sim.runs("sales")] == ["succeeded"]
        assert sim.value("report") == "eu"


@pytest.mark.parametrize(("after", "made"), [(Settings, 3), (Window, 1)])
def test_a_backfill_goes_on_only_while_new_code_takes_its_params(after, made):
    options = {"partitions": hw.Daily("2026-01-02"), "schedule": "manual"}
    job = recording("a", [], params=Settings, expected_duration="5m", **options)
    with hw.Simulation([job], START) as sim:
        sim.backfill("a", params={"limit": 4}, concurrency=1)
        sim.advance("1m")
        sim.reload([recording("a", [], params=after, **options)])
        sim.advance("1h")
        assert [run.params for run in sim.runs()] == [{"limit": 4}] * made


def test_a_request_that_new_code_cancels_says_why():
    options = {"partitions": hw.Daily("2026-01-02"), "schedule": "manual"}
    job = recording("a", [], params=Settings, expected_duration="5m", **options)
    with hw.Simulation([job], START) as sim:
        backfill = sim.backfill("a", params={"limit": 4}, concurrency=1)
        sim.advance("1m")
        sim.reload([recording("a", [], params=Window, **options)])
        sim.advance("1h")
        request = sim._ledger.request(backfill)
    assert request.state == "cancelled"
    assert "no longer fits the definitions. a has no param 'limit'" in str(request.stalled)


@pytest.mark.parametrize("only", [None, "missing"])
@pytest.mark.parametrize("seconds", range(30, 540, 60))
def test_a_backfill_remakes_what_a_wake_took_first_whenever_a_restart_comes(seconds, only):
    days = hw.Daily("2026-01-02")

    @hw.asset(partitions=days, expected_duration="1m")
    def raw(): ...

    @hw.asset(partitions=days, params=Window, expected_duration="1m")
    def sums(context, raw):
        return context.params.days

    with hw.Simulation([raw, sums], START, workers=1) as sim:
        sim.backfill("sums", params={"days": 30}, concurrency=1, only=only)
        sim.advance(f"{seconds}s")
        sim.outage("1m")
        sim.advance("1h")
        assert [sim.value("sums", key) for key in sim.grid("sums")] == [30, 30, 30]
        made = [run.params for run in sim.runs("sums") if run.state == "succeeded"]
        assert {} in made and made.count({"days": 30}) == 3
