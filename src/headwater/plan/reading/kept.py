"""The status of every asset and job, each worked out again only when it is in doubt.

There is no rule about states here. `Statuses` works each one out, and this only knows what a
status can depend on: the rows of its own name, those of all that is upstream, and the time.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import partial

from msgspec.structs import replace

from headwater.model.status import SlotState, Status, lag_at
from headwater.model.times import NEVER
from headwater.model.topology import Topology
from headwater.plan.memory.state import State
from headwater.plan.memory.timers import Timers
from headwater.plan.reading.statuses import Statuses


class KeptStatuses:
    def __init__(self, state: State, statuses: Statuses) -> None:
        self._state = state
        self._statuses = statuses
        self._subjects = statuses.subjects()
        self._places = {name: place for place, name in enumerate(self._subjects)}
        self._rows: dict[str, Status] = {}
        self._doubted = set(self._subjects)
        self._marked: defaultdict[str, set[str]] = defaultdict(set)
        self._lagging: set[str] = set()
        self._states: Counter[SlotState] = Counter()
        self._shown: Counter[str] = Counter()
        self._deadlines = Timers()
        #: How many statuses have been worked out so far.
        self.worked_out = 0

    def __len__(self) -> int:
        return len(self._subjects)

    def __contains__(self, name: str) -> bool:
        return name in self._subjects

    def get(self, name: str) -> Status:
        self._deadlines.fire(self._state.now)
        if name in self._doubted:
            self._work_out(name)
        return self._as_of_now(self._rows[name])

    def all(self) -> list[Status]:
        """Every asset, upstream first, then each job that is not an `@asset`."""
        self.settle()
        rows = list(map(self._rows.__getitem__, self._subjects))
        for name in self._lagging:
            rows[self._places[name]] = self._as_of_now(self._rows[name])
        return rows

    def names(self, *marks: str) -> list[str]:
        """Those that have any of these `Status.marks`, or all of them, in the same order."""
        if not marks:
            return list(self._subjects)
        return sorted(set().union(*map(self.marked, marks)), key=self._places.__getitem__)

    def marked(self, mark: str) -> set[str]:
        """The set is lent: it changes as the statuses do."""
        self.settle()
        return self._marked[mark]

    def totals(self) -> tuple[dict[SlotState, int], dict[str, int]]:
        """How many are in each state, and how many are shown as each thing."""
        self.settle()
        return dict(+self._states), dict(+self._shown)

    def settle(self) -> None:
        """Work out all that are in doubt, upstream first."""
        self._deadlines.fire(self._state.now)
        for name in sorted(self._doubted, key=self._places.__getitem__):
            self._work_out(name)

    def doubt(self, names: Iterable[str]) -> None:
        self._doubted.update(filter(self._subjects.__contains__, names))

    def _work_out(self, name: str) -> None:
        subject, old = self._subjects[name], self._rows.get(name)
        new = self._statuses.status(name, subject, None if subject.scheme else "")
        self.worked_out += 1
        self._rows[name] = new
        self._doubted.discard(name)
        if new.turns_late < NEVER or (old and old.turns_late < NEVER):
            self._deadlines.set(name, new.turns_late, partial(self._doubted.add, name))
        if new == old:
            return
        if old is not None:
            self._count(old, -1)
        self._count(new, 1)

    def _count(self, status: Status, step: int) -> None:
        self._states[status.state] += step
        self._shown[status.shown] += step
        change = set.add if step > 0 else set.discard
        for mark in status.marks:
            change(self._marked[mark], status.name)
        if status.horizon < NEVER:
            change(self._lagging, status.name)

    def _as_of_now(self, status: Status) -> Status:
        if status.horizon == NEVER:
            return status
        return replace(status, lag_seconds=lag_at(self._state.now, status.horizon))


def reached_by(topology: Topology, names: Iterable[str]) -> set[str]:
    """The jobs and assets whose status may follow from the rows of some others, and those."""
    found = set(names)
    frontier = list(found)
    for asset in filter(None, map(topology.assets.get, list(found))):
        # A writer is judged by its outputs too, and `Latest` readers by an asset's lost writer.
        others = {node.name for node in asset.writers}
        others.update(arrow.reader.name for arrow in asset.latest if not asset.writers)
        frontier += others - found
        found |= others
    while frontier:
        name = frontier.pop()
        node, written = topology.jobs.get(name), topology.assets.get(name)
        below = [asset.name for asset in node.outputs] if node else []
        if written:
            below += [arrow.reader.name for arrow in written.readers]
        for each in below:
            if each not in found:
                found.add(each)
                frontier.append(each)
    return found
