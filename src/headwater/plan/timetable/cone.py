"""A slot and all that it may pull, as it will stand once the work in flight is done.

A *threshold* is a time: pulling up to it rebuilds just the slots that have yet to absorb a change
older than it, and takes the rest as they are. That is how targets share work.
"""

import math
from typing import NamedTuple

from headwater.model.times import NEVER
from headwater.model.topology import Mode
from headwater.plan.memory.durations import timing
from headwater.plan.memory.state import JUST_AFTER, Ref
from headwater.plan.memory.walks import parents_first
from headwater.plan.rules.freshness import Freshness, earliest
from headwater.plan.rules.inputs import Inputs, Place
from headwater.plan.rules.relations import Relations
from headwater.plan.wants.demand import Demand


class Member:
    """One slot of a cone."""

    __slots__ = ("has", "jitter", "left", "needs", "parents", "ref", "seconds", "stuck", "will")

    def __init__(self, ref: Ref) -> None:
        self.ref = ref
        self.parents: list[Member] = []
        self.needs: list[Member] = []  # parents that are missing or failed and must be built first
        self.stuck = False  # no pull can make it run
        self.has = NEVER  # its horizon now, over the changes that a pull can bring
        self.will = NEVER  # the same, once the work in flight is done
        self.seconds = 0.0
        self.jitter = 0.0
        self.left = 0.0  # of its live run


class Effort(NamedTuple):
    """What reaching a threshold takes."""

    path_seconds: float  # with a worker for every slot
    jitter_seconds: float  # of that path
    work_seconds: float  # of the runs that are not under way already


class Cone:
    def __init__(self, relations: Relations, freshness: Freshness, demand: Demand, top: Ref):
        self._relations = relations
        self._state = relations.state
        self._freshness = freshness
        self._demand = demand
        self._lacking: dict[Ref, list[Ref]] = {}
        #: What the stuck members wait for.
        self.awaited: list[Place] = []
        by_ref: dict[Ref, Member] = {}
        self._stuck: set[Ref] = set()
        for ref, parents in parents_first([top], self._parents):
            member = by_ref[ref] = Member(ref)
            member.parents = [by_ref[parent] for parent in parents]
            member.needs = [by_ref[parent] for parent in self._lacking.get(ref, ())]
            member.stuck = ref in self._stuck or any(need.stuck for need in member.needs)
            if not member.stuck:
                self._project(member, is_top=ref == top)
        #: Parents first, so the top is last.
        self.members = list(by_ref.values())
        self.top = self.members[-1]

    def below(self, threshold: float, *, with_top: bool = False) -> list[Member]:
        """The members that must run, or finish running, for the top to reach a threshold."""
        if self.top.stuck or not (with_top or self.top.has < threshold):
            return []
        chosen = {self.top}
        for member in reversed(self.members):
            if member in chosen:
                chosen.update(member.needs)
                chosen.update(parent for parent in member.parents if parent.has < threshold)
        return [member for member in self.members if member in chosen]

    def effort(self, threshold: float) -> Effort:
        ends: dict[Member, tuple[float, float]] = {}
        work = end = variance = 0.0
        for member in self.below(threshold):
            end, variance = max((ends[p] for p in member.parents if p in ends), default=(0.0, 0.0))
            if member.will < threshold or member.has >= threshold:
                end = max(end, member.left) + member.seconds
                work += member.seconds
            else:
                end = member.left if member.left and not end else end + member.seconds
            variance += member.jitter**2
            ends[member] = end, variance
        return Effort(end, math.sqrt(variance), work)

    def _parents(self, ref: Ref) -> list[Ref]:
        node, key = ref
        relations, state = self._relations, self._state
        if state.holds_back(node.name) or not relations.is_due(node, key):
            self._stuck.add(ref)
            self.awaited.append((node.name, key))
            return []
        lacking = []
        for lack in Inputs(relations).lacking(ref):
            maker, parent = lack.maker, lack.key
            # With no partition named there is none to pull, and a tick takes its periods in turn.
            if parent is None or (maker is node and node.boundary):
                continue
            if maker is None or maker.boundary or (maker is node and not lack.failed):
                self._stuck.add(ref)
                self.awaited += [(name, parent) for name, _ in lack.places]
                return []
            lacking.append((maker, parent))
        parents = self._freshness.pulled_from(ref)
        if lacking:
            self._lacking[ref] = lacking
            return list(dict.fromkeys(parents + lacking))
        return parents

    def _project(self, member: Member, *, is_top: bool) -> None:
        state, ref = self._state, member.ref
        node, slot, run = ref[0], state.slot(*ref), state.live(*ref)
        known = timing(state, node)
        member.seconds, member.jitter = known.mean, known.jitter
        inherited = promised = NEVER
        for parent in member.parents:
            inherited, promised = min(inherited, parent.has), min(promised, parent.will)
        own = self._freshness.direct(node, slot)
        member.has = min(own, inherited)
        if run is not None and run.started is not None:
            own = earliest(run.behind, run.owed)
            own = min(own, run.started + JUST_AFTER) if node.reads_outside else own
            member.left = max(run.started + known.mean - state.now, known.jitter, JUST_AFTER)
        wants = [want for want in self._demand.on(ref) if want.unblocked]
        waking = any(want.is_wake for want in wants)
        if waking or (run is not None and run.started is None):
            own = state.now + JUST_AFTER if node.reads_outside else NEVER
        if node.mode is Mode.EAGER and not member.needs and not node.job.debounce:
            inherited = promised
        member.will = min(own, inherited)
        for want in wants:
            # Another target's pull keeps to that one's deadline and priority, not to this one's.
            trusted = not is_top or (want.cause.name, want.cause.partition) == (node.name, ref[1])
            if want.threshold is not None and trusted:
                member.will = max(member.will, want.threshold)
