"""How near the least possible work the planner comes, and how well targets hold under stress."""

import math
from collections import defaultdict
from datetime import timedelta
from random import Random
from statistics import mean

import headwater as hw
from benchmarks.figures import Figure
from benchmarks.layered import Node, cron_work, late_seconds, layered, lower_bound, targets
from headwater.define.loading import collect
from headwater.simulate.pretending import pretend
from headwater.simulate.scratch import Scratch
from headwater.simulate.world import World

START = 1_800_000_000.0
WARM_UP_SECONDS = 43200.0  # the first build puts every target in step, which flatters sharing
SECONDS = 3 * 86400.0
SEEDS = range(10)


def simulate(
    nodes: dict[str, Node],
    workers: int,
    variation: float = 0.0,
    seconds: float = SECONDS,
    warm_up_seconds: float = WARM_UP_SECONDS,
) -> tuple[float, dict[str, float]]:
    """Return the work done in seconds a second, and the share of the time each target was late."""
    definitions = collect(
        hw.asset(
            name=name,
            reads=node.parents,
            max_lag=timedelta(seconds=node.lag_seconds) if node.lag_seconds else "downstream",
            expected_duration=timedelta(seconds=node.seconds),
            priority=node.priority,
        )(lambda: None)
        for name, node in nodes.items()
    )
    random, runs = Random(0), defaultdict(list)

    def perform(assignment):
        taken = nodes[assignment.job].seconds * random.uniform(1 - variation, 1 + variation)
        runs[assignment.job].append((assignment.now, assignment.now + taken))
        return pretend(definitions.topology, assignment), taken

    start, end = START + warm_up_seconds, START + warm_up_seconds + seconds
    World(Scratch(), definitions.graph, START, workers, perform).run_until(end)
    work = sum(ended - began for each in runs.values() for began, ended in each if began >= start)
    late = late_seconds(nodes, runs, start, end)
    return work / seconds, {name: time / seconds for name, time in late.items()}


def ideal(seed: int) -> tuple[float, float, float]:
    """With exact durations and enough workers: work and cron's over the bound, and late time."""
    nodes = layered(seed)
    work, late = simulate(nodes, workers=len(nodes) * 4)
    bound = lower_bound(nodes)
    return work / bound, cron_work(nodes) / bound, sum(late.values()) * SECONDS


def merged(first_seed: int, graphs: int) -> dict[str, Node]:
    """Several graphs side by side, so that a whole number of workers gives the load wanted."""
    return {
        f"g{seed}{name}": node._replace(parents=[f"g{seed}{parent}" for parent in node.parents])
        for seed in range(first_seed, first_seed + graphs)
        for name, node in layered(seed).items()
    }


def stressed(seed: int, graphs: int = 3) -> tuple[float, float]:
    """With varying durations and the fewest workers that keep about 70% busy: load, on time."""
    nodes = merged(seed * graphs, graphs)
    workers = math.ceil(lower_bound(nodes) * 1.4 / 0.75)
    work, late = simulate(nodes, workers, variation=0.3, seconds=SECONDS / 3)
    return work / workers, 1 - mean(late.values())


def overloaded(seed: int) -> tuple[float, float]:
    """With too few workers for all: the time on target of the first priority, and of the rest."""
    nodes = merged(seed * 3, 3)
    urgent = sorted(targets(nodes), key=lambda name: nodes[name].lag_seconds)[:3]
    nodes |= {name: nodes[name]._replace(priority=1) for name in urgent}
    workers = max(int(lower_bound(nodes) * 0.9), 1)
    _, late = simulate(nodes, workers, variation=0.3, seconds=SECONDS / 6)
    rest = [share for name, share in late.items() if name not in urgent]
    return 1 - mean(late[name] for name in urgent), 1 - mean(rest)


def measure() -> list[Figure]:
    ratios, crons, late = zip(*map(ideal, SEEDS), strict=True)
    loads, held = zip(*map(stressed, SEEDS[:4]), strict=True)
    first, rest = zip(*map(overloaded, SEEDS[:3]), strict=True)
    return [
        Figure("Work over the lower bound, mean of the graphs", mean(ratios), "x", 1.15),
        Figure("The same, worst graph", max(ratios), "x", 1.20),
        Figure("The same, one cron per target", mean(crons), "x"),
        Figure("Late time in those simulations", sum(late), "s", 0),
        Figure("Durations varying by 30%: workers busy", 100 * mean(loads), "%"),
        Figure("Durations varying by 30%: time on target", 100 * mean(held), "%", 99.9, True),
        Figure("Overload: time on target, the three with priority", 100 * mean(first), "%"),
        Figure("Overload: time on target, the rest", 100 * mean(rest), "%"),
    ]
