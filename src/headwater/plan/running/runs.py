"""The life of a run: made for a want, tried step by step, and ended."""

from collections import Counter
from functools import partial

from headwater.model.graph import Step
from headwater.model.reasons import Reason, Why
from headwater.model.records import Attempt, Failure, Outcome, Run, RunState, StepProgress
from headwater.model.times import NEVER
from headwater.model.topology import JobNode, Topology
from headwater.model.work import Result
from headwater.plan.memory.state import Ref, State
from headwater.plan.memory.timers import Timers
from headwater.plan.running.dispatch import Queue
from headwater.plan.running.outcomes import Outcomes
from headwater.plan.wants.demand import Demand, Order, Want
from headwater.plan.wants.obstacles import paused_reason

LONGEST_RETRY_DELAY_SECONDS = 3600.0
# Losing a worker costs no retry, but a step that takes its machine down each time must stop.
MAX_LOST_ATTEMPTS = 10


class Runs:
    def __init__(
        self, topology: Topology, state: State, demand: Demand, timers: Timers, outcomes: Outcomes
    ) -> None:
        self._topology = topology
        self._state = state
        self._demand = demand
        self._timers = timers
        self._outcomes = outcomes
        self._queue = Queue(state, topology.graph.pools)
        self._under_way: dict[int, dict[str, int]] = {}  # attempts, by run and step
        self._damaged: dict[int, tuple[str, str]] = {}
        # Ad hoc runs have no slot and pass no admission, so `max_active_runs` also holds here.
        self._active = Counter(run.job for run in state.runs.values() if run.started is not None)
        self._parked: dict[str, dict[int, Run]] = {}
        self.stops: list[int] = []

    def restore(self) -> None:
        """Take up the live runs that the ledger holds."""
        for attempt in self._state.attempts.values():
            self._under_way.setdefault(attempt.run, {})[attempt.step] = attempt.id
            node = self._node(self._state.runs[attempt.run])
            if step := node and _step(node, attempt.step):
                self._queue.hold(attempt.id, step)
        for run in list(self._state.runs.values()):
            if (request := self._state.requests.get(run.request or 0)) is not None:
                self._demand.order(request).live_runs += 1
            if (node := self._node(run)) and not run.ad_hoc:
                self._demand.refresh((node, run.key))
            self._advance(run)

    def create(self, ref: Ref, want: Want) -> Run:
        (node, key), state = ref, self._state
        request = want.order.request if want.order else None
        slot = state.slot(node, key)
        run = self._new(node, key, want.cause, want.order)
        run.root, run.filling = want.root, want.filling
        run.quiet = request is not None and request.quiet
        if want.cause.kind is Why.TICK and want.cause.time is not None:
            run.run_after = want.cause.time
        elif node.partitions.periods and not (want.asked or slot.complete):
            run.run_after = node.partitions.falls_due(key)
        if request is not None and want.force:
            run.params = request.params
            if request.resumes is not None and slot.run == request.resumes:
                self._resume(run, node, request.resumes)
        if node.partitions.growing:
            state.learn(node.name, node.partitions.split(key)[1])
        state.save_run(run)
        self._demand.refresh(ref)
        return run

    def create_ad_hoc(self, node: JobNode, order: Order) -> None:
        request = order.request
        run = self._new(node, "", request.cause, order)
        run.ad_hoc, run.asked, run.params = True, True, request.params
        if request.resumes is not None:
            self._resume(run, node, request.resumes)
        self._state.save_run(run)
        self._advance(run)

    def serve(self, run: Run, want: Want) -> None:
        """Let a run's result be the answer to a want."""
        want.run, want.obstacle = run, None
        run.root = min(run.root, want.root)
        run.woken |= want.is_wake and not want.filling
        run.filling &= want.filling
        run.quiet &= want.order is not None and want.order.request.quiet
        self._demand.set_unblocked(want, True)
        self.hasten(run, want)
        self._state.save_run(run)
        self._advance(run)

    def hasten(self, run: Run, want: Want) -> None:
        """Give a run the urgency of something that waits for it."""
        before = run.asked, run.priority, run.start_by
        run.asked |= want.asked
        run.priority = max(run.priority, want.priority)
        if want.start_by is not None:
            run.start_by = min(want.start_by, run.start_by or NEVER)
        if before != (run.asked, run.priority, run.start_by):
            self._state.save_run(run)
            self._demand.refresh(want.ref)
            self._advance(run)

    def complete_empty(self, ref: Ref, want: Want) -> None:
        self._outcomes.empty_unrun(ref, want)
        for each in list(self._demand.on(ref)):
            if each.unblocked and each.obstacle is None:
                self._demand.remove(each, True)
        self._demand.changed_slots[ref] = None

    def start_attempts(self, lease_seconds: float) -> list[tuple[Run, Attempt]]:
        state, started = self._state, []
        while taken := self._queue.pop():
            run, name = state.runs[taken[0]], taken[1]
            node = self._topology.jobs[run.job]
            if run.started is None:
                if self._is_at_limit(node):
                    self._parked.setdefault(run.job, {})[run.id] = run
                    continue
                self._bind(run, node)
            progress = run.steps.setdefault(name, StepProgress())
            progress.attempts, progress.retry_at = progress.attempts + 1, None
            run.state = RunState.RUNNING
            attempt = Attempt(state.next("attempt"), run.id, name, progress.attempts, state.now)
            attempt.lease_seconds = lease_seconds
            state.save_attempt(attempt)
            state.save_run(run)
            self._under_way.setdefault(run.id, {})[name] = attempt.id
            if step := _step(node, name):
                self._queue.hold(attempt.id, step)
            started.append((run, attempt))
        return started

    def finish(self, result: Result) -> None:
        """Record how an attempt ended. Only a current attempt counts, and only once."""
        state = self._state
        if (attempt := state.attempts.get(result.attempt)) is None:
            return
        run, outcome, failure = state.runs[attempt.run], result.outcome, result.failure
        progress = run.steps[attempt.step]
        if outcome is Outcome.CANCELLED and not run.cancelling:
            outcome = Outcome.LOST  # stopped by a shutdown, and not by a person
        if outcome is Outcome.LOST and result.worker:
            progress.lost += 1
            if progress.lost >= MAX_LOST_ATTEMPTS:
                outcome = Outcome.FAILED
                failure = Failure("crash", f"Its worker was lost {progress.lost} times.")
        attempt.outcome, attempt.ended = outcome, state.now
        attempt.failure, attempt.worker = failure, result.worker
        state.save_attempt(attempt)
        self._queue.release(attempt.id)
        del self._under_way[run.id][attempt.step]
        node = self._node(run)
        step = _step(node, attempt.step) if node else None
        if node is not None and result.observation is not None:
            self._outcomes.observed(run, attempt.step, result.observation)
        if outcome is Outcome.SUCCEEDED or outcome is Outcome.SKIPPED:
            progress.outcome, progress.value = outcome, result.value
            if node is not None and not run.ad_hoc:
                self._outcomes.wrote(node, run, result.outputs)
        elif outcome is Outcome.FAILED:
            self._fail(run, progress, step, failure, result.damaged)
        elif not self._under_way[run.id]:
            run.state = RunState.QUEUED
        state.save_run(run)
        self._advance(run)

    def cancel(self, run: Run) -> None:
        """Stop a run. It stays live until its attempts are known to be over."""
        if not run.cancelling:
            run.cancelling = True
            self.stops += self._under_way.get(run.id, {}).values()
            self._state.save_run(run)
            self._advance(run)

    def give_up(self, ref: Ref) -> None:
        self._outcomes.gave_up(ref)
        self._demand.changed_slots[ref] = None

    def waiting(self, run: Run) -> Reason | None:
        """What a live run waits for, if it has a step that could otherwise start."""
        if (node := self._node(run)) is None:
            return None
        if self._demand.is_held(run):
            return paused_reason(self._state.paused, run.job)
        if run.started is None and self._is_at_limit(node):
            return Reason(Why.LIMIT, detail=f"the max_active_runs of {node.name}")
        for step in self._open_steps(run, node):
            retry_at = run.steps[step.name].retry_at if step.name in run.steps else None
            if retry_at is not None and retry_at > self._state.now:
                return Reason(Why.RETRY_DELAY, time=retry_at, detail=step.name)
            return self._queue.waiting(step)
        return None

    def _new(self, node: JobNode, key: str, cause: Reason, order: Order | None) -> Run:
        now = self._state.now
        run = Run(self._state.next("run"), node.name, node.scheme, key, cause, now, now)
        run.priority = node.job.priority
        if order is not None:
            run.request = order.request.id
            order.live_runs += 1
        return run

    def _resume(self, run: Run, node: JobNode, earlier_id: int) -> None:
        """Carry over the finished steps of a run, and with them the inputs that they read."""
        earlier = self._state.run(earlier_id)
        if earlier is None or earlier.code_version != node.job.code_version:
            return
        for name, done in earlier.steps.items():
            if done.outcome is Outcome.SUCCEEDED:
                run.steps[name] = StepProgress(outcome=done.outcome, value=done.value)
                run.position = earlier.position

    def _is_at_limit(self, node: JobNode) -> bool:
        return self._active[node.name] >= (node.job.max_active_runs or NEVER)

    def _bind(self, run: Run, node: JobNode) -> None:
        run.started, run.code_version = self._state.now, node.job.code_version
        self._active[run.job] += 1
        if run.ad_hoc:
            run.position = run.position or self._state.counters.position
            return
        self._outcomes.began(node, run)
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
        if step is not None and progress.failures <= step.retries and not hopeless:
            delay = step.retry_delay_seconds * 2 ** min(progress.failures - 1, 40)
            longest = max(LONGEST_RETRY_DELAY_SECONDS, step.retry_delay_seconds)
            progress.retry_at = self._state.now + min(delay, longest)
        else:
            progress.outcome = Outcome.FAILED
            run.error = run.error or (failure.message if failure else "")

    def _advance(self, run: Run) -> None:
        """Queue the steps that can go, or end the run if none is left."""
        if not run.live:
            return
        node = self._node(run)
        steps = self._open_steps(run, node) if node else []
        if run.cancelling or self._demand.is_held(run):
            for step in steps:
                self._queue.discard(run, step)
        else:
            for step in steps:
                retry_at = run.steps[step.name].retry_at if step.name in run.steps else None
                if retry_at is not None and retry_at > self._state.now:
                    self._timers.set((run.id, step.name), retry_at, partial(self._advance, run))
                else:
                    self._queue.add(run, step)
        if not self._under_way.get(run.id) and (run.cancelling or not steps):
            self._end(run, node)

    def _open_steps(self, run: Run, node: JobNode) -> list[Step]:
        """The steps whose turn has come. One that comes after a skipped step is skipped too."""
        under_way, ready = self._under_way.get(run.id, ()), []
        for step in node.job.steps:
            if step.name in under_way or _outcome(run, step.name) is not None:
                continue
            before = {_outcome(run, name) for name in step.after}
            if before <= {Outcome.SUCCEEDED}:
                ready.append(step)
            elif before <= {Outcome.SUCCEEDED, Outcome.SKIPPED}:
                run.steps[step.name] = StepProgress(outcome=Outcome.SKIPPED)
        return ready

    def _end(self, run: Run, node: JobNode | None) -> None:
        names = [step.name for step in node.job.steps] if node else list(run.steps)
        outcomes = {_outcome(run, name) for name in names}
        if (names or node) and outcomes <= {Outcome.SUCCEEDED, Outcome.SKIPPED}:
            run.state = RunState.SUCCEEDED
        elif Outcome.FAILED in outcomes and not run.cancelling:
            run.state = RunState.FAILED
        else:
            run.state = RunState.CANCELLED
        run.ended = self._state.now
        self._state.save_run(run)
        self._under_way.pop(run.id, None)
        self._active[run.job] -= run.started is not None
        for parked in self._parked.pop(run.job, {}).values():
            self._advance(parked)
        succeeded = run.state is RunState.SUCCEEDED
        if order := self._demand.orders.get(run.request or 0):
            order.live_runs -= 1
            self._demand.changed_orders[order] = None
            if run.ad_hoc:
                order.request.done += succeeded
                order.request.failed += not succeeded
        damaged = self._damaged.pop(run.id, None)
        repairing = damaged is not None and self._outcomes.repair(*damaged, run.error)
        if node is None:
            return
        self._outcomes.ended(node, run)
        if run.ad_hoc:
            return
        ref = node, run.key
        for want in list(self._demand.on(ref)):
            if want.run is not run:
                continue
            if repairing and want.order is not None and want.kind != "target":
                want.run, want.waits_up_to = None, 0  # it goes again once the value is rebuilt
            else:
                self._demand.remove(want, succeeded)
        self._demand.refresh(ref)
        if ref in self._demand.wants:
            self._demand.changed_slots[ref] = None

    def _node(self, run: Run) -> JobNode | None:
        """A run's job, unless a reload has removed it or changed its partitions."""
        node = self._topology.jobs.get(run.job)
        return node if node is not None and node.scheme == run.scheme else None


def _step(node: JobNode, name: str) -> Step | None:
    return next((step for step in node.job.steps if step.name == name), None)


def _outcome(run: Run, step: str) -> Outcome | None:
    progress = run.steps.get(step)
    return progress.outcome if progress else None
