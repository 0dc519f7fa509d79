"""Finds the slots that were built from other inputs than they would be given today.

They are treated as slots with old code are: the newest run again, and history shows as stale.
"""

from collections import defaultdict
from collections.abc import Callable
from hashlib import blake2b

import msgspec

from headwater.model.facts import Progress, Wire
from headwater.model.graph import Read
from headwater.model.mapping import Mapping
from headwater.model.partitions import Partitions
from headwater.model.reasons import Reason, Why
from headwater.model.records import RunState, Slot, Update
from headwater.model.topology import AssetNode, JobNode, Topology
from headwater.plan.changes.waking import Change, Waking
from headwater.plan.memory.state import State
from headwater.plan.rules.freshness import OTHER_INPUTS, has_old_code
from headwater.plan.rules.relations import Relations

_Test = Callable[[str], bool]  # of a slot's key


def wires_of(topology: Topology, node: JobNode) -> tuple[Wire, ...]:
    """What the steps of a job read, in a form to store."""
    wires: dict[Read, Wire] = {}
    for step in node.job.steps:
        for read in step.reads:
            partitions = topology.assets[read.asset].partitions
            same = partitions is node.partitions or partitions == node.partitions
            wires[read] = Wire(read, None if same else partitions)
    return tuple(wires.values())


def is_anothers(state: State, node: JobNode, head: Update | None, since: int) -> bool:
    """Whether a run of another job has made this version, after a position."""
    if head is None or not head.run or head.id <= since:
        return False
    maker = state.run(head.run)
    return maker is None or maker.job != node.name


