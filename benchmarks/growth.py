"""How cost grows with size, for shapes that invite a quadratic planner.

Each shape plays its case in a `Simulation`, checks that the work was done, and returns nothing.
The tests play the same shapes and count calls, which a busy machine does not disturb.
"""

import time
from collections.abc import Callable
from datetime import date, timedelta

import headwater as hw
from benchmarks.figures import Figure

START = "2026-03-07T00:30:00Z"
DAY, HOUR = "2026-03-06", "2026-03-06T23:00Z"  # the newest that are due
MOST = 15.0  # times the cost, for ten times the size


def asset(name: str, *reads: object, **options: object) -> object:
    return hw.asset(name=name, reads=list(reads), **options)(lambda: None)


def simulate(*definitions: object, workers: int = 8) -> hw.Simulation:
    return hw.Simulation(definitions, START, workers, execute=False)


def names(size: int) -> list[str]:
    return [f"n{number}" for number in range(size)]


def successes(sim: hw.Simulation, name: str) -> int:
    return sum(run.state == "succeeded" for run in sim.runs(name))


def _refresh(*definitions: object, last: str) -> None:
    """Build targets with a lag of a day, and go on through their first refresh."""
    with simulate(*definitions) as sim:
        sim.advance("30h")
        assert successes(sim, last) >= 2


def targets_on_one_source(size: int) -> None:
    targets = [asset(name, "source", max_lag="1d") for name in names(size)]
    _refresh(asset("source"), *targets, last=f"n{size - 1}")


def separate_targets(size: int) -> None:
    _refresh(*(asset(name, max_lag="1d") for name in names(size)), last=f"n{size - 1}")


def chain_of_targets(size: int) -> None:
    chain = [asset(f"n{n}", f"n{n - 1}", max_lag="1d") for n in range(1, size)]
    _refresh(asset("n0"), *chain, last=f"n{size - 1}")


def target_over_keys(size: int) -> None:
    each = asset("each", partitions=hw.Keys(names(size)))
    _refresh(each, asset("total", "each", max_lag="1d"), last="total")


def target_over_a_history(size: int) -> None:
    """Its first build waits for every day, one after another."""
    days = hw.Daily(start=date.fromisoformat(DAY) - timedelta(days=size))
    balance = asset("balance", partitions=days, depends_on_past=True)
    with simulate(balance, asset("total", "balance", max_lag="1d")) as sim:
        sim.advance("20h")
        assert successes(sim, "balance") == size + 1
        assert successes(sim, "total") >= 1


def join_over_a_running_total(size: int) -> None:
    """A consistent join has a correction of the first day carried through all the others."""
    first = (date.fromisoformat(DAY) - timedelta(days=size)).isoformat()
    days = hw.Daily(start=first)
    total = hw.asset(name="total", partitions=days, reads={"before": hw.Previous()})
    with simulate(
        asset("paid", partitions=days, schedule="manual"),
        total(lambda paid, before: None),
        asset("report", "paid", "total", consistent=True),
    ) as sim:
        sim.backfill(["paid", "total"])
        sim.advance("10h")
        sim.backfill("paid", first, first, force=True, quiet=True)
        sim.advance("1m")
        sim.trigger("report")
        sim.advance("10h")
        assert (successes(sim, "total"), successes(sim, "report")) == (2 * (size + 1), 2)


def _waves(*definitions: object, last: str) -> None:
    """Send two updates of `x` through eager jobs."""
    with simulate(*definitions) as sim:
        for _ in range(2):
            sim.update("x")
            sim.advance("1d")
        assert successes(sim, last) == 2


def fan_in(size: int) -> None:
    _waves(*(asset(name, "x") for name in names(size)), asset("join", *names(size)), last="join")


def fan_in_of_chains(size: int) -> None:
    """The join also reads `x`, so it wakes at once and waits for work two steps above it."""
    first = [asset(f"first_{name}", "x") for name in names(size)]
    second = [asset(name, f"first_{name}") for name in names(size)]
    _waves(*first, *second, asset("join", "x", *names(size)), last="join")


