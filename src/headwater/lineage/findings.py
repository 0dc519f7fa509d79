"""Compare what an attempt touched with what its step declares."""

import json
import os
import sys
from collections.abc import Iterator

from headwater.lineage import places
from headwater.lineage.capture import Capture, Touch
from headwater.model.lineage import Finding, Observation, declared_reads, with_fixes
from headwater.model.records import Value
from headwater.model.topology import Arrow, Topology
from headwater.model.work import Assignment

# These read in native code or in another process. Once one is loaded, silence proves nothing.
_UNSEEN_READERS = (
    "adbc_driver_manager", "apsw", "asyncpg", "chdb", "connectorx", "cv2", "daft", "datafusion",
    "fiona", "h5py", "lance", "lightgbm", "lxml", "MySQLdb", "netCDF4", "obstore", "onnxruntime",
    "osgeo", "psycopg2", "pyodbc", "pyogrio", "pyspark", "rasterio", "ray", "safetensors",
    "soundfile", "tables", "tensorflow", "torch", "vaex", "xgboost",
)  # fmt: skip


class Declared:
    """One step's declarations, and what this worker has learnt of the step."""

    def __init__(self, topology: Topology, job: str, step: str, kept: set[str]) -> None:
        self.node = topology.jobs[job]
        self.step = next(each for each in self.node.job.steps if each.name == step)
        self.label = job if len(self.node.job.steps) == 1 else f"{job}.{step}"
        self.known = declared_reads(self.node.job, self.step)
        self.bound_only = all(read.parameter for read in self.step.reads)
        #: Read by an earlier attempt, so that this one may have had it from a cache.
        self.once_read: set[str] = set()
        #: Read by any step of this worker into a resource or a cache.
        self.kept = kept
        #: The partition that it read of an asset although another one woke it.
        self.stuck_on: dict[str, str] = {}


def judge(
    declared: Declared, assignment: Assignment, capture: Capture, *, complete: bool
) -> Observation:
    # Copies, because a thread that the job left running may be in the middle of a report.
    reads, writes = dict(capture.touched["read"]), dict(capture.touched["write"])
    received = {
        given.asset
        for given in assignment.inputs.values()
        if any(isinstance(part, Value) for part in given.parts.values())
    }
    if not (reads or writes or any(capture.unnamed.values())) and declared.bound_only:
        return Observation(reads=tuple(sorted(received)))  # the usual step, which passes values
    findings = with_fixes(
        declared.node.job, declared.step, list(_undeclared(declared, reads, writes))
    )
    wasted = False
    if complete and not capture.blind:
        glances = dict(capture.touched["glance"])
        unsure = {*capture.stray_assets(), *received, *writes}
        findings += _unused(declared, capture, {*reads, *glances, *unsure})
        # Listing one partition's folder is part of reading it. Listing more may be a search.
        unsure.update(name for name, touch in glances.items() if touch.whole or len(touch.keys) > 1)
        for arrow in declared.node.inputs:
            name = arrow.asset.name
            if name in reads and name not in unsure and name in declared.known:
                woken = {event.key for event in assignment.events if event.asset == name}
                if finding := _too_coarse(declared, arrow, reads[name], woken):
                    findings.append(finding)
                    wasted |= _woken_in_vain(assignment, finding)
    declared.once_read.update(reads)
    declared.kept.update(name for name, touch in reads.items() if touch.kept)
    return Observation(
        findings=tuple(findings),
        reads=tuple(sorted({*reads, *received})),
        writes=tuple(sorted(writes)),
        unnamed_reads=_lasting(capture.unnamed["read"]),
        unnamed_writes=_lasting(capture.unnamed["write"]),
        wasted=wasted,
    )


