"""One run: its failures, its steps as a graph and a timeline, its checks, its batch and its log."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from msgspec import Struct

from headwater.model.errors import HeadwaterError, NotFoundError
from headwater.service import Service
from headwater.service.paging import by_offset
from headwater.service.steps import urgency, worth_showing
from headwater.service.views.runs import AttemptView, RunDetail, StepView
from headwater.web import layout

STEPS_ON_A_PAGE = 100
MOST_BOXES = 300
ITEMS_IN_SIGHT = 10  # of each mapped step, beside the other steps
ATTEMPTS_IN_SIGHT = 20
MEMBERS_IN_SIGHT = 10
ROWS_IN_SIGHT = 20
_OVER_AND_WELL = ("succeeded", "skipped")


class RunQuery(Struct):
    id: int
    attempt: int | None = None  # whose log and failure are shown; else they follow the run
    of: str | None = None  # the mapped step whose items the timeline lists; else the steps
    state: str = ""
    cursor: str | None = None
    whole: bool = False  # the log of its batch's whole call


class Timeline(NamedTuple):
    start: datetime
    seconds: float


class Drawing(NamedTuple):
    boxes: list[tuple[StepView, layout.Point]]
    arrows: list[tuple[str, bool]]  # each path, and whether the run has passed it by
    width: float
    height: float
    box_width: float = layout.BOX_WIDTH
    box_height: float = layout.BOX_HEIGHT


def run(service: Service, query: RunQuery) -> dict[str, Any]:
    detail = service.runs.show(query.id)
    steps = [step for step in detail.steps if step.item_of is None]
    attempts = sorted((a for step in detail.steps for a in step.attempts), key=lambda a: a.id)
    troubled = _troubled(detail)
    chosen = _chosen(detail, attempts, troubled, query.attempt)
    first_failure = _last_failure(troubled[0]) if troubled else None
    failure = chosen if chosen and chosen.error else first_failure
    items: dict[str, list[StepView]] = {}
    for step in detail.steps:
        if step.item_of is not None:
            items.setdefault(step.item_of, []).append(step)
    asset = _subject(service, detail.job)
    return {
        "run": detail,
        "subject": asset,
        "steps": steps,
        "drawing": _drawing(steps),
        "timeline": _timeline(attempts),
        "chosen": chosen,
        "chosen_step": next((s for s in detail.steps if chosen and s.name == chosen.step), None),
        "tabs": _tabs(detail.steps, chosen),
        "failure": failure,
        "also_failed": [step for step in troubled if not failure or step.name != failure.step],
        "in_sight": {name: worth_showing(its, ITEMS_IN_SIGHT) for name, its in items.items()},
        "attempts_in_sight": ATTEMPTS_IN_SIGHT,
        "checks": service.runs.checks(detail.id),
        **_listed(detail, steps, items, query),
        **_batch(service, chosen),
        **_made(service, detail),
    }


def _subject(service: Service, job: str) -> str | None:
    """The page that tells of a run's job. A run of checks is about their asset."""
    node = service.topology.jobs.get(job)
    return (node.checks or node).name if node else None


def _troubled(detail: RunDetail) -> list[StepView]:
    """The steps whose failure is not over, those that have failed for good first."""
    found = [
        step for step in detail.steps if step.state not in _OVER_AND_WELL and _last_failure(step)
    ]
    return sorted(found, key=urgency)


def _last_failure(step: StepView) -> AttemptView | None:
    return next((each for each in reversed(step.attempts) if each.error), None)


def _chosen(
    detail: RunDetail, attempts: list[AttemptView], troubled: list[StepView], asked: int | None
) -> AttemptView | None:
    if asked is not None:
        if found := next((each for each in attempts if each.id == asked), None):
            return found
        raise NotFoundError(f"Run {detail.id} has no attempt {asked}.", "attempt")
    # The oldest, so that the log stays with one attempt until it ends.
    if running := next((each for each in attempts if each.outcome is None), None):
        return running
    if detail.state == "failed" and troubled:
        return _last_failure(troubled[0])
    return max(reversed(attempts), key=lambda each: each.ended or each.started, default=None)


def _tabs(steps: Sequence[StepView], chosen: AttemptView | None) -> list[StepView]:
    """The steps whose logs are a click away. The timeline leads to all the others."""
    shown = chosen.step if chosen else None
    tried = [
        step
        for step in steps
        if step.attempts
        if step.item_of is None or step.name == shown or step.state not in _OVER_AND_WELL
    ]
    first = sorted(tried, key=lambda step: (step.name != shown, urgency(step)))
    kept = {step.name for step in first[:ATTEMPTS_IN_SIGHT]}
    return [step for step in tried if step.name in kept]


def _listed(
    detail: RunDetail, steps: list[StepView], items: dict[str, list[StepView]], query: RunQuery
) -> dict[str, Any]:
    if query.of is not None and not any(step.name == query.of for step in steps):
        raise NotFoundError(f"Run {detail.id} has no step {query.of!r}.", "of")
    every = steps if query.of is None else items.get(query.of, [])
    rows = [step for step in every if query.state in ("", step.state)]
    if len(rows) > STEPS_ON_A_PAGE:
        rows.sort(key=urgency)
    return {
        "page": by_offset(rows, lambda step: step, query.cursor, STEPS_ON_A_PAGE),
        "step_counts": Counter(step.state for step in sorted(every, key=urgency)),
    }


def _drawing(steps: list[StepView]) -> Drawing | None:
    if not 1 < len(steps) <= MOST_BOXES:
        return None
    places = {step.name: place for place, step in enumerate(steps)}
    pairs = ((places.get(name), places[step.name]) for step in steps for name in step.after)
    edges = tuple(dict.fromkeys((source, target) for source, target in pairs if source is not None))
    laid = layout.lay_out(len(steps), edges)
    arrows = [
        (path, any(steps[end].state in ("skipped", "not_run") for end in edge))
        for edge, path in laid.paths.items()
    ]
    return Drawing(list(zip(steps, laid.corners, strict=True)), arrows, laid.width, laid.height)


def _timeline(attempts: list[AttemptView]) -> Timeline | None:
    if not attempts:
        return None
    start = min(attempt.started for attempt in attempts)
    end = max(each.started + timedelta(seconds=each.duration_seconds) for each in attempts)
    return Timeline(start, max((end - start).total_seconds(), 0.001))


def _batch(service: Service, chosen: AttemptView | None) -> dict[str, Any]:
    if chosen is None or chosen.batch is None:
        return {"members": None}
    failed, others = (
        service.runs.page(batch=chosen.batch, states=states, limit=MEMBERS_IN_SIGHT).items
        for states in (["failed"], ["queued", "running", "succeeded", "cancelled"])
    )
    return {
        "members": [*failed, *others][:MEMBERS_IN_SIGHT],
        "member_counts": service.runs.count(batch=chosen.batch).counts,
    }


def _made(service: Service, detail: RunDetail) -> dict[str, Any]:
    """An unpublished run's value is shown nowhere else."""
    try:
        table = service.runs.rows(detail.id, ROWS_IN_SIGHT, True) if detail.outputs else None
    except HeadwaterError as error:
        return {"table": None, "unreadable": str(error)}
    return {"table": table, "unreadable": ""}
