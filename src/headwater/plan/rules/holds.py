"""Which slots a check holds back: all that are below a partition, however far.

A view over a bad table is bad too, so a hold passes through boundaries and through slots that have
nothing to do. Only `Latest` reads, which are no inputs, and frozen slots stop it.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from headwater.model.facts import Review
from headwater.model.reasons import Reason, Why
from headwater.model.records import Update
from headwater.model.times import NEVER
from headwater.model.topology import Arrow, AssetNode, JobNode, Topology, reach
from headwater.plan.memory.reviews import Listing
from headwater.plan.memory.state import Ref, State
from headwater.plan.memory.walks import derive
from headwater.plan.rules.adjacency import Adjacency
from headwater.plan.rules.frozen import is_frozen


class Hold(NamedTuple):
    """A partition whose checks have failed, or have yet to pass."""

    asset: AssetNode
    key: str


class _Reach(NamedTuple):
    slots: dict[JobNode, dict[str, Hold]]
    partitions: dict[AssetNode, dict[str | None, Hold]]  # under None if it may be any of them
    expires: float


class Spread:
    """What lies below the partitions of a listing. With none listed, asking costs nothing."""

    def __init__(self, adjacency: Adjacency, listing: Listing) -> None:
        self._adjacency = adjacency
        self._state = adjacency.state
        self._listing = listing
        self.assets: Mapping[str, AssetNode] = {}
        self._edition = -1
        self._sources: list[AssetNode] = []
        self._below: set[JobNode] = set()
        self._above: dict[Ref, tuple[Hold, ...]] = {}
        self._reach: _Reach | None = None

    def forget(self) -> None:
        """Some slots were frozen or thawed."""
        self._edition = -1

    def listed(self, asset: AssetNode) -> Mapping[str, Review]:
        return self._listing.of(asset)

    def above(self, ref: Ref) -> Hold | None:
        """A hold on anything from which a run of this slot would derive."""
        if not self._concerns(ref[0]):
            return None
        return next(iter(derive(ref, self._above, self._parents, self._first)), None)

    def on_inputs(self, ref: Ref) -> Iterator[Hold]:
        """The holds on the partitions that a slot itself reads."""
        for arrow in ref[0].inputs if self._concerns(ref[0]) else ():
            if listed := self._listing.of(arrow.asset):
                keys = self._adjacency.required(arrow, ref[1])
                # The newest first, since history is mostly mended from its start.
                taken = self._taken(arrow, ref[1], reversed([*listed])) if keys is None else keys
                yield from (Hold(arrow.asset, key) for key in taken if key in listed)

    def slots(self, node: JobNode) -> Mapping[str, Hold]:
        """The slots of a job that the withheld versions would reach, each with its oldest hold."""
        return self._reached().slots.get(node, {}) if self._concerns(node) else {}

    def partitions(self, asset: AssetNode) -> Mapping[str | None, Hold]:
        """The same for the partitions of an asset, by way of its writers."""
        if not any(map(self._concerns, asset.writers)):
            return {}
        return self._reached().partitions.get(asset, {})

    def through(self, node: JobNode) -> list[Hold]:
        """The holds that may pass through the slots of a job."""
        sources = self._sources if self._concerns(node) else ()
        return [Hold(asset, key) for asset in sources for key in self._listing.of(asset)]

    def all_slots(self, node: JobNode) -> list[Ref]:
        """The slots that those holds reach, in any job."""
        found = self._reached().slots if self._concerns(node) else {}
        return [(each, key) for each, keys in found.items() for key in keys]

    def reached_from(self, hold: Hold) -> list[Ref]:
        found = self._walk([hold], NEVER).slots
        return [(node, key) for node, keys in found.items() for key in keys]

    def _concerns(self, node: JobNode) -> bool:
        listing = self._listing
        if not listing.by_asset:
            return False
        if self._edition != listing.edition:
            self._edition, self._above, self._reach = listing.edition, {}, None
            named = (self.assets[name] for name, _ in listing.by_asset if name in self.assets)
            if (sources := [asset for asset in named if listing.of(asset)]) != self._sources:
                readers = [arrow.reader for asset in sources for arrow in asset.readers]
                readers += [each.owner for each in sources if each.owner and _chained(each.owner)]
                self._sources, self._below = sources, reach(readers, upstream=False)
        return node in self._below

    def _parents(self, ref: Ref) -> list[Ref]:
        node, key = ref
        found: list[Ref] = []
        for arrow in node.inputs:
            for writer in arrow.asset.writers:
                if writer in self._below and writer.scheme == arrow.asset.scheme:
                    found += [(writer, each) for each in self._adjacency.required(arrow, key) or ()]
        if _chained(node) and (earlier := node.partitions.previous(key)) is not None:
            found.append((node, earlier))
        return [parent for parent in found if not is_frozen(self._state, *parent)]

    def _first(self, ref: Ref, inherited: list[tuple[Hold, ...]]) -> tuple[Hold, ...]:
        if hold := next(self.on_inputs(ref), None):
            return (hold,)
        if found := next(filter(None, inherited), None):
            return found
        node, key = ref
        if _chained(node) and (earlier := node.partitions.previous(key)) is not None:
            for asset in node.outputs:
                if earlier in self._listing.of(asset):
                    return (Hold(asset, earlier),)
        for arrow in node.inputs:
            # Where the parents cannot be named from below, they are found from above.
            asset = arrow.asset
            if arrow.mapping.open or any(w.scheme != asset.scheme for w in asset.writers):
                reached = self.partitions(asset)
                keys = self._adjacency.required(arrow, key)
                taken = self._taken(arrow, key, filter(None, reached)) if keys is None else keys
                for each in (None, *taken):
                    if each in reached:
                        return (reached[each],)
        return ()

    def _taken(self, arrow: Arrow, key: str, candidates: Iterable[str]) -> Iterator[str]:
        """Those of some partitions that a slot takes, of an input that it takes as it finds it."""
        partitions = arrow.asset.partitions
        by_period = partitions.periods and arrow.reader.partitions.periods
        for each in candidates:
            taken = self._counts(arrow.asset, each) and arrow.mapping.covers(key, each)
            if taken and (not by_period or key in self._adjacency.readers(arrow, each)):
                yield each

    def _counts(self, asset: AssetNode, key: str) -> bool:
        return not key or asset.partitions.has(key)

    def _reached(self) -> _Reach:
        if self._reach is None or self._state.now >= self._reach.expires:
            listed = [
                (review.since, Hold(asset, key))
                for asset in self._sources
                for key, review in self._listing.of(asset).items()
                if self._counts(asset, key)
            ]
            listed.sort(key=lambda each: each[0])
            expires = min(map(self._next_slot, self._below), default=NEVER)
            self._reach = self._walk([hold for _, hold in listed], expires)
        return self._reach

    def _next_slot(self, node: JobNode) -> float:
        """When a job may next gain a slot."""
        periods, now = node.partitions.periods, self._state.now
        if node.partitions.growing:
            return now
        if periods is None:
            return NEVER
        newest = periods.newest_due(now)
        following = periods.first if newest is None else periods.following(newest)
        return NEVER if following is None else periods.falls_due(following)

    def _walk(self, holds: list[Hold], expires: float) -> _Reach:
        found, adjacency = _Reach({}, {}, expires), self._adjacency
        for hold in holds:
            frontier: list[Ref] = self._readers(*hold)
            frontier += _next_in_chain(hold.asset.owner, hold.key) if hold.asset.owner else ()
            while frontier:
                node, key = frontier.pop()
                slots = found.slots.setdefault(node, {})
                if (
                    key in slots
                    or not adjacency.is_due(node, key)
                    or is_frozen(self._state, node, key)
                ):
                    continue
                slots[key] = hold
                frontier += _next_in_chain(node, key)
                for asset in node.outputs:
                    own = key if asset.scheme == node.scheme else None if asset.scheme else ""
                    if own not in (partitions := found.partitions.setdefault(asset, {})):
                        partitions[own] = hold
                        frontier += self._readers(asset, own)
        return found

    def _readers(self, asset: AssetNode, key: str | None) -> list[Ref]:
        adjacency = self._adjacency
        return [
            (arrow.reader, each)
            for arrow in asset.readers
            for each in (
                adjacency.newest(arrow.reader)
                if key is None and arrow.reader.partitions
                else adjacency.readers(arrow, key or "")
            )
        ]


class Holds:
    def __init__(self, adjacency: Adjacency) -> None:
        self._state = adjacency.state
        self._reviews = reviews = adjacency.state.reviews
        self.failed = Spread(adjacency, reviews.blocking)
        self.awaited = Spread(adjacency, reviews.awaited)
        self.withheld = Spread(adjacency, reviews.withholding)

    def follow(self, topology: Topology) -> None:
        self.failed.assets = self.awaited.assets = self.withheld.assets = topology.assets

    def forget(self) -> None:
        self.failed.forget()
        self.awaited.forget()
        self.withheld.forget()

    def concern(self, ref: Ref) -> bool:
        """Whether a version that would reach a slot is refused, or has yet to pass."""
        return any(ref[1] in each.slots(ref[0]) for each in (self.failed, self.awaited))

    def unchecked_slots(self, node: JobNode) -> list[str]:
        """The slots that have made a version which waits for its checks, so that theirs is old."""
        reviews = self._reviews
        if not reviews.any_unchecked():
            return []
        owned = (asset for asset in node.outputs if asset.owner is node)
        listed = (review for asset in owned for review in reviews.all.of(asset).values())
        return [review.key for review in listed if reviews.has_unchecked(review)]

    def is_unchecked(self, ref: Ref) -> bool:
        """Whether a slot is one of those."""
        node, reviews = ref[0], self._reviews
        if not reviews.any_unchecked():
            return False
        found = (reviews.all.of(a).get(ref[1]) for a in node.outputs if a.owner is node)
        return any(review and reviews.has_unchecked(review) for review in found)

    def unpublished_since(self, ref: Ref) -> float:
        """The oldest change that a slot has absorbed only into versions that checks keep back."""
        (node, key), reviews = ref, self._reviews
        if not reviews.all.by_asset:
            return NEVER
        found = (reviews.all.of(a).get(key) for a in node.outputs if a.owner is node)
        kept = (u for r in found if r for u in (*r.refused, *reviews.unchecked(r)))
        return min((absorbed_since(self._state, node, each) for each in kept), default=NEVER)

    def review(self, hold: Hold) -> Review:
        return self._reviews.all.of(hold.asset)[hold.key]

    def since(self, ref: Ref) -> float:
        """From when a slot has gone without a version that is refused or unchecked."""
        hold = self.withheld.slots(ref[0]).get(ref[1])
        return NEVER if hold is None else self.review(hold).since

    def reason(self, hold: Hold) -> Reason:
        failed = ", ".join(each.check for each in self.review(hold).failed if each.blocks)
        kind = Why.CHECK_HOLDS if failed else Why.AWAITS_CHECKS
        return Reason(kind, hold.asset.name, hold.key, detail=failed)


def absorbed_since(state: State, node: JobNode, update: Update) -> float:
    """The oldest change that a job took in to make a version of the slot that it ran for."""
    run = state.run(update.run) if update.run else None
    if run is None or run.absorbs is None or (run.job, run.key) != (node.name, update.key):
        return NEVER
    return run.absorbs


def _chained(node: JobNode) -> bool:
    """Whether each period of a job derives from the one before."""
    return node.job.depends_on_past and node.partitions.periods is not None


def _next_in_chain(node: JobNode, key: str) -> list[Ref]:
    partitions = node.partitions
    if partitions.periods is None or not _chained(node):
        return []
    if (number := partitions.periods.following(partitions.number(key))) is None:
        return []
    period = partitions.periods.key(number)
    return [
        (node, partitions.join(period, partitions.split(key)[1]) if partitions.keyed else period)
    ]
