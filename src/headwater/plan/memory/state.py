"""The planner's copy of the ledger, and a note of what it has changed since the last commit.

Whatever is pending is in memory from the start. Settled partitions are fetched from the archive
when first touched, so neither start-up nor memory grows with history.
"""

from collections import defaultdict
from collections.abc import Iterable
from copy import copy
from functools import cache

from msgspec.structs import astuple

from headwater.model.facts import (
    ORPHAN_TOPIC,
    Arrivals,
    Bookings,
    Checked,
    Counters,
    Fact,
    Incident,
    KnownName,
    Notice,
    Observed,
    Pause,
    Progress,
    Renamed,
    Retired,
    Review,
    Tick,
    Unchecked,
    WatcherHealth,
    Workforce,
)
from headwater.model.records import Attempt, Request, Run, Slot, Update
from headwater.model.storage import Archive, Changes, Snapshot
from headwater.model.topology import AssetNode, JobNode
from headwater.plan.memory.reviews import Reviews
from headwater.plan.memory.rows import Copier, copied_snapshot
from headwater.plan.memory.seats import Seats

Ref = tuple[JobNode, str]  # a slot: its job and key

# Added to an instant to mean "just after it", so that "older than" can always be a plain `<`.
JUST_AFTER = 1e-6
_CACHED_ROWS = 100_000
_Droppable = (
    Review | Unchecked | Tick | Pause | Retired | Incident | WatcherHealth | Observed | Notice
)


class Book:
    """The slots of one job under one scheme."""

    __slots__ = ("all_fetched", "live", "pending", "slots")

    def __init__(self) -> None:
        self.slots: dict[str, Slot] = {}
        self.pending: dict[str, Slot] = {}
        self.live: dict[str, Run] = {}
        self.all_fetched = False  # the archive has nothing more

    def copy(self, rows: Copier) -> "Book":
        twin = Book()
        twin.slots, twin.pending = rows.index(self.slots), rows.index(self.pending)
        twin.live, twin.all_fetched = rows.index(self.live), self.all_fetched
        return twin


