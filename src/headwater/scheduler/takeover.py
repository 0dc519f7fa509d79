"""What a standby's definitions lack, set against the leader's."""

from headwater.execute.host import Loaded
from headwater.ledger import Holder, Ledger
from headwater.model.graph import Graph
from headwater.model.renames import declared_renames
from headwater.plan import Planner

_NAMED = 10  # in one message, and also the most alerts that one takeover raises


def dropped(before: Graph, after: Graph) -> list[str]:
    """Return the jobs and watched assets that go untended when one graph follows the other."""
    renamed = {each.renamed_from for each in declared_renames(after)}
    return sorted(_tended(before) - _tended(after) - renamed)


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


def report_takeover(planner: Planner, ledger: Ledger, graph: Graph) -> None:
    """Alert for what a new leader drops. The ledger must still hold the last leader's graph."""
    stored = ledger.definitions()
    names = dropped(stored[0], graph) if stored else []
    for name in names[:_NAMED]:
        others = [other for other in names if other != name]
        planner.report_dropped(
            name,
            f"{name} has stopped: a standby took over, and its definitions lack it"
            f"{f' and also {_some(others)}' if others else ''}. "
            "Unless that was meant, restart the scheduler with the last leader's code.",
        )


def _tended(graph: Graph) -> set[str]:
    return {job.name for job in graph.jobs} | {a.name for a in graph.assets if a.watches}


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
    return ", ".join(names[:_NAMED]) + more
