"""The steps of a run as people see them, each mapped one followed by its items."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta

from msgspec.structs import replace

from headwater.model.flow import PLAIN, item_name
from headwater.model.graph import Step
from headwater.model.records import Outcome, Run, StepProgress
from headwater.model.topology import JobNode
from headwater.service.views.common import moment
from headwater.service.views.runs import AttemptView, StepView

MOST_ITEMS_SHOWN = 20  # of one step, where a person reads them
_URGENCY = {"failed": 0, "retrying": 1, "running": 2, "cancelled": 3}
_ENDED = {outcome: outcome.value for outcome in Outcome} | {
    Outcome.SKIPPED: "was skipped",
    Outcome.UPSTREAM_FAILED: "was not run",
}


def step_views(
    run: Run,
    node: JobNode | None,
    outline: Mapping[str, Sequence[str]],
    attempts: Sequence[AttemptView],
) -> list[StepView]:
    declared = {step.name: step for step in node.job.steps} if node else {}
    choosers = {later: name for name, done in run.steps.items() for later in done.skips}
    tries: dict[str, list[AttemptView]] = {}
    for attempt in attempts:
        tries.setdefault(attempt.step, []).append(attempt)

    def with_items(name: str) -> Iterator[StepView]:
        progress = run.steps.get(name)
        count = (progress and progress.items) or 0
        items = [item_name(name, index) for index in range(count)]
        views = [_view(run, n, [], tries.pop(n, []), name, i) for i, n in enumerate(items)]
        counts = dict(Counter(view.state for view in views))
        whole = _view(run, name, list(outline.get(name, ())), tries.pop(name, []), counts=counts)
        step = declared.get(name)
        for view in (whole, *views):
            if view.state == "skipped":
                because = _why_skipped(run, view, whole, step, choosers.get(view.name))
                view = replace(view, skipped_because=because)
            elif view.waiting_since and step and step.timeout_seconds is not None:
                limit = timedelta(seconds=step.timeout_seconds)
                view = replace(view, times_out=view.waiting_since + limit)
            yield view

    found = [view for name in outline for view in with_items(name)]
    while tries:  # of steps that a reload has removed
        found += with_items(next(iter(tries)))
    return found


def urgency(step: StepView) -> int:
    """Lower for a step that people look for first."""
    return _URGENCY.get(step.state, len(_URGENCY))


def worth_showing(steps: Sequence[StepView], most: int = MOST_ITEMS_SHOWN) -> list[StepView]:
    """Every step, but of many items only a few, with those in trouble first."""
    items: dict[str, list[StepView]] = {}
    for step in steps:
        if step.item_of is not None:
            items.setdefault(step.item_of, []).append(step)
    kept = {item.name for each in items.values() for item in sorted(each, key=urgency)[:most]}
    return [step for step in steps if step.item_of is None or step.name in kept]


def _view(
    run: Run,
    name: str,
    after: list[str],
    attempts: list[AttemptView],
    item_of: str | None = None,
    item: int | None = None,
    counts: dict[str, int] | None = None,
) -> StepView:
    progress = run.steps.get(name, StepProgress())
    wait = progress.resting if run.live else None
    return StepView(
        name,
        _state(run, progress, attempts),
        after,
        moment(progress.retry_at if run.live else None),
        attempts,
        upstream_failed=progress.outcome is Outcome.UPSTREAM_FAILED,
        waiting_since=moment(wait.since if wait else None),
        waits_for=(wait.reason or None) if wait else None,
        items=None if progress.items is None else counts,
        item_of=item_of,
        item=item,
        carried_from=progress.carried_from or None,
        waits_until=moment(wait.until if wait else None),
    )


def _why_skipped(
    run: Run, view: StepView, whole: StepView, step: Step | None, chooser: str | None
) -> str:
    """`whole` is the step itself, or the mapped step of an item."""
    progress = run.steps.get(view.name, StepProgress())
    if progress.skip_reason:
        return progress.skip_reason
    if view.items:
        return "All of its items were skipped."
    if view.attempts:
        return "It skipped itself, and gave no reason."
    if chooser:
        return f"{chooser} chose not to run it."
    ended: dict[Outcome, list[str]] = {}
    for name in whole.after:
        same_item = item_name(name, view.item or 0)
        name = same_item if view.item is not None and same_item in run.steps else name
        if (before := run.steps.get(name)) and before.outcome:
            ended.setdefault(before.outcome, []).append(name)
    rule = step.flow.when if step and step.flow else PLAIN.when
    if rule == PLAIN.when and Outcome.SKIPPED in ended:
        return f"It comes after {_some(ended[Outcome.SKIPPED])}, which was skipped."
    if progress.carried_from:
        return f"It was skipped in run {progress.carried_from}."
    if rule == PLAIN.when:
        return "Something before it was skipped."
    told = "; ".join(f"{_some(names)} {_ENDED[outcome]}" for outcome, names in ended.items())
    return f"It runs only when={rule!r}, and {told or 'that did not hold'}."


def _some(names: Sequence[str]) -> str:
    return names[0] if len(names) == 1 else f"{names[0]} (and {len(names) - 1:,} more)"


def _state(run: Run, progress: StepProgress, attempts: list[AttemptView]) -> str:
    last = attempts[-1].outcome if attempts else None
    if progress.outcome is Outcome.UPSTREAM_FAILED:
        return "not_run"
    if progress.outcome is not None:
        return progress.outcome.value
    if progress.items is not None and last is not Outcome.FAILED:
        return "running" if run.live else "cancelled"
    if not run.live:
        return "cancelled" if progress.resting else last.value if last else "not_run"
    if not attempts or progress.resting:
        return "waiting"
    return "retrying" if last else "running"
