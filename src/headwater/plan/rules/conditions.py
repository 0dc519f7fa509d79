"""Whether a job's condition holds over the updates that a slot has not consumed."""

from headwater.model.conditions import AllOf, Condition, Updated
from headwater.model.cron import Cron
from headwater.model.facts import Tick
from headwater.model.times import NEVER
from headwater.plan.memory.state import JUST_AFTER, Ref
from headwater.plan.rules.relations import Relations


def holds(
    relations: Relations,
    ref: Ref,
    condition: Condition,
    since: float = -NEVER,
    given: Cron | None = None,
) -> bool:
    """Updates and ticks before `since` do not count. A `given` cron is taken to have ticked."""
    if condition is given:
        return True
    if isinstance(condition, Updated):
        return (time := _updated(relations, ref, condition.asset)) is not None and time >= since
    if isinstance(condition, Cron):
        return (time := _ticked(relations, ref, condition)) is not None and time >= since
    # One part decides: any that fails for `&`, and any that holds for `|`.
    decisive = not isinstance(condition, AllOf)
    if isinstance(condition, AllOf) and condition.within_seconds is not None:
        since = max(since, relations.state.now - condition.within_seconds)
    found = relations.bookmarks.any(
        (id(condition), ref[1]),
        condition.parts,
        lambda part: holds(relations, ref, part, since, given) == decisive,
    )
    return found == decisive


def parts(
    relations: Relations, ref: Ref, condition: Condition, since: float = -NEVER
) -> list[tuple[str, bool]]:
    """Return each asset and cron of a condition, and whether it holds."""
    if isinstance(condition, Updated | Cron):
        return [(str(condition), holds(relations, ref, condition, since))]
    if isinstance(condition, AllOf) and condition.within_seconds is not None:
        since = max(since, relations.state.now - condition.within_seconds)
    return [leaf for part in condition.parts for leaf in parts(relations, ref, part, since)]


def _updated(relations: Relations, ref: Ref, name: str) -> float | None:
    """The time of the newest unconsumed update, once all that the slot reads of it is complete."""
    state, (node, key) = relations.state, ref
    run = state.live(node, key)
    consumed = run.position if run and run.position else state.slot(node, key).position
    times = []
    for arrow in node.inputs_from(name):
        asset = arrow.asset
        keys = relations.required(arrow, key)
        if keys is None:
            if (arrivals := state.arrivals(asset)).newest > consumed:
                times.append(arrivals.time)
            continue
        if not consumed and not asset.partitions.periods:
            # What the period before has consumed is no news to this one.
            earlier = node.partitions.previous(key)
            consumed = 0 if earlier is None else state.slot(node, earlier).position
        if relations.has_gap(arrow, key):
            return None
        for parent in keys:
            if (head := state.head(asset, parent)) and head.id > consumed and not head.history:
                times.append(head.time)
    return max(times, default=None)


def _ticked(relations: Relations, ref: Ref, cron: Cron) -> float | None:
    state, (node, key) = relations.state, ref
    tick = state.ticks.get(Tick("condition", node.name, cron, 0).identity)
    if tick is None or tick.fired is None:
        return None
    run, slot = state.live(node, key), state.slot(node, key)
    if run and run.started is not None:
        last = run.started
    else:
        last = slot.started if slot.complete else node.partitions.falls_due(key) - JUST_AFTER
    return tick.fired if tick.fired > last else None
