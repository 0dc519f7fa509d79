"""What a worker needs to run checks."""

from collections.abc import Callable, Iterator

from headwater.model.graph import Read, Step
from headwater.model.mapping import Mapping
from headwater.model.records import Run, Update, Value
from headwater.model.topology import AssetNode, JobNode
from headwater.model.work import Input, Trial
from headwater.plan import Planner

Gather = Callable[[Read, Mapping, str], Input]  # what a read gives for a key
Address = Callable[[AssetNode, str, Update], str | None]


def trials(
    planner: Planner, node: JobNode, step: Step, run: Run, gather: Gather, address: Address
) -> Iterator[Trial]:
    state, assets = planner.state, planner.topology.assets

    def part(asset: AssetNode, update: Update | None) -> Value | str | None:
        return None if update is None else update.value or address(asset, update.key, update)

    def inputs(asset: AssetNode, key: str) -> dict[str, dict[str, Input]]:
        return {
            check.name: {
                read.parameter or "": gather(
                    read, Mapping(asset.partitions, assets[read.asset].partitions, read.window), key
                )
                for read in check.reads
            }
            for check in asset.asset.checks
            if check.reads
        }

    if (asset := node.checks) is None:
        for asset in (assets[name] for name in step.writes if assets[name].asset.checks):
            if not asset.scheme or (asset.scheme == node.scheme and run.reads_as_slot):
                key = run.key if asset.scheme else ""
                previous = part(asset, state.head(asset, key))
                yield Trial(asset.name, key, previous=previous, inputs=inputs(asset, key))
        return
    review = state.reviews.all.of(asset).get(run.key)
    if review is None or review.run != run.id:
        return
    before = head = state.head(asset, run.key)
    events = state.reviews.unchecked(review)[: len(review.taken)] or list(review.refused)
    if head is not None and not events:
        events = [head]
        before = state.archive.head_at(asset.name, asset.scheme, run.key, head.id - 1)
    if events:
        yield Trial(
            asset.name, run.key, () if review.taken else review.due, part(asset, events[-1]),
            part(asset, before), inputs(asset, run.key), (events[-1],),
        )  # fmt: skip
