"""What a step returns, and the updates that follow from it."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec import Struct

from headwater.define import arguments
from headwater.define.assets import Named, Reference
from headwater.model.errors import UsageError, suggest, type_in_words
from headwater.model.graph import Step
from headwater.model.keys import parse_key
from headwater.model.mapping import Mapping as KeyMapping
from headwater.model.topology import AssetNode, JobNode, Topology

MAX_EXTRA_BYTES = 1024 * 1024
MAX_DATA_VERSION_LENGTH = 1000
MAX_OUTPUTS = 100_000


class Skip(Exception):
    """Raise this to succeed with no new version, which wakes nobody. Its text says why."""


class FinalError(Exception):
    """Another tool's way to fail with no further attempt, or with one after a delay of its own."""

    final = True
    retry_seconds: float | None = None  # it counts only if `final` is switched off
    value: Any = None  # for later steps, if no attempt follows


@dataclass(frozen=True, eq=False)
class Output:
    """A value with more said about it. An unchanged `data_version` wakes nobody."""

    value: Any = None
    data_version: str | int | None = None
    extra: Mapping[str, Any] | None = None
    asset: Reference | None = None
    partition: Any = None


class Elsewhere:
    """A value that another tool keeps. What is stored is how to fetch it, and readers get that."""

    def __init__(self, fetch: Callable[..., object], *arguments: object) -> None:
        self._call = fetch, arguments

    def __reduce__(self) -> tuple[Callable[..., object], tuple[object, ...]]:
        return self._call

    def fetched(self) -> object:
        return self._call[0](*self._call[1])


class Emitted(Struct, frozen=True):
    asset: str
    key: str
    value: Any = None
    data_version: str | None = None
    extra: dict[str, Any] | None = None


def emitted(
    topology: Topology, job: JobNode, step: Step, key: str, output: Output
) -> list[Emitted]:
    """Return an output's updates. One that names no asset updates all that the step writes."""
    assets = _assets(topology, step, output.asset)
    value = output.value if len(assets) == 1 else None
    version, extra = _data_version(output.data_version), plain_extra(output.extra)
    return [
        Emitted(asset.name, _key(job, asset, key, output.partition), value, version, extra)
        for asset in assets
    ]


def _assets(topology: Topology, step: Step, given: Reference | None) -> list[AssetNode]:
    if given is None:
        return [topology.assets[name] for name in step.writes]
    name = given.name if isinstance(given, Named) else str(given)
    asset = topology.find_asset(name)
    if asset is None or asset.name not in step.writes:
        raise UsageError(
            f"{step.name!r} gave an Output for {arguments.shown(name)}, which it does not declare."
            f"{suggest(name, step.writes)} Add it to writes=[...] on a task."
        )
    return [asset]


def _key(job: JobNode, asset: AssetNode, own: str, given: object) -> str:
    if given is not None:
        try:
            key = parse_key(asset.partitions, given)
        except UsageError as error:
            raise UsageError(f"Bad partition in an Output for {asset.name!r}: {error}") from None
        if job.job.kind == "asset" and key != own:
            raise UsageError(
                f"This run of {job.name!r} builds {own!r}, not {key!r}. "
                "To write other partitions, use @hw.task(writes=[...])."
            )
        return key
    if not asset.partitions:
        return ""
    if own and job.partitions:
        mapping = KeyMapping(job.partitions, asset.partitions)
        if mapping.single and not mapping.problem() and (keys := mapping.parents(own)):
            return keys[0]
    raise UsageError(
        f"{asset.name!r} is partitioned, and this run of {job.name!r} does not map to one of its "
        f"partitions. Say which it wrote: yield hw.Output(asset={asset.name!r}, partition=...)."
    )


def _data_version(given: object) -> str | None:
    if given is not None and len(str(given)) > MAX_DATA_VERSION_LENGTH:
        raise UsageError(
            f"A data_version has at most {MAX_DATA_VERSION_LENGTH:,} characters. Use a hash of it."
        )
    return None if given is None else str(given)


def _plain(value: Any) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    for method in ("tolist", "isoformat"):  # NumPy's numbers and arrays; pandas' timestamps
        if hasattr(value, method):
            return getattr(value, method)()
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"it holds {type_in_words(value)}")


def plain_extra(
    given: object, of: str = "An Output", most: int = MAX_EXTRA_BYTES
) -> dict[str, Any] | None:
    if given is None:
        return None
    fix = "Keep small facts in extra, and return the data as the value."
    if not isinstance(given, Mapping):
        raise UsageError(f"{of}'s extra must be a dict, not {type_in_words(given)}. {fix}")
    try:
        data = msgspec.json.encode(given, enc_hook=_plain)
    except (TypeError, ValueError, RecursionError, msgspec.EncodeError) as error:
        raise UsageError(f"{of}'s extra must fit in JSON, but {error}. {fix}") from None
    if len(data) > most:
        raise UsageError(f"{of}'s extra has {len(data):,} bytes; the limit is {most:,}. {fix}")
    extra: dict[str, Any] = msgspec.json.decode(data)
    return extra
