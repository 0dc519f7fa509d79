"""Attempts that end with their worker, or with the whole service.

A loss costs no retry, but a step that causes one each time must stop.
"""

from headwater.model.records import Attempt, Failure, StepProgress
from headwater.plan.memory.state import State

MAX_LOST_ATTEMPTS = 10
# After so many outages a step is a suspect. Suspects run one at a time, so that a healthy step
# does not share the blame of the one beside it.
_SUSPECT_AFTER = 5


def count_loss(attempt: Attempt, progress: StepProgress, *, outage: bool) -> Failure | None:
    """Return a failure if it is one loss too many. `outage` says that the scheduler died."""
    if attempt.excused:
        return None
    if not outage:
        progress.lost += 1
        message = f"Its worker was lost {progress.lost} times."
        return Failure("crash", message) if progress.lost >= MAX_LOST_ATTEMPTS else None
    progress.outages += 1
    message = (
        f"Its attempt was lost {progress.outages} times, since the scheduler went down each time "
        "that it ran. It may be the cause, for example by using up the machine's memory."
    )
    return Failure("crash", message, final=True) if progress.outages >= MAX_LOST_ATTEMPTS else None


def is_suspect(progress: StepProgress | None) -> bool:
    return progress is not None and progress.outages >= _SUSPECT_AFTER


def must_wait_its_turn(state: State, progress: StepProgress | None) -> bool:
    return is_suspect(progress) and any(
        is_suspect(state.runs[attempt.run].steps[attempt.step])
        for attempt in state.attempts.values()
    )
