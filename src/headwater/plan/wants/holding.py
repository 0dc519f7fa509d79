"""The obstacles that checks put before a want."""

from collections.abc import Iterator
from functools import cache

from headwater.model.facts import Review
from headwater.model.reasons import Reason, Why
from headwater.model.records import Request
from headwater.model.topology import AssetNode, JobNode, Topology, reach
from headwater.plan.memory.state import Ref, State
from headwater.plan.memory.walks import parents_first
from headwater.plan.rules.holds import Hold
from headwater.plan.rules.inputs import STRICT, Inputs, Tolerance
from headwater.plan.rules.relations import Relations
from headwater.plan.wants.demand import Demand, Obstacle, Want
from headwater.plan.wants.kinds import KINDS


class Holding:
    def __init__(self, relations: Relations, demand: Demand) -> None:
        self._holds = relations.holds
        self._inputs = Inputs(relations)
        self._demand = demand
        self._compared = cache(_awaited_for_checks)
        self._below = cache(_names_below)

    def obstacle(self, want: Want) -> Obstacle | None:
        if found := self._held(want.ref, self._tolerance(want)):
            want.waits_up_to = 0  # once it is free, it also waits for what the release sets off
            return found
        node, key = want.ref
        for other in self._compared(node):
            slots = self._demand.work.get(other, {})
            for each in slots.keys() & {key} if other.scheme == node.scheme else slots:
                if slots[each].root <= want.waits_up_to:
                    reason = Reason(Why.CHECK_NEEDS, other.name, each if other.has_slots else "")
                    return Obstacle(reason, True, ((other.name, each),))
        return None

    def against_start(self, ref: Ref, *, asked: bool) -> Reason | None:
        """What has come between a queued run's admission and its turn for a worker."""
        # A trigger that waits for its parents has not taken up the run, so cannot excuse it.
        wishes = map(self._tolerance, self._demand.on(ref) if asked else ())
        found = self._held(ref, max(wishes, key=lambda each: each.last_good, default=STRICT))
        return found.reason if found else None

    def _tolerance(self, want: Want) -> Tolerance:
        """Only whoever triggers has chosen the last good value. Whoever retries has not."""
        cause = want.cause
        # The sides of a join that was triggered, but not a join that follows a triggered side.
        if cause.kind is Why.ALIGNED and want.asked and cause.name in self._below(want.ref[0]):
            return KINDS["trigger"].tolerance
        return STRICT if cause.kind is Why.RETRIED else want.kind.tolerance

    def _held(self, ref: Ref, tolerance: Tolerance) -> Obstacle | None:
        holds = self._holds
        if lack := self._inputs.of_checks(ref, tolerance):
            assert lack.asset is not None
            mending = lack.maker is not None and lack.key in self._demand.work.get(lack.maker, ())
            mending |= lack.key in holds.awaited.listed(lack.asset)
            return Obstacle(lack.reason, mending, lack.places)
        if hold := holds.awaited.above(ref):
            return Obstacle(holds.reason(hold), True, ((hold.asset.name, hold.key),))
        return None


def awaits_checks(topology: Topology, state: State, request: Request) -> bool:
    """Whether a build has yet to learn if what it names passes its checks."""
    return any(
        review.opened is not None and (review.due or review.opened <= request.created)
        for _, review in _named_reviews(topology, state, request)
    )


def refused_output(topology: Topology, relations: Relations, request: Request) -> Reason | None:
    """What keeps a build from succeeding although none of its runs has failed."""
    for asset, review in (
        () if request.failed else _named_reviews(topology, relations.state, request)
    ):
        if review.blocks:
            return relations.holds.reason(Hold(asset, review.key))
    return None


def _named_reviews(
    topology: Topology, state: State, request: Request
) -> Iterator[tuple[AssetNode, Review]]:
    keys = dict(zip(request.jobs, request.keys or (), strict=False))
    for asset in topology.checked:
        if not request.jobs or any(writer.name in request.jobs for writer in asset.writers):
            only = keys.get(asset.owner.name) if asset.owner else None
            for key, review in state.reviews.all.of(asset).items():
                if only in (None, key) and (not key or asset.partitions.has(key)):
                    yield asset, review


def _names_below(node: JobNode) -> set[str]:
    return {each.name for each in reach([node], upstream=False)}


def _compared_with(node: JobNode) -> list[JobNode]:
    return [
        writer for asset in node.outputs for other in asset.compared for writer in other.writers
    ]


def _awaited_for_checks(node: JobNode) -> list[JobNode]:
    """The jobs whose outputs a job's checks read, but for those that may be waiting for it."""

    def waits_for_it(other: JobNode) -> bool:
        above = parents_first([other], lambda each: each.parents() + _compared_with(each))
        return any(each is node for each, _ in above)

    # A group's call puts the checks of its own jobs in order, and waiting would split the call.
    group = node.job.group
    others = (each for each in _compared_with(node) if not group or each.job.group != group)
    return [other for other in dict.fromkeys(others) if not waits_for_it(other)]