class Rewiring:
    def __init__(self, topology: Topology, relations: Relations, waking: Waking) -> None:
        self._topology = topology
        self._relations = relations
        self._state = relations.state
        self._waking = waking

    def follow(self, node: JobNode, before: Progress, keys: list[str], change: Change) -> None:
        """Compare a job with how it was `before`. Of the slots that differ, `keys` run again."""
        if before.wires is None or not node.has_slots:
            return
        state, wires = self._state, wires_of(self._topology, node)
        schemes = {w.read.asset: w.of(before.partitions).scheme for w in before.wires}
        assets = [self._topology.assets[wire.read.asset] for wire in wires]
        recut = [asset for asset in assets if schemes.get(asset.name, asset.scheme) != asset.scheme]
        tests = [_always] if recut or _rebound(before.wires, wires) else self._tests(node, before)
        if not tests:
            return
        if recut:
            keys = self._relations.newest(node)  # or it would pull all of the new scheme's history
            # With no writer and no update there is nothing to read yet. The first update wakes it.
            idle = any(not (asset.writers or self._relations.has_any(asset)) for asset in recut)
            change = change._replace(quiet=idle)
        was = _digest(before.wires, before.partitions)
        now = _digest(wires, node.partitions)
        rerun = set(keys)
        for slot in list(state.slots(node.name, node.scheme).values()):
            version, tagged, digest = slot.code_version.partition(OTHER_INPUTS)
            run = state.live(node, slot.key)
            bound = run is not None and run.position > 0
            if tagged and digest == now and not bound:
                self._restore(node, slot, version, change._replace(quiet=False))
            elif (slot.complete or slot.outcome or bound) and any(t(slot.key) for t in tests):
                self._outdate(node, slot, was, slot.key in rerun, change)
        state.progress[node.name, node.scheme].rewired = change.root

    def overwritten(self, node: JobNode, change: Change) -> None:
        """A job is an asset's only writer again. What another wrote meanwhile is not its work."""
        state = self._state
        for asset in (each for each in node.outputs if each.owner is node):
            for head in state.heads(asset):
                slot, run = state.slot(node, head.key), state.live(node, head.key)
                if slot.complete and slot.run and head.run != slot.run:
                    since = slot.position
                else:
                    since = run.position if run else 0  # it may have done its writing already
                if since and is_anothers(state, node, head, since):
                    newest = self._relations.is_newest(node, slot.key)
                    self._outdate(node, slot, "", newest, change)

    def _outdate(self, node: JobNode, slot: Slot, digest: str, rerun: bool, change: Change) -> None:
        ref, reason = (node, slot.key), Reason(Why.REWIRED, node.name)
        if slot.complete and OTHER_INPUTS not in slot.code_version:
            self._set_version(node, slot, f"{slot.code_version}{OTHER_INPUTS}{digest}")
        if node.partitions and not node.partitions.has(slot.key):
            return
        if (run := self._state.live(*ref)) is not None and run.position:
            self._waking.fall_behind(ref, reason, change)
        elif rerun or slot.outcome is RunState.FAILED:
            slot.failures = 0
            self._waking.owe(ref, reason, change)

    def _restore(self, node: JobNode, slot: Slot, version: str, change: Change) -> None:
        """The inputs were changed back before the slot ran."""
        self._set_version(node, slot, version)
        if slot.reason is not None and slot.reason.kind is Why.REWIRED:
            if not has_old_code(node, slot) and slot.outcome is RunState.SUCCEEDED:
                slot.owed = slot.reason = None
            self._state.save_slot(slot)
        if not node.partitions or node.partitions.has(slot.key):
            self._waking.catch_up((node, slot.key), node.needs, slot.position, change)

    def _set_version(self, node: JobNode, slot: Slot, version: str) -> None:
        state, inside = self._state, not node.partitions or node.partitions.has(slot.key)
        if inside:
            built = state.progress[node.name, node.scheme].built
            if (left := built.pop(slot.code_version, 1) - 1) > 0:
                built[slot.code_version] = left
            built[version] = built.get(version, 0) + 1
        slot.code_version = version
        state.save_slot(slot)
        if not inside:
            state.book(node).pending.pop(slot.key, None)

    def _tests(self, node: JobNode, before: Progress) -> list[_Test]:
        """For each input whose window, range or keys differ, a test of whom that concerns."""
        old: defaultdict[str, list[Wire]] = defaultdict(list)
        for wire in before.wires or ():
            old[wire.read.asset].append(wire)
        tests = []
        for read in (wire.read for wire in wires_of(self._topology, node)):
            if not (asset := self._topology.assets[read.asset]).partitions or not old[read.asset]:
                continue
            wire = min(
                old[read.asset],
                key=lambda w: (w.read.parameter != read.parameter, w.read.window != read.window),
            )
            theirs, mine = wire.of(before.partitions), before.partitions
            if (wire.read.window, theirs, mine) == (read.window, asset.partitions, node.partitions):
                continue
            was, now = Mapping(mine, theirs, wire.read.window), self._topology.mapping(node, read)
            if was.problem():  # a `Latest` read of all that is there
                was = Mapping(now.reader, theirs)
            whole = read.complete and now.open and _starts_earlier(was, now)
            tests.append(_always if whole else self._test(asset, was, now))
        return tests

    def _test(self, asset: AssetNode, was: Mapping, now: Mapping) -> _Test:
        state = self._state
        names = list(state.names(asset.name))
        moved = [
            head.key
            for head in (state.all_heads(asset) if now.open else ())
            if was.asset.has(head.key) != now.asset.has(head.key)
        ]

        def differs(key: str) -> bool:
            if now.open and not now.reader.periods:
                return any(now.covers(key, each) for each in moved)
            if not (was.reader.has(key) and now.reader.has(key)):
                return was.window != now.window  # the slot is set aside, or was
            return was.single != now.single or was.parents(key, names) != now.parents(key, names)

        return differs


def _always(key: str) -> bool:
    return True


def _starts_earlier(was: Mapping, now: Mapping) -> bool:
    """Whether a reader of all periods has older ones to take in, built or not."""
    old, new = was.asset.periods, now.asset.periods
    return bool(old and new and new.first < old.first) and not now.reader.periods


def _rebound(before: tuple[Wire, ...], wires: tuple[Wire, ...]) -> bool:
    """Whether an input is gone, one more is passed in, or a parameter gets another asset."""
    old, new = [wire.read for wire in before], [wire.read for wire in wires]
    known = {read.asset for read in old}
    if known - {read.asset for read in new}:
        return True
    if any(read.parameter and read.asset not in known for read in new):
        return True
    pairs, parameters = {(r.parameter, r.asset) for r in old}, {r.parameter for r in old} - {None}
    return any(r.parameter in parameters and (r.parameter, r.asset) not in pairs for r in new)


def _digest(wires: tuple[Wire, ...], partitions: Partitions) -> str:
    return blake2b(msgspec.json.encode((wires, partitions)), digest_size=8).hexdigest()
