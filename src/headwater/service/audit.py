"""Reading the audit trail."""

import re
import time
from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct

from headwater.ledger import searches
from headwater.model.access import EVERYTHING, Action, Via
from headwater.model.topology import AssetNode, JobNode
from headwater.service.paging import DEFAULT_LIMIT, checked_limit, number_of
from headwater.service.service import Service
from headwater.service.spans import span
from headwater.service.views.common import Page, moment

_SPARE_ROWS = 200  # read beyond a page, since some match only by their text
_MOST_READS = 20
_MOST_NAMES = 50  # of the writers and outputs that are searched for together with a name


class ActionView(Struct, frozen=True):
    """Who did what, and why."""

    id: int
    time: datetime
    actor: str
    via: Via
    action: str
    target: str
    reason: str | None
    names: list[str] = []  # the jobs and assets that it named
    run: int | None = None
    request: int | None = None  # that it made or steered


def audit(
    service: Service,
    actor: str | None,
    *,
    action: str | None = None,
    about: str | None = None,
    run: int | None = None,
    request: int | None = None,
    since: str | None = None,
    until: str | None = None,
    cursor: str | None = None,
    limit: int = DEFAULT_LIMIT,
) -> Page[ActionView]:
    """List the audit trail, newest first. A search may give a short page that has a `next`."""
    start, end = span(since, until, time.time())
    action = action and " ".join(action.lower().split())
    names = _names(service, about.strip()) if about else set()
    made_by = service.runs.get(run).request if run is not None else None
    words = [
        [action] if action else [],
        sorted(names),
        [f":{each}" for each in (run, made_by) if each is not None],
        [] if request is None else [f":{request}"],
    ]

    def fits(entry: Action) -> bool:
        """The database compared text. This compares fields."""
        named = entry.names or re.split(r",? ", entry.target)  # an older entry has only its text
        return (
            (not action or entry.action == action)
            and (not names or not names.isdisjoint(named))
            and (run is None or entry.run == run or entry.request == (made_by or 0))
            and request in (None, entry.request)
        )

    found: list[Action] = []
    before = number_of(cursor)
    for _ in range(_MOST_READS):
        read, floor = searches.actions(
            service.ledger.database,
            actor=actor,
            words=list(filter(None, words)),
            since=start,
            until=end,
            before=before,
            limit=checked_limit(limit) + _SPARE_ROWS,
        )
        found += filter(fits, read)
        is_full = len(read) == limit + _SPARE_ROWS
        before = found[limit - 1].id if len(found) > limit else read[-1].id if is_full else floor
        if len(found) > limit or not is_full:
            break
    return Page(list(map(_view, found[:limit])), None if before is None else str(before))


def _names(service: Service, name: str) -> set[str]:
    """A command may name an asset or its job, and one on everything concerns both."""
    topology = service.topology
    asset, job = topology.find_asset(name), topology.jobs.get(name)
    related: Sequence[AssetNode | JobNode] = (
        [asset, *asset.writers] if asset else job.outputs if job else []
    )
    everything = [EVERYTHING] if job or (asset and asset.writers) else []
    return {name, *everything, *(each.name for each in related[:_MOST_NAMES])}


def _view(entry: Action) -> ActionView:
    return ActionView(
        entry.id,
        moment(entry.time),
        entry.actor,
        entry.via,
        entry.action,
        entry.target,
        entry.reason or None,
        list(entry.names),
        entry.run,
        entry.request,
    )
