"""Places for the boxes and arrows of a graph, from left to right. It knows nothing of assets."""

from collections import defaultdict
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import NamedTuple

BOX_WIDTH = 200
BOX_HEIGHT = 68
COLUMN_GAP = 52
ROW_GAP = 24
_COLUMN = BOX_WIDTH + COLUMN_GAP
_ROW = BOX_HEIGHT + ROW_GAP
# The best ranking takes seconds on a few thousand bends; the plain one stays in milliseconds.
_CAREFUL_SIZE = 250
_MAX_BENDS = 3000

Edge = tuple[int, int]
Point = tuple[float, float]


class Layout(NamedTuple):
    corners: list[Point]  # the top left of each box
    paths: dict[Edge, str]  # SVG path data
    width: float
    height: float


@lru_cache(16)
def lay_out(count: int, edges: tuple[Edge, ...]) -> Layout:
    """Place boxes 0 to `count - 1`. An edge that closes a cycle is drawn, and moves nothing."""
    corners: dict[int, Point] = {}
    bends: dict[Edge, list[Point]] = {}
    width = top = 0.0
    for places, routes in _components(_acyclic(edges)):
        corners |= {node: (x, top + y) for node, (x, y) in places.items()}
        bends |= {edge: [(x, top + y) for x, y in route] for edge, route in routes.items()}
        points = [*places.values(), *(point for route in routes.values() for point in route)]
        width = max(width, max(x for x, _ in points) + BOX_WIDTH)
        top += max(y for _, y in points) + _ROW + ROW_GAP
    alone = [node for node in range(count) if node not in corners]
    across = max(1, round((width + COLUMN_GAP) / _COLUMN), round((len(alone) / 2) ** 0.5))
    for place, node in enumerate(alone):
        corners[node] = (place % across * _COLUMN, top + place // across * _ROW)
    points = [*corners.values(), *(point for route in bends.values() for point in route)]
    return Layout(
        [corners[node] for node in range(count)],
        {edge: _path(corners[edge[0]], bends.get(edge, []), corners[edge[1]]) for edge in edges},
        max((x for x, _ in points), default=0) + BOX_WIDTH,
        max((y for _, y in points), default=0) + BOX_HEIGHT,
    )


def _acyclic(edges: tuple[Edge, ...]) -> dict[Edge, int]:
    """Return how many layers each edge spans, having dropped the last edge of each cycle."""
    kept = {edge: place for place, edge in enumerate(edges)}
    while True:
        parents = defaultdict(list)
        for source, target in kept:
            parents[target].append(source)
        try:
            order = list(TopologicalSorter(parents).static_order())
        except CycleError as error:
            del kept[max(pairwise(error.args[1]), key=kept.__getitem__)]
            continue
        layer: dict[int, int] = {}
        for node in order:
            layer[node] = max((layer[parent] + 1 for parent in parents[node]), default=0)
        return {(source, target): layer[target] - layer[source] for source, target in kept}


def _components(spans: dict[Edge, int]) -> list[tuple[dict[int, Point], dict[Edge, list[Point]]]]:
    """Return the boxes and the bends of long edges for each connected part, largest first."""
    from fast_sugiyama import from_edges

    if not spans:
        return []
    # The library's own bend ids follow its count of nodes, so ours must have no gaps.
    nodes = sorted({node for edge in spans for node in edge})
    ids = {node: place for place, node in enumerate(nodes)}
    size = sum(spans.values())
    parts = from_edges(
        [(ids[source], ids[target]) for source, target in spans],
        vertex_spacing=_ROW,
        dummy_vertices=size <= _MAX_BENDS,
        dummy_size=0.3,
        ranking_type="minimize" if size <= _CAREFUL_SIZE else "up",
        transpose=size <= _CAREFUL_SIZE,
    )
    found = []
    for positions, _, _, links in parts:
        highest = max(y for _, (_, y) in positions)
        lowest = min(x for _, (x, _) in positions)
        at = {
            int(id): (round((highest - y) / _ROW) * _COLUMN, round(x - lowest))
            for id, (x, y) in positions
        }
        steps = [(int(source), int(target)) for source, target in links or ()]
        onward = {source: target for source, target in steps if source >= len(nodes)}
        routes: dict[Edge, list[Point]] = {}
        for source, target in steps:
            if source < len(nodes):
                route: list[Point] = []
                while target >= len(nodes):
                    route.append(at[target])
                    target = onward[target]
                routes[nodes[source], nodes[target]] = route
        boxes: dict[int, Point] = {nodes[id]: at[id] for id in at if id < len(nodes)}
        found.append((boxes, routes))
    return sorted(found, key=lambda part: (-len(part[0]), min(part[0])))


def _path(source: Point, bends: list[Point], target: Point) -> str:
    """Curve through each gap between columns, and run straight across the columns."""
    x, y = source[0] + BOX_WIDTH, source[1] + BOX_HEIGHT / 2
    data = f"M{x:g} {y:g}"
    for place, (left, top) in enumerate([*bends, target]):
        middle = top + BOX_HEIGHT / 2
        pull = COLUMN_GAP / 2 if left > x else 2 * COLUMN_GAP
        if place == len(bends):
            return f"{data}C{x + pull:g} {y:g} {left - pull:g} {middle:g} {left - 7:g} {middle:g}"
        data += f"C{x + pull:g} {y:g} {left - pull:g} {middle:g} {left:g} {middle:g}h{BOX_WIDTH}"
        x, y = left + BOX_WIDTH, middle
    return data
