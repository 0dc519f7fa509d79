"""What an attempt really read and wrote, set against what its step declares."""

from typing import Literal

from msgspec import Struct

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
