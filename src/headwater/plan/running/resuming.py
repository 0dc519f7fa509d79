"""Whether a retry takes up the steps that are finished or starts over, for deciding and telling."""

from typing import NamedTuple

from headwater.model.reasons import Why
from headwater.model.records import Outcome, Run, RunState
from headwater.model.topology import JobNode
from headwater.plan.memory.state import State


class Resumption(NamedTuple):
    source: Run | None = None  # the run whose finished steps are kept
    starts_over: str | None = None  # a sentence, if finished steps will run again


def resumption(state: State, node: JobNode, asked: Run) -> Resumption:
    """What a retry of a run would do now. After earlier retries, it goes on from the last."""
    if asked.unpublished:
        return Resumption(None, "The retry starts over, because the run was not published.")
    slot = None if asked.ad_hoc else state.slot(node, asked.key)
    last = asked
    if slot is not None:
        last = state.live(node, asked.key) or state.run(slot.run) or asked
    related = last is asked or _first_try(state, last) == _first_try(state, asked)
    source = last if related and _finished(last) >= _finished(asked) else asked
    if not _finished(source):
        return Resumption()
    if source.id != last.id or last.state is RunState.SUCCEEDED:
        # The kept steps would put older data on top of that run's.
        cause = f"run {last.id} has come after it"
    elif slot is not None and slot.outcome is RunState.SUCCEEDED and not last.live:
        cause = "it has since been made complete without a run"
    elif source.code_version != node.job.code_version:
        cause = "the code_version has changed"
    elif state.progress[node.name, node.scheme].rewired > source.position:
        cause = "what the job reads has changed"
    elif not _steps_fit(node, source):
        cause = "the steps have changed"
    else:
        return Resumption(source)
    return Resumption(None, f"The retry starts over from the first step, because {cause}.")


def _finished(run: Run) -> set[str]:
    return {name for name, step in run.steps.items() if step.outcome is Outcome.SUCCEEDED}


def _first_try(state: State, run: Run) -> int:
    while run.cause.kind is Why.RETRIED and (earlier := state.run(run.cause.id)):
        if (earlier.job, earlier.key) != (run.job, run.key):
            break  # a parent that the retry of another needed
        run = earlier
    return run.id


def _steps_fit(node: JobNode, run: Run) -> bool:
    """Whether each finished step is still there, and comes after finished steps only."""
    finished = _finished(run)
    steps = map(node.step, finished)
    return all(step is not None and finished.issuperset(step.after) for step in steps)
