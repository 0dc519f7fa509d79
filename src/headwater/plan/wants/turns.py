"""Launches that share a slot go one after another.

Two launches of `a` and its reader `b`, each with its own params, must run as a, b, a, b. Side by
side, both runs of `b` would read the second `a`, and the first would be lost.
"""

from headwater.model.records import Request

_Place = tuple[str, str]


class Turns:
    """Never stored: a restart finds the same order, since it takes requests up oldest first."""

    def __init__(self) -> None:
        self._lines: dict[_Place, dict[int, Request]] = {}
        self._places: dict[int, list[_Place]] = {}
        self._waiting: set[int] = set()

    def join(self, request: Request) -> bool:
        """Put a launch in line if it is new, and say whether it has the turn."""
        if request.id not in self._places:
            self._places[request.id] = list(zip(request.jobs, request.keys or (), strict=False))
            for place in self._places[request.id]:
                self._lines.setdefault(place, {})[request.id] = request
            if not self._is_first(request.id):
                self._waiting.add(request.id)
        return not self.waits(request)

    def waits(self, request: Request) -> bool:
        return request.id in self._waiting

    def give_way(self, request: Request) -> list[Request]:
        """Take a launch out of every line, and return those whose turn that brings."""
        firsts: dict[int, Request] = {}
        for place in dict.fromkeys(self._places.get(request.id, ())):
            line = self._lines[place]
            del line[request.id]
            if line:
                first = next(iter(line.values()))
                firsts[first.id] = first
            else:
                del self._lines[place]
        self._places[request.id] = []
        self._waiting.discard(request.id)
        ready = [each for id, each in firsts.items() if id in self._waiting and self._is_first(id)]
        self._waiting.difference_update(each.id for each in ready)
        return ready

    def leave(self, request: Request) -> list[Request]:
        if request.id not in self._places:
            return []
        ready = self.give_way(request)
        del self._places[request.id]
        return ready

    def _is_first(self, id: int) -> bool:
        return all(next(iter(self._lines[place])) == id for place in self._places[id])
