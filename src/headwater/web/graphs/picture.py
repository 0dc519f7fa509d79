"""Boxes, folded groups and open ones with their places, and the arrows between them.

Each open group is laid out by itself, and then takes part in its parent's layout as one large box.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from math import ceil
from typing import NamedTuple

from rich.cells import cell_len, chop_cells

from headwater.web import layout
from headwater.web.graphs.groups import Group, Member
from headwater.web.graphs.links import Links

MAX_ARROWS = 800
# Names are set in a fixed-width font, so that their room is known here. See graph.css.
_CHARACTER = 7.55
LINE = 16
_LINE_CHARACTERS = 27
_MARGIN = 11
_STATE_LINE = 36  # with the space above the name
_CHEVRON = 16
_LEAST_BOX_WIDTH = 160
_LEAST_GROUP_WIDTH = 140
_WIDEST_BOX = 242
_FRAME_MARGIN = 10
_WORD = re.compile(r"[^._/ -]*[._/ -]+|[^._/ -]+")


class Line(NamedTuple):
    text: str
    faint: bool  # it is of the name's path, and not of its last part


@dataclass(eq=False)
class Shape:
    """A box, or a group. An open group has the shapes that are `inside` it."""

    member: Member
    path: "tuple[Shape, ...]" = ()  # the groups around it, outermost first, and then itself
    inside: "list[Shape]" = field(default_factory=list)
    lines: list[Line] = field(default_factory=list)
    place: int = 0  # among its siblings
    x: float = 0
    y: float = 0
    width: float = 0
    height: float = 0
    head: float = 0  # the height of its name and state
    placed: layout.Layout | None = None  # of what is inside

    @property
    def group(self) -> Group | None:
        return self.member if isinstance(self.member, Group) else None

    @property
    def key(self) -> str:
        return f"group:{self.member.id}" if isinstance(self.member, Group) else f"box:{self.member}"

    @property
    def port(self) -> float:
        return self.y + layout.port(self.height)

    @property
    def origin(self) -> layout.Point:
        """Where the layout of what is inside starts."""
        return self.x + _FRAME_MARGIN, self.y + self.head

    def descendants(self) -> "Iterator[Shape]":
        for shape in self.inside:
            yield shape
            yield from shape.descendants()


class Arrow(NamedTuple):
    path: str
    style: str
    reads: int  # how many reads and writes it stands for
    source: Shape
    target: Shape
    near: bool  # it is one of the chosen box's own


class Picture(NamedTuple):
    shapes: list[Shape]  # each open group before what is inside it
    holders: dict[str, Shape]  # by name, its box or the folded group that hides it
    arrows: list[Arrow]
    arrows_left_out: int
    width: float
    height: float


Pair = tuple[Shape, Shape]


def draw(links: Links, members: list[Member], opened: set[str], chosen: str) -> Picture:
    top = Shape("")
    top.path = (top,)
    holders: dict[str, Shape] = {}
    _fill(top, members, opened, holders)
    reads = Counter(
        (shape, holders[other], style)
        for name, shape in holders.items()
        for other, style in links.of(name, "down").items()
        if holders.get(other, shape) is not shape
    )
    weights: defaultdict[Shape, Counter[layout.Edge]] = defaultdict(Counter)
    for (source, target, style), count in reads.items():
        one, other = _siblings(source, target)
        # Of a cycle, the layout sets aside the lightest arrow: one that wakes nobody, if any.
        weights[one.path[-2]][one.place, other.place] += 0 if style else count
    _measure(top, weights)
    top.x, top.y = -_FRAME_MARGIN, -top.head
    _position(top)
    arrows = _arrows(reads, holders.get(chosen))
    own = sum(arrow.near for arrow in arrows)
    kept = arrows[-max(MAX_ARROWS, own) :]
    assert top.placed is not None
    size = top.placed.width, top.placed.height
    return Picture(list(top.descendants()), holders, kept, len(arrows) - len(kept), *size)


def _fill(frame: Shape, members: list[Member], opened: set[str], holders: dict[str, Shape]) -> None:
    for place, member in enumerate(members):
        shape = Shape(member, place=place)
        shape.path = (*frame.path, shape)
        frame.inside.append(shape)
        if isinstance(member, str):
            shape.lines, holders[member] = _name_lines(member), shape
            continue
        shape.lines = [Line(text, faint=False) for text in _wrapped(member.label)]
        if member.id in opened:
            _fill(shape, member.members, opened, holders)
        else:
            holders.update(dict.fromkeys(member.names, shape))


def _name_lines(name: str) -> list[Line]:
    """The whole name. A long one has its last part on lines of its own."""
    cut = max(name.rfind(".", 0, -1), name.rfind("/", 0, -1)) + 1
    if cell_len(name) <= _LINE_CHARACTERS - 8:
        cut = 0
    path = [Line(text, faint=True) for text in _wrapped(name[:cut])]
    return [*path, *(Line(text, faint=False) for text in _wrapped(name[cut:]))]


def _wrapped(text: str) -> list[str]:
    lines: list[str] = []
    for word in _WORD.findall(text):
        if lines and cell_len(lines[-1] + word) <= _LINE_CHARACTERS:
            lines[-1] += word
        else:
            lines += chop_cells(word, _LINE_CHARACTERS)
    return lines


def _siblings(source: Shape, target: Shape) -> Pair:
    """The two members of one group between which an arrow runs."""
    return next(pair for pair in zip(source.path, target.path, strict=False) if pair[0] != pair[1])


def _measure(shape: Shape, weights: dict[Shape, Counter[layout.Edge]]) -> None:
    name = ceil(_CHARACTER * max((cell_len(line.text) for line in shape.lines), default=0))
    least, name = (_LEAST_GROUP_WIDTH, name + _CHEVRON) if shape.group else (_LEAST_BOX_WIDTH, name)
    shape.width = max(least, name + 2 * _MARGIN)
    shape.height = shape.head = LINE * len(shape.lines) + _STATE_LINE
    if not shape.inside:
        return
    for each in shape.inside:
        _measure(each, weights)
    weight = weights[shape]
    edges = tuple(sorted(weight, key=lambda edge: (-weight[edge], edge))[:MAX_ARROWS])
    if not edges:
        first = shape.inside[0]
        first.width = max(first.width, shape.width - 2 * _FRAME_MARGIN)
    sizes = tuple((each.width, each.height) for each in shape.inside)
    shape.placed = layout.lay_out(len(sizes), edges, sizes)
    for each in shape.inside:  # a column looks best with one width
        each.width = max(each.width, min(shape.placed.rooms[each.place], _WIDEST_BOX))
    shape.width = max(shape.width, shape.placed.width + 2 * _FRAME_MARGIN)
    shape.height += shape.placed.height + _FRAME_MARGIN


def _position(frame: Shape) -> None:
    if frame.placed is None:
        return
    left, top = frame.origin
    for shape, (x, y) in zip(frame.inside, frame.placed.corners, strict=True):
        shape.x, shape.y = left + x, top + y
        _position(shape)
    frame.inside.sort(key=lambda shape: (shape.x, shape.y))  # the order of the Tab key


def _arrows(reads: Counter[tuple[Shape, Shape, str]], chosen: Shape | None) -> list[Arrow]:
    """Return the arrows, with those that matter most last, so that they are drawn on top."""
    counts: Counter[tuple[Shape, Shape, str, bool]] = Counter()
    ends: dict[tuple[Shape, Shape, bool], Shape] = {}

    def end(shape: Shape, outermost: Shape, leaving: bool) -> Shape:
        if (key := (shape, outermost, leaving)) not in ends:
            ends[key] = _clear_end(*key)
        return ends[key]

    for (source, target, style), count in reads.items():
        one, other = _siblings(source, target)
        start = source if source is chosen else end(source, one, True)
        stop = target if target is chosen else end(target, other, False)
        counts[start, stop, style, chosen in (source, target)] += count
    arrows = [
        Arrow(_path(source, target), style, count, source, target, near)
        for (source, target, style, near), count in counts.items()
    ]
    return sorted(arrows, key=lambda arrow: (arrow.near, arrow.style == "undeclared", arrow.reads))


def _clear_end(shape: Shape, outermost: Shape, leaving: bool) -> Shape:
    """An arrow that passed behind another box would seem to be that box's. It ends at the frame."""
    end = shape
    for inner in shape.path[: len(outermost.path) - 1 : -1]:
        frame = inner.path[-2]
        assert frame.placed is not None
        if inner.place in frame.placed.packed or any(
            (other.x > inner.x if leaving else other.x < inner.x)
            and other.y <= end.port <= other.y + other.height
            for other in frame.inside
        ):
            end = frame
    return end


def _path(source: Shape, target: Shape) -> str:
    one, other = _siblings(source, target)
    frame = one.path[-2]
    assert frame.placed is not None
    x, y = frame.origin
    between = frame.placed.bends.get((one.place, other.place), ())
    bends = [layout.Bend(x + left, x + right, y + middle) for left, right, middle in between]
    inset = min(target.x - other.x, _FRAME_MARGIN)
    start, edge = source.x + source.width, one.x + frame.placed.rooms[one.place]
    path = layout.path((edge, source.port), bends, (other.x + inset, target.port))
    path += f"H{target.x - layout.HEAD:g}" if target.x > other.x + inset else ""
    return f"M{start:g} {source.port:g}L{path[1:]}" if start < edge else path
