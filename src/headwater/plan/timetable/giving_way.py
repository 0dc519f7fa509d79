"""Which places in the timetable a ready step must leave free."""

from typing import NamedTuple

from headwater.model.records import Run
from headwater.model.topology import JobNode
from headwater.plan.timetable.placement import Booking
from headwater.plan.timetable.skyline import TOUCHING_SECONDS
from headwater.plan.timetable.table import Table
from headwater.plan.wants.cone import MIN_MARGIN_SECONDS

# Work with no deadline gives way to work that has one for at least this long, and at most a day.
PATIENCE_SECONDS = 300.0
_MOST_PATIENCE_SECONDS = 86400.0


class Claim(NamedTuple):
    """A step that could start now."""

    run: Run
    node: JobNode
    own: Booking | None
    seconds: float
    since: float  # when its work was asked for
    now: float
    table: Table

    def gives_way_to(self, booking: Booking) -> bool:
        run, own, goal = self.run, self.own, booking.goal
        priority = -goal.rank[0]
        own = own if own is not None and not own.goal.hopeless else None
        its_turn = own is not None and own.start <= self.now + TOUCHING_SECONDS
        if priority < run.priority and (own is None or its_turn or self.table.pressed):
            return False
        # No worker is left idle for a place that is past keeping.
        missed_by = max(booking.earliest, self.now) - booking.start
        lost = missed_by > (self.seconds if booking.wanted else TOUCHING_SECONDS)
        if priority <= run.priority and (lost or self.table.overloaded):
            return False
        if own is not None and its_turn and priority == run.priority:
            # If it is overdue by more than any margin makes up for, not all can be on time, and
            # the earlier deadline goes first.
            overdue = self.now - own.start > MIN_MARGIN_SECONDS + TOUCHING_SECONDS
            return overdue and goal.deadline < own.goal.deadline
        if booking.ref[0] is self.node and self.node.job.max_active_runs:
            return False  # that one waits for this run's room in any case
        if own is not None and run.start_by is not None:
            return True  # it has a place of its own to fall back on
        # Other work must not starve. If it is too long for the gap between two pulls, it goes
        # right after one, which harms least. Else it waits as long as a gap takes to come round.
        gap = goal.lag - (goal.ends_by - booking.start) - (goal.deadline - booking.start)
        just_pulled = not booking.wanted and goal.deadline - goal.lag >= self.since
        if self.seconds > gap and just_pulled:
            return False
        patience = max(PATIENCE_SECONDS, min(goal.lag, _MOST_PATIENCE_SECONDS))
        return priority > run.priority or self.now < self.since + self.seconds + patience
