"""Store the list that a step is mapped over in parts, so that an item loads little but its own."""

import pickle
from collections.abc import Callable, Iterator

from headwater.model.records import Part, Value

_PART_BYTES = 32 << 10
_PART_ITEMS = 200


def stored_parts(items: list[object], put: Callable[[object], Value | None]) -> tuple[Part, ...]:
    parts = [(first, items[first:end]) for first, end in _ranges(items)]
    return tuple(Part(first, value) for first, part in parts if (value := put(part)))


def _ranges(items: list[object]) -> Iterator[tuple[int, int]]:
    first = size = 0
    for index, item in enumerate(items):
        own = _size(item)
        if index > first and (size + own > _PART_BYTES or index - first == _PART_ITEMS):
            yield first, index
            first, size = index, 0
        size += own
    if items:
        yield first, len(items)


def _size(item: object) -> int:
    try:
        return len(pickle.dumps(item))
    except Exception:  # the store may know a way, or will say what is wrong
        return _PART_BYTES
