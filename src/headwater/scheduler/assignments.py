"""Turns a started attempt into what a worker needs: its inputs as they were when the run began."""

from headwater.model.graph import Read, Step
from headwater.model.mapping import Mapping
from headwater.model.partitions import UNPARTITIONED
from headwater.model.reasons import Why
from headwater.model.records import Attempt, Run, Update, Value
from headwater.model.topology import AssetNode, JobNode
from headwater.model.work import Assignment, Input, Trial
from headwater.plan import Planner
from headwater.scheduler.flow import with_flow
from headwater.scheduler.trials import trials


def assignment(planner: Planner, run: Run, attempt: Attempt) -> Assignment:
    node = planner.topology.jobs[run.job]
    step = node.step(attempt.step)
    assert step is not None
    binding = Binding(planner, node, run)
    plain = Assignment(
        attempt=attempt.id,
        run=run.id,
        job=run.job,
        step=step.name,
        number=attempt.number,
        run_after=run.run_after,
        now=attempt.started,
        partition=run.key if node.partitions and run.reads_as_slot else None,
        ad_hoc=not run.reads_as_slot,
        unpublished=run.unpublished,
        params=run.params,
        inputs={read.parameter: binding.input(read) for read in step.reads if read.parameter}
        | binding.own_inputs(step.previous),
        results=dict(planner.parts.runs.steps[run.id].values),
        previous=binding.previous() if step.takes_context or step.previous else {},
        missing=run.missing or {},
        events=binding.events() if step.takes_context or _may_be_too_coarse(node, run) else (),
        latest=binding.latest(step.reads) if step.takes_context else (),
        timeout_seconds=step.timeout_seconds,
        grace_seconds=step.grace_seconds,
        requires=step.requires,
        trials=trials_of(planner, node, step, run) if planner.topology.checked else (),
    )
    return with_flow(plain, run, node, step)


def trials_of(planner: Planner, node: JobNode, step: Step, run: Run) -> tuple[Trial, ...]:
    return tuple(trials(planner, node, step, run, Binding(planner, node, run).gather, _address))


def _may_be_too_coarse(node: JobNode, run: Run) -> bool:
    """Lineage counts a run as wasted by comparing what it read with the updates that woke it."""
    return run.consumed > 0 and any(
        arrow.mapping.open or (arrow.asset.partitions.keyed and not node.partitions.keyed)
        for arrow in node.inputs
    )


