"""What an attempt really read and wrote, set against what its step declares."""

from typing import Literal

from msgspec import Struct

from headwater.model.conditions import Updated, leaves
from headwater.model.graph import Job, Step

FindingKind = Literal["undeclared_read", "undeclared_write", "unused_read", "too_coarse"]


class Finding(Struct, frozen=True, omit_defaults=True):
    kind: FindingKind
    asset: str
    message: str  # one sentence on what was seen
    fix: str  # the declaration to add or remove
    location: str = ""  # "file:line" in the user's code
    partitions: tuple[str, ...] = ()  # of the asset, where the paths show them


class Observation(Struct, frozen=True, omit_defaults=True):
    findings: tuple[Finding, ...] = ()
    reads: tuple[str, ...] = ()  # assets
    writes: tuple[str, ...] = ()
    unnamed_reads: tuple[str, ...] = ()  # paths and tables that no asset names; bounded
    unnamed_writes: tuple[str, ...] = ()
    wasted: bool = False  # a `too_coarse` attempt that read none of the partitions that woke it


def declared_reads(job: Job, step: Step) -> frozenset[str]:
    """Return what a step may read: its reads, its job's condition and all that its job writes."""
    awaited = leaves(job.condition) if job.condition is not None else ()
    return frozenset(
        [read.asset for read in step.reads]
        + [leaf.asset for leaf in awaited if isinstance(leaf, Updated)]
        + [asset for each in job.steps for asset in each.writes]
    )


def standing(job: Job, step_name: str, observation: Observation) -> list[Finding]:
    """Return the findings that edits to the declarations since that run have not answered."""
    step = next((each for each in job.steps if each.name == step_name), None)
    if step is None or step.lineage == "off":
        return []
    reads = declared_reads(job, step)

    def stands(finding: Finding) -> bool:
        if finding.kind == "undeclared_read":
            return finding.asset not in reads
        if finding.kind == "undeclared_write":
            return finding.asset not in step.writes
        return finding.asset in reads

    return list(filter(stands, observation.findings))
