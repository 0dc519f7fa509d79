"""Runs that a person only tries. Each is ad hoc, so it changes no slot and wakes nobody."""

from collections.abc import Iterable

from headwater.model.errors import UsageError
from headwater.model.reasons import label
from headwater.model.records import Run, Update
from headwater.model.work import Produced
from headwater.plan.memory.state import Ref
from headwater.plan.rules.frozen import is_frozen
from headwater.plan.rules.inputs import Inputs
from headwater.plan.rules.relations import Relations
from headwater.plan.wants.kinds import KINDS

MAX_KEPT_OUTPUTS = 1_000  # they are stored in the run's own row


def refuse_unready(relations: Relations, ref: Ref) -> None:
    """A trigger would build the inputs that a slot lacks, but that would publish them."""
    node, key = ref
    if node.job.group:
        raise UsageError(
            f"{node.name} is built by {node.job.group}, which writes in place, so its result "
            "cannot be kept unpublished. Try it with that tool, on a target of your own.",
            "publish",
        )
    if is_frozen(relations.state, node, key):
        raise UsageError(f"{label(node.name, key)} is frozen. Thaw it first.", "partition")
    for lack in Inputs(relations).lacking(ref, KINDS["trigger"].tolerance):
        raise UsageError(
            f"{label(node.name, key)} cannot run yet, and a run that is not published builds "
            f"nothing upstream. {lack.reason} Build that first.",
            "publish",
        )


def keep_outputs(run: Run, outputs: Iterable[Produced], now: float) -> None:
    """Keep what a step made with its run, for the later steps and for the person who asked."""
    kept = {(each.asset, each.key): each for each in run.outputs}
    for each in outputs:
        kept[each.asset, each.key] = Update(
            0, each.asset, "", each.key, now, run.id, each.value, each.data_version,
            extra=each.extra,
        )  # fmt: skip
    run.outputs = tuple(kept.values())[-MAX_KEPT_OUTPUTS:]