class Binding:
    def __init__(self, planner: Planner, node: JobNode, run: Run) -> None:
        self._state = planner.state
        self._topology = planner.topology
        self._cascades = planner.parts.relations.cascades
        self._archive = planner.state.archive
        self._node = node
        self._run = run
        self._key = run.key if node.partitions else ""

    def input(self, read: Read) -> Input:
        asset = self._topology.assets[read.asset]
        if not self._run.reads_as_slot:
            mapping = Mapping(UNPARTITIONED, asset.partitions)
        else:
            mapping = self._topology.mapping(self._node, read)
        return self.gather(read, mapping, self._key)

    def gather(self, read: Read, mapping: Mapping, own: str) -> Input:
        asset = self._topology.assets[read.asset]
        keys = mapping.parents(own, self._state.names(asset.name))
        if keys is None:
            heads = self._state.heads(asset)
            covered = (head.key for head in heads if mapping.covers(own, head.key))
            keys = sorted(covered, key=asset.partitions.order)
            if (owner := asset.owner) is not None:
                early = set(self._state.progress[owner.name, owner.scheme].built_early)
                keys = [key for key in keys if key not in early]
        if asset.asset.complete_by_time and not read.latest:
            keys = [key for key in keys if asset.partitions.falls_due(key) <= self._state.now]
        if len(keys) > 1:
            self._state.fetch_heads([(asset, key) for key in keys])
        parts: dict[str, Value | str | None] = {}
        for key in keys:
            head = self._head(asset, key)
            if head is not None and head.value is not None:
                parts[key] = head.value
            elif head is not None or (not asset.writers and (not key or asset.asset.present)):
                parts[key] = _address(asset, key, head)
        return Input(asset.name, parts, mapping.single)

    def own_inputs(self, parameters: tuple[str, ...]) -> dict[str, Input]:
        """What `Previous()` gives an asset. A task's step gets its own result of that period."""
        if not parameters or self._node.job.kind != "asset":
            return {}
        asset, key = self._node.outputs[0], self._previous_key()
        head = self._state.head(asset, key) if key else None
        parts = {head.key: head.value or _address(asset, head.key, head)} if head else {}
        return dict.fromkeys(parameters, Input(asset.name, parts))

    def previous(self) -> dict[str, Value]:
        node, run = self._node, self._run
        key = self._previous_key() if node.partitions and run.reads_as_slot else run.key
        if (
            not run.reads_as_slot
            or node.job.per_update
            or (key is None and node.partitions.periods)
        ):
            return {}
        key = run.key if key is None else key
        if node.job.kind != "asset":
            return self._results(key)
        head = self._state.head(node.outputs[0], key)
        return {node.name: head.value} if head and head.value else {}

    def _results(self, key: str) -> dict[str, Value]:
        """Those of a period, and for each step that it passed over, of the last that did not."""
        node, slot = self._node, self._state.slot(self._node, key)
        found = dict(slot.results or {})
        lacking = set(slot.passed_over) - found.keys()
        while lacking and (earlier := self._cascades.source((node, slot.key))) is not None:
            slot = self._state.slot(node, earlier)
            found |= {name: v for name, v in (slot.results or {}).items() if name in lacking}
            lacking = lacking.intersection(slot.passed_over) - found.keys()
        return found

    def events(self) -> tuple[Update, ...]:
        node, run = self._node, self._run
        if not run.reads_as_slot or (node.job.per_update and not run.key):
            return ()
        after, upto = run.consumed, run.position
        if node.job.per_update:
            after, upto = int(run.key) - 1, int(run.key)
        found: dict[int, Update] = {}
        for arrow in node.inputs:
            asset, mapping = arrow.asset, arrow.mapping
            if self._state.arrivals(asset).newest <= after:
                continue
            keys = self._keys(mapping, asset)
            if node.partitions.periods and not asset.partitions.periods:
                # Without this, each new period would be given the asset's whole history.
                first = max(after, self._position_before())
            else:
                first = after
            updates = self._archive.updates_between(asset.name, asset.scheme, keys, first, upto)
            for update in updates:
                if mapping.covers(run.key, update.key):
                    found[update.id] = update
        return tuple(found[id] for id in sorted(found))

    def latest(self, reads: tuple[Read, ...]) -> tuple[Update, ...]:
        found: list[Update] = []
        for name in dict.fromkeys(read.asset for read in reads if read.latest):
            asset = self._topology.assets[name]
            if newest := self._state.arrivals(asset).newest:
                found += self._archive.updates_between(name, asset.scheme, None, newest - 1, newest)
        return tuple(found)

    def _previous_key(self) -> str | None:
        """The period before. A chain of `depends_on_past` goes on over those that are empty."""
        node = self._node
        if node.job.cascades:
            return self._cascades.source((node, self._run.key))
        key = node.partitions.previous(self._run.key)
        while key is not None and node.job.depends_on_past and self._state.slot(node, key).empty:
            key = node.partitions.previous(key)
        return key

    def _position_before(self) -> int:
        earlier = self._node.partitions.previous(self._run.key)
        return 0 if earlier is None else self._state.slot(self._node, earlier).position

    def _keys(self, mapping: Mapping, asset: AssetNode) -> list[str] | None:
        return mapping.parents(self._key, self._state.names(asset.name))

    def _head(self, asset: AssetNode, key: str) -> Update | None:
        for own in self._run.outputs:
            if (own.asset, own.key) == (asset.name, key):
                return own
        head, position = self._state.head(asset, key), self._run.position
        if head is None or head.id <= position or head.run == self._run.id:
            return head
        if self._run.cause.kind is Why.ACCEPTED and head.run == self._run.cause.id:
            return head
        return self._archive.head_at(asset.name, asset.scheme, key, position)


def _address(asset: AssetNode, key: str, head: Update | None) -> str | None:
    """Where data that Headwater does not store can be found."""
    uri = asset.asset.uri or (asset.name if "://" in asset.name else None)
    if key and head is not None and head.uri and not (uri and "{partition}" in uri):
        return head.uri
    if uri is None:
        return head.uri if head else None
    return uri.replace("{partition}", key)
