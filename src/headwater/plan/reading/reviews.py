"""What `why` says of checks."""

from headwater.model.reasons import Reason, Why
from headwater.model.topology import AssetNode
from headwater.plan.changes.check_alerts import describe
from headwater.plan.memory.state import State
from headwater.plan.rules.frozen import is_frozen

_PARTITIONS_SHOWN = 5


def reasons(state: State, asset: AssetNode, key: str | None, said: str = "") -> list[Reason]:
    """The checks of a partition, or of any, that fail or have yet to run.

    A failure that is in `said` is not told again.
    """
    listed, found = state.reviews.all.of(asset), []
    reviews = list(listed.values()) if key is None else [listed[key]] if key in listed else []
    reviews.sort(key=lambda review: (not review.blocks, not review.failed))
    for review in reviews[:_PARTITIONS_SHOWN]:
        place = asset.name, review.key
        for verdict in review.failed:
            if (told := describe(*place, [verdict])) not in said:
                found.append(Reason(Why.CHECK_FAILED, *place, detail=told))
        if state.reviews.has_work(review):
            kind = Why.CHECK_UPDATE if state.reviews.has_unchecked(review) else Why.CHECK_AGAIN
            found.append(Reason(kind, *place))
        elif review.refused and asset.owner and is_frozen(state, asset.owner, review.key):
            found.append(Reason(Why.CHECK_FROZEN, *place))
        elif review.blocks:
            option = f" --partition {review.key}" if review.key else ""
            found.append(Reason(Why.CHECK_REMEDY, *place, detail=f"{asset.name}{option}"))
    if (more := len(reviews) - _PARTITIONS_SHOWN) > 0:
        found.append(Reason(Why.CHECKS_MORE, asset.name, detail=f"{more:,}"))
    return found
