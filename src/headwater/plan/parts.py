"""The planner's parts, wired together for one graph.

All that they hold beyond the `State` is derived from it, so a restart, a reload and a pause take
the same path: the parts are built afresh.
"""

from headwater.model.facts import Tick
from headwater.model.topology import AssetNode, JobNode, Topology
from headwater.plan.agenda import Agenda, Reactions
from headwater.plan.batches.calls import Calls
from headwater.plan.batches.forming import Means
from headwater.plan.changes.clock import mend_future, take_up_newest
from headwater.plan.changes.intake import Intake
from headwater.plan.changes.reconcile import recode, reconcile
from headwater.plan.changes.retiring import drop_from_requests, without_retired
from headwater.plan.changes.versions import Versions
from headwater.plan.changes.waking import Waking, runs_when_woken
from headwater.plan.checking.checkers import Checkers
from headwater.plan.checking.makers import Makers
from headwater.plan.control.admission import Admission
from headwater.plan.control.freezing import Freezing
from headwater.plan.control.launching import Launching
from headwater.plan.control.pacing import Pacing
from headwater.plan.control.steering import Steering
from headwater.plan.joins.keeping import Keeper
from headwater.plan.joins.rounds import Rounds
from headwater.plan.memory.state import Ref, State
from headwater.plan.memory.timers import Timers
from headwater.plan.rules.freshness import Freshness
from headwater.plan.rules.relations import Relations
from headwater.plan.running.outcomes import Outcomes
from headwater.plan.running.runs import Runs
from headwater.plan.timetable.dispatch import Queue
from headwater.plan.timetable.targets import Targets
from headwater.plan.wants.clockwork import Clockwork
from headwater.plan.wants.cone import Cones
from headwater.plan.wants.demand import Demand
from headwater.plan.wants.holding import Holding
from headwater.plan.wants.kinds import KINDS
from headwater.plan.wants.lines import Lines
from headwater.plan.wants.requests import Requests


