"""Places for the boxes and arrows of a graph, from left to right. It knows nothing of assets."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from graphlib import TopologicalSorter
from itertools import accumulate
from statistics import fmean
from typing import NamedTuple

BOX_WIDTH = 200
BOX_HEIGHT = 68
COLUMN_GAP = 52
ROW_GAP = 12
HEAD = 7  # the length of an arrow's head
_PART_GAP = 28  # between parts that no arrow joins
_PACKED_GAP = 36
_LONGEST_COLUMN = 16  # of boxes with no arrow. More are set side by side
_LOWEST_PORT = 280  # arrows meet a very tall box near its top, where its name is
# The best ranking takes seconds on a few thousand bends; the plain one stays in milliseconds.
_CAREFUL_SIZE = 250
_MAX_BENDS = 1500
_SPACING = 100  # the library's unit. Only the order of its places is used

Edge = tuple[int, int]
Point = tuple[float, float]
Size = tuple[float, float]


class Bend(NamedTuple):
    """Where a long arrow runs straight across a column."""

    left: float
    right: float
    y: float


class Layout(NamedTuple):
    corners: list[Point]  # the top left of each box
    paths: dict[Edge, str]  # SVG path data
    width: float
    height: float
    bends: dict[Edge, list[Bend]]
    rooms: dict[int, float]  # the width of each box's column
    packed: frozenset[int]  # boxes that are side by side only to save room


class _Part(NamedTuple):
    """A connected part. Its columns hold boxes and, with negative numbers, bends."""

    columns: list[list[int]]
    routes: dict[Edge, list[int]]


@lru_cache(128)
def lay_out(count: int, edges: tuple[Edge, ...], sizes: tuple[Size, ...] = ()) -> Layout:
    """Place boxes 0 to `count - 1`. An edge that closes a cycle is drawn, and moves nothing."""
    sizes = sizes or ((BOX_WIDTH, BOX_HEIGHT),) * count
    corners: dict[int, Point] = {}
    bends: dict[Edge, list[Bend]] = {}
    rooms: dict[int, float] = {}
    width = top = 0.0
    for part in _parts(_spans(edges)):
        ports, height = _ports(part, sizes)
        crossings, left = {}, 0.0
        for column in part.columns:
            right = left + max((sizes[node][0] for node in column if node >= 0), default=0)
            for node in column:
                if node < 0:
                    crossings[node] = Bend(left, right, top + ports[node])
                else:
                    corners[node] = left, top + ports[node] - port(sizes[node][1])
                    rooms[node] = right - left
            width, left = max(width, right), right + COLUMN_GAP
        bends |= {edge: [crossings[each] for each in route] for edge, route in part.routes.items()}
        top += height + _PART_GAP
    height = max(top - _PART_GAP, 0)
    alone = [node for node in range(count) if node not in corners]
    room = max((sizes[node][0] for node in alone), default=0)
    rooms |= dict.fromkeys(alone, room)
    pitch = room + _PACKED_GAP
    across = max(int((width + _PACKED_GAP) // pitch), 1 if len(alone) <= _LONGEST_COLUMN else 3)
    for first in range(0, len(alone), across):
        row = alone[first : first + across]
        corners |= {node: (place * pitch, top) for place, node in enumerate(row)}
        width = max(width, len(row) * pitch - _PACKED_GAP)
        height = top + max(sizes[node][1] for node in row)
        top = height + ROW_GAP

    def side(node: int, *, right: bool) -> Point:
        return corners[node][0] + right * sizes[node][0], corners[node][1] + port(sizes[node][1])

    paths = {
        edge: path(side(edge[0], right=True), bends.get(edge, ()), side(edge[1], right=False))
        for edge in edges
    }
    packed = frozenset(alone if across > 1 and len(alone) > 1 else ())
    in_order = [corners[node] for node in range(count)]
    return Layout(in_order, paths, width, height, bends, rooms, packed)


def port(height: float) -> float:
    """How far below its top the arrows meet a box."""
    return min(height // 2, _LOWEST_PORT)


def path(start: Point, bends: Sequence[Bend], end: Point) -> str:
    """Curve through each gap between columns, and run straight across the columns."""
    x, y = start
    data = f"M{x:g} {y:g}"
    tip = end[0] - HEAD
    for left, right, middle in (*bends, Bend(tip, tip, end[1])):
        pull = (left - x) / 2 if left > x else 2 * COLUMN_GAP
        data += f"C{x + pull:g} {y:g} {left - pull:g} {middle:g} {left:g} {middle:g}"
        data += f"H{right:g}" if right > left else ""
        x, y = right, middle
    return data


def _spans(edges: tuple[Edge, ...]) -> dict[Edge, int]:
    """Return how many columns each edge spans, leaving out those that close a cycle."""
    below: dict[int, int] = {node: 1 << node for edge in edges for node in edge}  # as bits
    parents = defaultdict(list)
    kept = []
    for source, target in edges:
        if below[target] >> source & 1:
            continue
        kept.append((source, target))
        parents[target].append(source)
        frontier = [source]
        while frontier:
            if below[target] & ~below[node := frontier.pop()]:
                below[node] |= below[target]
                frontier += parents[node]
    layer: dict[int, int] = {}
    for node in TopologicalSorter(parents).static_order():
        layer[node] = max((layer[parent] + 1 for parent in parents[node]), default=0)
    return {(source, target): layer[target] - layer[source] for source, target in kept}


def _parts(spans: dict[Edge, int]) -> list[_Part]:
    """Return the columns of each connected part, in an order with few crossings. Largest first."""
    from fast_sugiyama import from_edges

    if not spans:
        return []
    # The library's own bend ids follow its count of nodes, so ours must have no gaps.
    nodes = sorted({node for edge in spans for node in edge})
    ids = {node: place for place, node in enumerate(nodes)}
    size = sum(spans.values())

    def ours(id: int | str) -> int:
        return nodes[int(id)] if int(id) < len(nodes) else -int(id)

    found = []
    for positions, _, _, links in from_edges(
        [(ids[source], ids[target]) for source, target in spans],
        vertex_spacing=_SPACING,
        dummy_vertices=size <= _MAX_BENDS,
        dummy_size=0.3,
        ranking_type="minimize" if size <= _CAREFUL_SIZE else "up",
        transpose=size <= _CAREFUL_SIZE,
    ):
        columns = defaultdict(list)
        for id, (_, depth) in sorted(positions, key=lambda each: (-each[1][1], each[1][0])):
            columns[depth].append(ours(id))
        steps = [(ours(source), ours(target)) for source, target in links or ()]
        onward = {source: target for source, target in steps if source < 0}
        members = {node for column in columns.values() for node in column}
        routes: dict[Edge, list[int]] = {}
        for source, target in steps or spans:
            if source >= 0 and source in members:
                route = []
                while target < 0:
                    route.append(target)
                    target = onward[target]
                routes[source, target] = route
        found.append(_Part(list(columns.values()), routes))
    return sorted(found, key=lambda part: (-len(part.routes), min(part.routes)))


def _ports(part: _Part, sizes: tuple[Size, ...]) -> tuple[dict[int, float], float]:
    """Return the height of each box's port and of each bend, and that of the whole part."""
    before, after = defaultdict(list), defaultdict(list)
    for (source, target), route in part.routes.items():
        for one, other in zip([source, *route], [*route, target], strict=True):
            after[one].append(other)
            before[other].append(one)
    heights = {n: sizes[n][1] if n >= 0 else 0 for column in part.columns for n in column}
    ports = dict.fromkeys(heights, 0.0)
    for columns, sides in (
        (part.columns, [before]),
        (part.columns[::-1], [after]),
        (part.columns, [before, after]),
        (part.columns[::-1], [before, after]),
        (part.columns, [before]),
    ):
        for column in columns:
            pulls = ([ports[n] for side in sides for n in side[node]] for node in column)
            wishes = [fmean(each or [ports[n]]) for n, each in zip(column, pulls, strict=True)]
            ports.update(zip(column, _apart(wishes, [heights[n] for n in column]), strict=True))
    top = min(ports[node] - port(height) for node, height in heights.items())
    ports = {node: y - top for node, y in ports.items()}
    return ports, max(ports[node] - port(height) + height for node, height in heights.items())


def _apart(wishes: list[float], heights: list[float]) -> list[float]:
    """Return the ports nearest to those wished for at which a column's boxes do not overlap."""
    tops = accumulate((height + ROW_GAP for height in heights), initial=0.0)
    tight = [top + port(height) for top, height in zip(tops, heights, strict=False)]
    # Neighbours that would overlap join one block, which moves by the mean of their wishes.
    blocks: list[tuple[float, int]] = []
    for wish, least in zip(wishes, tight, strict=True):
        total, count = wish - least, 1
        while blocks and blocks[-1][0] / blocks[-1][1] > total / count:
            above = blocks.pop()
            total, count = total + above[0], count + above[1]
        blocks.append((total, count))
    shifts = (round(total / count) for total, count in blocks for _ in range(count))
    return [least + shift for least, shift in zip(tight, shifts, strict=True)]
