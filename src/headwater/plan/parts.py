"""The planner's parts, wired together for one graph.

All that they hold beyond the `State` is derived from it, so a restart, a reload and a pause take
the same path: the parts are built afresh.
"""

from headwater.model.topology import Topology
from headwater.plan.changes.calendar import Calendar
from headwater.plan.changes.intake import Intake
from headwater.plan.changes.reconcile import reconcile
from headwater.plan.changes.waking import Signals, Waking, runs_when_woken
from headwater.plan.memory.state import State
from headwater.plan.memory.timers import Timers
from headwater.plan.rules.freshness import Freshness
from headwater.plan.rules.relations import Relations
from headwater.plan.running.outcomes import Outcomes
from headwater.plan.running.runs import Runs
from headwater.plan.timetable.targets import Targets
from headwater.plan.wants.admission import Admission
from headwater.plan.wants.demand import Demand
from headwater.plan.wants.requests import Requests
from headwater.plan.wants.steering import Steering


class Parts:
    """With `deciding` off, they only explain: no target pulls and no run is made."""

    def __init__(self, topology: Topology, state: State, *, deciding: bool) -> None:
        self.topology = topology
        self.state = state
        self.timers = timers = Timers()
        self.relations = relations = Relations(state)
        self.freshness = freshness = Freshness(relations)
        self._signals = signals = Signals()
        self.demand = demand = Demand(state, signals)
        waking = Waking(relations, signals)
        self.requests = requests = Requests(topology, relations, freshness, demand, timers)
        outcomes = Outcomes(topology, relations, freshness, waking, requests, signals)
        self.runs = runs = Runs(topology, state, demand, timers, outcomes)
        self.intake = Intake(topology, relations, waking, signals)
        self.steering = Steering(topology, relations, demand, requests, runs)
        self.calendar = Calendar(relations, waking, demand, requests)
        self._admission = Admission(
            relations, freshness, demand, requests, timers, runs if deciding else None
        )
        self._targets = Targets(relations, freshness, demand, requests, timers)
        self._deciding = deciding
        self._targeting = deciding and not state.asked_only
        reconcile(topology, relations, waking)
        self.calendar.start(topology)

    def restore(self) -> None:
        """Take up the wakes, requests and runs that the ledger holds."""
        state, signals = self.state, self._signals
        for node in self.topology.order:
            for key, slot in state.book(node).pending.items():
                if slot.woken and runs_when_woken(node, slot):
                    signals.woken.setdefault((node, key), 0)
        for request in list(state.requests.values()):
            # An explanation needs no more of a backfill than its row, however large it is.
            if self._deciding or request.kind != "backfill":
                self.requests.restore(request)
        self.runs.restore()
        if self._targeting:
            signals.lagging = {}
            self._targets.start(self.topology)

    def react(self) -> None:
        """React to all that has happened, until nothing more follows."""
        signals, demand, targets = self._signals, self.demand, self._targets
        while True:
            if signals.woken:
                woken, signals.woken = signals.woken, {}
                for ref, root in woken.items():
                    self.requests.wake(ref, root)
            elif signals.touched:
                touched, signals.touched = signals.touched, {}
                for place in touched:
                    self._admission.touched(place)
                    targets.touched(place)
            elif self._admission.look():
                continue
            elif not self._deciding:
                return
            elif self._admission.open_lines():
                continue
            elif demand.changed_orders:
                self._conclude()
            elif signals.lagging or signals.eased:
                if self._targeting:
                    targets.lagging(signals.lagging)
                    targets.eased(signals.eased)
                signals.lagging, signals.eased = {}, {}
            elif self.timers.next_time <= self.state.now:
                self.timers.fire(self.state.now)
            elif targets.to_review:
                targets.review()
            else:
                return

    def _conclude(self) -> None:
        orders, self.demand.changed_orders = self.demand.changed_orders, {}
        for order in orders:
            request = order.request
            if self.requests.conclude(order) and request.kind == "target" and self._targeting:
                ref = self.topology.jobs[request.jobs[0]], (request.keys or ("",))[0]
                self._targets.pull_ended(request, ref)
