"""The partitions that a `Complete(...)` read requires, where a plain read takes whichever exist."""

from typing import TYPE_CHECKING

from headwater.model.topology import Arrow

if TYPE_CHECKING:
    from headwater.plan.rules.relations import Relations


def due_partitions(relations: "Relations", arrow: Arrow, key: str) -> list[str]:
    """All that a slot reads of an asset and that are due, oldest first."""
    state, asset = relations.state, arrow.asset
    partitions, periods, owner = asset.partitions, asset.partitions.periods, asset.owner
    names = {*state.names(asset.name), *(relations.names(owner) if owner else ())}
    keys = arrow.mapping.parents(key, names)
    if keys is None:
        assert periods is not None
        newest = periods.newest_due(relations.clock(owner) if owner else state.now)
        numbers = () if newest is None else periods.between(periods.first, newest)
        if arrow.reader.partitions.keyed and partitions.keyed:
            period_keys = map(periods.key, numbers)
            keys = [partitions.join(period_key, key) for period_key in period_keys]
        else:
            keys = partitions.keys(numbers, names)
    state.fetch_heads((asset, each) for each in keys)
    state.fetch_slots((owner, each) for each in keys if owner)
    if not (periods and partitions.growing):
        return keys
    # A growing key need not be in every period, so only those count that something has called for.
    return [
        each
        for each in keys
        if state.head(asset, each)
        or (owner and not relations.is_history(owner, state.slot(owner, each)))
    ]
