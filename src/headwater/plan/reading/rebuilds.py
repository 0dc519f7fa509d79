"""What a load would rebuild, from rehearsing the same state with it and without it.

A run is a *rebuild* if it is the first to take in a change that the load made, directly or through
another rebuild, or the first of a slot that would not run at all without the load.
"""

from collections import Counter, defaultdict
from collections.abc import Collection
from typing import NamedTuple

from headwater.model.records import Run, Slot
from headwater.model.status import SlotState
from headwater.model.topology import JobNode, Mode, reach
from headwater.plan.memory.state import Ref
from headwater.plan.reading.rehearsal import Rehearsal
from headwater.plan.reading.remedies import watched_until
from headwater.plan.reading.statuses import Statuses

LONGEST_SECONDS = 35 * 86400.0  # so that a monthly tick is seen
# So much other work is followed while waiting for the next rebuild, in runs.
_PATIENCE = 4000


class Rebuilds(NamedTuple):
    runs: list[Run]  # in the order in which they start
    left_stale: Counter[str]  # by job, the slots that the load outdates and nothing rebuilds
    cut_short: bool


def rebuilds(
    without: Rehearsal, loaded: Rehearsal, edited: Collection[str], renamed: dict[str, str]
) -> Rebuilds:
    """Neither has been played yet. `edited` are new or changed jobs; `renamed` gives new names."""
    earlier = {renamed.get(n.name, n.name): n for n in without.planner.topology.order}
    order = loaded.planner.topology.order
    trail = _Trail(loaded)
    for node in order:
        old = earlier.get(node.name)
        pending = without.state.book(old).pending if old and old.scheme == node.scheme else {}
        for key, slot in loaded.state.book(node).pending.items():
            if key not in pending or _changes(pending[key]) != _changes(slot):
                trail.reach((node, key), None)
    changed = [node for node in order if node.name in edited]
    began = loaded.began
    # A new target changes no slot. It shows in what it pulls.
    pulled_by = max((watched_until(node, began, lags=1) for node in changed), default=began)
    loaded.play(min(pulled_by, began + LONGEST_SECONDS), trail.is_lost)
    loaded.play(began + LONGEST_SECONDS, lambda: trail.is_lost() or trail.is_over())
    cut_short = loaded.exhausted or trail.is_lost()
    without.play(loaded.state.now)
    known_until = without.state.now if without.exhausted else loaded.state.now
    anyway = {(renamed.get(run.job, run.job), run.key) for run in without.runs}
    anyway |= {(run.job, run.key) for run in trail.runs.values()}
    runs = []
    for run in loaded.runs:
        first = loaded.first_runs.get((run.job, run.key)) is run
        new = first and (run.job, run.key) not in anyway and (run.started or 0.0) <= known_until
        job = loaded.planner.topology.jobs.get(run.job)
        if run.id in trail.runs or (new and job is not None and trail.was_due((job, run.key))):
            runs.append(run)
    left: Counter[str] = Counter()
    for node in reach([*changed, *trail.reached], upstream=False):
        old = earlier.get(node.name)
        left[node.name] = _stale(loaded, node) - (_stale(without, old) if old else 0)
    return Rebuilds(runs, +left, cut_short)


class _Trail:
    """Follows the load's changes from each slot to its readers, as the rehearsal runs them."""

    def __init__(self, rehearsal: Rehearsal) -> None:
        self.runs: dict[int, Run] = {}
        self.reached: set[JobNode] = set()
        self._rehearsal = rehearsal
        self._state = rehearsal.state
        # The runs whose results each slot has yet to take in. None stands for the load itself.
        self._owed: defaultdict[Ref, list[Run | None]] = defaultdict(list)
        self._under_way: list[Run] = []
        self._seen = len(rehearsal.runs)
        self._effort_then = rehearsal.effort

    def reach(self, ref: Ref, through: Run | None) -> None:
        node = ref[0]
        self.reached.add(node)
        waits_for_a_person = node.mode is Mode.MANUAL or self._state.is_paused(node.name)
        if self.was_due(ref) and not waits_for_a_person:
            self._owed[ref].append(through)

    def was_due(self, ref: Ref) -> bool:
        """A period that is yet to come is built once in any case."""
        return not ref[1] or ref[0].partitions.falls_due(ref[1]) <= self._rehearsal.began

    def is_lost(self) -> bool:
        """Whether so much else has run since the last rebuild that the next is not waited for."""
        for run in self._rehearsal.runs[self._seen :]:
            self._started(run)
        self._seen = len(self._rehearsal.runs)
        return self._rehearsal.effort > self._effort_then + _PATIENCE

    def is_over(self) -> bool:
        while self._under_way and self._under_way[-1].ended is not None:
            self._under_way.pop()
        return not (self._owed or self._under_way)

    def _started(self, run: Run) -> None:
        planner = self._rehearsal.planner
        if (node := planner.topology.jobs.get(run.job)) is None:
            return
        refs = dict.fromkeys([(node, run.key), (node, run.key if node.has_slots else "")])
        if not any(self._takes_in(ref) for ref in refs):
            return
        self.runs[run.id] = run
        self._under_way.append(run)
        self._effort_then = self._rehearsal.effort
        for asset in node.outputs:
            if asset.scheme in (node.partitions.scheme, ""):
                for arrow in asset.readers:
                    key, reader = run.key if asset.scheme else "", arrow.reader
                    keys = planner.parts.relations.readers(arrow, key) if reader.has_slots else [""]
                    for each in keys:
                        self.reach((reader, each), run)

    def _takes_in(self, ref: Ref) -> bool:
        owed = self._owed.pop(ref, [])
        if later := [run for run in owed if run is not None and run.ended is None]:
            self._owed[ref] += later
        return len(later) < len(owed)


def _changes(slot: Slot) -> tuple[object, ...]:
    return slot.owed, slot.behind, slot.woken > 0, slot.reason and slot.reason.kind


def _stale(rehearsal: Rehearsal, node: JobNode) -> int:
    key = None if node.scheme else ""
    status = Statuses(rehearsal.planner.parts).status(node.name, node, key)
    return (
        status.counts.get(SlotState.STALE, 0) if status.counts else status.state is SlotState.STALE
    )
