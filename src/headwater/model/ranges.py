"""Which partitions are neighbours, and so may share a call."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import groupby

from headwater.model.partitions import Partitions
from headwater.model.work import Input


def beyond(
    partitions: Partitions, key: str, known_names: Iterable[str], *, later: bool
) -> Iterator[str]:
    """The neighbour of a key on one side, then the neighbour of that, and so on.

    With periods they have the key's name. Without, they follow the order of the keys.
    """
    if (periods := partitions.periods) is None:
        names = partitions.names or sorted(known_names)
        place = partitions.name_order.get(key, -1) if partitions.names else bisect_left(names, key)
        if 0 <= place < len(names) and names[place] == key:
            places = range(place + 1, len(names)) if later else range(place - 1, -1, -1)
            yield from filter(partitions.has_name, map(names.__getitem__, places))
        return
    name, move = partitions.split(key)[1], periods.following if later else periods.before
    number = move(partitions.number(key))
    while number is not None:
        yield partitions.key_of(number, name)
        number = move(number)


def ranges(
    partitions: Partitions, keys: Iterable[str], most: int, known_names: Iterable[str] = ()
) -> list[list[str]]:
    """Cut keys into the fewest ranges of at most `most` neighbours, each oldest first."""
    if (periods := partitions.periods) is None:
        places = {name: n for n, name in enumerate(partitions.current_names(known_names))}
        placed = sorted(("", places.get(key, -2), key) for key in keys)
    else:
        placed = sorted((partitions.split(key)[1], partitions.number(key), key) for key in keys)
    found: list[list[str]] = []
    for _, of_name in groupby(placed, lambda each: each[0]):
        expected: int | None = None
        for _, number, key in of_name:
            if number != expected or len(found[-1]) >= most:
                found.append([])
            found[-1].append(key)
            expected = number + 1 if periods is None else periods.following(number)
    return found


def is_shared(job: Partitions, asset: Partitions) -> bool:
    """Whether all the members of a range read the same of an asset, and so get it as one would."""
    return not (asset.periods if job.periods else asset.keyed)


def united(asset: Partitions, inputs: list[Input]) -> Input:
    """All that the members of a range read of an asset, by key. A later member's version wins."""
    parts = {key: part for each in inputs for key, part in each.parts.items()}
    return Input(
        inputs[0].asset, {key: parts[key] for key in sorted(parts, key=asset.order)}, False
    )
