"""The life of a batch: its members are started together, and end as each is reported.

A member whose parents are in the batch has a run and an attempt from the start, so that nothing
else runs its slot. `Run.after` names those parents. It takes up its wake, and their new versions,
only as they report. If one of them does not succeed it is *released*, as if it had never been made.
"""

from collections import defaultdict

from msgspec.structs import replace

from headwater.model.reasons import Reason, Why
from headwater.model.records import Attempt, Batch, Outcome, Run, RunState
from headwater.model.times import NEVER
from headwater.model.topology import JobNode
from headwater.model.work import Result
from headwater.plan.agenda import Agenda
from headwater.plan.batches.aftermath import Aftermath
from headwater.plan.batches.forming import Forming, Means, Seat, form, may_wait
from headwater.plan.batches.within import parents_among
from headwater.plan.control.admission import leading
from headwater.plan.memory.call_times import Stopwatch
from headwater.plan.memory.state import Ref, State


def of_members(state: State, result: Result) -> list[Result]:
    """Take the result of a call apart. Its own outcome is that of the members not reported."""
    found = {each.attempt: each for each in result.members}
    if not result.partial:
        rest = replace(result, members=(), observation=None)
        for id in state.seats.batches[result.attempt]:
            if id not in found:
                found[id] = replace(rest, attempt=id)
    results = [replace(each, worker=result.worker) for each in found.values()]
    if result.observation is not None and results:
        results[-1] = replace(results[-1], observation=result.observation)
    return results


