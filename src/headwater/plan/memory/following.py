"""A state that takes in what the scheduler has committed, for those who only look."""

from copy import copy

from headwater.model.records import Slot
from headwater.model.storage import Snapshot, Touched
from headwater.model.topology import Topology
from headwater.plan.memory.rows import copied
from headwater.plan.memory.seats import Seats
from headwater.plan.memory.state import State


class FollowingState(State):
    def take_in(self, topology: Topology, touched: Touched, rows: Snapshot) -> set[str]:
        """Replace the touched rows other than facts, and return the names that they are under."""
        names = {address[0] for address in (*touched.slots, *touched.heads)}
        self._take_slots(topology, touched, rows)
        for asset, scheme, key in touched.heads:
            self._heads[asset, scheme][key] = None
        for head in rows.heads:
            self._heads[head.asset, head.scheme][head.key] = head
        self._fetched += sum(bool(key) for _, _, key in (*touched.slots, *touched.heads))
        for id in touched.runs:
            if (run := self.runs.pop(id, None)) is not None:
                names.add(run.job)
                if not run.ad_hoc:
                    self._books[run.job, run.scheme].live.pop(run.key, None)
        for run in rows.runs:
            names.add(run.job)
            self.save_run(copied(run))
        for id in touched.requests:
            self.requests.pop(id, None)
        self.requests |= {request.id: copy(request) for request in rows.requests}
        self.attempts = {attempt.id: copy(attempt) for attempt in rows.attempts}
        self.seats = Seats(self.runs.values(), self.attempts.values())
        self.last_root = self.counters.position
        self.edition += 1
        return names

    def _take_slots(self, topology: Topology, touched: Touched, rows: Snapshot) -> None:
        stored = {(slot.job, slot.scheme, slot.key): slot for slot in rows.slots}
        for address in touched.slots:
            job, scheme, key = address
            book, node, slot = self._books[job, scheme], topology.jobs.get(job), stored.get(address)
            if slot is None or not (slot.pending or node is None or node.has_slots or not key):
                self.drop_slot(Slot(*address))
                continue
            book.slots[key] = slot = copy(slot)
            self.save_slot(slot)
            if node and node.scheme == scheme and node.partitions and not node.partitions.has(key):
                book.pending.pop(key, None)  # as a load sets it aside
