"""The graph page: which assets and jobs to draw, and the arrows between them."""

import zlib
from collections import defaultdict, deque
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

from msgspec import Struct

from headwater.model.errors import UsageError
from headwater.model.topology import Topology
from headwater.service import Service
from headwater.service.declared import status_view
from headwater.service.lineage import undeclared_arrows
from headwater.service.views.assets import StatusView
from headwater.web import layout

MAX_BOXES = 200
MAX_ARROWS = 800
NEIGHBOURHOOD_BOXES = 40
NAME_CHARACTERS = 21

#: For each name, the names that it has an arrow to or from, and the arrow's style.
Arrows = dict[str, dict[str, str]]


class Query(Struct):
    selection: str = ""
    around: str | None = None
    node: str | None = None


class Box(NamedTuple):
    status: StatusView
    title: str
    x: float
    y: float
    hidden: int  # neighbours that are not drawn


def graph(service: Service, query: Query) -> dict[str, Any]:
    with service.read() as reading:
        topology = reading.topology
        statuses = {status.name: status for status in reading.statuses()}
        observed = undeclared_arrows(topology, reading.snapshot.facts)
    onward, back = _declared(topology)
    undeclared = [
        (each.asset, each.job) if each.kind == "undeclared_read" else (each.job, each.asset)
        for each in observed
    ]
    wanted, around, problem = list(statuses), None, ""
    try:
        if query.selection:
            selected = service.select([query.selection]).names
            wanted = [name for name in wanted if name in selected]
        around = query.around and service.assets.status(query.around).name
    except UsageError as error:
        problem = str(error)
    names = wanted
    if around or len(wanted) > MAX_BOXES:
        around = around or _most_in_need(service, wanted)
        names = _neighbourhood(around, set(wanted), onward, back)
    # Sorted, so that the same graph has the same layout in every process.
    ids = {name: place for place, name in enumerate(sorted(names))}
    styles = {
        (ids[source], ids[target]): style
        for source in ids
        for target, style in sorted(onward.get(source, {}).items())
        if target in ids
    }
    for source, target in sorted(undeclared):
        if source in ids and target in ids and source != target:
            styles.setdefault((ids[source], ids[target]), "undeclared")
    # Of a cycle, the layout sets aside the last arrow: one that does not wake its reader.
    edges = tuple(sorted(styles, key=lambda edge: bool(styles[edge])))
    placed = layout.lay_out(len(ids), edges[:MAX_ARROWS])
    chosen = service.assets.why(query.node) if query.node in statuses and query.node else None
    chosen_id = ids.get(chosen.name) if chosen else None
    boxes = [
        Box(
            status_view(topology, statuses[name]),
            _title(name),
            *placed.corners[id],
            sum(other not in ids for other in {*onward.get(name, ()), *back.get(name, ())}),
        )
        for name, id in ids.items()
    ]
    return {
        "boxes": sorted(boxes, key=lambda box: (box.x, box.y)),
        "arrows": [(path, styles[edge], chosen_id in edge) for edge, path in placed.paths.items()],
        "arrows_left_out": len(edges) - len(placed.paths),
        "styles": set(styles.values()),
        "placed": placed,
        "box": {"width": layout.BOX_WIDTH, "height": layout.BOX_HEIGHT},
        "shape": zlib.crc32("\n".join(ids).encode()),
        "wanted": len(wanted),
        "around": around,
        "chosen": chosen,
        "problem": problem,
    }


@lru_cache(1)
def _declared(topology: Topology) -> tuple[Arrows, Arrows]:
    """An `@asset` and its job have one name, and so one box."""
    onward: Arrows = defaultdict(dict)
    back: Arrows = defaultdict(dict)
    for node in topology.order:
        arrows = [(a.asset.name, node.name, "latest") for a in node.latest]
        arrows += [(a.asset.name, node.name, "") for a in node.inputs]
        arrows += [(node.name, asset.name, "") for asset in node.outputs]
        for source, target, style in arrows:
            if source != target:
                onward[source][target] = back[target][source] = style
    return onward, back


def _most_in_need(service: Service, names: list[str]) -> str:
    troubled = service.assets.statuses(states=["troubled"], limit=1).items
    return troubled[0].name if troubled and troubled[0].name in names else names[0]


def _neighbourhood(centre: str, among: set[str], onward: Arrows, back: Arrows) -> list[str]:
    """Return what is nearest upstream and downstream of one name."""
    found = {centre: None}
    frontier = deque([(centre, back), (centre, onward)])
    while frontier and len(found) < NEIGHBOURHOOD_BOXES:
        name, arrows = frontier.popleft()
        # Half of the room each way at first, so that many parents do not hide every child.
        room = min(NEIGHBOURHOOD_BOXES - len(found), NEIGHBOURHOOD_BOXES // 2)
        others: Iterable[str] = arrows.get(name, ())
        for other in [each for each in others if each in among and each not in found][:room]:
            found[other] = None
            frontier.append((other, arrows))
    return list(found)


def _title(name: str) -> str:
    """Shorten a name in the middle: its start and its end both tell it from others."""
    if len(name) <= NAME_CHARACTERS:
        return name
    return f"{name[:7]}\N{HORIZONTAL ELLIPSIS}{name[8 - NAME_CHARACTERS :]}"