def fan_in_of_externals(size: int) -> None:
    with simulate(asset("join", *names(size))) as sim:
        for name in names(size):
            sim.update(name)
            sim.advance("2s")
        assert successes(sim, "join") == 1


def fan_out(size: int) -> None:
    _waves(*(asset(name, "x") for name in names(size)), last=f"n{size - 1}")


def chain(size: int) -> None:
    links = [asset(f"n{n}", f"n{n - 1}") for n in range(1, size)]
    _waves(asset("n0", "x"), *links, last=f"n{size - 1}")


def _dag(size: int, *, chained: bool) -> None:
    with hw.DAG("dag", schedule="manual") as dag:
        steps = [hw.task(name=name, writes=[f"out_{name}"])(lambda: None)() for name in names(size)]
        for before, after in zip(steps, steps[1:] if chained else (), strict=False):
            before >> after
    with simulate(dag, asset("reader", *(f"out_{name}" for name in names(size)))) as sim:
        sim.trigger("dag")
        sim.advance("1d")
        assert successes(sim, "dag") == successes(sim, "reader") == 1


def steps_in_a_row(size: int) -> None:
    _dag(size, chained=True)


def steps_side_by_side(size: int) -> None:
    _dag(size, chained=False)


def parts_of_asset_all(size: int) -> None:
    with simulate(asset("all", schedule=hw.AssetAll(*map(hw.Asset, names(size))))) as sim:
        for name in names(size) * 2:
            sim.update(name)
            sim.advance("2s")
        assert successes(sim, "all") == 2


def keys_crossed_with_hours(size: int) -> None:
    """Each key of an hour arrives by itself and is cleaned. Two jobs then sum the hour."""
    hours = hw.Hourly(start="2026-03-06")
    crossed = hours * hw.Keys(names(size))
    with simulate(
        hw.Asset("raw", partitions=crossed),
        asset("clean", "raw", partitions=crossed),
        hw.asset(name="total", reads=["clean"], partitions=hours)(lambda context: None),
        asset("on_all", schedule=hw.Asset("clean"), partitions=hours),
    ) as sim:
        for name in names(size):
            sim.update("raw", f"{HOUR}|{name}")
            sim.advance(timedelta(seconds=1000 / size))
        sim.advance("10m")
        assert successes(sim, "total") == successes(sim, "on_all") == 1


def many_keys(size: int) -> None:
    keys = hw.Keys(names(size))
    _waves(asset("each", "x", partitions=keys), asset("total", "each"), last="total")


def long_window(size: int) -> None:
    """A backfill of one day, which must first build the days of its window."""
    days = hw.Daily(start=date.fromisoformat(DAY) - timedelta(days=size))
    window = hw.Window("daily", -size, 0)
    mean = asset("mean", window, partitions=hw.Daily(start=DAY))
    with simulate(asset("daily", partitions=days), mean) as sim:
        sim.backfill("mean", DAY, DAY)
        sim.advance("20h")
        assert successes(sim, "daily") == size + 1
        assert sim.runs("mean", DAY)[-1].state == "succeeded"


def open_backfills(size: int) -> None:
    days = hw.Daily(start="2026-03-04")
    with simulate(*(asset(name, partitions=days) for name in names(size))) as sim:
        for name in names(size):
            sim.backfill(name, concurrency=1)
        sim.advance("20h")
        assert len(sim.runs()) == 3 * size


def backfill_of_many_jobs(size: int) -> None:
    schemes = hw.Keys(["only"]), hw.Daily(start=DAY)
    jobs = [
        asset(name, partitions=schemes[2 * number >= size], schedule="manual")
        for number, name in enumerate(names(size))
    ]
    with simulate(*jobs) as sim:
        sim.backfill(names(size), DAY, DAY)
        sim.advance("20h")
        assert len(sim.runs()) == size


def joins_of_two_sides(size: int) -> None:
    sides = asset("top"), asset("left", "top"), asset("right", "top")
    joins = [asset(name, "left", "right", consistent=True) for name in names(size)]
    with simulate(*sides, *joins) as sim:
        sim.advance("10h")
        sim.trigger("top")
        sim.advance("10h")
        assert len(sim.runs()) == 2 * (size + 3)


