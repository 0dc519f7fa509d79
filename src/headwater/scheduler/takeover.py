"""What a standby's definitions lack, set against the leader's."""

from headwater.execute.host import Loaded
from headwater.ledger import Holder, Ledger
from headwater.model.graph import Graph

_NAMED = 10


def dropped(before: Graph, after: Graph) -> list[str]:
    """Return the jobs and watched assets that go untended when one graph follows the other."""
    return sorted(_tended(before) - _tended(after))


def difference(ledger: Ledger, leader: Holder, ours: Loaded) -> str | None:
    """Return a warning for a standby whose definitions are not the leader's."""
    if leader.digest == ours.digest or (stored := ledger.definitions()) is None:
        return None
    effects = [
        f"{verb} {_some(names)}"
        for verb, names in (
            ("stop", dropped(stored[0], ours.graph)),
            ("start", dropped(ours.graph, stored[0])),
        )
        if names
    ]
    return (
        "This standby has other definitions than the leader. A takeover would "
        f"{' and '.join(effects) or 'run the same jobs with other code or settings'}. "
        "Give both the same code and release, unless you are deploying a change."
    )


def _tended(graph: Graph) -> set[str]:
    return {job.name for job in graph.jobs} | {a.name for a in graph.assets if a.watches}


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
    return ", ".join(names[:_NAMED]) + more
