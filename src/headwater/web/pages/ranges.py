"""The range that is chosen in a grid, and the preview of its backfill."""

from dataclasses import dataclass
from dataclasses import field as default
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from headwater.model.errors import UsageError
from headwater.model.params import Param
from headwater.service import Service
from headwater.service.views.assets import WhyView
from headwater.service.views.requests import PreviewView


class RangeQuery(Struct):
    """The fields of the form, as they were typed, so that a slip is answered beside them."""

    selection: str = ""
    first: str | None = field(default=None, name="from")
    last: str | None = field(default=None, name="to")
    only: Literal["missing", "stale", "failed"] | None = None
    force: bool = False
    downstream: bool = False
    no_wake: bool = False
    concurrency: str = ""


@dataclass
class Choice:
    selection: str
    terms: list[str] = default(default_factory=list)
    names: set[str] = default(default_factory=set)  # none until a range is chosen
    jobs: tuple[str, ...] = ()
    params: list[Param] | None = None  # None if no job declares any
    concurrency: int | None = None
    preview: PreviewView | None = None
    problem: str = ""
    slot: WhyView | None = None  # if the range is one partition


def choice(service: Service, query: RangeQuery, otherwise: str = "") -> Choice:
    """`otherwise` is the selection of a page that is about one name."""
    found = Choice(query.selection or otherwise)
    is_chosen = bool(query.first or query.last or query.selection)
    try:
        if found.selection:
            _select(service, query, found, is_chosen=is_chosen)
            if is_chosen:
                _preview(service, query, found)
    except UsageError as error:
        found.problem = str(error) if is_chosen else ""
    return found


def _select(service: Service, query: RangeQuery, found: Choice, *, is_chosen: bool) -> None:
    selected = service.select([found.selection])
    if len(selected.names) == 1 and query.first and query.first == query.last:
        found.slot = _slot(service, min(selected.names), query.first)
    if query.downstream:
        selected = service.select([f"{word.removesuffix('+')}+" for word in selected.words])
    found.terms, found.names = selected.words, selected.names if is_chosen else set()
    found.jobs, jobs = selected.backfilled, service.topology.jobs
    declared = [fields for job in found.jobs if (fields := jobs[job].job.params) is not None]
    if declared:
        found.params = list({each.name: each for fields in declared for each in fields}.values())


def _preview(service: Service, query: RangeQuery, found: Choice) -> None:
    if text := query.concurrency.strip():
        if not (text.isdecimal() and len(text) < 10 and int(text)):
            raise UsageError(f"At once takes a whole number of runs, 1 or more, not {text[:40]!r}.")
        found.concurrency = int(text)
    command = service.requests.backfill(
        found.terms,
        query.first,
        query.last,
        only=query.only,
        force=query.force,
        concurrency=found.concurrency,
        wake=not query.no_wake,
    )
    found.preview = service.requests.preview(replace(command, params_pending=True))


def _slot(service: Service, name: str, key: str) -> WhyView | None:
    """Explain a range that is one partition. A day of hours, say, is not."""
    try:
        return service.assets.why(name, key)
    except UsageError:
        return None
