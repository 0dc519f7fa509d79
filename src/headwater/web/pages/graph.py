"""The graph page: the picture of a view, with the state of each box and the worst of each group."""

import zlib
from collections import Counter
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec import Struct

from headwater.model.facts import Observed
from headwater.model.status import SlotState, Status
from headwater.service import Service
from headwater.service.declared import status_view
from headwater.service.lineage import undeclared_arrows
from headwater.web.graphs import scope
from headwater.web.graphs.groups import MAX_MEMBERS, Group
from headwater.web.graphs.links import SIDES, Links, Side, links_of
from headwater.web.graphs.view import View

if TYPE_CHECKING:
    from headwater.web.graphs.picture import Picture

LISTED = 8  # matches under the search field, and neighbours in the panel
#: What a box or a group may be shown as, worst first.
WORST_FIRST = (
    "failed", "retrying", "overdue", "late", "watcher", "stale", "missing", "running", "queued",
    "check", "frozen", "fresh", "empty", "paused",
)  # fmt: skip
TROUBLES = WORST_FIRST[:5]
_RANKS = {mark: rank for rank, mark in enumerate(WORST_FIRST)}


class Search(Struct):
    q: str = ""


class Handle(NamedTuple):
    """The button on one side of a box that shows its neighbours there, or hides them again."""

    side: Side
    hidden: int  # 0 on one that hides
    url: str


def graph(service: Service, query: View) -> dict[str, Any]:
    from headwater.web.graphs import picture

    links, statuses = _read(service)
    if not links.names:
        return {"picture": None}
    view = query.but(node=links.find(query.node) or "", by=_known_grouping(links, query.by))
    found = scope.scope_of(links, view)
    members = scope.members_of(links, found)
    view, opened, refused = scope.opened(members, found.view)
    drawn = picture.draw(links, members, opened, view.node)
    worst = {name: _worst(statuses[name]) for name in drawn.holders}
    boxes = {shape.member for shape in drawn.shapes if isinstance(shape.member, str)}
    groups = [shape.group for shape in drawn.shapes if shape.group]
    folded = view.but(open="", fold="", node="")
    for member in members:
        folded = folded.folding(member.id) if isinstance(member, Group) else folded
    places = "\n".join(f"{shape.key} {shape.x} {shape.y}" for shape in drawn.shapes)
    return {
        "view": view,
        "picture": drawn,
        "line": picture.LINE,
        "fingerprint": zlib.crc32(places.encode()),
        "statuses": {name: status_view(links.topology, statuses[name]) for name in boxes},
        "marks": {name: _marks(statuses[name]) for name in boxes},
        "handles": {name: _handles(drawn, links, view, name) for name in boxes},
        "tallies": {group.id: _tally(Counter(map(worst.get, group.names))) for group in groups},
        "troubles": TROUBLES,
        "groupings": _groupings(links),
        "all_folded": folded.url if opened else None,
        "in_scope": len(found.names),
        "in_stretches": len(found.names) > MAX_MEMBERS,
        "total": len(links.names),
        "refused": refused,
        "most_boxes": scope.MAX_BOXES,
        "problem": found.problem,
        "chosen": service.assets.why(view.node) if view.node else None,
        "neighbours": {side: _listed(list(links.of(view.node, side)), statuses) for side in SIDES},
    }


def graph_matches(service: Service, query: Search) -> dict[str, Any]:
    """What the search field offers, from all names and not only those in view."""
    links, statuses = _read(service)
    names = links.matching(query.q)
    return {"matches": [(n, _worst(statuses[n])) for n in names[:LISTED]], "count": len(names)}


def _read(service: Service) -> tuple[Links, dict[str, Status]]:
    with service.read() as reading:
        topology = reading.topology
        statuses = {status.name: status for status in reading.statuses()}
        undeclared = undeclared_arrows(topology, reading.facts(Observed))
    return links_of(topology, tuple(undeclared)), statuses


def _marks(status: Status) -> list[str]:
    """All that is to be said of a box, worst first. One with a flaw is never called fresh."""
    flags = {
        "failed": (status.counts or {}).get(SlotState.FAILED) or status.failing,
        "retrying": status.retrying,
        "overdue": status.overdue,
        "late": status.late,
        "watcher": status.watcher_failing,
        "check": status.check_failing and not status.failed,
        "frozen": status.outdated,
        "paused": status.paused,
    }
    marks = {status.shown, *(mark for mark, holds in flags.items() if holds)}
    if marks & {"check", "frozen"}:
        marks.discard("fresh")
    return sorted(marks, key=_RANKS.__getitem__)


def _worst(status: Status) -> str:
    is_plain = not (status.troubled or status.check_failing or status.outdated)
    return status.shown if is_plain else _marks(status)[0]


def _tally(counts: Counter[Any]) -> dict[str, int]:
    return {mark: counts[mark] for mark in WORST_FIRST if counts[mark]}


def _listed(names: list[str], statuses: dict[str, Status]) -> tuple[list[tuple[str, str]], int]:
    """The worst few, each with its mark, and how many there are."""
    marked = [(name, _worst(statuses[name])) for name in sorted(names)]
    return sorted(marked, key=lambda each: _RANKS[each[1]])[:LISTED], len(names)


def _handles(drawn: "Picture", links: Links, view: View, name: str) -> list[Handle]:
    handles = []
    for side in SIDES:
        holders = [drawn.holders.get(other) for other in links.of(name, side)]
        if name in view.listed(side):
            handles.append(Handle(side, 0, view.retracting(name, side).url))
        elif outside := holders.count(None):
            handles.append(Handle(side, outside, view.expanding(name, side).url))
        elif folded := sum(1 for holder in holders if holder and holder.group):
            # They are in view, in folded groups. Opening all of those would bury them.
            handles.append(Handle(side, folded, view.around_of(name, side).url))
    return handles


def _groupings(links: Links) -> dict[str, str]:
    """Each value of `by`, with its words. In a workspace, projects come first."""
    first = "Project, then " if len(links.projects) > 1 else ""
    found = {"": f"{first}name prefix"} | ({"project": "project"} if first else {})
    for key in links.tag_keys:
        found[f"tag:{key}" if key else "tag"] = f"{first}tag {key}".strip()
    return {by: words[0].upper() + words[1:] for by, words in found.items()} | {"none": "Nothing"}


def _known_grouping(links: Links, by: str) -> str:
    """A bookmark still opens once its tag is gone."""
    return by if by in _groupings(links) else ""
