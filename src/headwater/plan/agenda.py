"""What the planner has yet to react to in this pass, and the order in which it does so.

A part that changes something notes it here, and `work_off` hands it to the part that must react.
Noting the same thing twice costs one reaction.
"""

import heapq
from collections.abc import Callable, Hashable, Sized
from typing import NamedTuple

from headwater.plan.memory.state import Ref


class Reactions(NamedTuple):
    """Who deals with each kind of entry. Those that return a bool say whether they did anything."""

    wake: Callable[[Ref, int], None]
    touched: Callable[[tuple[str, str]], None]
    admit: Callable[[dict[Ref, None]], None]
    open_lines: Callable[[dict[Hashable, None]], None]
    review_joins: Callable[[], bool]
    conclude: Callable[[int], None]
    lag_changed: Callable[[dict[Ref, float], dict[Ref, None]], None]
    fire_timers: Callable[[], bool]
    review_targets: Callable[[], bool]


class Agenda:
    def __init__(self) -> None:
        #: Slots that were woken or whose wake was withdrawn, with the position of the cause.
        self.woken: dict[Ref, int] = {}
        #: Jobs and assets, with a key, where something changed that others may be waiting for.
        self.touched: dict[tuple[str, str], None] = {}
        #: Jobs and backfills whose limit may have room for what waits in line.
        self.gates: dict[Hashable, None] = {}
        #: The ids of requests that have lost a want or a run, or may have become blocked.
        self.requests: dict[int, None] = {}
        #: Slots that have a change to absorb, with its time.
        self.lagging: dict[Ref, float] = {}
        #: Slots that may have absorbed one.
        self.eased: dict[Ref, None] = {}
        self._slots: dict[int, dict[Ref, None]] = {}  # to look at, by their job's level
        self._levels: list[int] = []  # a heap of the keys of `_slots`

    def __len__(self) -> int:
        queues: list[Sized] = [self.woken, self.touched, self.gates, self.requests, self.lagging]
        return sum(map(len, [*queues, self.eased, *self._slots.values()]))

    def look_at(self, ref: Ref) -> None:
        """Have admission look at the wants of a slot."""
        level = ref[0].level
        if level not in self._slots:
            self._slots[level] = {}
            heapq.heappush(self._levels, level)
        self._slots[level][ref] = None

    def work_off(self, react: Reactions, *, deciding: bool) -> None:
        """React until nothing more follows. Each turn takes the first stage that has work.

        A later stage thus always sees the whole effect of the earlier ones.
        """
        while True:
            # 1. Wakes become wants before any slot is judged. Otherwise the join of a diamond
            # would not see that its other side is about to run, and would run twice.
            if self.woken:
                woken, self.woken = self.woken, {}
                for ref, root in woken.items():
                    react.wake(ref, root)
            # 2. Find all who waited for a change, so that stage 3 can take them in order.
            elif self.touched:
                touched, self.touched = self.touched, {}
                for place in touched:
                    react.touched(place)
            # 3. Judge slots, one level at a time from upstream. Each is then judged once, when
            # it is known which of its parents are blocked, dismissed or running.
            elif self._levels:
                react.admit(self._slots.pop(heapq.heappop(self._levels)))
            # By now every want knows its obstacle, which is all that an explanation needs.
            elif not deciding:
                return
            # 4. Give out room under limits when all that are ready have lined up, so that it
            # goes to the best of them and not to the first.
            elif self.gates:
                gates, self.gates = self.gates, {}
                react.open_lines(gates)
            # Which runs must wait for a consistent join depends on all that have been made.
            elif react.review_joins():
                continue
            # 5. Only now can a request be called finished or blocked: none of its wants is about
            # to move.
            elif self.requests:
                ids, self.requests = self.requests, {}
                for id in ids:
                    react.conclude(id)
            # 6. Targets learn of changes in lag before timers fire, as that may set one for now.
            elif self.lagging or self.eased:
                lagging, eased, self.lagging, self.eased = self.lagging, self.eased, {}, {}
                react.lag_changed(lagging, eased)
            # 7. Timers, and 8. targets. A pull is the dearest decision and depends on all work
            # that is under way, so it comes last, with every target that is due now in view.
            elif not (react.fire_timers() or react.review_targets()):
                return
