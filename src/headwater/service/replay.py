"""The assignment of an attempt that is over, worked out again for `runs debug`.

The scheduler's own code makes it, from a state that is wound back and never stored.
"""

from collections.abc import Iterator
from copy import copy
from typing import NamedTuple

from msgspec.structs import replace

from headwater.ledger import Ledger
from headwater.model.errors import NotFoundError, UsageError, suggest
from headwater.model.facts import Arrivals
from headwater.model.records import Attempt, Outcome, Run, RunState, Slot, Update
from headwater.model.topology import AssetNode, JobNode, Topology
from headwater.model.work import Assignment
from headwater.plan import Planner
from headwater.plan.memory.results import Results, after_success, after_update, follows_updates
from headwater.plan.memory.rows import copied
from headwater.plan.memory.state import State
from headwater.plan.running.steps import Steps
from headwater.scheduler.batches import assignments

_ANY_POSITION = 1 << 60


class Replay(NamedTuple):
    assignment: Assignment
    absent: list[str]  # inputs that have a version now, and of which none that old is stored


def chosen_attempt(ledger: Ledger, run: Run, step: str | None) -> Attempt:
    """Return the last attempt of a step. Unless one is named: the step that failed first.

    The name of a mapped step stands for its first failed item.
    """
    last = {attempt.step: attempt for attempt in ledger.attempts(run.id)}
    if not last:
        raise UsageError(f"Run {run.id} has not started a step, so it has no inputs to go by.")
    failed = [each for each in last.values() if each.outcome is Outcome.FAILED]
    failed.sort(key=lambda each: each.id)
    if step is None:
        if not failed and len(last) > 1:
            raise UsageError(
                f"No step of run {run.id} has failed. Name one, as in --step {next(iter(last))}."
            )
        return (failed or list(last.values()))[0]
    if (name := step.strip()) not in last:
        raise NotFoundError(
            f"Run {run.id} made no attempt at a step {step!r}.{suggest(step, last)} "
            f"`headwater runs show {run.id}` lists its steps."
        )
    if item := next((each for each in failed if each.step.startswith(f"{name}[")), None):
        return item
    if run.steps[name].items and last[name].outcome is not Outcome.FAILED:
        raise UsageError(f"No item of {name} has failed. Name one, as in --step '{name}[0]'.")
    return last[name]


def replay(ledger: Ledger, topology: Topology, run: Run, attempt: Attempt, now: float) -> Replay:
    """`topology` is that of the code on disk, which may have been edited since."""
    node = topology.job(run.job)
    if node.scheme != run.scheme:
        raise UsageError(f"The partitions of {node.name} have changed since run {run.id}.")
    if node.step(attempt.step) is None:
        raise NotFoundError(f"{node.name} no longer has the step {attempt.step!r}.")
    state = _Past(ledger, now)
    planner = Planner.continuing(state)
    planner.load(topology)
    node = planner.topology.jobs[node.name]
    in_range = attempt.batch is not None and not node.job.group
    members = list(_members(ledger, node, attempt)) if in_range else [(run, attempt)]
    state.wind_back(max(each.position for each, _ in members), attempt.started)
    starts = []
    for member, tried in sorted(members, key=lambda each: each[1].id):
        member = _as_it_began(ledger, node, member, tried)
        planner.parts.runs.steps[member.id] = Steps(copied(member), node, {})
        starts.append((member, tried))
    made = next(assignments(planner, starts))
    return Replay(made, _absent(ledger, made))


def _absent(ledger: Ledger, made: Assignment) -> list[str]:
    given = (each for member in (made, *made.members) for each in member.inputs.values())
    empty = dict.fromkeys(each.asset for each in given if not each.parts)
    return [name for name in empty if name != made.job and ledger.updates(name, limit=1)]


def _members(ledger: Ledger, node: JobNode, attempt: Attempt) -> Iterator[tuple[Run, Attempt]]:
    """All the partitions of one call, since any of them may be what made it fail."""
    assert attempt.batch is not None
    left, before = attempt.batch.size, None
    while left and (page := ledger.runs(job=node.name, before=before)):
        for run in page:
            if run.created <= attempt.started <= (run.ended or attempt.started):
                for each in ledger.attempts(run.id):
                    if each.batch == attempt.batch:
                        left -= 1
                        yield run, each
        before = page[-1].id


