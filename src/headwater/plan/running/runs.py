"""The life of a run: made for a want, given attempts, and ended."""

from collections.abc import Callable
from functools import partial

from headwater.model.graph import Step
from headwater.model.reasons import Reason, Why
from headwater.model.records import Attempt, Batch, Failure, Outcome, Run, RunState, StepProgress
from headwater.model.times import NEVER
from headwater.model.topology import JobNode, Topology
from headwater.model.work import Result
from headwater.plan.agenda import Agenda
from headwater.plan.changes.withholding import withhold_unabsorbed
from headwater.plan.memory.rows import copied
from headwater.plan.memory.state import Ref, State
from headwater.plan.memory.timers import Timers
from headwater.plan.rules.frozen import is_frozen
from headwater.plan.rules.retries import retry_delay
from headwater.plan.running.items import note_length, note_success
from headwater.plan.running.losses import count_loss, must_wait_its_turn
from headwater.plan.running.outcomes import Outcomes
from headwater.plan.running.resuming import carry_over, resumption
from headwater.plan.running.steps import Steps
from headwater.plan.running.unpublished import keep_outputs
from headwater.plan.running.vetting import Vetting
from headwater.plan.running.waits import Waits, as_ended, note_attempt, reason_of
from headwater.plan.timetable.dispatch import Queue
from headwater.plan.wants.demand import Demand, Order, Want, overtaken_by
from headwater.plan.wants.lines import Lines, limit_reason
from headwater.plan.wants.ownership import give_back, take_up


