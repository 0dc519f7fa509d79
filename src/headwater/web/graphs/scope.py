"""Which names a view holds, and which of their groups are open."""

from collections import deque
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from headwater.model.errors import UsageError
from headwater.model.selection import Selection
from headwater.web.graphs.groups import FLAT_NAMES, MAX_MEMBERS, Group, Member, fan, grouped
from headwater.web.graphs.links import SIDES, Links, Side
from headwater.web.graphs.view import View, fan_id

MAX_BOXES = 300
_FEW = 12  # neighbours on one side. More than these share a frame
_FEW_WIDE = 2  # projects or tags that open side by side
_SAMPLE = 6  # of many, until the rest are asked for
_SIDE_WORDS = {"up": "Upstream", "down": "Downstream"}


class Scope(NamedTuple):
    """What a view starts from: all names, a selection, some matches or a box's neighbourhood."""

    view: View  # with a search replaced by what it came to
    names: list[str]
    problem: str = ""


class Opened(NamedTuple):
    view: View  # with the groups around the chosen box among those that it opens
    ids: set[str]
    refused: int  # groups that stay folded for want of room


def scope_of(links: Links, view: View) -> Scope:
    if view.around:
        if name := links.find(view.around):
            return Scope(view.but(around=name), _neighbourhood(links, name, view))
        view = view.but(around="", q=view.around)
    if not (text := (view.q or view.selection).strip()):
        return Scope(view, links.names)
    matches, exact = links.matching(text), links.find(text)
    if view.q and not view.all and (exact or len(matches) == 1):
        name = exact or matches[0]
        return scope_of(links, view.but(q="", selection="", around=name, node=view.node or name))
    if view.q and matches:
        return Scope(view.but(selection=""), sorted(matches))
    try:
        names = Selection(links.topology, [text]).names
    except UsageError as error:
        if matches:
            return scope_of(links, view.but(q=text))
        return Scope(view.but(q="", selection=""), links.names, str(error))
    return Scope(view.but(q="", selection=text), [name for name in links.names if name in names])


def members_of(links: Links, scope: Scope) -> list[Member]:
    """The scope in its groups, and beside them the neighbours that have been asked for."""
    view, shown = scope.view, set(scope.names)
    steps = [(name, side) for side in SIDES for name in view.listed(side)]
    expanded = {name for name, _ in steps}
    loose: list[str] = []
    fans: list[Member] = []
    # An expansion counts once its box is in view, which another expansion may bring about.
    while step := next((each for each in steps if each[0] in shown), None):
        steps.remove(step)
        new = sorted(links.of(*step).keys() - shown)
        shown.update(new)
        if len(new) <= _FEW and len(loose) < MAX_MEMBERS:
            loose += new
            continue
        loose += [name for name in new if name in expanded]
        if framed := [name for name in new if name not in expanded]:
            fans.append(fan(fan_id(*step), f"{_SIDE_WORDS[step[1]]} of {step[0]}", framed))
    by = view.by or "prefix"
    return [*_grouped(links, tuple(scope.names), by), *loose, *fans]


@lru_cache(4)
def _grouped(links: Links, names: tuple[str, ...], by: str) -> list[Member]:
    return grouped(links, list(names), by)


def opened(members: list[Member], view: View) -> Opened:
    """Open what the view asks for, and what opens by itself. The newest wishes come first."""
    folded, by_itself = set(view.listed("fold")), _open_at_first(members)
    by_itself |= {fan_id(name, side) for side in SIDES for name in view.listed(side)}
    level = members
    while holder := next((each for each in _groups(level) if view.node in each.names), None):
        if holder.id in folded:
            break
        if holder.id not in by_itself and holder.id not in view.listed("open"):
            view = view.opening(holder.id)
        level = holder.members
    ages = {id: place for place, id in enumerate(view.listed("open"), 1)}
    wishes: list[tuple[int, int, Group, str | None]] = []

    def gather(level: list[Member], depth: int, parent: str | None) -> int:
        newest = 0
        for group in _groups(level):
            if group.id in ages or (group.id in by_itself and group.id not in folded):
                age = max(ages.get(group.id, 0), gather(group.members, depth + 1, group.id))
                wishes.append((-age, depth, group, parent))
                newest = max(newest, age)
        return newest

    newest = gather(members, 0, None)
    ids: set[str] = set()
    boxes = len(members)
    for age, _, group, parent in sorted(wishes, key=lambda wish: wish[:2]):
        fits = boxes + len(group.members) <= MAX_BOXES or -age == newest > 0
        if fits and (parent is None or parent in ids):
            ids.add(group.id)
            boxes += len(group.members)
    return Opened(view, ids, len(wishes) - len(ids))


def _open_at_first(members: list[Member]) -> set[str]:
    """Open the groups that have few members, a whole level at a time, while they fit a screen."""
    ids: set[str] = set()
    boxes, level = len(members), _groups(members)
    small = sum(len(group.names) for group in level) + boxes - len(level) <= FLAT_NAMES
    while level := [group for group in level if small or len(group.members) <= _FEW]:
        boxes += sum(len(group.members) - 1 for group in level)
        if not small and (boxes > FLAT_NAMES or sum(group.wide for group in level) > _FEW_WIDE):
            break
        ids.update(group.id for group in level)
        level = _groups(member for group in level for member in group.members)
    return ids


def _groups(members: Iterable[Member]) -> list[Group]:
    return [member for member in members if isinstance(member, Group)]


def _neighbourhood(links: Links, centre: str, view: View) -> list[str]:
    """What is nearest on each side. Past the centre, a box has all its neighbours or none."""
    found = {centre}
    side: Side
    for side in SIDES:
        nearest = sorted(links.of(centre, side))
        if len(nearest) > _FEW:
            found.update(() if centre in view.listed(side) else nearest[:_SAMPLE])
            continue
        found.update(nearest)
        room, frontier = _FEW - len(nearest), deque(nearest)
        while frontier:
            new = sorted(links.of(frontier.popleft(), side).keys() - found)
            if len(new) <= room:
                room -= len(new)
                found.update(new)
                frontier += new
    return sorted(found)
