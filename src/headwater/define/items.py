"""The worker's side of `map`: listing a step's items, and putting together what they gave."""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

from msgspec import Struct

from headwater.define.outputs import MAX_OUTPUTS, Emitted, FinalError
from headwater.model.errors import HeadwaterError, type_in_words
from headwater.model.flow import MAX_ITEMS


class _Unmappable(FinalError, HeadwaterError):
    """Another attempt would be given the same."""


class Written(Struct, frozen=True):
    """Stored for an item that gave `Output`s, which are recorded once all items have succeeded."""

    value: Any
    outputs: list[Emitted]


def listed(step: str, given: Any) -> list[Any]:
    # Each of these can be iterated, and gives what nobody means: letters, keys or column names.
    misleading = isinstance(given, str | bytes | Mapping) or hasattr(given, "columns")
    if misleading or not isinstance(given, Iterable):
        what = "None" if given is None else type_in_words(given)
        raise _Unmappable(f"{step!r} is mapped over {what}. Give it a list, one entry an item.")
    found = list(islice(given, MAX_ITEMS + 1))
    if len(found) > MAX_ITEMS:
        raise _Unmappable(
            f"{step!r} is mapped over more than {MAX_ITEMS:,} items, which is the limit. "
            "Give each item several, or use partitions."
        )
    return found


def zipped(step: str, sources: list[Any]) -> list[tuple[Any, ...]]:
    lists = [listed(step, each) for each in sources]
    if len(set(map(len, lists))) > 1:
        lengths = " and ".join(f"{len(each):,}" for each in lists)
        raise _Unmappable(f"{step!r} is mapped over lists of {lengths} items. Make them as long.")
    return list(zip(*lists, strict=True))


def value_of(stored: Any) -> Any:
    return stored.value if isinstance(stored, Written) else stored


def outputs_of(step: str, stored: list[Any]) -> list[Emitted] | None:
    """All that the items gave as `Output`s, in their order. None if they only returned values."""
    if not (written := [each for each in stored if isinstance(each, Written)]):
        return None
    if sum(len(each.outputs) for each in written) > MAX_OUTPUTS:
        raise _Unmappable(f"The items of {step!r} may give {MAX_OUTPUTS:,} Outputs in all.")
    return [output for each in written for output in each.outputs]
