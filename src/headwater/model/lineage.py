"""What an attempt really read and wrote, set against what its step declares."""

import json
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from headwater.model.conditions import Updated, leaves
from headwater.model.graph import Job, Step

FindingKind = Literal["undeclared_read", "undeclared_write", "unused_read", "too_coarse"]


class Finding(Struct, frozen=True, omit_defaults=True):
    kind: FindingKind
    asset: str
    message: str  # one sentence on what was seen
    fix: str = ""  # the declaration to add or remove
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


def open_findings(job: Job, step_name: str, observation: Observation) -> list[Finding]:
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

    return with_fixes(job, step, list(filter(stands, observation.findings)))


def with_fixes(job: Job, step: Step, findings: Sequence[Finding]) -> list[Finding]:
    """Say how to declare what is undeclared, in a way that fits the step as it is written now.

    The findings of one kind share their fix, since an argument can be given only once.
    """
    label = job.name if len(job.steps) == 1 else f"{job.name}.{step.name}"
    reads = _listed([each.asset for each in findings if each.kind == "undeclared_read"])
    written = [each.asset for each in findings if each.kind == "undeclared_write"]
    if not step.reads:
        to_read = f"Add reads=[{reads}] to {label}."
    elif all(read.parameter for read in step.reads):  # which may or may not be in a `reads=` too
        to_read = f"Add reads=[{reads}] to {label}. If it has a reads= already, extend that list."
    else:
        to_read = f"Add {reads} to the reads= list of {label}."
    if job.kind == "asset":
        to_write = f"Declare {label} with @hw.task(writes=[{_listed([*step.writes, *written])}])."
    elif step.writes:
        to_write = f"Add {_listed(written)} to the writes= list of {label}."
    else:
        to_write = f"Add writes=[{_listed(written)}] to {label}."
    fixes = {"undeclared_read": to_read, "undeclared_write": to_write}
    return [replace(each, fix=fixes.get(each.kind, each.fix)) for each in findings]


def _listed(names: Sequence[str]) -> str:
    return json.dumps(list(names), ensure_ascii=False)[1:-1]
