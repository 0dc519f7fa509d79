"""Random layered graphs with lag targets, and a judge that sees only when each run ran."""

from bisect import bisect_right
from random import Random
from typing import NamedTuple

LAYERS, WIDTH = 5, 12
LAGS_SECONDS = [minutes * 60 for minutes in (20, 30, 60, 120, 240, 360, 720, 1440)]
INNER_TARGET_SHARE = 0.1


class Node(NamedTuple):
    parents: list[str]
    seconds: float
    lag_seconds: float | None
    priority: int = 0


def layered(seed: int) -> dict[str, Node]:
    """Upstream first. Assets that no target reads are left out."""
    random, nodes = Random(seed), {}
    for layer in range(LAYERS):
        above = [f"a{layer - 1}_{place}" for place in range(WIDTH)]
        for place in range(WIDTH):
            parents = random.sample(above, random.randint(1, 3)) if layer else []
            targeted = layer == LAYERS - 1 or (layer and random.random() < INNER_TARGET_SHARE)
            lag = random.choice(LAGS_SECONDS) if targeted else None
            nodes[f"a{layer}_{place}"] = Node(parents, random.uniform(5, 90), lag)
    used = {name for target in targets(nodes) for name in paths_to(nodes, target)}
    return {name: node for name, node in nodes.items() if name in used}


def targets(nodes: dict[str, Node]) -> list[str]:
    return [name for name, node in nodes.items() if node.lag_seconds]


def paths_to(nodes: dict[str, Node], target: str) -> dict[str, float]:
    """For each asset at or above a target, the longest source-to-target path through it."""
    above: dict[str, float] = {}
    for name, node in nodes.items():
        above[name] = node.seconds + max((above[parent] for parent in node.parents), default=0)
    below = {target: 0.0}
    for name in reversed(nodes):
        for parent in nodes[name].parents if name in below else ():
            below[parent] = max(below.get(parent, 0), below[name] + nodes[name].seconds)
    return {name: above[name] + rest for name, rest in below.items()}


def lower_bound(nodes: dict[str, Node]) -> float:
    """The least work, in seconds a second, of any schedule that is never late."""
    rates: dict[str, float] = {}
    for target in targets(nodes):
        for name, path in paths_to(nodes, target).items():
            rates[name] = max(rates.get(name, 0), 1 / (nodes[target].lag_seconds - path))
    return sum(rate * nodes[name].seconds for name, rate in rates.items())


def cron_work(nodes: dict[str, Node]) -> float:
    """The work of one cron per target that rebuilds its whole upstream just often enough."""
    work = 0.0
    for target in targets(nodes):
        paths = paths_to(nodes, target)
        work += sum(nodes[name].seconds for name in paths) / (
            nodes[target].lag_seconds - paths[target]
        )
    return work


def late_seconds(
    nodes: dict[str, Node], runs: dict[str, list[tuple[float, float]]], start: float, end: float
) -> dict[str, float]:
    """How long each target was late in a span, from each run's start and end alone.

    A source's data is as old as its start, and any other's as old as the oldest that it read.
    """
    ends: dict[str, list[float]] = {}
    data: dict[str, list[float]] = {}
    for name, node in nodes.items():
        ends[name] = [ended for _, ended in runs[name]]
        data[name] = [
            min((data[p][bisect_right(ends[p], began) - 1] for p in node.parents), default=began)
            for began, _ in runs[name]
        ]
    late = {}
    for name in targets(nodes):
        spans = zip(data[name], ends[name], [*ends[name], end][1:], strict=True)
        late[name] = max((ends[name] or [end])[0] - start, 0) + sum(
            max(min(until, end) - max(time + nodes[name].lag_seconds, since, start), 0)
            for time, since, until in spans
        )
    return late
