"""What must be true, worked out naively from the designs and from what workers and senders saw."""

from collections import Counter, defaultdict

import msgspec

from headwater.model import commands
from headwater.model.reasons import Why
from headwater.model.records import Outcome, RunState, Value
from tests.faults.designs import KEYS, day, day_number, due_keys, scheme_of

ASKED = {Why.TRIGGERED, Why.BACKFILL, Why.BUILD, Why.RETRIED}


def identity(part):
    return part.path if isinstance(part, Value) else part


def _scheme(key):
    return "keys" if key in KEYS else "daily" if key else ""


def _partitions(places, name, scheme):
    return [place for place in places if place[0] == name and _scheme(place[1]) == scheme]


class Model:
    """Each feature adds a subclass, and a seed's judge derives from those of its features."""

    def __init__(self, designs, clock):
        self.designs, self.clock = designs, clock
        self.latest = 0.0  # the furthest that the clock has read
        self.sent = {}  # commands, by inbox row
        self.contents = {}  # what each value was made from
        self.acknowledged = set()  # receipts
        self.updates = []  # as committed
        self.heads = {}
        self.runs = {}
        self.ended_attempts = set()
        self.seen = {}  # the last assignment of each run's writing step
        self.last_success = {}  # by slot
        self.succeeded = {}  # the result that workers gave, by attempt
        self.finished = {}  # each run that has ended, as it was then
        self.failed = set()  # the slots whose last run that was not cancelled failed
        self.given_up_updates = set()  # slots whose run was cancelled after it had ended
        self.open_alerts = Counter()
        self.excused = Counter()  # by job: how often an edit has given it a reason to run again
        self.excuses_used = {}  # by slot, as of the start of its last run

    def redefine(self, designs):
        changed = {name for name in designs if designs[name] != self.designs.get(name)}
        for design in designs.values():
            self.excused[design.name] += bool(changed & {design.name, *design.reads})
        self.designs = designs

    def may_be_frozen(self, name, key):
        return False

    def is_retired(self, name, key):
        return False

    def keys(self, design):
        due = due_keys(design.scheme, self.clock())
        return [key for key in due if not self.is_retired(design.name, key)]

    def obeyed(self, command):
        """The scheduler has committed a command that it did not refuse."""

    def committed(self, changes):
        self.latest = max(self.latest, self.clock())
        for row, reply in changes.replies.items():
            if reply.error is None:
                self.obeyed(self.sent[row])
                self._note_giving_up(self.sent[row], changes)
        for attempt in changes.attempts:
            assert attempt.id not in self.ended_attempts, f"attempt {attempt.id} ended twice"
            if attempt.outcome is not None:
                self.ended_attempts.add(attempt.id)
            if attempt.outcome is Outcome.SUCCEEDED:
                assert attempt.id in self.succeeded, "a success that no worker reported"
        for update in changes.updates:
            assert not self.updates or update.id > self.updates[-1].id
            self.updates.append(update)
            self.heads[update.asset, update.key] = update
        for alert in changes.alerts:
            subject = alert.asset, alert.key
            self.open_alerts[subject] += -1 if alert.kind == "recovered" else 1
            assert self.open_alerts[subject] >= 0, f"{alert.message} But no alert was open."
        for run in changes.runs:
            if (last := run.steps.get("last")) and last.carried_from in self.seen:
                self.seen[run.id] = self.seen[last.carried_from]  # a retry has kept that step
            if not run.live:
                self._finish(run)
            before = self.runs.get(run.id)
            assert before is None or before[0] in (RunState.QUEUED, RunState.RUNNING)
            if run.started is not None and (before is None or not before[1]):
                self._check_reason(run)
            self.runs[run.id] = run.state, run.started is not None, run.job, run.key
            if run.state is RunState.SUCCEEDED:
                self.last_success[run.job, run.key] = run.position, run.code_version

    def _note_giving_up(self, command, changes):
        """To cancel a `per_update` run that has ended, if only just, gives up its update."""
        if isinstance(command, commands.CancelRun):
            just_failed = (run.id for run in changes.runs if run.state is RunState.FAILED)
            if command.run in self.finished or command.run in just_failed:
                self.given_up_updates.add(self.runs[command.run][2:])

    def _finish(self, run):
        self.finished[run.id] = msgspec.json.encode(run)
        if run.state is RunState.FAILED:
            self.failed.add((run.job, run.key))
        elif run.state is RunState.SUCCEEDED:
            self.failed.discard((run.job, run.key))

    def _check_reason(self, run):
        """Nothing runs that cannot gain."""
        slot, excuses = (run.job, run.key), self.excused[run.job]
        used, self.excuses_used[slot] = self.excuses_used.get(slot, 0), excuses
        if run.job not in self.designs or used != excuses:
            return
        design, last = self.designs[run.job], self.last_success.get((run.job, run.key))
        assert str(run.cause)
        if last is None or run.asked or run.cause.kind in (*ASKED, Why.TICK) or not design.reads:
            return
        failed = [r for r in self.runs.values() if r[2:] == (run.job, run.key)][-2:]
        if any(each[0] is not RunState.SUCCEEDED and each[1] for each in failed):
            return
        heads = (self.heads.get(parent) for parent in self.parents(design, run.key))
        news = any(head and head.id > last[0] for head in heads)
        assert news or last[1] != str(design.code), f"run {run.id} had nothing to gain: {run}"

    def parents(self, design, key):
        found = []
        for name in design.reads:
            scheme = scheme_of(self.designs, name)
            if not scheme:
                found.append((name, ""))
            elif not design.scheme:
                found += sorted(_partitions(self.heads, name, scheme))
            elif scheme == "keys":
                found.append((name, key))
            else:
                number = day_number(key)
                found += [(name, day(n)) for n in range(max(number - design.window, 0), number + 1)]
        if design.previous and day_number(key):
            found.append((design.name, day(day_number(key) - 1)))
        return [place for place in found if not self.is_retired(*place)]

    def check_stored(self, ledger):
        stored = Counter(u.receipt for u in ledger.updates(limit=10**6) if u.receipt)
        assert self.acknowledged <= stored.keys(), "an acknowledged update was lost"
        assert set(stored.values()) <= {1}, "a repeated update counted twice"
        for run in ledger.runs(limit=10**6):
            same = run.live or msgspec.json.encode(run) == self.finished[run.id]
            assert same, f"run {run.id} changed after it had ended"

    def check_alerts(self):
        """With all repaired, nothing is failed or late."""
        assert not +self.open_alerts, f"alerts were never closed: {+self.open_alerts}"

    def check_fresh(self, design, key, newest):
        """A slot that is shown as fresh has the value that a rebuild would give it."""
        name = f"{design.name}[{key}] is shown as fresh"
        code, read, _ = self.contents[self.heads[design.name, key].value.path]
        assert code == design.code, f"{name}, and other code made it"
        inputs = {*design.reads, *([design.name] if design.previous else [])}
        assert {asset for asset, _ in read} <= inputs, f"{name} with an input it lost"
        for asset, part in read:
            assert _scheme(part) == scheme_of(self.designs, asset), f"{name} with another scheme"
        parents = [each for each in self.parents(design, key) if each in self.heads]
        assert {p for p in read if p[1]} == {p for p in parents if p[1]}, f"{name}, and is short"
        for parent in parents:
            if parent[1] or newest or design.scheme != "daily":
                head = self.heads[parent]
                expected = head.value.path if head.value else head.uri
                assert read.get(parent) == expected, f"{name} with an old {parent}"
        for asset in () if design.scheme else design.reads:
            failed = _partitions(self.failed, asset, scheme_of(self.designs, asset))
            lacking = [each for each in failed if each[1] and each not in self.heads]
            lacking = [p for p in lacking if not (self.is_retired(*p) or self.may_be_frozen(*p))]
            assert not lacking, f"{name}, and leaves out {lacking}"

    def check_events(self):
        """A job with a condition gives no update to two successful runs, and `any` loses none."""
        given = defaultdict(Counter)
        for run, assignment in self.seen.items():
            if self.runs[run][0] is RunState.SUCCEEDED:
                given[assignment.job].update(event.id for event in assignment.events)
        for design in self.designs.values():
            if design.mode in ("all", "any", "each"):
                assert set(given[design.name].values()) <= {1}, f"{design.name} repeated an update"
            if design.mode in ("any", "each"):
                sent = {update.id for update in self.updates if update.asset in design.reads}
                lost = sent - given[design.name].keys() - self.may_be_dropped()
                lost = {id for id in lost if (design.name, str(id)) not in self.given_up_updates}
                assert not lost, f"{design.name} lost an update"
                assert given[design.name].keys() <= sent, f"{design.name} got another's update"

    def may_be_dropped(self):
        """The ids of the updates that need wake nobody."""
        return set()

    def check_values(self):
        """Each value follows from its parents' values, and so equals a rebuild from scratch."""
        for design in self.designs.values():
            if design.mode not in ("eager", "target", "cron"):
                continue
            keys = self.keys(design)
            for key in keys:
                parents = self.parents(design, key)
                if not all(parent in self.heads for parent in parents):
                    continue
                head = self.heads.get((design.name, key))
                if key == keys[-1] or design.scheme != "daily":
                    assert head is not None, f"{design.name}[{key}] was never built"
                    self.recompute(design, key, head, parents, whole=True)
                elif head is not None:
                    # Old periods keep their old code and their old unpartitioned inputs.
                    self.recompute(design, key, head, [p for p in parents if p[1]], whole=False)

    def recompute(self, design, key, head, parents, whole):
        code, read, _ = self.contents[head.value.path]
        assert code == design.code or not whole, f"{design.name}[{key}] has old code"
        for parent in parents:
            newest = self.heads[parent]
            expected = newest.value.path if newest.value else newest.uri
            assert read.get(parent) == expected, f"{design.name}[{key}] has an old {parent}"