def _as_it_began(ledger: Ledger, node: JobNode, run: Run, attempt: Attempt) -> Run:
    """Return a copy of a run as this attempt found it, with what its earlier steps had written."""
    run = copied(run)
    run.after, progress = (), run.steps[attempt.step]
    progress.failures -= attempt.outcome is Outcome.FAILED
    progress.outcome = progress.value = None
    own = [each for each in run.outputs if each.time <= attempt.started]
    for arrow in node.latest if len(node.job.steps) > 1 else ():
        asset = arrow.asset
        if node in asset.writers:
            since = ledger.archive.updates_between(
                asset.name, asset.scheme, None, run.position, _ANY_POSITION
            )
            own += [u for u in reversed(since) if u.run == run.id and u.time <= attempt.started]
    run.outputs = tuple(own)
    return run


class _Past(State):
    """Once wound back, it answers as of then all that an assignment asks."""

    def __init__(self, ledger: Ledger, now: float) -> None:
        snapshot = ledger.snapshot()
        self._live = {(run.job, run.key) for run in snapshot.runs}
        snapshot = replace(snapshot, runs=[], attempts=[], requests=[])
        self._ledger = ledger
        self._position: int | None = None
        super().__init__(snapshot, ledger.archive, now, asked_only=True)

    def wind_back(self, position: int, time: float) -> None:
        self._position, self.now = position, time

    def head(self, asset: AssetNode, key: str) -> Update | None:
        head = super().head(asset, key)
        if self._position is None or head is None or head.id <= self._position:
            return head
        return self.archive.head_at(asset.name, asset.scheme, key, self._position)

    def arrivals(self, asset: AssetNode) -> Arrivals:
        now = super().arrivals(asset)
        if self._position is None or now.newest <= self._position:
            return now
        then = self._ledger.updates(asset.name, before=self._position + 1, limit=1)
        return replace(now, newest=then[0].id if then else 0)

    def slot(self, node: JobNode, key: str) -> Slot:
        slot = super().slot(node, key)
        if self._position is None:
            return slot
        if follows_updates(node) and (slot.ended > self.now or (node.name, key) in self._live):
            slot = replace(slot, results=self._handed_on(node, key))
        if slot.ended <= self.now:
            return slot
        slot, successes = copy(slot), self._successes(node, key)
        slot.position = next((run.position for run in successes if run.position), 0)
        if not follows_updates(node):
            last = next(filter(_did_work, self._successes(node, key)), None)
            slot.results = after_success(node, last, None) if last else None
        return slot

    def _handed_on(self, node: JobNode, key: str) -> Results:
        """Go through the successes and the updates of a period up to then, as the planner did."""
        events: list[tuple[float, int, Run, str]] = [
            (run.ended or 0, run.id, run, "")
            for run in self._successes(node, key)
            if _did_work(run)
        ]
        for asset in node.outputs:
            part = key if asset.scheme == node.scheme else None
            for update in self._ledger.updates(asset.name, key=part):
                run = self.run(update.run) if update.run and update.time <= self.now else None
                if run and not run.ad_hoc and (run.job, run.key) == (node.name, key):
                    events.append((update.time, run.id, run, asset.name))
        found: Results = None
        for _, _, run, name in sorted(events, key=lambda each: (*each[:2], not each[3])):
            found = (
                after_update(node, run, name, found) if name else after_success(node, run, found)
            )
        return found

    def _successes(self, node: JobNode, key: str) -> Iterator[Run]:
        """Yield the runs of a slot that had succeeded by then, newest first."""
        before, states = None, [RunState.SUCCEEDED]
        while page := self._ledger.runs(job=node.name, key=key, states=states, before=before):
            yield from (run for run in page if not run.ad_hoc and (run.ended or 0) <= self.now)
            before = page[-1].id


def _did_work(run: Run) -> bool:
    return any(step.outcome is Outcome.SUCCEEDED for step in run.steps.values())
