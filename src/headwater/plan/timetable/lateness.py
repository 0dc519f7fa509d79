"""Raises an alert when a target passes its deadline, and ends it when the target has caught up."""

from functools import partial

from headwater.model.reasons import label
from headwater.model.times import format_duration, format_time
from headwater.plan.memory import incidents
from headwater.plan.memory.state import JUST_AFTER, Ref, State
from headwater.plan.memory.timers import Timers
from headwater.plan.rules.freshness import Freshness


class Lateness:
    """Its timers may be early and never late, so a change only has to bring them forward."""

    def __init__(self, state: State, freshness: Freshness, timers: Timers) -> None:
        self._state = state
        self._freshness = freshness
        self._timers = timers
        self.late = {
            (name, key)
            for (kind, name), keys in state.incidents.items()
            for key in (keys if kind == "late" else ())
        }
        self.to_check: dict[Ref, None] = {}

    def expect(self, ref: Ref, deadline: float) -> None:
        if deadline + JUST_AFTER < self._timers.time(("late", ref)):
            self._check_at(ref, deadline)

    def eased(self, ref: Ref) -> None:
        """Something upstream of a target has absorbed a change."""
        node, key = ref
        if (node.name, key) in self.late:
            # While its own oldest change is overdue, nothing upstream can end its lateness.
            own = self._freshness.direct(node, self._state.slot(node, key))
            if self._state.now <= self._freshness.deadline_at(ref, own):
                self.to_check[ref] = None

    def check(self) -> None:
        state, freshness = self._state, self._freshness
        refs, self.to_check = self.to_check, {}
        for ref in refs:
            node, key = ref
            if not freshness.is_late(ref):
                self.late.discard((node.name, key))
                incidents.end(state, "late", node.name, key)
                self._check_at(ref, freshness.deadline(ref))
            elif not incidents.is_open(state, "late", node.name, key):
                self.late.add((node.name, key))
                since = format_time(freshness.horizon(ref))
                message = (
                    f"{label(node.name, key)} is late: it has not absorbed a change from {since}"
                )
                if node.job.max_lag_seconds is not None:
                    message += f", and its max_lag is {format_duration(node.job.max_lag_seconds)}"
                incidents.begin(state, "late", node.name, key, f"{message}.")

    def _check_at(self, ref: Ref, deadline: float) -> None:
        ask = partial(self.to_check_later, ref)
        self._timers.set(("late", ref), deadline + JUST_AFTER, ask)

    def to_check_later(self, ref: Ref) -> None:
        self.to_check[ref] = None
