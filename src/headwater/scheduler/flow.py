"""What an attempt is told of the waits, the items and the failures of its run."""

from bisect import bisect_right
from typing import Any

from msgspec.structs import replace

from headwater.model.flow import PLAIN, item_name
from headwater.model.graph import Step
from headwater.model.records import Outcome, Run, StepProgress, Value
from headwater.model.topology import JobNode
from headwater.model.work import Assignment

_UNTOUCHED = StepProgress()


def with_flow(assignment: Assignment, run: Run, node: JobNode, step: Step) -> Assignment:
    progress = run.steps.get(step.name, _UNTOUCHED)
    more: dict[str, Any] = {"failures": progress.failures} if progress.failures else {}
    if wait := progress.wait:
        more.update(since=wait.since, state=wait.state, event=wait.event)
        if wait.last:
            more.update(last_call=True, timeout_seconds=step.grace_seconds, grace_seconds=None)
        elif step.timeout_seconds is not None:
            more["timeout_seconds"] = max(wait.since + step.timeout_seconds - assignment.now, 0.0)
    if node.flows or len(node.job.steps) > 1:
        more.update(_of_others(run, node, step, assignment))
    if step.item is not None:
        parts = run.steps[step.base].parts
        part = parts[bisect_right(parts, step.item, key=lambda each: each.first) - 1]
        more.update(step=step.base, item=step.item, part=part)
    elif step.mapped:  # the timeout is for each item
        gathers = step.mapped.gathers and progress.items is not None
        more.update(phase="gather" if gathers else "list", timeout_seconds=None)
    return replace(assignment, **more) if more else assignment


def _of_others(run: Run, node: JobNode, step: Step, assignment: Assignment) -> dict[str, Any]:
    """An item is told of no more items than it needs, or many would cost their number squared."""
    flow = step.flow or PLAIN
    taken = flow.takes if step.item is not None else (*flow.takes, *step.after, step.name)
    lists = {
        name: [item_name(name, index) for index in range(count)]
        for name in taken
        if (count := (whole := run.steps.get(name, _UNTOUCHED)).items) is not None
        and whole.value is None  # else it has stored the list itself
    }
    found: dict[str, Any] = {}
    if lists:
        found["items"] = {name: [_value(run, i) for i in items] for name, items in lists.items()}
    if not node.flows:
        return found
    names = [each.name for each in node.job.steps]
    if step.item is not None and flow.map and flow.map.follows:
        beside = [item_name(each.name, step.item) for each in node.job.steps if each.mapped]
        found["results"] = assignment.results | {name: _value(run, name) for name in beside}
        names += beside
    names += (name for items in lists.values() for name in items)
    ends = ((name, run.steps.get(name, _UNTOUCHED).outcome) for name in names)
    found["outcomes"] = {name: end for name, end in ends if end and end is not Outcome.SUCCEEDED}
    return found


def _value(run: Run, name: str) -> Value | None:
    return run.steps.get(name, _UNTOUCHED).value
