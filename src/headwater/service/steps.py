"""The steps of a run as people see them, each mapped one followed by its items."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from headwater.model.flow import item_name
from headwater.model.records import Outcome, Run, StepProgress
from headwater.service.views.common import moment
from headwater.service.views.runs import AttemptView, StepView

MOST_ITEMS_SHOWN = 20  # of one step, where a person reads them
_URGENCY = {"failed": 0, "retrying": 1, "running": 2, "cancelled": 3}


def step_views(
    run: Run, outline: Mapping[str, Sequence[str]], attempts: Sequence[AttemptView]
) -> list[StepView]:
    tries: dict[str, list[AttemptView]] = {}
    for attempt in attempts:
        tries.setdefault(attempt.step, []).append(attempt)

    def with_items(name: str) -> Iterator[StepView]:
        progress = run.steps.get(name)
        count = (progress and progress.items) or 0
        items = [item_name(name, index) for index in range(count)]
        views = [_view(run, n, [], tries.pop(n, []), name, i) for i, n in enumerate(items)]
        counts = dict(Counter(view.state for view in views))
        yield _view(run, name, list(outline.get(name, ())), tries.pop(name, []), counts=counts)
        yield from views

    found = [view for name in outline for view in with_items(name)]
    while tries:  # of steps that a reload has removed
        found += with_items(next(iter(tries)))
    return found


def worth_showing(steps: Sequence[StepView]) -> list[StepView]:
    """Every step, but of many items only a few, with those in trouble first."""
    items: dict[str, list[StepView]] = {}
    for step in steps:
        if step.item_of is not None:
            items.setdefault(step.item_of, []).append(step)
    kept = {
        item.name
        for each in items.values()
        for item in sorted(each, key=lambda item: _URGENCY.get(item.state, 4))[:MOST_ITEMS_SHOWN]
    }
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
    )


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