class State:
    """It changes only rows of its own: those of the snapshot and the archive are copied first."""

    def __init__(self, snapshot: Snapshot, archive: Archive, now: float, asked_only: bool) -> None:
        snapshot = copied_snapshot(snapshot)
        self.now = now
        self.jumped_from = 0.0  # what the clock read before it last moved far ahead at once
        self.archive = archive
        self.asked_only = asked_only
        self.edition = 0  # grows with each change, so that derived answers know when to expire
        self._followers: list[set[str]] = []
        self.counters = Counters()
        self.workforce = Workforce()
        self.bookings = Bookings()
        self.progress: dict[tuple[str, str], Progress] = {}
        self.paused: set[str] = set()
        self.retired: set[tuple[str, str]] = set()  # by job or asset, and key
        self.renamed: set[tuple[str, str]] = set()  # the old name and the new
        self.paused_with_all: set[str] = set()  # those of `paused` that nobody named
        self.ticks: dict[str, Tick] = {}
        self.incidents: dict[tuple[str, str], dict[str, Incident]] = {}
        self.watchers: dict[str, dict[str, WatcherHealth]] = {}
        self.observed: dict[str, dict[str, Observed]] = {}
        self.notices: dict[str, Notice] = {}
        self.reviews = Reviews()
        self.runs = {run.id: run for run in snapshot.runs}
        self.attempts = {attempt.id: attempt for attempt in snapshot.attempts}
        self.seats = Seats(snapshot.runs, snapshot.attempts)
        self.requests = {request.id: request for request in snapshot.requests}
        self.changes = Changes()
        self._arrivals: dict[tuple[str, str], Arrivals] = {}
        self._names: dict[str, dict[str, None]] = {}
        self._books: defaultdict[tuple[str, str], Book] = defaultdict(Book)
        self._heads: defaultdict[tuple[str, str], dict[str, Update | None]] = defaultdict(dict)
        self._all_heads_fetched: set[tuple[str, str]] = set()
        self._fetched = 0
        self.trims = 0  # how many times the settled partitions were forgotten
        self._receipts: set[tuple[str, str]] = set()
        self._slots: dict[tuple[str, str, str], Slot] = {}
        self._runs: dict[int, Run] = {}
        self._attempts: dict[int, Attempt] = {}
        self._requests: dict[int, Request] = {}
        self._facts: dict[str, Fact | None] = {}
        for fact in snapshot.facts:
            self._index(fact)
        for slot in snapshot.slots:
            book = self._books[slot.job, slot.scheme]
            book.slots[slot.key] = slot
            if slot.pending:
                book.pending[slot.key] = slot
        for head in snapshot.heads:
            self._heads[head.asset, head.scheme][head.key] = head
        for run in snapshot.runs:
            if not run.ad_hoc:
                self._books[run.job, run.scheme].live[run.key] = run
        #: The position of the newest cause from outside any run. A slot that wakes now waits for
        #: the upstream work that was caused up to here.
        self.last_root = self.counters.position

    def copy(self) -> "State":
        """Return a state that can be changed apart from this one. The two share the archive.

        The copy also has the changes that this one has yet to commit.
        """
        twin, rows = copy(self), Copier()
        twin._followers = []
        twin.counters = rows.row(self.counters)
        twin.progress, twin.ticks = rows.index(self.progress), rows.index(self.ticks)
        twin.notices, twin._arrivals = rows.index(self.notices), rows.index(self._arrivals)
        twin.incidents = {name: rows.index(each) for name, each in self.incidents.items()}
        twin.watchers = {name: rows.index(each) for name, each in self.watchers.items()}
        twin.observed = {name: rows.index(each) for name, each in self.observed.items()}
        twin.reviews = self.reviews.copy()
        twin.runs, twin._runs = rows.index(self.runs), rows.index(self._runs)
        twin.attempts, twin._attempts = rows.index(self.attempts), rows.index(self._attempts)
        twin.seats = Seats(twin.runs.values(), twin.attempts.values())
        twin.requests, twin._requests = rows.index(self.requests), rows.index(self._requests)
        twin._slots, twin._facts = rows.index(self._slots), rows.index(self._facts)
        twin.workforce, twin.bookings = rows.row(self.workforce), rows.row(self.bookings)
        twin.paused, twin._receipts = set(self.paused), set(self._receipts)
        twin.paused_with_all = set(self.paused_with_all)
        twin.retired, twin.renamed = set(self.retired), set(self.renamed)
        twin._names = {owner: dict(names) for owner, names in self._names.items()}
        twin._heads = defaultdict(dict, {at: dict(heads) for at, heads in self._heads.items()})
        twin._all_heads_fetched = set(self._all_heads_fetched)
        twin._books = defaultdict(Book, {at: book.copy(rows) for at, book in self._books.items()})
        twin.changes = Changes(*map(copy, astuple(self.changes)))
        return twin

    # Reading.

    def book(self, node: JobNode) -> Book:
        return self._books[node.name, node.scheme]

    def slot(self, node: JobNode, key: str) -> Slot:
        """Return a slot's record, which is blank if nothing has happened to it."""
        book = self._books[node.name, node.scheme]
        slot = book.slots.get(key)
        if slot is None:
            if key and not book.all_fetched and node.has_slots:
                slot = copy(self.archive.slot(node.name, node.scheme, key))
            slot = book.slots[key] = slot or Slot(node.name, node.scheme, key)
            self._fetched += bool(key)
        return slot

    def slots(self, job: str, scheme: str) -> dict[str, Slot]:
        """Return every record of a job, under its present scheme or an earlier one."""
        book = self._books[job, scheme]
        if scheme and book.all_fetched:
            return book.slots
        if scheme:
            for slot in self.archive.slots(job, scheme):
                if slot.key not in book.slots:
                    book.slots[slot.key] = copy(slot)
            book.all_fetched = True
            self._fetched += len(book.slots)
        # Nothing may be stored yet of a slot in its first run, and a load must find that too.
        for key in [key for key in book.live if key not in book.slots]:
            book.slots[key] = Slot(job, scheme, key)
        return book.slots

    def fetch_slots(self, refs: Iterable[Ref]) -> None:
        """Get in one query those of these slots that are not in memory."""
        absent = []
        for node, key in refs:
            book = self._books[node.name, node.scheme]
            if key and key not in book.slots and not book.all_fetched and node.has_slots:
                absent.append((node.name, node.scheme, key))
        if absent:
            stored = {(s.job, s.scheme, s.key): copy(s) for s in self.archive.slots_of(absent)}
            for place in absent:
                self._books[place[:2]].slots[place[2]] = stored.get(place) or Slot(*place)
            self._fetched += len(absent)

    def fetch_heads(self, partitions: Iterable[tuple[AssetNode, str]]) -> None:
        """Get in one query the heads of those of these partitions that are not in memory."""
        absent = []
        for asset, key in partitions:
            at = asset.name, asset.scheme
            known = not key or key in self._heads[at] or at in self._all_heads_fetched
            if not known and self.arrivals(asset).count:
                absent.append((*at, key))
        if absent:
            stored = {(h.asset, h.scheme, h.key): h for h in self.archive.heads_of(absent)}
            for place in absent:
                self._heads[place[:2]][place[2]] = stored.get(place)
            self._fetched += len(absent)

    def live(self, node: JobNode, key: str) -> Run | None:
        return self._books[node.name, node.scheme].live.get(key)

    def head(self, asset: AssetNode, key: str) -> Update | None:
        place = asset.name, asset.scheme
        if not key and place not in self._heads:
            return None
        heads = self._heads[place]
        if key and key not in heads and place not in self._all_heads_fetched:
            if not self.arrivals(asset).count:
                self._all_heads_fetched.add(place)
                return None
            heads[key] = self.archive.head(*place, key)
            self._fetched += 1
        return heads.get(key)

    def heads(self, asset: AssetNode) -> list[Update]:
        return [head for head in self.all_heads(asset) if asset.partitions.has(head.key)]

    def all_heads(self, asset: AssetNode) -> list[Update]:
        """Also those that a moved start or end, or a removed key, has put outside."""
        place = asset.name, asset.scheme
        heads = self._heads[place]
        if asset.scheme and place not in self._all_heads_fetched:
            for head in self.archive.heads(*place):
                heads.setdefault(head.key, head)
            self._all_heads_fetched.add(place)
            self._fetched += len(heads)
        return [head for head in heads.values() if head]

    def updates_after(self, asset: AssetNode, position: int) -> list[Update]:
        """The updates that readers are given, stored or not, after a position."""
        place, newest = (asset.name, asset.scheme), self.counters.position
        unstored = (u for u in self.changes.updates if (u.asset, u.scheme) == place)
        stored = self.archive.updates_between(*place, None, position, newest)
        return stored + [u for u in unstored if u.id > position and not u.history]

    def arrivals(self, asset: AssetNode) -> Arrivals:
        place = asset.name, asset.scheme
        return self._arrivals.get(place) or Arrivals(*place)

    def updated_assets(self) -> set[str]:
        return {name for name, _ in self._arrivals}

    def lost_writer(self, asset: AssetNode) -> Notice | None:
        return self.notices.get(ORPHAN_TOPIC + asset.name) if self.notices else None

    def names(self, owner: str) -> Iterable[str]:
        """The keys that a job's or an asset's growing `Keys()` has so far."""
        return self._names.get(owner, ())

    def has_receipt(self, asset: str, receipt: str) -> bool:
        known = (asset, receipt) in self._receipts or (asset, receipt) in self.reviews.receipts
        return known or self.archive.has_receipt(asset, receipt)

    def run(self, id: int) -> Run | None:
        return self.runs.get(id) or self._runs.get(id) or self.archive.run(id)

    def request(self, id: int) -> Request | None:
        return self.requests.get(id) or self._requests.get(id) or self.archive.request(id)

    def is_paused(self, job: str) -> bool:
        return bool(self.paused) and ("" in self.paused or job in self.paused)

    def holds_back(self, job: str) -> bool:
        """Whether only people may start this job."""
        return self.asked_only or self.is_paused(job)

    @property
    def busy_workers(self) -> int:
        return len(self.attempts) - self.seats.riding_attempts

    @property
    def workforce(self) -> Workforce:
        return self._workforce

    @workforce.setter
    def workforce(self, workforce: Workforce) -> None:
        self._workforce = workforce
        #: How many attempts the workers can run at once.
        self.capacity = workforce.size()
        self.capacity_of = cache(workforce.size)  # the same for one project

    # Changing.

    def follow_changes(self) -> set[str]:
        """Return a set to which the name of each job and asset that changes is added."""
        self._followers.append(changed := set[str]())
        return changed

    def drop_followers(self) -> None:
        self._followers = []

    def note_change(self, name: str) -> None:
        for changed in self._followers:
            changed.add(name)

    def next(self, counter: str) -> int:
        value: int = getattr(self.counters, counter) + 1
        setattr(self.counters, counter, value)
        self._facts["counters"] = self.counters
        return value

    def new_root(self) -> int:
        """Take a position for something that happened outside any run."""
        self.last_root = self.next("position")
        return self.last_root

    def save_slot(self, slot: Slot) -> None:
        self.note_change(slot.job)
        self.edition += 1
        pending = self._books[slot.job, slot.scheme].pending
        if slot.pending:
            pending[slot.key] = slot
        else:
            pending.pop(slot.key, None)
        self._slots[slot.job, slot.scheme, slot.key] = slot

    def drop_slot(self, slot: Slot) -> None:
        self.note_change(slot.job)
        self.edition += 1
        book = self._books[slot.job, slot.scheme]
        book.slots.pop(slot.key, None)
        book.pending.pop(slot.key, None)
        self._slots.pop((slot.job, slot.scheme, slot.key), None)
        self.changes.dropped_slots.append(slot)

    def save_update(self, asset: AssetNode, update: Update) -> None:
        arrivals = self.arrivals(asset)
        arrivals.count += self.head(asset, update.key) is None
        arrivals.time = update.time
        arrivals.writer = asset.writers[0].name if asset.writers else ""
        arrivals.declared = asset.asset.declared
        if not asset.writers and (notice := self.lost_writer(asset)):
            self.drop(notice)
        if not update.history:
            arrivals.newest = update.id
        self.save(arrivals)
        self._heads[asset.name, asset.scheme][update.key] = update
        self._fetched += bool(update.key)
        self.changes.updates.append(update)
        if update.receipt is not None:
            self.note_receipt(update.asset, update.receipt)

    def note_receipt(self, asset: str, receipt: str) -> None:
        self._receipts.add((asset, receipt))

    def save_run(self, run: Run) -> None:
        self.note_change(run.job)
        self.edition += 1
        self._runs[run.id] = run
        if run.batch:
            self.seats.note_run(run)
        live = {} if run.ad_hoc else self._books[run.job, run.scheme].live
        if run.live:
            self.runs[run.id] = live[run.key] = run
        else:
            self.runs.pop(run.id, None)
            live.pop(run.key, None)

    def leave_batch(self, run: Run) -> None:
        if run.batch:
            run.batch = 0
            self.seats.note_run(run)
            self.save_run(run)

    def save_attempt(self, attempt: Attempt) -> None:
        self._attempts[attempt.id] = attempt
        if attempt.batch:
            self.seats.note_attempt(attempt)
        if attempt.outcome is None:
            self.attempts[attempt.id] = attempt
        else:
            self.attempts.pop(attempt.id, None)

    def save_request(self, request: Request) -> None:
        if request.live:
            self.requests[request.id] = request
        else:
            self.requests.pop(request.id, None)
        if request.live or request.asked:
            self._requests[request.id] = request
        else:
            self._requests.pop(request.id, None)
            self.changes.dropped_requests.append(request.id)

    def learn(self, owner: str, name: str) -> None:
        if name not in self._names.get(owner, ()):
            self.save(KnownName(owner, name))

    def save(self, fact: Fact) -> None:
        self.edition += 1
        self._index(fact)
        self._facts[fact.identity] = fact
        self._note_fact(fact)

    def drop(self, fact: _Droppable) -> None:
        self.edition += 1
        self._facts[fact.identity] = None
        self._note_fact(fact)
        match fact:
            case Tick():
                del self.ticks[fact.identity]
            case Review() | Unchecked():
                self.reviews.index(fact, kept=False)
            case Pause():
                self.paused.discard(fact.job)
                self.paused_with_all.discard(fact.job)
            case Retired():
                self.retired.discard((fact.owner, fact.name))
            case Incident():
                del self.incidents[fact.kind, fact.name][fact.key]
            case WatcherHealth():
                del self.watchers[fact.asset][fact.watcher]
            case Observed():
                del self.observed[fact.job][fact.step]
            case Notice():
                del self.notices[fact.topic]

    def take_changes(self) -> Changes:
        changes, self.changes = self.changes, Changes()
        changes.slots = list(self._slots.values())
        changes.runs = [self._runs[id] for id in sorted(self._runs)]
        changes.attempts = [self._attempts[id] for id in sorted(self._attempts)]
        changes.requests = list(self._requests.values())
        for identity, fact in self._facts.items():
            if fact is None:
                changes.dropped_facts.append(identity)
            else:
                changes.facts.append(fact)
        self._slots, self._runs, self._attempts, self._requests, self._facts = {}, {}, {}, {}, {}
        self._receipts = set()
        return changes

    def trim(self) -> None:
        """Forget settled partitions once many are held. Call it only when all is committed."""
        if self._fetched < _CACHED_ROWS:
            return
        self._fetched, self.trims = 0, self.trims + 1
        for (_, scheme), book in self._books.items():
            if scheme:
                book.slots = {k: s for k, s in book.slots.items() if not k or k in book.pending}
                book.all_fetched = False
        for place in [place for place in self._heads if place[1]]:
            del self._heads[place]
        self._all_heads_fetched.clear()

    def _note_fact(self, fact: Fact) -> None:
        if self._followers and fact.subject and not isinstance(fact, Incident | Observed | Notice):
            self.note_change(fact.name if isinstance(fact, Tick) else fact.subject[0])

    def _index(self, fact: Fact) -> None:
        if isinstance(fact, Progress):
            self.progress[fact.job, fact.scheme] = fact
        elif isinstance(fact, Arrivals):
            self._arrivals[fact.asset, fact.scheme] = fact
        elif isinstance(fact, Observed):
            self.observed.setdefault(fact.job, {})[fact.step] = fact
        elif isinstance(fact, Tick):
            self.ticks[fact.identity] = fact
        elif isinstance(fact, KnownName):
            self._names.setdefault(fact.owner, {})[fact.name] = None
        elif isinstance(fact, Incident):
            self.incidents.setdefault((fact.kind, fact.name), {})[fact.key] = fact
        elif isinstance(fact, WatcherHealth):
            self.watchers.setdefault(fact.asset, {})[fact.watcher] = fact
        elif isinstance(fact, Notice):
            self.notices[fact.topic] = fact
        elif isinstance(fact, Pause):
            self.paused.add(fact.job)
            (self.paused_with_all.add if fact.with_all else self.paused_with_all.discard)(fact.job)
        elif isinstance(fact, Checked | Review | Unchecked):
            self.reviews.index(fact, kept=True)
        elif isinstance(fact, Retired):
            self.retired.add((fact.owner, fact.name))
        elif isinstance(fact, Renamed):
            self.renamed.add((fact.old, fact.new))
        elif isinstance(fact, Bookings):
            self.bookings = fact
        elif isinstance(fact, Workforce):
            self.workforce = fact
        else:
            self.counters = fact