def _undeclared(
    declared: Declared, reads: dict[str, Touch], writes: dict[str, Touch]
) -> Iterator[Finding]:
    label = declared.label
    for asset, touch in sorted(reads.items()):
        if asset not in declared.known and asset not in writes:
            yield Finding(
                "undeclared_read",
                asset,
                f"{label} reads {asset} without declaring it, so it may use old data.",
                location=touch.location,
                partitions=tuple(sorted(touch.keys)),
            )
    for asset, touch in sorted(writes.items()):
        if asset not in declared.step.writes:
            yield Finding(
                "undeclared_write",
                asset,
                f"{label} writes {asset} without declaring it, so its readers are not woken.",
                location=touch.location,
                partitions=tuple(sorted(touch.keys)),
            )


def _unused(declared: Declared, capture: Capture, used: set[str]) -> Iterator[Finding]:
    unread = {read.asset for read in declared.step.reads} - used
    for asset in sorted(unread - declared.once_read - declared.kept):
        if _has_other_use(declared, asset) or not _would_be_seen(capture, asset):
            continue
        yield Finding(
            "unused_read",
            asset,
            f"{declared.label} declares that it reads {asset}, but did not read it.",
            f"Remove {_quoted(asset)} from the reads of {declared.label}.",
            declared.step.location,
        )


def _has_other_use(declared: Declared, asset: str) -> bool:
    """Whether the step may want only the asset's URI or its updates, or is scheduled on it."""
    node = declared.node
    return (
        node.job.per_update
        or any(read.asset == asset and read.parameter for read in declared.step.reads)
        or any(arrow.in_condition and arrow.asset.name == asset for arrow in node.inputs)
    )


def _would_be_seen(capture: Capture, asset: str) -> bool:
    """Whether we know where an asset is, and the attempt had no other way to it."""
    if any(name in sys.modules for name in _UNSEEN_READERS):
        return False
    if capture.read_unnamed_table or (capture.connected and not capture.schemes):
        return False
    if roots := capture.catalog.roots(asset):
        return all(
            places.is_local(root) or root.partition("://")[0] in capture.schemes for root in roots
        )
    if capture.catalog.is_table(asset):
        return bool(capture.schemas)
    qualifiers = asset.casefold().split(".")[:-1]
    return bool(qualifiers) and qualifiers[-1] in capture.schemas


def _too_coarse(declared: Declared, arrow: Arrow, touch: Touch, woken: set[str]) -> Finding | None:
    asset, partitions = arrow.asset.name, arrow.asset.partitions
    all_keys = partitions.keyed and not declared.node.partitions.keyed
    if not (arrow.mapping.open or all_keys) or arrow.mapping.window or len(partitions.names) == 1:
        return None
    if touch.whole or len(touch.keys) != 1:
        return None
    (key,) = touch.keys
    if woken and key not in woken:
        declared.stuck_on[asset] = key
    elif declared.step.takes_context and woken == {key} and declared.stuck_on.get(asset) != key:
        return None  # it may be following `context.events`
    label = declared.label
    fix = f"Give {label} the partitions of {asset}"
    if name := partitions.split(key)[1]:
        keys = f"hw.Keys([{_quoted(name)}])"
        fix = f"Add partitions={keys} to {label}"
        if partitions.periods:
            fix = f"Give {label} the periods of {asset} crossed with {keys}"
    return Finding(
        "too_coarse",
        asset,
        f"{label} wakes for every partition of {asset}, but read only {key}.",
        f"{fix}, so that each run waits for what it reads.",
        touch.location,
        (key,),
    )


def _woken_in_vain(assignment: Assignment, finding: Finding) -> bool:
    return bool(assignment.events) and all(
        event.asset == finding.asset and event.key not in finding.partitions
        for event in assignment.events
    )


def _lasting(unnamed: set[str]) -> tuple[str, ...]:
    """Leave out the local files that are gone, which were temporary."""
    return tuple(
        name for name in sorted(unnamed) if not places.is_local(name) or os.path.exists(name)
    )


def _quoted(name: str) -> str:
    return json.dumps(name, ensure_ascii=False)