class Runs:
    checkers: Vetting  # which makes runs itself, and so is given afterwards
    start_batch: Callable[[JobNode, Run, float], list[tuple[Run, Attempt]]]  # likewise

    def __init__(
        self,
        topology: Topology,
        state: State,
        demand: Demand,
        timers: Timers,
        agenda: Agenda,
        lines: Lines,
        outcomes: Outcomes,
        queue: Queue,
    ) -> None:
        self._topology = topology
        self._state = state
        self._demand = demand
        self._timers = timers
        self._agenda = agenda
        self._lines = lines
        self._outcomes = outcomes
        self._queue = queue
        self.steps: dict[int, Steps] = {}  # of each live run
        self.waits = Waits(state, timers, queue, self.steps, self._offer_again, self.finish)
        self._damaged: dict[int, tuple[str, str]] = {}  # the input that a run could not read
        self._put_off: dict[int, Run] = {}  # until another suspect's attempt has ended
        self.stops: list[int] = []
        #: Says why a run is held back for a consistent join, and is told of what attempts read.
        self.kept: Callable[[Run], Reason | None] = lambda run: None
        self.on_attempt: Callable[[JobNode, Run, Step, bool], None] | None = None

    def restore(self, *, deciding: bool) -> None:
        """Take up the live runs that the ledger holds. Unless `deciding`, none of them changes."""
        state = self._state
        under_way: dict[int, dict[str, int]] = {id: {} for id in state.runs}
        for attempt in state.attempts.values():
            under_way[attempt.run][attempt.step] = attempt.id
            # An attempt holds its limits until it ends, even if its job, key or scheme has gone.
            node = self._topology.jobs.get(state.runs[attempt.run].job)
            self._queue.occupy(attempt, node.step(attempt.step) if node else None)
        runs = list(state.runs.values())
        for run in runs:
            node = self.node_of(run)
            self.steps[run.id] = Steps(run if deciding else copied(run), node, under_way[run.id])
            if run.started is not None:
                self._lines.enter(run)
            if (request := state.requests.get(run.request or 0)) is not None:
                self._demand.count_runs(self._demand.order(request), 1)
            if node and not run.ad_hoc:
                self._demand.refresh((node, run.key))
        # Where a job has room for only some of its queued runs, those of people go first.
        for run in sorted(runs, key=lambda run: (not run.asked, run.filling)):
            if deciding:
                self.advance(run)
            else:
                self._may_start(run)

    def create(self, ref: Ref, want: Want) -> Run:
        (node, key), state = ref, self._state
        request = want.order.request if want.order else None
        slot = state.slot(node, key)
        run = self._new(node, key, want.cause, want.order)
        run.root, run.filling, run.backfills = want.root, want.filling, want.backfills
        run.quiet = request is not None and request.quiet
        run.asked, run.start_by = want.asked, want.start_by
        run.priority = max(run.priority, want.priority)
        if want.cause.kind is Why.TICK and want.cause.time is not None:
            run.run_after = want.cause.time
        elif node.partitions.periods and not (want.asked or slot.complete):
            run.run_after = node.partitions.falls_due(key)
        run.params = want.params
        if request is not None and want.force and request.resumes is not None:
            self._resume(run, node, request.resumes, request.accepted)
        if node.partitions.growing:
            state.learn(node.name, node.partitions.split(key)[1])
        self.steps[run.id] = Steps(run, node, {})
        self._lines.enter(run)
        state.save_run(run)
        self._demand.refresh(ref)
        return run

    def create_ad_hoc(self, node: JobNode, order: Order, key: str, unpublished: bool) -> Run:
        request = order.request
        run = self._new(node, key, request.cause, order)
        run.ad_hoc, run.asked, run.params = True, True, request.params
        if unpublished:  # a retry of it starts over, since only a slot can tell what to resume
            run.unpublished, run.consumed = True, self._state.slot(node, key).position
        elif request.resumes is not None:
            self._resume(run, node, request.resumes)
        self.steps[run.id] = Steps(run, node, {})
        self._state.save_run(run)
        return run

    def create_for_checks(
        self, node: JobNode, key: str, cause: Reason, order: Order | None, *, filling: bool
    ) -> Run:
        """It changes no data, so it goes on during a pause, like the recording of updates."""
        run = self._new(node, key, cause, order)
        run.ad_hoc, run.asked, run.filling = True, True, filling
        self.steps[run.id] = Steps(run, node, {})
        self._state.save_run(run)
        return run

    def serve(self, run: Run, want: Want) -> None:
        """Let a run's result be the answer to a want."""
        self.answer(run, want)
        self.advance(run)

    def answer(self, run: Run, want: Want) -> None:
        """As `serve`, for a run that has a place in a batch and so need not queue."""
        want.run, want.obstacle = run, None
        before = run.root, run.filling
        self.share(run, want)
        run.root = min(run.root, want.root)
        run.woken |= want.is_wake and not want.filling
        run.filling &= want.filling
        run.quiet &= want.order is not None and want.order.request.quiet
        if before != (run.root, run.filling):
            self._demand.refresh(want.ref)
        self._demand.set_unblocked(want, True)
        self.hasten(run, want)
        self._state.save_run(run)

    def hasten(self, run: Run, want: Want) -> None:
        """Give a run the urgency of something that waits for it."""
        if run.backfills and self._demand.is_held(run):
            self.share(run, want)
        before = run.asked, run.priority, run.start_by
        run.asked |= want.asked
        run.priority = max(run.priority, want.priority)
        if want.start_by is not None:
            run.start_by = min(want.start_by, run.start_by or NEVER)
        if before != (run.asked, run.priority, run.start_by):
            self._state.save_run(run)
            self._demand.refresh(want.ref)
            self.advance(run)

    def complete_empty(self, ref: Ref, want: Want) -> None:
        self._outcomes.empty_unrun(ref, want)
        for each in list(self._demand.on(ref)):
            if each.unblocked and each.obstacle is None:
                self._demand.remove(each, True)
        self._agenda.look_at(ref)

    def start_attempts(self, lease_seconds: float) -> list[tuple[Run, Attempt]]:
        state, started = self._state, []
        while taken := self._queue.pop():
            run, name = state.runs[taken[0]], taken[1]
            if must_wait_its_turn(state, run.steps.get(name)):
                self._put_off[run.id] = run
                continue
            node = self._topology.jobs[run.job]
            if run.started is None and (reason := self.checkers.against_start(node, run)):
                self.withdraw(run, reason)
            elif node.job.group or (node.job.batch and run.reads_as_slot):
                started += self.start_batch(node, run, lease_seconds)
            else:
                started.append((run, self.begin(node, run, name, lease_seconds, None)))
        return started

    def begin(
        self, node: JobNode, run: Run, name: str, lease_seconds: float, batch: Batch | None
    ) -> Attempt:
        state = self._state
        if first := run.started is None:
            self.bind(run, node)
        progress = run.steps.setdefault(name, StepProgress())
        run.state, run.later_steps = RunState.RUNNING, len(node.job.steps) - 1
        attempt = Attempt(state.next("attempt"), run.id, name, progress.begin(), state.now)
        attempt.lease_seconds, attempt.batch = lease_seconds, batch
        if step := node.step(name):
            self._queue.begin(attempt, step)
        state.save_attempt(attempt)
        state.save_run(run)
        self.steps[run.id].began(name, attempt.id)
        if step and self.on_attempt:
            self.on_attempt(node, run, step, first)
        if run.backfills and not first and self._demand.is_held(run):
            self._demand.refresh((node, run.key))  # it only makes up for a lost attempt
            self.advance(run)
        return attempt

    def could_start(self, run: Run) -> bool:
        """Whether a run of one step lacks nothing but a worker and room."""
        steps = self.steps[run.id]
        due = any((steps.retry_at(step) or 0.0) <= self._state.now for step in steps.open.values())
        return due and not (run.cancelling or self._demand.is_held(run) or self.kept(run))

    def finish(self, result: Result, *, outage: bool = False) -> None:
        """Record how an attempt ended. Only a current attempt counts, and only once."""
        state = self._state
        if (attempt := state.attempts.get(result.attempt)) is None:
            return
        run, outcome, failure = state.runs[attempt.run], result.outcome, result.failure
        progress = run.steps[attempt.step]
        if outcome is Outcome.CANCELLED and not run.cancelling:
            outcome = Outcome.LOST  # stopped by a shutdown, and not by a person
        elif outcome is Outcome.LOST and (result.worker or outage):
            failure = count_loss(attempt, progress, outage=outage)
            outcome = Outcome.FAILED if failure else outcome
        node, last_call = self.node_of(run), progress.wait and progress.wait.last
        if step := node.step(attempt.step) if node else None:
            outcome, failure = as_ended(run, step, outcome, failure)
        made = outcome is Outcome.SUCCEEDED or outcome is Outcome.SKIPPED
        if made and node and (refusal := self.checkers.refusal(node, result.outputs)):
            outcome, failure, progress.refused = Outcome.FAILED, refusal, True
        attempt.outcome, attempt.ended = outcome, state.now
        attempt.failure, attempt.worker = failure, result.worker
        state.save_attempt(attempt)
        self._queue.release(attempt.id)
        self._lines.attempt_ended(run)
        while self._put_off:
            self.advance(self._put_off.popitem()[1])
        note_attempt(progress, attempt, result, state.now)
        if run.unpublished:
            keep_outputs(run, result.outputs, state.now)
        elif step is not None and result.observation is not None:
            self._outcomes.observed(run, step.base, result.observation)
        if made:
            note_success(progress, step, result, state.now)
            if node is not None and not run.ad_hoc:
                self._outcomes.wrote(node, run, result.outputs)
            elif node is not None and node.checks is not None:
                self.checkers.reported(node.checks, run, result.outputs)
            elif node and self._updates_streams(run, result):
                self._outcomes.wrote(node, run, result.outputs)
        elif outcome is Outcome.FAILED and result.outputs and node and not run.ad_hoc:
            self.checkers.prevented(run, result.outputs)
        if outcome is Outcome.FAILED:
            self._fail(run, progress, step, failure, result.damaged)
            progress.value = result.value if progress.outcome else None
        steps = self.steps[run.id]
        opened = steps.ended(attempt.step)
        if step and step.mapped:
            note_length(run, step, state.now)
        if outcome in (Outcome.LOST, Outcome.CANCELLED) and not (steps.under_way or last_call):
            run.state = RunState.QUEUED
        state.save_run(run)
        if run.state is RunState.QUEUED:
            # A pause holds a queued run: all of its steps, and nobody is to wait for it.
            if node is not None and not run.ad_hoc:
                self._demand.refresh((node, run.key))
            self.advance(run)
            return
        for each in opened if opened and self._may_start(run) else ():
            self._offer(run, each)
        self._end_if_over(run)

    def _updates_streams(self, run: Run, result: Result) -> bool:
        written = (each.asset for each in result.outputs)
        return not run.unpublished and self._topology.are_streams(written)

    def cancel(self, run: Run) -> None:
        """Stop a run. It stays live until its attempts are known to be over."""
        if not run.cancelling:
            run.cancelling = True
            self.stops += self.steps[run.id].under_way.values()
            self._state.save_run(run)
            self.advance(run)

    def withdraw(self, run: Run, reason: Reason) -> None:
        """End a run that has no attempt under way. Its slot and its wants are as before it."""
        state, node = self._state, self._topology.jobs[run.job]
        ref, order = (node, run.key), self._demand.orders.get(run.request or 0)
        steps = self.steps.pop(run.id)
        run.outline = steps.outline()
        for step in steps.open.values():
            self._queue.discard(run, step)
        run.state, run.ended, run.error = RunState.CANCELLED, state.now, str(reason)
        state.save_run(run)
        self._lines.leave(run, node, order)
        if order is not None:
            self._demand.count_runs(order, -1)
            self._agenda.requests[order.request.id] = None
        for want in self._demand.on(ref):
            want.run = None
        give_back(self._state, run)
        if is_frozen(state, *ref):
            withhold_unabsorbed(state, ref)
        self._agenda.woken.setdefault(ref, run.root)
        self._agenda.touched[node.name, run.key] = None  # a target may have counted on the run
        self._demand.refresh(ref)
        self._agenda.look_at(ref)

    def give_up(self, ref: Ref) -> None:
        self._outcomes.gave_up(ref)
        self._agenda.look_at(ref)

    def advance(self, run: Run) -> None:
        """Queue all of a run's open steps or withdraw them, or end it if nothing is left."""
        if not run.live:
            return
        steps = self.steps[run.id]
        if self._may_start(run):
            for step in steps.open.values():
                self._offer(run, step)
        else:
            for step in steps.open.values():
                if not self.waits.call_last(run, step):
                    self._queue.discard(run, step)
        self._end_if_over(run)

    def waiting(self, run: Run) -> Reason | None:
        """What a live run waits for, if it has a step that could otherwise start."""
        if (node := self.node_of(run)) is None:
            return None
        if held := self._demand.held_by(run) or self.kept(run):
            return held
        if run.after and (parent := self._state.runs.get(run.after[0])):
            return Reason(Why.SAME_BATCH, parent.job, parent.key)
        if run.id not in self._lines.admitted:
            return limit_reason(node)
        steps = self.steps[run.id]
        for step in steps.open.values():
            if (retry_at := steps.retry_at(step)) is not None and retry_at > self._state.now:
                delay = Reason(Why.RETRY_DELAY, time=retry_at, detail=step.name)
                return reason_of(step.name, run.steps.get(step.name)) or delay
            return self._queue.waiting(run, step)
        return None

    def node_of(self, run: Run) -> JobNode | None:
        """A run's job, unless a reload has removed it, or changed its partitions or keys."""
        node = self._topology.jobs.get(run.job)
        if node is None or node.scheme != run.scheme or node.partitions.is_retired(run.key):
            return None
        return node

    def _new(self, node: JobNode, key: str, cause: Reason, order: Order | None) -> Run:
        now = self._state.now
        run = Run(self._state.next("run"), node.name, node.scheme, key, cause, now, now)
        run.priority = node.job.priority
        if order is not None:
            run.request, run.actor = order.request.id, order.request.actor
            self._demand.count_runs(order, 1)
        return run

    def share(self, run: Run, want: Want) -> None:
        """A run that anything else wants is not for a backfill alone to pause or to answer for."""
        if not run.backfills or run.backfills == (own := want.backfills):
            return
        owners = tuple(dict.fromkeys(run.backfills + own)) if own else ()
        if run.backfills != owners:
            run.backfills = owners
            self._state.save_run(run)
            self._demand.refresh(want.ref)
            self.advance(run)

    def _resume(self, run: Run, node: JobNode, earlier_id: int, accepted: bool = False) -> None:
        # The inputs that the finished steps of a consistent join read may be gone.
        if node.job.consistent or (earlier := self._state.run(earlier_id)) is None:
            return
        source, starts_over = resumption(self._state, node, earlier)
        if accepted and earlier.code_version == node.job.code_version:
            carry_over(node, earlier, run, accepted)
        elif source is not None:
            carry_over(node, source, run, False)
        elif starts_over is not None:
            run.cause = Reason(Why.RETRIED, id=earlier_id, detail=f" {starts_over}")

    def bind(self, run: Run, node: JobNode) -> None:
        run.started, run.code_version = self._state.now, node.job.code_version
        if run.ad_hoc:
            run.position = run.position or self._state.counters.position
            return
        self._outcomes.began(node, run)
        if run.behind is None:  # else it is resumed, on inputs from before the change
            take_up(self._state, (node, run.key))
        for want in list(self._demand.on((node, run.key))):
            if want.is_wake and not self._state.slot(node, run.key).woken:
                self._demand.remove(want, None)

    def _fail(
        self,
        run: Run,
        progress: StepProgress,
        step: Step | None,
        failure: Failure | None,
        damaged: tuple[str, str] | None,
    ) -> None:
        progress.failures += 1
        if damaged is not None:
            self._damaged[run.id] = damaged
        # The run's inputs are bound, so a retry would only meet the same damaged value.
        hopeless = damaged is not None or (failure is not None and failure.final)
        asked = failure.retry_seconds if failure else None
        delay = None if step is None or hopeless else retry_delay(step, progress.failures, asked)
        if delay is not None:
            progress.retry_at, progress.wait = self._state.now + delay, None
        else:
            progress.outcome = Outcome.FAILED
            run.error = run.error or (failure.message if failure else "")

    def _may_start(self, run: Run) -> bool:
        """Whether a run's steps may have workers. If it lacks only room, it gets in line."""
        if self._demand.is_held(run):
            if (
                run.backfills
                and run.id in self._lines.admitted
                and not self.steps[run.id].under_way
            ):
                # A backfill may stay paused for days, so its run gives up its room meanwhile.
                self._lines.leave(run, self.node_of(run), self._demand.orders.get(run.request or 0))
                self._state.leave_batch(run)
            return False
        if run.cancelling or self.kept(run):
            return False
        if run.id in self._lines.admitted:
            return True
        return (node := self.node_of(run)) is not None and self._lines.lets_in(node, run)

    def _offer(self, run: Run, step: Step) -> None:
        """Queue an open step, now or when its retry or the end of its wait is due."""
        self.waits.watch(run, step)
        retry_at = self.steps[run.id].retry_at(step)
        if retry_at is not None and retry_at > self._state.now:
            self._timers.set((run.id, step.name), retry_at, partial(self._offer_again, run, step))
        else:
            self._queue.add(run, step)

    def _offer_again(self, run: Run, step: Step) -> None:
        if run.live and step.name in self.steps[run.id].open and self._may_start(run):
            self._offer(run, step)

    def _end_if_over(self, run: Run) -> None:
        steps = self.steps[run.id]
        if steps.under_way or (steps.open and not run.cancelling):
            return
        if any(self.waits.call_last(run, step) for step in reversed(steps.open.values())):
            return
        node, order = steps.node, self._demand.orders.get(run.request or 0)
        run.state, run.ended = self.steps.pop(run.id).result(), self._state.now
        if run.state is RunState.SUCCEEDED:
            run.error = ""  # of a step whose failure does not decide
        if node is not None and not run.ad_hoc and (node, run.key) in self._demand.wants:
            # A load makes every want anew, and the run may end before they have been looked at.
            if order is not None and (own := order.wants.get((node, run.key))) is not None:
                own.run = run
            run.overtook = overtaken_by(run, self._demand.on((node, run.key)))
        run.outline = steps.outline()
        self._state.save_run(run)
        self._lines.leave(run, self._topology.jobs.get(run.job), order)
        succeeded = run.state is RunState.SUCCEEDED
        if order is not None:
            self._demand.count_runs(order, -1)
            self._agenda.requests[order.request.id] = None
            if run.ad_hoc:
                order.request.done += succeeded
                order.request.failed += not succeeded
                order.request.cancelled += run.state is RunState.CANCELLED
        damaged = self._damaged.pop(run.id, None)
        repairing = damaged is not None and self._outcomes.repair(*damaged, run.error)
        if node is None:
            present = self._topology.jobs.get(run.job)
            if not run.ad_hoc and (present is None or present.scheme != run.scheme):
                give_back(self._state, run, other_scheme=present is not None)
            return
        self._outcomes.ended(node, run)
        self.checkers.ended(node, run)
        if run.ad_hoc:
            return
        ref = node, run.key
        if run.started is None:
            take_up(self._state, ref)
        elif self._state.slot(*ref).backfills:
            self._agenda.woken.setdefault(ref, run.root)
        for want in list(self._demand.on(ref)):
            if want.run is not run:
                continue
            if repairing and want.kind.outlasts_repair:
                want.run, want.waits_up_to = None, 0  # it goes again once the value is rebuilt
            else:
                if run.state is RunState.CANCELLED and want.order is not None:
                    want.order.request.cancelled += 1
                self._demand.remove(want, succeeded)
        self._demand.refresh(ref)
        if ref in self._demand.wants:
            self._agenda.look_at(ref)
