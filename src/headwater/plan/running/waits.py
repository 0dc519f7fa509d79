"""Steps that have given their worker back, and run again at a time or on an outside event.

Such a step is open, like one whose retry is not due, so a restart or a reload needs nothing more.
"""

from collections.abc import Callable, Mapping
from functools import partial

from msgspec.structs import replace

from headwater.model.commands import EndWait, Reply
from headwater.model.graph import Step
from headwater.model.reasons import Reason, Why
from headwater.model.records import Attempt, Failure, Outcome, Run, StepProgress, Waiting
from headwater.model.times import NEVER, format_duration
from headwater.model.work import Result
from headwater.plan.memory.state import State
from headwater.plan.memory.timers import Timers
from headwater.plan.running.steps import Steps
from headwater.plan.timetable.dispatch import Queue


def note_attempt(progress: StepProgress, attempt: Attempt, result: Result, now: float) -> None:
    """Keep what an ended attempt hands on to the next."""
    since = progress.wait.since if progress.wait else attempt.started
    if attempt.outcome is Outcome.WAITING and (asked := result.wait):
        until = None if asked.seconds is None else now + asked.seconds
        progress.wait = Waiting(
            since,
            attempt.id,
            until,
            asked.state,
            asked.reason,
            asked.subject,
            None,
            asked.stoppable,
        )
        # The timetable reads `retry_at`, and the end of a wait for an event is no forecast.
        progress.retry_at = until if asked.subject is None else None
        progress.continues = True
    elif attempt.outcome is Outcome.SUCCEEDED:
        progress.seconds, progress.waited = max(now - since, 0.0), progress.wait is not None
    if attempt.outcome in (Outcome.SUCCEEDED, Outcome.SKIPPED):
        progress.wait, progress.skip_reason = None, result.skip_reason
    elif progress.wait and progress.wait.last:  # `runs debug` is not to end a remote job
        progress.wait = replace(progress.wait, last=False)


def as_ended(
    run: Run, step: Step, outcome: Outcome, failure: Failure | None
) -> tuple[Outcome, Failure | None]:
    """What the result of an attempt means for a step that has waited before."""
    wait = run.steps[step.name].wait
    if wait is None or outcome is Outcome.LOST:
        return outcome, failure
    if wait.last and run.cancelling:
        return Outcome.CANCELLED, failure
    if wait.last and failure:
        message = f"{_timed_out(step).message}. Its last call failed: {failure.message}"
        return Outcome.FAILED, Failure("timeout", message, failure.traceback)
    # The worker knew only of the time that was left.
    if wait.last or (failure and failure.kind == "timeout"):
        return Outcome.FAILED, _timed_out(step)
    return outcome, failure


def _timed_out(step: Step) -> Failure:
    limit = format_duration(step.timeout_seconds or 0)
    return Failure("timeout", f"Timed out after {limit}, counting the time that it waited")


def reason_of(name: str, progress: StepProgress | None) -> Reason | None:
    """What a step waits for, until it runs again or its event has come."""
    if (
        progress is None
        or (wait := progress.resting) is None
        or wait.event is not None
        or wait.last
    ):
        return None
    what = wait.reason or ("" if wait.subject is None else "an outside event")
    detail = f"{name} waits for {what}" if what else f"{name} is waiting"
    if wait.subject is not None:
        return Reason(Why.LISTENING, time=wait.since, detail=detail)
    return Reason(Why.WAITING, time=progress.due, detail=detail)


class Waits:
    def __init__(
        self,
        state: State,
        timers: Timers,
        queue: Queue,
        steps: Mapping[int, Steps],
        offer_again: Callable[[Run, Step], None],
        finish: Callable[[Result], None],
    ) -> None:
        self._state = state
        self._timers = timers
        self._queue = queue
        self._steps = steps  # of each live run
        self._offer_again = offer_again
        self._finish = finish

    def watch(self, run: Run, step: Step) -> None:
        """See to it that an open step which has waited times out, with or without a worker."""
        if (deadline := _deadline(run, step)) < NEVER:
            action = partial(self._time_out, run, step)
            self._timers.set((run.id, step.name, "timeout"), deadline, action)

    def call_last(self, run: Run, step: Step) -> bool:
        """Queue a resting step that must stop, if it has a handler for that, and say if so."""
        progress = run.steps.get(step.name)
        if progress is None or (wait := progress.resting) is None:
            return False
        must_stop = run.cancelling or _deadline(run, step) <= self._state.now
        if not (wait.stoppable and step.grace_seconds and must_stop):
            return False
        if not wait.last:
            self._end(run, step.name, replace(wait, last=True))
        self._queue.add(run, step)
        return True

    def end(self, command: EndWait) -> Reply:
        """An event for a wait that is over already is dropped, so a sender may repeat itself."""
        run = self._state.runs.get(command.run)
        progress = run.steps.get(command.step) if run else None
        wait = progress.resting if progress else None
        if not (run and progress and wait) or wait.attempt != command.attempt:
            return Reply()
        if wait.event is not None or wait.last:
            return Reply()
        self._end(run, command.step, replace(wait, event=command.event))
        if step := self._steps[run.id].open.get(command.step):
            self._offer_again(run, step)
        return Reply(count=1)

    def _end(self, run: Run, name: str, wait: Waiting) -> None:
        progress = run.steps[name]
        progress.wait, progress.retry_at = replace(wait, subject=None), self._state.now
        self._state.save_run(run)
        self._state.changes.steps.append((run.id, name))

    def _time_out(self, run: Run, step: Step) -> None:
        """It is recorded as an attempt that took no time, which is where failures are shown."""
        state, steps = self._state, self._steps.get(run.id)
        if steps is None or run.cancelling or step.name not in steps.open:
            return
        if _deadline(run, step) > state.now or self.call_last(run, step):
            return
        progress = run.steps[step.name]
        attempt = Attempt(state.next("attempt"), run.id, step.name, progress.begin(), state.now)
        state.save_attempt(attempt)
        self._queue.discard(run, step)
        steps.began(step.name, attempt.id)
        progress.wait = progress.wait and replace(progress.wait, last=True)
        self._finish(Result(attempt.id, Outcome.FAILED))


def _deadline(run: Run, step: Step) -> float:
    progress = run.steps.get(step.name)
    if progress is None or progress.wait is None or step.timeout_seconds is None:
        return NEVER
    return progress.wait.since + step.timeout_seconds
