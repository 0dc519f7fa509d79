"""Where to go on in a Kafka topic, and what has been lost since the cursor was stored.

Each mapping is by the number of a partition. A mark begins with the offset of its message.
"""

from collections.abc import Mapping
from typing import NamedTuple


class Bounds(NamedTuple):
    low: int  # the oldest offset that is kept
    high: int  # the offset of the next message


class Start(NamedTuple):
    offsets: dict[int, int]
    marks: dict[int, str]
    missed: list[tuple[str, str]]


def marked_offsets(
    stored: Mapping[int, int], marks: Mapping[int, str], bounds: Mapping[int, Bounds]
) -> dict[int, int]:
    """Return the offset of each partition's last message that was read, if it is still kept."""
    offsets = {n: int(marks[n].partition(":")[0]) if n in marks else stored[n] - 1 for n in stored}
    return {
        n: at for n, at in offsets.items() if n in bounds and bounds[n].low <= at < bounds[n].high
    }


def resume(
    stored: Mapping[int, int],
    marks: Mapping[int, str],
    bounds: Mapping[int, Bounds],
    found: Mapping[int, str],
) -> Start:
    """`found` has the marks of the messages that are now at the `marked_offsets`.

    A negative offset stands for the beginning, wherever that is.
    """
    intact = {n for n in found if found[n] == marks.get(n)}
    replaced = {n for n in found if n in marks} - intact
    replaced |= {n for n in stored if n not in bounds or stored[n] > bounds[n].high}
    if replaced and not intact:
        text = (
            "The topic was recreated or cut back, and is read again from its beginning. "
            "Any message that it lost before being read was missed."
        )
        return Start({n: each.low for n, each in bounds.items()}, {}, [("recreated", text)])
    start = Start({}, {n: mark for n, mark in {**marks, **found}.items() if n in bounds}, [])
    gaps: dict[int, range] = {}
    for number, (low, high) in sorted(bounds.items()):
        offset = stored.get(number, 0)  # a partition that was added starts at 0
        start.offsets[number] = min(max(offset, low), high)
        if 0 <= offset < low:
            gaps[number] = range(offset, low)
        if number in replaced:
            if number not in found:
                start.marks.pop(number, None)
            text = (
                f"Partition {number} was cut back to before offset {offset}, and is read on "
                f"from {start.offsets[number]}. Any message written over an earlier one was missed."
            )
            start.missed.append(("truncated", text))
    if gaps:
        start.missed.append(("gap", _describe(gaps)))
    return start


def _describe(gaps: Mapping[int, range]) -> str:
    places = [f"offsets {gap[0]} to {gap[-1]} of partition {n}" for n, gap in gaps.items()]
    more = f", and more in {len(places) - 5} other partitions" * (len(places) > 5)
    return (
        f"Up to {sum(map(len, gaps.values())):,} messages were missed, because the topic deleted "
        f"them before they were read: {', '.join(places[:5])}{more}. Produce them again, and "
        "keep the topic's retention longer than any stop."
    )
