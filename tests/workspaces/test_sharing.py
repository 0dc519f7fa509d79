"""Projects in one graph, under the real scheduler on a virtual clock."""

from random import Random

import pytest

import headwater as hw
from headwater.model.errors import DefinitionError, UsageError
from headwater.model.facts import Worker, Workforce
from tests.support.simulated import START, counts, job

DAYS = hw.Daily("2025-01-01")


def workspace(workers=4, project_workers=None, **projects):
    return hw.Simulation(projects, START, workers, project_workers=project_workers)


def many(prefix, count, *reads, seconds=60, **options):
    return [job(f"{prefix}{n}", *reads, seconds=seconds, **options) for n in range(count)]


def running(sim, prefix):
    return sum(run.state == "running" and run.job.startswith(prefix) for run in sim.runs())


def take_workers_from(sim, project, others, workers):
    broken = Worker("gone", projects=(project,), problem="its Python does not exist.")
    sim._world.scheduler.post(Workforce((Worker("w", workers, projects=others), broken)))


def test_a_target_pulls_and_reads_across_projects_and_a_check_holds_it():
    amounts = [3]

    @hw.resource(name="warehouse")
    def sales_warehouse():
        return amounts

    @hw.resource(name="warehouse")
    def finance_warehouse():
        return 10

    @hw.asset(max_lag="downstream")
    def orders(warehouse):
        return warehouse[-1]

    @hw.asset(max_lag="10m")
    def revenue(orders, warehouse):
        return orders * warehouse

    positive = hw.check(orders, name="positive")(lambda orders: orders > 0)
    sales, finance = [orders, positive, sales_warehouse], [revenue, finance_warehouse]
    with workspace(sales=sales, finance=finance) as sim:
        sim.advance("1m")
        amounts.append(4)
        sim.advance("10m")
        assert sim.value("revenue") == 40
        amounts.append(-1)
        sim.advance("20m")
        assert sim.value("revenue") == 40
        assert "positive" in sim.status("revenue").why


def test_a_project_reloads_alone_and_a_conflict_changes_nothing():
    with workspace(sales=[job("orders")], finance=[job("revenue", "orders")]) as sim:
        sim.advance("1m")
        with pytest.raises(DefinitionError, match=r"sales.*finance|finance.*sales"):
            sim.reload({"sales": [job("orders", "revenue")]})
        with pytest.raises(UsageError, match="which project"):
            sim.reload([job("orders")])
        sim.reload({"finance": [job("revenue", "orders", code_version="2")]})
        sim.advance("1m")
        assert counts(sim, "orders", "revenue") == (1, 2)


@pytest.mark.parametrize("seed", range(6))
def test_projects_with_work_waiting_have_equal_shares_up_to_their_limits(seed):
    random = Random(seed)
    workers, limits = random.randint(3, 8), {"c": random.randint(1, 2)}
    projects = {
        name: many(name, 30, f"{name}_in", seconds=random.randint(50, 70), priority=n)
        for n, name in enumerate("abc")
    }
    with workspace(workers, limits, **projects) as sim:
        sim.advance("3h")
        for name in "abc":  # the first has every worker before the others ask for one
            sim.update(f"{name}_in")
            sim.advance("1s")
        sim.advance("75s")
        for _ in range(8):
            sim.advance("17s")
            a, b, c = (running(sim, name) for name in "abc")
            assert a + b + c == workers
            assert abs(a - b) <= 1 and min(limits["c"], a - 1, b - 1) <= c <= limits["c"]


def test_with_one_worker_projects_take_turns():
    with workspace(1, a=many("a", 5), b=many("b", 5)) as sim:
        sim.advance("1h")
        order = [run.job[0] for run in sorted(sim.runs(), key=lambda run: run.started)]
        assert "".join(order) == "ababababab"


def test_backfills_share_their_room_and_leave_a_worker_free():
    projects = {name: [job(name, seconds=60, partitions=DAYS)] for name in "ab"}
    with workspace(7, **projects) as sim:
        sim.advance("5m")
        sim.backfill("project:a")
        sim.advance("10s")
        assert running(sim, "a") == 6
        sim.backfill("project:b")
        sim.advance("130s")
        assert (running(sim, "a"), running(sim, "b")) == (3, 3)


def test_a_limit_is_named_by_why_and_takes_no_room_from_others():
    projects = {name: [job(name, seconds=60, partitions=DAYS)] for name in "ab"}
    projects["a"].append(job("extra", seconds=60, schedule="manual"))
    with workspace(7, {"a": 1}, **projects) as sim:
        sim.advance("5m")
        sim.backfill("a")
        sim.backfill("b")
        sim.advance("1s")
        sim.trigger("extra")
        sim.advance("1s")
        assert (running(sim, "a"), running(sim, "b")) == (1, 5)
        assert "the limit of the project a (workers = 1)" in sim.status("extra").why


def test_the_timetable_starts_earlier_under_a_projects_limit():
    def project(lag):
        parts = many("part", 4, "news", max_lag="downstream")
        return [*parts, job("report", *(each.name for each in parts), seconds=60, max_lag=lag)]

    with workspace(8, {"a": 1}, a=project("15m"), b=[job("other")]) as sim:
        for _ in range(12):
            sim.update("news")
            sim.advance("7m")
        assert len(sim.runs("report")) > 4 and not sim.alerts()
        sim.advance("1h")
        sim.reload({"a": project("4m")})
        sim.update("news")
        assert "workers of the project a: 1; 2 would do" in sim.status("report").why


def test_a_project_with_no_workers_says_so_and_holds_nobody():
    stuck = [*many("due", 2, "news", seconds=100, max_lag="200s"), job("days", partitions=DAYS)]
    busy = [job("slow", "news", seconds=600), job("b", seconds=60, partitions=DAYS)]
    with workspace(1, a=stuck, b=busy) as sim:
        sim.advance("1h")
        take_workers_from(sim, "a", ("b",), 1)
        sim.update("news")
        sim.advance("1s")
        assert running(sim, "slow") == 1
        sim.advance("11m")
        assert "project a has no workers: its Python does not exist." in sim.status("due0").why
        sim._world.scheduler.post(Workforce((Worker("w", 4),)))
        sim.advance("10m")
        sim.backfill("days")
        sim.advance("0s")
        take_workers_from(sim, "a", ("b",), 4)
        sim.advance("1m")
        sim.backfill("b")
        sim.advance("1s")
        assert running(sim, "b") == 3


def test_a_workspace_file_is_simulated_with_its_limits(tmp_path):
    (tmp_path / "headwater.toml").write_text(
        '[projects.sales]\npath = "sales.py"\nworkers = 1\n[projects.finance]\npath = "money.py"'
    )
    slow = "@hw.asset(expected_duration='1m')\ndef {}({}): return {}\n"
    sales = slow.format("eu", "", 1) + slow.format("us", "", 2)
    for name, text in (("sales", sales), ("money", slow.format("total", "eu, us", "eu + us"))):
        (tmp_path / f"{name}.py").write_text(f"import headwater as hw\n{text}")
    with hw.Simulation(tmp_path / "headwater.toml", START) as sim:
        sim.advance("150s")
        assert sim.status("total").state == "running"
        sim.advance("1m")
        assert sim.value("total") == 3
        with pytest.raises(UsageError, match="Closest match: 'sales'"):
            sim.backfill("project:sale")
