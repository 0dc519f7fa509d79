"""Which of its steps' results the slot of a task or a DAG keeps, for `context.previous`.

They are those of its last success. But what a step publishes stands however its run ends, so
in a chain of periods, where the next is built on them, the results go with what is published.
"""

from headwater.model.flow import is_item
from headwater.model.records import Outcome, Run, Value
from headwater.model.topology import JobNode

Results = dict[str, Value] | None


def follows_updates(node: JobNode) -> bool:
    return node.job.depends_on_past and node.job.kind != "asset"


def after_success(node: JobNode, run: Run, before: Results) -> Results:
    results = {n: s.value for n, s in run.steps.items() if s.value and not is_item(run, n)}
    if before and follows_updates(node):
        # What a skipped step had published still stands, and so do the results that led to it.
        sources: set[str] = set()
        for step in reversed(node.job.steps):
            done = run.steps.get(step.name)
            lasts = step.writes or step.previous or step.name in sources
            if done and done.outcome is Outcome.SKIPPED and lasts:
                sources.update(step.after)
                if step.name in before:
                    results[step.name] = before[step.name]
    return results or None


def passed_over(node: JobNode, run: Run, results: Results) -> tuple[str, ...]:
    """The steps for which this period is as if empty, though others of its steps have run."""
    totals = ((step.name, run.steps.get(step.name)) for step in node.job.steps if step.previous)
    skipped = (name for name, done in totals if not done or done.outcome is Outcome.SKIPPED)
    return tuple(name for name in skipped if name not in (results or ()))


def after_update(node: JobNode, run: Run, asset: str, before: Results) -> Results:
    """Take in the results that an update was made from: its step's, and those of steps before."""
    results, sources = dict(before or {}), set[str]()
    for step in reversed(node.job.steps):
        if (done := run.steps.get(step.name)) is None:
            continue
        succeeded = done.outcome is Outcome.SUCCEEDED
        wrote = asset in step.writes and (succeeded or done.refused or done.items is not None)
        if wrote or step.name in sources:
            sources.update(step.after)
            if succeeded or (wrote and done.refused):
                results.pop(step.name, None)
                if done.value:
                    results[step.name] = done.value
    return results or None


def are_alike(before: Results, after: Results) -> bool:
    old, new = ({n: v.checksum for n, v in (each or {}).items()} for each in (before, after))
    return old == new