class Parts:
    """With `deciding` off, they only explain: no target pulls and no run is made.

    Those that explain can go on from `earlier` ones of the same graph and state. That skips the
    load, and keeps the answers and timers, whose making takes time for every job.
    """

    def __init__(
        self, topology: Topology, state: State, *, deciding: bool, earlier: "Parts | None" = None
    ) -> None:
        self.topology: Topology = earlier.topology if earlier else without_retired(topology, state)
        topology, edition = self.topology, state.edition
        self.state = state
        state.drop_followers()
        built_early = {} if earlier else mend_future(topology, state)
        self.timers = timers = Timers()
        relations = earlier.relations if earlier else Relations(state, deciding=deciding)
        relations.holds.follow(topology)
        freshness = earlier.freshness if earlier else Freshness(relations)
        self.relations: Relations = relations
        self.freshness: Freshness = freshness
        self.agenda = agenda = Agenda()
        self.demand = demand = Demand(topology, state, agenda, deciding=deciding)
        self.lines = lines = Lines(topology, state, demand, agenda)
        self._waking = waking = Waking(relations, agenda)
        self.cones = cones = Cones(topology, relations, freshness, demand)
        self.requests = requests = Requests(
            topology, relations, freshness, demand, timers, agenda, cones
        )
        self.queue = queue = Queue(topology, state, timers)
        versions = Versions(relations, waking, agenda)
        self._outcomes = outcomes = Outcomes(
            topology, relations, freshness, waking, requests, agenda, versions
        )
        self.runs = runs = Runs(topology, state, demand, timers, agenda, lines, outcomes, queue)
        self.rounds = rounds = Rounds(topology, relations, demand)
        self._joins = Keeper(topology, state, demand, lines, runs, rounds)
        if rounds.regions.scopes:
            self._joins.attach(queue, cones)
        self._admission = admission = Admission(
            relations, freshness, demand, requests, timers, agenda, lines,
            runs if deciding else None, rounds,
        )  # fmt: skip
        admission.pacing = pacing = Pacing(relations, demand, agenda, rounds.regions)
        means = Means(topology, relations, demand, admission, lines, queue, runs, rounds, pacing)
        self.calls = Calls(means, agenda)
        runs.start_batch = self.calls.start
        makers = Makers(
            topology, relations, waking, agenda, outcomes, requests if deciding else None
        )
        versions.on_held, versions.on_released = makers.held, makers.released
        self.checkers = runs.checkers = Checkers(
            topology,
            state,
            versions,
            makers,
            Holding(relations, demand),
            runs if deciding else None,
        )
        self.intake = Intake(topology, relations, waking, agenda, versions)
        self.steering = Steering(topology, relations, demand, requests, admission, runs)
        self.launching = Launching(topology, state, demand, requests, self.steering)
        self.clockwork: Clockwork = Clockwork(
            relations, waking, demand, requests, deciding=deciding
        )
        self.freezing: Freezing = Freezing(
            topology, relations, waking, demand, agenda, self.clockwork, runs
        )
        self.targets = targets = Targets(
            topology, relations, freshness, demand, cones, requests, queue, timers
        )
        self._deciding = deciding
        self._reactions = Reactions(
            wake=requests.wake,
            touched=self._touched,
            admit=admission.admit,
            open_lines=admission.open_lines,
            review_joins=self._joins.review,
            conclude=self._conclude,
            lag_changed=self._lag_changed,
            fire_timers=self._fire_timers,
            review_targets=targets.review,
        )
        if earlier:
            self.clockwork, self.freezing = earlier.clockwork, earlier.freezing
            self.clockwork.serve(topology, waking, demand, requests)
            freshness.horizons.follow_again()
            freshness.staleness.follow_again()
            return
        reconcile(topology, relations, waking)
        for node, keys in built_early.items():
            waking.due_ones_changed(node, keys)
            take_up_newest(relations, waking, node)
        drop_from_requests(topology, state)
        changes = state.edition - edition
        self.freezing.start(topology.order)
        edition = state.edition
        self.checkers.load()
        #: Whether the stored rows were of this graph already, so that only time has changed any.
        self.as_stored = not changes and state.edition == edition
        self.clockwork.start(topology)

    def look_again(self, nodes: list[JobNode], assets: list[AssetNode], ticks: list[Tick]) -> None:
        """Set the timers of some whose rows were replaced, and apply what those rows lack."""
        nodes = sorted(nodes, key=lambda node: (node.level, node.name))
        self.freezing.start(nodes)
        self.clockwork.look_again(nodes, assets, ticks)

    def restore(self) -> None:
        """Take up the wakes, requests and runs that the ledger holds."""
        state = self.state
        for node in self.topology.order:
            for key, slot in state.book(node).pending.items():
                if slot.woken and runs_when_woken(node, slot):
                    self.agenda.woken.setdefault((node, key), slot.root)
        for request in list(state.requests.values()):
            if self._deciding:
                self.requests.restore(request)
            # An explanation needs no more of a backfill than its row, however large it is.
            elif not KINDS[request.kind].bulk:
                self.requests.recall(request)
        self.runs.restore(deciding=self._deciding)
        self.checkers.restore()
        if self._deciding:
            self.freezing.restore()
        if self._deciding and not state.asked_only:
            self.agenda.lagging = {}  # a start looks at every lag anyway
            self.targets.start()

    def recode(self, versions: dict[str, str]) -> None:
        """Take up new code for some jobs, as a load would, while all else stays as it is."""
        nodes = self.topology.recode(versions)
        self._outcomes.note_load()
        recode(self.topology, self.relations, self._waking, nodes)
        for node in nodes:
            self.state.note_change(node.name)
            # Code that is changed back before it ran leaves a slot with less to do.
            for key in self.state.book(node).pending:
                self.agenda.touched[node.name, key] = self.agenda.eased[node, key] = None
                self.agenda.look_at((node, key))

    def react(self) -> None:
        """React to all that has happened, until nothing more follows."""
        self.agenda.work_off(self._reactions, deciding=self._deciding)
        if not self._deciding:
            self._joins.look()

    def _fire_timers(self) -> bool:
        if due := self.timers.next_time <= self.state.now:
            self.timers.fire(self.state.now)
        return due

    def _touched(self, place: tuple[str, str]) -> None:
        self.state.note_change(place[0])
        self._admission.touched(place)
        self.targets.touched(place)
        if (node := self.topology.jobs.get(place[0])) and node.job.cascades:
            self.requests.cascade_moved(node)
        if self.topology.checked:
            self.checkers.touched(place)

    def _conclude(self, id: int) -> None:
        if (order := self.demand.orders.get(id)) is not None:
            self.requests.conclude(order)

    def _lag_changed(self, lagging: dict[Ref, float], eased: dict[Ref, None]) -> None:
        self.targets.lagging(lagging)
        self.targets.eased(eased)
