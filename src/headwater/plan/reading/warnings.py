"""Declarations that load, and will not do what their author expects."""

from headwater.model.errors import suggest
from headwater.model.times import NEVER, format_duration
from headwater.model.topology import JobNode, Mode, Topology
from headwater.plan.memory.durations import declared_seconds

_SUGGESTIONS = 50  # each one searches every name


def warnings(topology: Topology, durations: dict[str, float]) -> list[tuple[str, str]]:
    """Return each warning with its location. `durations` are measured seconds, by job."""
    found = _unfed(topology)
    paths: dict[JobNode, float] = {}
    slowest: dict[JobNode, float] = {}  # on the way from a source, which must be read again
    loosest: dict[JobNode, JobNode] = {}  # the target upstream with the longest lag
    for node in topology.order:
        job = node.job
        seconds = durations.get(node.name, declared_seconds(job))
        owners = (arrow.asset.owner for arrow in node.inputs)
        pulled = [owner for owner in owners if owner is not None and not owner.boundary]
        paths[node] = seconds + max((paths[parent] for parent in pulled), default=0.0)
        if node.reads_outside or any(parent in slowest for parent in pulled):
            slowest[node] = max([seconds, *(slowest.get(parent, 0.0) for parent in pulled)])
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
        lag, needed = format_duration(job.max_lag_seconds), paths[node] + slowest.get(node, 0.0)
        if needed > job.max_lag_seconds:
            found.append((
                job.location,
                f"The target of {node.name} is impossible: it and its upstream need a max_lag of "
                f"{format_duration(needed)}, and it has {lag}. Loosen it, or speed them up.",
            ))  # fmt: skip
        if (loose := loosest.get(node)) and _lag(loose) > job.max_lag_seconds:
            found.append((
                job.location,
                f"{node.name} (max_lag {lag}) pulls {loose.name} (max_lag "
                f"{format_duration(_lag(loose))}), which will run at the tighter pace. To accept "
                f"older data, read it with hw.Latest({loose.name!r}).",
            ))  # fmt: skip
    return found


def _lag(node: JobNode) -> float:
    return NEVER if node.job.max_lag_seconds is None else node.job.max_lag_seconds


def _unfed(topology: Topology) -> list[tuple[str, str]]:
    fed = [a.name for a in topology.assets.values() if a.writers or a.asset.watches]
    found: list[tuple[str, str]] = []
    for asset in topology.assets.values():
        if asset.readers and not (asset.writers or asset.asset.watches or asset.asset.present):
            reader = asset.readers[0].reader
            found.append((
                asset.asset.location or reader.job.location,
                f"{reader.name} reads {asset.name!r}, which nothing writes or watches, so it "
                "changes only by `headwater assets update` or over HTTP."
                + (suggest(asset.name, fed) if len(found) < _SUGGESTIONS else ""),
            ))  # fmt: skip
    return found
