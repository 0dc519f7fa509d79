"""Which partitions of a job are frozen, as spans of periods, so that history adds nothing to it."""

from bisect import bisect_right
from collections.abc import Iterable
from operator import itemgetter

from msgspec import Struct
from msgspec.structs import replace

Span = tuple[int, int, bool]  # a first and a last period, and whether they are frozen or thawed
EVERY_KEY = ""


class Freezes(Struct, frozen=True, omit_defaults=True):
    """Partitions that have keys and no periods count as being in period 0."""

    #: What people have decided, in order and without overlap. A key has spans of its own only
    #: once it has been named apart from the others.
    spans: dict[str, tuple[Span, ...]] = {}
    after_seconds: float | None = None  # the `freeze_after` by which `aged` was found
    aged: int | None = None  # the last period that is older than that

    def spans_of(self, name: str) -> tuple[Span, ...]:
        return self.spans.get(name, self.spans.get(EVERY_KEY, ()))

    def by_hand(self, number: int, name: str) -> bool | None:
        """Whether a person froze or thawed a partition; None leaves it to `freeze_after`."""
        spans = self.spans_of(name)
        place = bisect_right(spans, number, key=itemgetter(0)) - 1
        return spans[place][2] if place >= 0 and number <= spans[place][1] else None

    def is_aged(self, number: int) -> bool:
        return self.aged is not None and number <= self.aged

    def next_closed(self, number: int, name: str) -> int | None:
        """The first period from this one on that is frozen by hand, or aged and not thawed."""
        spans = self.spans_of(name)
        for first, last, frozen in spans[bisect_right(spans, number - 1, key=itemgetter(1)) :]:
            if number < first and self.is_aged(number):
                break
            if frozen:
                return max(number, first)
            number = last + 1
        return number if self.is_aged(number) else None

    def decided(
        self, first: int, last: int, names: Iterable[str] | None, frozen: bool
    ) -> "Freezes":
        """Return these with a range frozen or thawed, for some keys or with None for all."""
        # A thaw is remembered only where it overrules `freeze_after`. Younger periods still age.
        end = last if frozen else first - 1 if self.aged is None else min(last, self.aged)
        spans = dict(self.spans)
        for name in {EVERY_KEY, *spans} if names is None else names:
            kept = [(first, end, frozen)] if first <= end else []
            for low, high, value in self.spans_of(name):
                parts = (low, min(high, first - 1), value), (max(low, last + 1), high, value)
                kept += [part for part in parts if part[0] <= part[1]]
            spans[name] = _joined(sorted(kept))
        return replace(self, spans=spans)


def _joined(spans: list[Span]) -> tuple[Span, ...]:
    joined: list[Span] = []
    for first, last, frozen in spans:
        if joined and joined[-1][1:] == (first - 1, frozen):
            first = joined.pop()[0]
        joined.append((first, last, frozen))
    return tuple(joined)