def triggers_of_one_job(size: int) -> None:
    with simulate(asset("job", schedule="manual")) as sim:
        for number in range(size):
            sim.trigger("job", params={"number": number})
        sim.advance("1d")
        assert successes(sim, "job") == size


def ad_hoc_runs(size: int) -> None:
    days = hw.Daily(start=DAY)
    task = hw.task(name="job", schedule="manual", partitions=days, max_active_runs=1)(lambda: None)
    with simulate(task) as sim:
        for _ in range(size):
            sim.trigger("job")
        sim.advance("20h")
        assert successes(sim, "job") == size


def noting_queries(sim: hw.Simulation) -> list[None]:
    """Return a list that grows by one each time that the planner asks the ledger for rows."""
    archive, asked = sim._world.scheduler.planner.state.archive, []
    query = archive._query
    archive._query = lambda *args, **values: asked.append(None) or query(*args, **values)
    return asked


def queries_after_a_restart(size: int, *, keyed: bool) -> int:
    """How often the ledger is asked for rows, to run a day over 24 hours of `size` keys or jobs."""
    hours, days = hw.Hourly(start=DAY), hw.Daily(start=DAY)
    if keyed:
        parents = {"hourly": hours * hw.Keys(names(size))}
    else:
        parents = dict.fromkeys(names(size), hours)
    jobs = [asset(name, partitions=each, schedule="manual") for name, each in parents.items()]
    with simulate(*jobs, asset("day", *parents, partitions=days, schedule="manual")) as sim:
        for name in parents:
            sim.mark(name)
        sim.outage("1m")
        asked = noting_queries(sim)
        sim.trigger("day", DAY)
        sim.advance("1m")
        count = len(asked)
        assert successes(sim, "day") == 1
    return count


#: Each shape, with the smaller of its two sizes.
SHAPES: dict[Callable[[int], None], int] = {
    targets_on_one_source: 1000,
    separate_targets: 1000,
    chain_of_targets: 100,
    target_over_keys: 300,
    target_over_a_history: 300,
    join_over_a_running_total: 100,
    fan_in: 1000,
    fan_in_of_chains: 300,
    fan_in_of_externals: 1000,
    fan_out: 1000,
    chain: 1000,
    steps_in_a_row: 500,
    steps_side_by_side: 500,
    parts_of_asset_all: 100,
    keys_crossed_with_hours: 100,
    many_keys: 1000,
    long_window: 100,
    open_backfills: 100,
    backfill_of_many_jobs: 100,
    joins_of_two_sides: 100,
    triggers_of_one_job: 100,
    ad_hoc_runs: 100,
}


def cpu_seconds(shape: Callable[[int], None], size: int) -> float:
    began = time.process_time()
    shape(size)
    return time.process_time() - began


def refresh_seconds(size: int) -> float:
    """One refresh of targets on one source, without their load and their first build."""
    targets = [asset(name, "source", max_lag="1d") for name in names(size)]
    with simulate(asset("source"), *targets) as sim:
        sim.advance("6h")
        began = time.process_time()
        sim.advance("24h")
        seconds = time.process_time() - began
        assert successes(sim, f"n{size - 1}") == 2
    return seconds


def measure() -> list[Figure]:
    fan_in(10)  # so that no shape pays for imports
    figures = []
    for shape, size in SHAPES.items():
        name = shape.__name__.replace("_", " ").capitalize()
        small, large = cpu_seconds(shape, size), cpu_seconds(shape, 10 * size)
        figures += [
            Figure(f"{name}: {10 * size:,}", large, "CPU s"),
            Figure(f"The same, over the cost of {size:,}", large / small, "x", MOST),
        ]
    figures.append(Figure("A refresh of 10,000 targets", refresh_seconds(10_000), "CPU s", 15))
    count = queries_after_a_restart(50, keyed=True)
    return [*figures, Figure("After a restart, a day over 24 x 50 parents", count, "queries", 20)]
