"""Declarations that load, and will not do what their author expects."""

from collections.abc import Callable, Iterable

from headwater.model.errors import suggest
from headwater.model.times import NEVER, format_duration
from headwater.model.topology import JobNode, Mode, Topology

_SUGGESTIONS = 50  # each one searches every name


def least_lags(
    order: Iterable[JobNode], seconds_of: Callable[[JobNode], float]
) -> dict[JobNode, float]:
    """The tightest `max_lag` that each job could keep with no limits. Parents come first."""
    paths: dict[JobNode, float] = {}
    # A source must be read again while the last reading is still on its way down, and the slowest
    # step between the two sets the pace.
    slowest: dict[JobNode, float] = {}
    for node in order:
        seconds, pulled = seconds_of(node), _pulled(node)
        paths[node] = seconds + max((paths[parent] for parent in pulled), default=0.0)
        if node.reads_outside or any(parent in slowest for parent in pulled):
            slowest[node] = max([seconds, *(slowest.get(parent, 0.0) for parent in pulled)])
    return {node: path + slowest.get(node, 0.0) for node, path in paths.items()}


def impossible_targets(
    topology: Topology, seconds_of: Callable[[JobNode], float]
) -> dict[JobNode, str]:
    return {
        node: f"The target of {node.name} is impossible: it and its upstream need a max_lag over "
        f"{format_duration(needed)}, and it has {format_duration(_lag(node))}. Loosen it, or speed "
        "them up."
        for node, needed in least_lags(topology.order, seconds_of).items()
        if node.mode is Mode.TARGET and not node.job.due_by and needed > _lag(node)
    }


def warnings(
    topology: Topology, seconds_of: Callable[[JobNode], float], orphans: dict[str, tuple[str, str]]
) -> list[tuple[str, str]]:
    """Return each warning with its location. `orphans` has those of assets that lost a writer."""
    found = _unfed(topology, orphans)
    impossible = impossible_targets(topology, seconds_of)
    loosest: dict[JobNode, JobNode] = {}  # the target upstream with the longest lag
    for node in topology.order:
        job, pulled = node.job, _pulled(node)
        above = [
            each for p in pulled for each in (p, loosest.get(p)) if each and _lag(each) < NEVER
        ]
        if above:
            loosest[node] = max(above, key=_lag)
        if node.mode is Mode.DOWNSTREAM and not node.children():
            message = f'{node.name} has max_lag="downstream" and no consumer, so it never runs.'
            found.append((job.location, f"{message} Give it a max_lag or a consumer."))
        if node.mode is not Mode.TARGET or job.max_lag_seconds is None or job.due_by:
            continue
        lag = format_duration(job.max_lag_seconds)
        if node in impossible:
            found.append((job.location, impossible[node]))
        if (loose := loosest.get(node)) and _lag(loose) > job.max_lag_seconds:
            found.append((
                job.location,
                f"{node.name} (max_lag {lag}) pulls {loose.name} (max_lag "
                f"{format_duration(_lag(loose))}), which will run at the tighter pace. To accept "
                f"older data, read it with hw.Latest({loose.name!r}).",
            ))  # fmt: skip
    return found


def _pulled(node: JobNode) -> list[JobNode]:
    owners = (arrow.asset.owner for arrow in node.inputs)
    return [owner for owner in owners if owner is not None and not owner.boundary]


def _lag(node: JobNode) -> float:
    return NEVER if node.job.max_lag_seconds is None else node.job.max_lag_seconds


def _unfed(topology: Topology, orphans: dict[str, tuple[str, str]]) -> list[tuple[str, str]]:
    fed = [a.name for a in topology.assets.values() if a.writers or a.asset.watches]
    found: list[tuple[str, str]] = []
    for asset in topology.assets.values():
        if asset.name in orphans:
            found.append(orphans[asset.name])
        elif asset.readers and not (asset.writers or asset.asset.watches or asset.asset.present):
            reader = asset.readers[0].reader
            found.append((
                asset.asset.location or reader.job.location,
                f"{reader.name} reads {asset.name!r}, which nothing writes or watches, so it "
                "changes only by `headwater assets update` or over HTTP."
                + (suggest(asset.name, fed) if len(found) < _SUGGESTIONS else ""),
            ))  # fmt: skip
    return found
