"""Finds the joins whose declarations let them mix versions of a common ancestor, for `check`.

Sides that follow every change, or that are pulled only by the join, move together, unless the
ancestor changes again while they run. A side with a target or a schedule of its own does not.
A consistent join can mix only what reaches it through an asset whose ancestry is not followed.
"""

from collections.abc import Callable, Collection, Hashable, Iterator
from itertools import combinations

from headwater.model.times import NEVER
from headwater.model.topology import Arrow, AssetNode, JobNode, Mode, Topology
from headwater.plan.joins.regions import Maker, maker, makers_above, writers
from headwater.plan.memory.walks import parents_first

_NEAREST_ANCESTORS = 200  # of each join, so that the cost grows no faster than the graph
_COMPARED_INPUTS = 50

_Paces = frozenset[Hashable]


def mixing_joins(
    topology: Topology, seconds_of: Callable[[JobNode], float], now: float
) -> list[tuple[str, str]]:
    """Return each warning with its location."""
    found = []
    for node in topology.order:
        if len(node.needs) > 1 and (message := next(_Join(node, seconds_of, now).troubles(), None)):
            found.append((node.job.location, message))
    return found


class _Join:
    def __init__(self, node: JobNode, seconds_of: Callable[[JobNode], float], now: float) -> None:
        self._node = node
        self._seconds_of = seconds_of
        self._now = now
        self._periods: dict[Maker, float] = {}
        near: list[Maker] = [node]
        self._near: set[Maker] = {node}
        for each in near:
            for parent in makers_above(each):
                if parent not in self._near and len(near) <= _NEAREST_ANCESTORS + len(node.needs):
                    self._near.add(parent)
                    near.append(parent)

    def troubles(self) -> Iterator[str]:
        """What can go wrong with each common ancestor, the nearest first."""
        join = self._node
        # For each ancestor, by the input that it reaches: the sides between that are not eager.
        ways: dict[Maker, dict[Arrow, frozenset[JobNode]]] = {each: {} for each in self._near}
        paths: dict[Maker, float] = dict.fromkeys(self._near, 0.0)
        for arrow in join.needs:
            ways[maker(arrow)][arrow] = frozenset()
        walked = list(parents_first(list[Maker]([join]), self._parents))
        for each, parents in walked:
            self._periods[each] = self._period(each, parents)
        for each, parents in reversed(walked[:-1]):
            if isinstance(each, AssetNode) and (message := self._hidden(each, ways[each])):
                yield message
            if len(ways[each]) > 1 and (message := self._trouble(each, ways[each], paths[each])):
                yield message
            if not isinstance(each, JobNode):
                continue
            own = {each} if each.mode is not Mode.EAGER or each.job.debounce else set()
            for parent in parents:
                paths[parent] = max(paths[parent], paths[each] + self._seconds_of(each))
                for arrow, sides in list(ways[each].items())[:_COMPARED_INPUTS]:
                    ways[parent][arrow] = ways[parent].get(arrow, frozenset()) | sides | own

    def _parents(self, each: Maker) -> list[Maker]:
        return [parent for parent in makers_above(each) if parent in self._near]

    def _trouble(
        self, fork: Maker, ways: dict[Arrow, frozenset[JobNode]], path_seconds: float
    ) -> str | None:
        join = self._node
        if join.job.consistent:
            return self._apart(fork, {side for sides in ways.values() for side in sides})
        by_pace: dict[_Paces, Arrow] = {}
        for arrow, sides in ways.items():
            by_pace.setdefault(frozenset(self._pace(side, fork) for side in sides) - {None}, arrow)
        if len(by_pace) > 1:
            one, other = list(by_pace.values())[:2]
            paced = (side for side in ways[one] ^ ways[other] if self._pace(side, fork))
            why = f"{min(side.name for side in paced)} runs at a pace of its own"
        elif self._periods[fork] < path_seconds and not self._is_chain(fork):
            one, other = list(ways)[:2]
            why = f"{fork.name} can change again before they have both caught up"
        else:
            return None
        return (
            f"{join.name} can mix versions of {fork.name}, which it reads through both "
            f"{one.asset.name} and {other.asset.name}: {why}. If they must agree, give it "
            "consistent=True."
        )

    def _apart(self, fork: Maker, sides: set[JobNode]) -> str | None:
        """A consistent join cannot rebuild a side that has a schedule."""
        scheduled = sorted((s for s in sides if s.boundary), key=lambda side: side.name)
        for one, other in combinations(scheduled[:_COMPARED_INPUTS], 2):
            if self._pace(one, fork) != self._pace(other, fork):
                return (
                    f"{self._node.name} is consistent, but {one.name} and {other.name} read "
                    f"{fork.name} on different schedules, so it waits until they happen to agree. "
                    "Give them one schedule, or give one of them a max_lag in its place."
                )
        return None

    def _hidden(self, asset: AssetNode, ways: Collection[Arrow]) -> str | None:
        """An ancestor that comes both through an asset that no job owns, and by another input."""
        join = self._node
        if not (join.job.consistent and asset.writers):
            return None
        others = [arrow.asset for arrow in join.needs if any(way is not arrow for way in ways)]
        beside = set(_nearest_assets(others, asset))
        above = _nearest_assets(_read_for(asset), asset)
        if (fork := next((each for each in above if each in beside), None)) is None:
            return None
        why = "is written once for each update"
        if not all(writer.job.per_update for writer in asset.writers):
            several = len(asset.writers) > 1
            why = "has several writers" if several else "has other partitions than its writer"
        return (
            f"{join.name} is consistent, but can still mix versions of {fork.name}: {asset.name} "
            f"{why}, so it derives from no one version. Build it in an asset of its own, or read "
            f"it with hw.Latest({asset.name!r}) if it need not agree."
        )

    def _pace(self, side: JobNode, fork: Maker) -> Hashable:
        """What a side keeps to, or None if it has caught up with the fork when the join runs."""
        if side.mode is Mode.CRON:
            crons = frozenset(side.crons)
            in_step = (crons == frozenset(each.crons) for each in (self._node, *writers(fork)))
            return None if any(in_step) else crons
        pulled_alone = all(child in self._near for child in side.children())
        if side.mode is Mode.DOWNSTREAM and pulled_alone:
            return None
        return side

    def _period(self, fork: Maker, parents: list[Maker]) -> float:
        """The least time between its changes, as far as the definitions say."""
        if not writers(fork):
            return 0.0
        if isinstance(fork, JobNode) and fork.mode is Mode.EAGER and not fork.job.debounce:
            above = min((self._periods[parent] for parent in parents), default=NEVER)
            return max(above, self._seconds_of(fork))
        crons = [cron for writer in writers(fork) for cron in writer.crons]
        ticks = [(cron, cron.after(self._now)) for cron in crons]
        return min((cron.after(tick) - tick for cron, tick in ticks if tick < NEVER), default=NEVER)

    def _is_chain(self, fork: Maker) -> bool:
        """Whether it has one reader on the way, so that the real fork is further down."""
        readers = [each for each in self._near if fork in makers_above(each)]
        return len(readers) < 2


def _read_for(asset: AssetNode) -> list[AssetNode]:
    return [arrow.asset for writer in asset.writers for arrow in writer.inputs]


def _nearest_assets(first: list[AssetNode], avoided: AssetNode) -> list[AssetNode]:
    """These assets and those above them, the nearest first, by the ways that avoid one."""
    found, seen = list[AssetNode](), {avoided}
    for asset in (queue := list(first)):
        if asset not in seen and len(found) < _NEAREST_ANCESTORS + len(first):
            seen.add(asset)
            found.append(asset)
            queue += _read_for(asset)
    return found
