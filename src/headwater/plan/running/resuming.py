"""Whether a retry takes up the steps that are finished or starts over, for deciding and telling."""

from typing import NamedTuple

from msgspec.structs import replace

from headwater.model.flow import item_name
from headwater.model.reasons import Why
from headwater.model.records import Outcome, Run, RunState, StepProgress
from headwater.model.topology import JobNode
from headwater.plan.changes.rewiring import is_anothers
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
    source = last if related and _finished(node, last) >= _finished(node, asked) else asked
    if not _finished(node, source):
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
    elif slot is not None and _was_overwritten(state, node, source):
        cause = "another job has since written its asset"
    elif not _steps_fit(node, source):
        cause = "the steps have changed"
    else:
        return Resumption(source)
    return Resumption(None, f"The retry starts over from the first step, because {cause}.")


def carry_over(node: JobNode, earlier: Run, run: Run, accepted: bool) -> None:
    """Give a run the steps that it need not do again, and the inputs that they read."""
    if kept := _kept(node, earlier, accepted):
        run.steps.update(kept)
        run.position, run.code_version = earlier.position, earlier.code_version


def _kept(node: JobNode, run: Run, accepted: bool = False) -> dict[str, StepProgress]:
    """With `accepted`, a step that only a check has failed counts as finished."""

    def passed(name: str) -> StepProgress | None:
        done = run.steps.get(name) or StepProgress()
        kept = StepProgress(carried_from=done.carried_from or run.id, skip_reason=done.skip_reason)
        if done.outcome is Outcome.SUCCEEDED or (accepted and done.refused):
            return replace(kept, outcome=Outcome.SUCCEEDED, value=done.value, skips=done.skips)
        if done.outcome is Outcome.SKIPPED and node.flows:  # what follows may rest on the skip
            return replace(kept, outcome=Outcome.SKIPPED)
        return None

    if not node.flows:
        return {name: done for name in run.steps if (done := passed(name))}
    kept: dict[str, StepProgress] = {}
    same: set[str] = set()  # kept, and they end as they did
    # A step that ran in spite of a failure, such as a clean-up, runs again after the new try.
    for step in node.job.steps:
        follows = step.mapped.follows if step.mapped else ()
        if not same.issuperset(name for name in step.after if name not in follows):
            continue
        done, before = passed(step.name), run.steps.get(step.name)
        if not same.issuperset(follows):
            done = None
        if before and before.items is not None and (done or step.mapped):
            whole = kept[step.name] = done or StepProgress()
            whole.items, whole.parts = before.items, before.parts
            for index in range(before.items):
                name = item_name(step.name, index)
                sound = all(n in same or item_name(n, index) in same for n in follows)
                if sound and (item := passed(name)):
                    kept[name] = item
                    same.update([name] if item.outcome is run.steps[name].outcome else [])
        elif done:
            kept[step.name] = done
        if done and before and done.outcome is before.outcome:
            same.add(step.name)
    # A teardown has undone its setup, so the work that is done again needs that again.
    again = {name for step in node.job.steps if step.name not in same for name in step.after}
    for step in node.job.steps:
        if step.flow and step.flow.setup and step.name in again and not step.mapped:
            kept.pop(step.name, None)
    return kept


def _finished(node: JobNode, run: Run) -> set[str]:
    return {name for name, step in _kept(node, run).items() if step.outcome}


def _was_overwritten(state: State, node: JobNode, run: Run) -> bool:
    heads = (state.head(asset, run.key) for asset in node.outputs if asset.owner is node)
    return any(is_anothers(state, node, head, run.position) for head in heads)


def _steps_fit(node: JobNode, run: Run) -> bool:
    """Whether each finished step is still there, and comes after finished steps only."""
    finished = {name for name, done in run.steps.items() if done.outcome is Outcome.SUCCEEDED}
    for name in finished:
        if (step := node.step(name)) is None:
            return False
        # By its own rule, a step may have run though those that it followed had not succeeded.
        followed = (run.outline or {}).get(step.base, step.after) if step.flow else ()
        if not all(each in finished or each in followed for each in step.after):
            return False
    return True


def _first_try(state: State, run: Run) -> int:
    while run.cause.kind is Why.RETRIED and (earlier := state.run(run.cause.id)):
        if (earlier.job, earlier.key) != (run.job, run.key):
            break  # a parent that the retry of another needed
        run = earlier
    return run.id
