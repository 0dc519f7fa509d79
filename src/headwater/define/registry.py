"""Finding definitions: those made while a load runs, and those inside containers."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_made: ContextVar[list["Definition"] | None] = ContextVar("definitions", default=None)
CONTAINERS = (list, tuple, set, frozenset, dict)


class Definition:
    """Something that a load picks up, whether or not a variable holds it."""

    __slots__ = ("location",)

    def __init__(self, location: str) -> None:
        self.location = location
        if (made := _made.get()) is not None:
            made.append(self)


class Foreign(Definition):
    """A definition in another tool's spelling."""

    @staticmethod
    def translate(found: list[Any]) -> Iterable[object]:
        """Return native definitions for all the objects that share this function."""
        raise NotImplementedError


class Surrounded(Definition):
    """Another tool's project, which is translated last because its neighbours bear on it."""

    files: Sequence[str] = ()  # those that the translation has read, even if it then failed

    @staticmethod
    def translate(found: list[Any], others: list[Any]) -> Iterable[object]:
        """Return native definitions for all the objects that share this function."""
        raise NotImplementedError


@contextmanager
def recording() -> Iterator[list[Definition]]:
    made: list[Definition] = []
    token = _made.set(made)
    try:
        yield made
    finally:
        _made.reset(token)


def flatten(objects: Iterable[object]) -> Iterator[object]:
    """Yield all that is inside nested containers, in order. Containers may hold themselves."""
    seen: set[int] = set()
    stack = [iter(objects)]
    while stack:
        for item in stack[-1]:
            # `type` and not `isinstance`, which would wake lazy proxies by asking for `__class__`.
            if not issubclass(type(item), CONTAINERS):
                yield item
            elif id(item) not in seen:
                seen.add(id(item))
                container: Any = item
                stack.append(iter(container.values() if isinstance(item, dict) else container))
                break
        else:
            stack.pop()
