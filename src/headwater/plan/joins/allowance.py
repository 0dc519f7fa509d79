"""The time that a target must allow for the rounds that may hold its pull up."""

from collections.abc import Callable

from headwater.model.topology import JobNode
from headwater.plan.joins.regions import Maker, Regions, makers_above, writers


def round_seconds(
    regions: Regions, node: JobNode, workers: int, seconds_of: Callable[[JobNode], float]
) -> float:
    """One whole round of each join that a job has a part in."""
    total = 0.0
    for join in regions.joins_of.get(node, ()):
        paths: dict[Maker, float] = {}
        work = slowest = 0.0
        for each in (*regions.scopes[join], join):
            seconds = max(map(seconds_of, writers(each)), default=0.0)
            paths[each] = seconds + max((paths.get(p, 0.0) for p in makers_above(each)), default=0)
            work, slowest = work + seconds, max(slowest, seconds)
        # It first lets the runs that are under way finish.
        total += slowest + max(paths[join], work / max(workers, 1))
    return total
