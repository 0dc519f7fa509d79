"""The table of a run's steps and attempts."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from headwater.cli import words

if TYPE_CHECKING:
    from headwater.service.views.runs import AttemptView, RunDetail, StepView

_Row = tuple[str, ...]


def step_rows(run: "RunDetail") -> Iterator[_Row]:
    from headwater.service.steps import worth_showing

    shown = worth_showing(run.steps)
    for step in shown:
        if step.items is not None:
            # Its own attempts only list and gather the items, and matter if they failed.
            yield from (_row(each) for each in step.attempts if each.error)
            counts = ", ".join(
                f"{n:,} {state.replace('_', ' ')}" for state, n in step.items.items()
            )
            yield step.name, "", _state(step), "", "", f"items: {counts or 'none'}"
        elif step.attempts:
            yield from _attempts(step)
        else:
            yield (
                step.name,
                "",
                _state(step),
                "",
                "",
                _note(step),
            )
    if left_out := len(run.steps) - len(shown):
        yield "...", "", "", "", "", f"{left_out:,} more items, which --json lists"


def _attempts(step: "StepView") -> Iterator[_Row]:
    """A step may wait thousands of times, so the waits in a row have one line."""
    waits = 0
    for attempt, later in zip(step.attempts, [*step.attempts[1:], None], strict=True):
        if attempt.outcome != "waiting":
            yield _row(attempt, step.skipped_because if attempt.outcome == "skipped" else None)
            continue
        waits += 1
        if later is not None and later.outcome == "waiting":
            continue
        state, note = "waited", f"{waits:,} times" if waits > 1 else ""
        if later is None and step.waiting_since:
            state = "waiting"
            note = f"for {step.waits_for}" if step.waits_for else note
        elif later is None:
            state = step.state
        yield step.name, str(attempt.number), words.state(state), "", attempt.worker or "", note
        waits = 0


def _note(step: "StepView") -> str:
    if step.carried_from and not step.skipped_because:
        return f"kept from run {step.carried_from}"
    return step.skipped_because or "a step before it failed" * step.upstream_failed


def _row(attempt: "AttemptView", note: str | None = None) -> _Row:
    return (
        attempt.step,
        str(attempt.number),
        words.state(attempt.outcome or "running"),
        words.duration(attempt.duration_seconds),
        attempt.worker or "",
        attempt.error or note or "",
    )


def _state(step: "StepView") -> str:
    return words.state(step.state.replace("_", " "))
