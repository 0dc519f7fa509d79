"""What a URL of the graph page asks to see, and the URL of each view that is one click from it."""

from urllib.parse import unquote, urlencode

from msgspec import Struct
from msgspec.structs import asdict, replace

from headwater.web.graphs.links import Side

MAX_STEPS = 40  # in each list of a URL. The oldest give way


class View(Struct, frozen=True):
    selection: str = ""
    q: str = ""  # a search: a name, some words of one, or a selection
    all: bool = False  # show every match of the search, even if one is exact
    around: str = ""
    by: str = ""
    # Lists with commas, oldest first: groups, and boxes whose neighbours are shown.
    open: str = ""
    fold: str = ""
    up: str = ""
    down: str = ""
    node: str = ""  # the chosen box

    @property
    def url(self) -> str:
        given = {name: 1 if value is True else value for name, value in asdict(self).items()}
        query = urlencode({name: value for name, value in given.items() if value}, safe=",:")
        return f"/graph?{query}" if query else "/graph"

    def but(self, **changes: str) -> "View":
        return replace(self, **changes)

    def listed(self, field: str) -> list[str]:
        return [unquote(each) for each in getattr(self, field).split(",") if each][-MAX_STEPS:]

    def opening(self, group: str) -> "View":
        return self._without("fold", group)._with("open", group)

    def folding(self, group: str) -> "View":
        return self._without("open", group)._with("fold", group)

    def expanding(self, name: str, side: Side) -> "View":
        return self._with(side, name)._without("fold", fan_id(name, side))

    def around_of(self, name: str, side: Side) -> "View":
        """A view of one box alone, with all of its neighbours on one side."""
        return View(around=name).expanding(name, side)

    def retracting(self, name: str, side: Side) -> "View":
        return self._without(side, name)

    def _with(self, field: str, item: str) -> "View":
        others = getattr(self._without(field, item), field)
        return self.but(**{field: f"{others},{_escaped(item)}" if others else _escaped(item)})

    def _without(self, field: str, item: str) -> "View":
        items = [each for each in getattr(self, field).split(",") if each != _escaped(item)]
        return self.but(**{field: ",".join(items[-MAX_STEPS:])})


def fan_id(name: str, side: Side) -> str:
    return f"{side}:{name}"


def _escaped(item: str) -> str:
    return item.replace("%", "%25").replace(",", "%2C")
