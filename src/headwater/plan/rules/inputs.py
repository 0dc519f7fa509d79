"""Whether a slot lacks an input, and why: the one verdict for deciding and for explaining.

A new way for an input to be unusable is a branch of `of_partition`, `of_any` or `of_past` that
returns a `Lack`. Admission then blocks on it, pulls and backfills build its `maker`, and `why`
names it. A partition that stops being an input at all belongs in `Relations.required`.
"""

from collections.abc import Iterator
from typing import NamedTuple

from headwater.model.reasons import Reason, Why
from headwater.model.records import RunState, Slot
from headwater.model.topology import Arrow, AssetNode, JobNode, Mode
from headwater.plan.memory.state import Ref
from headwater.plan.rules.adjacency import Standing
from headwater.plan.rules.freshness import OTHER_INPUTS
from headwater.plan.rules.frozen import keeps_value
from headwater.plan.rules.relations import Relations

Place = tuple[str, str | None]  # the name of a job or an asset, and a key or None for any


class Tolerance(NamedTuple):
    """What a run may do without. It depends on who wants the run."""

    unannounced: bool = False  # an unpartitioned asset with no owner that has had no update
    last_good: bool = False  # a parent's failure, if an earlier value is there to read


STRICT = Tolerance()
ON_SCHEDULE = Tolerance(unannounced=True)


class Lack(NamedTuple):
    """An input that a slot cannot run without, and does not have."""

    reason: Reason
    asset: AssetNode | None  # None for the job's own previous period
    key: str | None  # None if any partition would do
    maker: JobNode | None  # the job whose run of `key` would supply it, if there is one
    failed: bool = False  # the maker has run, and failed

    @property
    def places(self) -> tuple[Place, ...]:
        """Where a change may end the lack."""
        if self.asset is None:
            return ((self.reason.name, self.key),)
        key = self.key if self.maker else None
        return (self.asset.name, self.key), *((job.name, key) for job in self.asset.writers)


class Inputs:
    def __init__(self, relations: Relations) -> None:
        self._relations = relations
        self._state = relations.state

    def lacking(self, ref: Ref, tolerance: Tolerance | None = None) -> Iterator[Lack]:
        """All that a slot lacks. With no `tolerance`, for a run that its own declarations bring."""
        node, key = ref
        if tolerance is None:
            tolerance = ON_SCHEDULE if node.mode in (Mode.CRON, Mode.MANUAL) else STRICT
        if lack := self.of_checks(ref, tolerance):
            yield lack
        for arrow in node.needs:
            keys = self._relations.required(arrow, key)
            if keys is None and (lack := self.of_any(arrow, ref)):
                yield lack
            for parent in keys or ():
                if lack := self.of_partition(arrow, ref, parent, tolerance):
                    yield lack
        if lack := self.of_past(ref):
            yield lack

    def of_checks(self, ref: Ref, tolerance: Tolerance) -> Lack | None:
        """The verdict on all that is upstream of a slot, where a blocking check has failed."""
        holds = self._relations.holds
        if tolerance.last_good:
            named = (h for h in holds.failed.on_inputs(ref) if self._state.head(*h) is None)
            arrows = ref[0].inputs_from
            hold = next((h for h in named if not arrows(h.asset.name)[0].mapping.open), None)
        else:
            hold = holds.failed.above(ref)
        return hold and Lack(holds.reason(hold), hold.asset, hold.key, hold.asset.owner, True)

    def of_partition(self, arrow: Arrow, ref: Ref, key: str, tolerance: Tolerance) -> Lack | None:
        """The verdict on one partition that a slot reads."""
        asset = arrow.asset
        # The condition has decided whether to run, and `a | b` runs with only one of the two.
        optional = arrow.in_condition and not arrow.complete
        if optional or (lack := self.unusable(asset, key)) is None:
            return None
        if arrow.complete:
            return lack
        if lack.failed and tolerance.last_good and self._state.head(asset, key):
            return None
        # With no partitions and no owner, an asset may well exist though nobody has said so.
        if not (asset.owner or key) and (tolerance.unannounced or self._state.slot(*ref).complete):
            return None
        return lack

    def of_any(self, arrow: Arrow, ref: Ref) -> Lack | None:
        """The verdict on an input of which a slot takes whichever partitions exist."""
        asset = arrow.asset
        if (arrow.in_condition and not arrow.complete) or self._relations.has_any(asset):
            return None
        if (slot := self._state.slot(*ref)).complete and OTHER_INPUTS not in slot.code_version:
            return None
        return Lack(self._missing(asset, ""), asset, None, asset.owner)

    def of_past(self, ref: Ref) -> Lack | None:
        """The verdict on a slot's previous period."""
        node = ref[0]
        if not node.job.depends_on_past or not (earlier := self._relations.cascades.before(ref)):
            return None
        slot = self._state.slot(node, earlier)
        if not is_missing_or_failed(slot) or keeps_value(self._state, node, slot):
            return None
        if node.job.kind == "asset" and self._relations.is_made(node, earlier):
            return None  # its `context.previous` is the asset's value, whoever wrote that
        reason = Reason(Why.AWAITS_PAST, node.name, earlier)
        return Lack(reason, None, earlier, node, slot.outcome is RunState.FAILED)

    def unusable(self, asset: AssetNode, key: str) -> Lack | None:
        """What is wrong with a partition, before any reader's tolerance is taken into account."""
        standing, owner = self._relations.standing(asset, key), asset.owner
        if standing is Standing.MISSING:
            return Lack(self._missing(asset, key), asset, key, owner)
        if owner is not None and standing is Standing.FAILED:
            return Lack(Reason(Why.PARENT_FAILED, owner.name, key), asset, key, owner, failed=True)
        return None

    def _missing(self, asset: AssetNode, key: str) -> Reason:
        if key and asset.owner is not None and not self._relations.is_due(asset.owner, key):
            return Reason(Why.PARENT_NOT_DUE, asset.name, key, asset.partitions.falls_due(key))
        return Reason(Why.PARENT_MISSING if asset.writers else Why.AWAITS_UPDATE, asset.name, key)


def awaited_past(ref: Ref) -> str | None:
    """The key of the period that must be built before a slot, if there is one."""
    node, key = ref
    return node.partitions.previous(key) if node.job.depends_on_past else None


def is_missing_or_failed(slot: Slot) -> bool:
    return not slot.complete or slot.outcome is RunState.FAILED