class Calls:
    def __init__(self, means: Means, agenda: Agenda) -> None:
        self._means = means
        self._state = means.relations.state
        self._runs = means.runs
        self._agenda = agenda
        self.aftermath = Aftermath(means.topology, self._state)
        self._waiting: defaultdict[int, list[Run]] = defaultdict(list)  # by the run that they await
        self._watches: dict[int, Stopwatch] = {}
        self._doubted = set(self._state.seats.batches)  # those that may have nothing left to do
        self._stopped: set[int] = set()
        self._released: dict[int, dict[int, Reason]] = {}  # by batch and run
        for run in self._state.runs.values():
            for parent in run.after:
                self._waiting[parent].append(run)

    def start(self, node: JobNode, lead: Run, lease_seconds: float) -> list[tuple[Run, Attempt]]:
        """Start a batch around a run that has a worker. Return its members, parents first."""
        state, members = self._state, {(node, lead.key): lead}
        if not lead.ad_hoc:
            members = self._enrol(form(self._means, node, lead))
        batch = Batch(state.next("attempt"), next(iter(members.values())).id, len(members))
        self._watches[batch.id] = Stopwatch(state, batch.size)
        started = []
        for (each, _), run in members.items():
            run.batch = batch.id
            if run.after:
                self._reserve(each, run)
            step = each.job.steps[0].name
            started.append((run, self._runs.begin(each, run, step, lease_seconds, batch)))
        for job, request in {(run.job, run.request): None for run in members.values()}:
            self._means.lines.make_way(self._means.topology.jobs[job], request)
        return started

    def finish(self, result: Result, *, outage: bool = False) -> None:
        """Record how an attempt ended, and what that means for the rest of its batch."""
        state, attempt = self._state, self._state.attempts.get(result.attempt)
        if attempt is None or (batch := attempt.batch) is None:
            self._runs.finish(result, outage=outage)
            return
        run = state.runs[attempt.run]
        node, waiting = self._runs.node_of(run), self._waiting.pop(run.id, [])
        waiting = waiting and [each for each in waiting if each.live]
        watch = self._watches.get(batch.id)  # none if an earlier planner started the call
        if run.after or result.released:
            self._release(node, run, attempt)
            self._agenda.touched.update({(each.job, each.key): None for each in waiting})
        else:
            if result.seconds is not None and not (batch.size == 1 and node and not node.job.group):
                attempt.started = max(attempt.started, state.now - result.seconds)
            unabsorbed = [each.behind for each in waiting] if waiting else []
            self._runs.finish(result, outage=outage)
            if run.read_ahead and run.live and not run.cancelling and node is not None:
                self._bind_for_retry(node, run)
            if watch is not None and node is not None:
                watch.reported(node, run, result)
            passed = run.state is RunState.SUCCEEDED
            if waiting and passed and node is not None and self._is_published(node, run):
                for each, behind in zip(waiting, unabsorbed, strict=True):
                    self._feed(each, run, behind)
            elif waiting:
                self._disappoint(waiting)
        self._doubted.add(batch.id)
        if batch.id not in state.seats.batches:
            self._means.queue.release(batch.id)
            self._means.pacing.batch_ended(batch.id)
            if watch is not None:
                self._watches.pop(batch.id).stop()
            self._stopped.discard(batch.id)
            self._released.pop(batch.id, None)

    def stops(self, attempts: list[int]) -> list[int]:
        """What to stop for these attempts. A call goes on while any member is still wanted."""
        state, found = self._state, []
        for id in attempts:
            if (attempt := state.attempts.get(id)) is not None and attempt.batch is not None:
                self._doubted.add(attempt.batch.id)
            else:
                found.append(id)
        while self._doubted:
            id = self._doubted.pop()
            if id not in self._stopped and self._is_cancelled(id):
                self._stopped.add(id)
                found.append(id)
        return found

    def _is_cancelled(self, batch: int) -> bool:
        """Whether each member that is left is cancelled, or waits for one that is."""
        state, found = self._state, False
        for id in state.seats.batches.get(batch, ()):
            run = state.runs[state.attempts[id].run]
            if not (run.cancelling or run.after):
                return False
            found |= run.cancelling
        return found

    def _enrol(self, forming: Forming) -> dict[Ref, Run]:
        seats, means = forming.seats, self._means
        members: dict[Ref, Run] = {}
        for node in sorted(forming.members, key=lambda node: (node.level, node.name)):
            waits = (node.job.group or node.job.depends_on_past) and may_wait(
                means.rounds.regions, node
            )
            for key in forming.members[node]:
                ref = node, key
                run = members[ref] = self._run_of(ref, seats[ref])
                # A retry keeps the inputs that it has bound.
                if waits and not run.position:
                    parents = parents_among(forming.members, means.relations, ref)
                    run.after = tuple({members[parent].id: None for parent in parents})
                    for parent in run.after:
                        self._waiting[parent].append(run)
        return members

    def _run_of(self, ref: Ref, seat: Seat) -> Run:
        run = seat.run or self._runs.create(ref, seat.foreseen or leading(seat.wants))
        for want in seat.wants:
            self._runs.answer(run, want)
        self._means.queue.take(run, ref[0].job.steps[0])
        if run.id not in self._means.lines.admitted:
            self._means.lines.enter(run)
        return run

    def _reserve(self, node: JobNode, run: Run) -> None:
        """From here on, a change that does not come from its parents is left for the next run."""
        state = self._state
        run.started, run.code_version = state.now, node.job.code_version
        run.position, run.consumed = state.counters.position, state.slot(node, run.key).position
        if node.targeted:  # it may bring less than its want promised
            self._agenda.touched[node.name, run.key] = None
        if node.job.steps[0].takes_context:
            run.missing = self._means.relations.gaps.by_asset((node, run.key)) or None

    def _is_published(self, node: JobNode, run: Run) -> bool:
        """Whether none of what a run wrote is still waiting for its checks."""
        reviews = self._state.reviews
        found = (reviews.all.of(a).get(run.key) for a in node.outputs if a.asset.checks)
        return not any(review and reviews.has_unchecked(review) for review in found)

    def _disappoint(self, waiting: list[Run]) -> None:
        """Tell targets that these members, and all that wait for them, will bring nothing."""
        seen, frontier = set(), list(waiting)
        while frontier:
            if (run := frontier.pop()).id not in seen:
                seen.add(run.id)
                self._agenda.touched[run.job, run.key] = None
                frontier += self._waiting.get(run.id, ())

    def _feed(self, run: Run, parent: Run, behind: float | None) -> None:
        """A member reads what its parent has just written, so that is no news to it."""
        run.behind = behind
        run.after = tuple(id for id in run.after if id != parent.id)
        self._state.save_run(run)
        if not run.after and (node := self._runs.node_of(run)) is not None:
            self._bind(node, run)

    def _bind(self, node: JobNode, run: Run) -> None:
        ref, demand = (node, run.key), self._means.demand
        forced = any(want.force and want.run is not run for want in demand.on(ref))
        if run.behind is None and run.owed is None and not forced:
            version = run.code_version
            self._bind_anew(node, run)
            run.code_version = version
        else:
            # The worker may have begun it before that came, so its wake is left standing.
            run.read_ahead = True
            behind = self._state.slot(*ref).behind
            run.absorbs = behind if behind is not None and behind < (run.behind or NEVER) else None
            for want in demand.on(ref):
                want.run = None if want.is_wake else want.run
        self._agenda.woken.setdefault(ref, run.root)
        self._agenda.look_at(ref)

    def _bind_for_retry(self, node: JobNode, run: Run) -> None:
        """At the position that it reserved, the next attempt would miss its parents' results."""
        run.read_ahead, run.behind, run.owed = False, None, None
        self._bind_anew(node, run)
        self._state.save_run(run)
        self._agenda.look_at((node, run.key))

    def _bind_anew(self, node: JobNode, run: Run) -> None:
        started, run.position = run.started, 0
        self._runs.bind(run, node)
        run.started = started

    def _release(self, node: JobNode | None, run: Run, attempt: Attempt) -> None:
        state = self._state
        awaited = state.run(run.after[0]) if run.after else None
        run.after = ()
        self._agenda.touched[run.job, run.key] = None
        if run.cancelling or node is None:
            run.cancelling = True
            self._runs.finish(Result(attempt.id, Outcome.CANCELLED))
            return
        attempt.outcome, attempt.ended = Outcome.CANCELLED, state.now
        state.save_attempt(attempt)
        if awaited is None:
            self._runs.withdraw(run, Reason(Why.NOT_NEEDED))
            return
        run.started, run.position = None, 0
        # The reason names the member that did not succeed, however many released ones lie between.
        reasons = self._released.setdefault(run.batch, {})
        reason = reasons.get(awaited.id) or Reason(Why.RELEASED, awaited.job, awaited.key)
        self._runs.withdraw(run, reasons.setdefault(run.id, reason))
