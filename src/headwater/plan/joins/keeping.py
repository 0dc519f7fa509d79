"""Acts on what the rounds come to: holds runs back, asks for rebuilds and withdraws runs."""

from headwater.model.reasons import Reason
from headwater.model.records import Run
from headwater.model.times import NEVER
from headwater.model.topology import JobNode, Topology
from headwater.plan.joins.allowance import round_seconds
from headwater.plan.joins.rounds import Rounds, Turns, aligning
from headwater.plan.memory.durations import timing
from headwater.plan.memory.state import Ref, State
from headwater.plan.running.runs import Runs
from headwater.plan.timetable.dispatch import Queue
from headwater.plan.wants.cone import Cones, planned_seconds
from headwater.plan.wants.demand import Demand, Want
from headwater.plan.wants.lines import Lines


class Keeper:
    def __init__(
        self,
        topology: Topology,
        state: State,
        demand: Demand,
        lines: Lines,
        runs: Runs,
        rounds: Rounds,
    ) -> None:
        self._topology = topology
        self._state = state
        self._demand = demand
        self._lines = lines
        self._runs = runs
        self._rounds = rounds
        self._turns = Turns()
        self._wants: dict[Ref, Want] = {}
        regions = rounds.regions
        self._names = {each.name for scope in regions.scopes.values() for each in scope}
        self._names.update(node.name for node in regions.joins_of)
        self._changed: set[str] = set()

    def attach(self, queue: Queue, cones: Cones) -> None:
        """Take part in decisions. A graph with no consistent join does without."""
        self._changed = self._state.follow_changes()
        self._changed.update(self._names)
        self._runs.kept, self._runs.on_attempt = self._keeps, self._rounds.attempt_began
        queue.is_awaited, cones.held_seconds = self._awaits, self._held_seconds
        cones.broken_sides = self._rounds.broken_sides

    def look(self) -> None:
        """For one who only explains."""
        self._rounds.forget_courses()
        self._turns = self._rounds.turns()

    def review(self) -> bool:
        """Bring the rounds up to date, and return whether anything could have changed."""
        if self._changed.isdisjoint(self._names):
            self._changed.clear()
            return False
        self._changed.clear()
        before, self._turns = self._turns, self._rounds.turns()
        turns, state = self._turns, self._state
        for id in sorted(before.kept.keys() ^ turns.kept.keys()):
            if run := state.runs.get(id):
                self._runs.advance(run)
        for run, reason in turns.withdrawn:
            self._runs.withdraw(run, reason)
        self._ask(turns)
        needed = {node for node, _ in turns.wanted}
        needed.update(self._topology.jobs[run.job] for run in turns.cleared.values())
        for node in sorted(needed, key=lambda node: node.name):
            if node.job.max_active_runs:
                self._make_room(node, turns)
        return True

    def _keeps(self, run: Run) -> Reason | None:
        return self._turns.kept.get(run.id)

    def _awaits(self, run: Run) -> bool:
        return run.id in self._turns.cleared

    def _held_seconds(self, node: JobNode) -> float:
        state, regions = self._state, self._rounds.regions
        return round_seconds(
            regions, node, state.capacity, lambda each: planned_seconds(timing(state, each))
        )

    def _ask(self, turns: Turns) -> None:
        state, demand = self._state, self._demand
        for ref, want in list(self._wants.items()):
            if want not in demand.on(ref):
                del self._wants[ref]
            elif ref not in turns.wanted and want.run is None:
                demand.remove(self._wants.pop(ref), None)
        for ref, run in turns.wanted.items():
            live = state.live(*ref)
            if ref in self._wants or (live is not None and live.started is not None):
                continue
            want = aligning(ref, run.job, run.root, run.asked, run.start_by or NEVER)
            want.filling, want.priority = run.filling, max(want.priority, run.priority)
            demand.add(self._wants.setdefault(ref, want))

    def _make_room(self, node: JobNode, turns: Turns) -> None:
        """A run that is kept gives up its place under `max_active_runs` to one that is needed."""
        live = self._state.book(node).live
        needed = [run.id for run in live.values() if run.id not in turns.kept]
        lacks_room = any(id in turns.cleared and id not in self._lines.admitted for id in needed)
        if lacks_room or any(ref[0] is node and ref[1] not in live for ref in turns.wanted):
            for run in live.values():
                if run.started is None and run.id in turns.kept and run.id in self._lines.admitted:
                    self._lines.leave(run, node, None)
