"""What is late, failed or overdue, under its root cause."""

from collections.abc import Iterator
from itertools import chain, islice

from headwater.ledger import Ledger
from headwater.model.reasons import Reason, Why, sentence
from headwater.model.status import Explanation
from headwater.service.declared import status_view
from headwater.service.reading import Reading
from headwater.service.views.assets import Trouble
from headwater.service.views.common import Place, ReasonView

#: What makes a root a cause. Without one of these, it is only where the waiting starts.
FAULTS = (
    Why.FAILED, Why.FAILING, Why.STEP_FAILED, Why.CHECK_FAILED, Why.OVERDUE, Why.WATCHER_FAILING,
    Why.LOST_WRITER, Why.CANCELLED, Why.UPDATE_CANCELLED, Why.PAUSED, Why.NO_UPDATE,
)  # fmt: skip
_WAITS = (
    Why.WORKERS_BUSY, Why.POOL_FULL, Why.LIMIT, Why.GROUP_BUSY, Why.WAITING, Why.LISTENING,
    Why.DEBOUNCED, Why.CONDITION_OPEN, Why.RUNNING, Why.QUEUED,
)  # fmt: skip
_NO_CAUSE = (Why.LATE, Why.PARTITIONS, Why.UPDATES, Why.FOCUS)


def troubles(ledger: Ledger, reading: Reading, limit: int) -> list[Trouble]:
    """Group the first `limit`, those that failed before others. The worst group comes first."""
    kept, outlook = reading.kept, reading.outlook
    groups: dict[Place, Trouble] = {}
    names = dict.fromkeys(chain(kept.names("failed"), kept.names("overdue", "troubled")))
    for status in map(kept.get, islice(names, limit)):
        explanation = outlook.why(status.name, ahead=False)
        name, key = explanation.root or (status.name, "")
        root = Place(name, key or None)
        if root not in groups:
            if key or name != status.name:
                explanation = outlook.why(name, key or None, ahead=False)
            groups[root] = Trouble(root, _cause(ledger, explanation), [])
        groups[root].affected.append(status_view(reading.topology, status))

    def rank(trouble: Trouble) -> tuple[bool, int, int]:
        """What reads a failure is in no trouble yet, and is the next to be."""
        asset = reading.topology.assets.get(trouble.root.name)
        return not has_fault(trouble), -len(trouble.affected), -len(asset.readers if asset else ())

    return sorted(groups.values(), key=rank)


def has_fault(trouble: Trouble) -> bool:
    return trouble.cause is not None and trouble.cause.kind in FAULTS


def _cause(ledger: Ledger, root: Explanation) -> ReasonView | None:
    """The most telling of a root's own reasons, so that "it" is always the root."""
    reasons = [*root.reasons, *_failed_attempts(ledger, root)]
    ranked = (reason for kind in (*FAULTS, *_WAITS) for reason in reasons if reason.kind is kind)
    others = (reason for reason in reasons if reason.kind not in _NO_CAUSE)
    found = next(chain(ranked, others, reasons), None)
    return None if found is None else ReasonView.of(found)


def _failed_attempts(ledger: Ledger, root: Explanation) -> Iterator[Reason]:
    """A run that tries a step again has no error yet. Only the step's attempts have it."""
    status = root.status
    for live in root.reasons if status.retrying else ():
        if live.kind in (Why.RUNNING, Why.QUEUED):
            for attempt in reversed(ledger.attempts(live.id)):
                if attempt.failure is not None:
                    detail = sentence(attempt.failure.message)
                    partition = status.partition or ""
                    yield Reason(Why.STEP_FAILED, status.name, partition, id=live.id, detail=detail)
