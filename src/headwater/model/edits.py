"""How one graph differs from another, as far as that can be told without the ledger."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from headwater.model.graph import Asset, Graph, Job, Read, Watch
from headwater.model.partitions import Partitions
from headwater.model.renames import declared_renames
from headwater.model.times import format_duration
from headwater.model.topology import AssetNode, Topology

# These say where something is written down, or follow from the rest.
_UNSAID = frozenset({"name", "location", "renamed_from", "declared", "borrowed", "watched_by"})
_SPELLED = {"cron": "schedule", "condition": "schedule", "expected": "expected_duration"}
_LONGEST_SHOWN = 60

BreakKind = Literal["writer", "shape", "refused"]


class Edits(NamedTuple):
    added: list[str]
    removed: list[str]
    changed: dict[str, list[str]]  # each in a few words


class Break(Struct, frozen=True):
    """A reader that would lose its writer or get another shape, or a load that is refused."""

    kind: BreakKind
    message: str
    reader: str | None = None
    asset: str | None = None
    project: str | None = None  # the reader's, or the one that is refused


class Unversioned(Struct, frozen=True):
    """A function that was edited under the same `code_version`."""

    job: str
    step: str
    location: str


def edits(before: Graph, after: Graph) -> Edits:
    old, new = _named(before), _named(after)
    changed: dict[str, list[str]] = {}
    for each in declared_renames(after):
        if each.renamed_from in old and each.name not in old and each.renamed_from not in new:
            old[each.name] = old.pop(each.renamed_from)
            changed[each.name] = [f"renamed from {each.renamed_from}"]
    for name in sorted(new.keys() & old.keys()):
        told = (words for pair in zip(old[name], new[name], strict=True) for words in _told(*pair))
        if found := list(dict.fromkeys(told)):
            changed.setdefault(name, []).extend(found)
    for name in sorted(before.pools.keys() & after.pools.keys()):
        if (was := before.pools[name]) != (now := after.pools[name]):
            changed[f"pool {name}"] = [f"slots: {was} -> {now}"]
    # A job may leave while others still read its name, which is then an external asset's.
    lost = {name for name in new.keys() & old.keys() if old[name].job and not new[name].job}
    gained = {name for name in new.keys() & old.keys() if new[name].job and not old[name].job}
    return Edits(
        sorted((new.keys() - old.keys()) | gained),
        sorted((old.keys() - new.keys()) | lost),
        {name: words for name, words in changed.items() if name not in lost | gained},
    )


def lost_writers(before: Topology, after: Topology) -> Iterator[Break]:
    comparing: dict[str, list[AssetNode]] = {}
    for asset in after.checked:
        for other in asset.compared:
            comparing.setdefault(other.name, []).append(asset)
    for asset in after.assets.values():
        old = before.find_asset(asset.name)
        if old is None or _is_fed(asset) or not _is_fed(old):
            continue
        feeder = "writer" if old.writers else "watcher"
        jobs = {
            arrow.reader.name: arrow.reader.job.project for arrow in (*asset.readers, *asset.latest)
        }
        checks = {
            f"a check of {each.name}": each.asset.checks[0].project
            for each in comparing.get(asset.name, ())
        }
        for reader, project in (jobs | checks).items():
            message = (
                f"{_whose(reader, project)} reads {asset.name}, which would lose its {feeder} "
                f"and never change again. Keep the {feeder} until nothing reads it."
            )
            yield Break("writer", message, reader, asset.name, project or None)


def other_shapes(before: Topology, after: Topology, edited: set[str]) -> Iterator[Break]:
    """Readers that nobody has edited, and whose parameter turns from a value to a dict, or back."""
    for node in after.order:
        if (old := before.jobs.get(node.name)) is None or node.name in edited:
            continue
        reads = (read for step in node.job.steps for read in step.reads if read.parameter)
        for read in dict.fromkeys(read for read in reads if read.asset in before.assets):
            was, now = before.mapping(old, read), after.mapping(node, read)
            if was.single != now.single and after.assets[read.asset].writers:
                shapes = ["a dict of partitions", "one value"]
                message = (
                    f"{_whose(node.name, node.job.project)} would be given {read.asset} as "
                    f"{shapes[now.single]}, and now gets {shapes[was.single]}. "
                    "Publish the new partitions under a new name."
                )
                yield Break("shape", message, node.name, read.asset, node.job.project or None)


def edited_functions(before: Graph, after: Graph) -> Iterator[tuple[Job, Unversioned]]:
    """Each edited function of one project, with its job as it was."""
    if not (before.code and after.code and before.code.python == after.code.python):
        return
    jobs = {job.name: job for job in before.jobs}
    for job in after.jobs:
        if (old := jobs.get(job.name) or jobs.get(job.renamed_from)) is None:
            continue
        for step in job.steps:
            was = before.code.of(old.name, old.name if step.name == job.name else step.name)
            if was and was != (after.code.of(job.name, step.name) or was):
                yield old, Unversioned(job.name, step.name, step.location)


class _Named(NamedTuple):
    job: Job | None = None
    asset: Asset | None = None
    schedules: tuple[str, ...] = ()


def _named(graph: Graph) -> dict[str, _Named]:
    jobs = {job.name: job for job in graph.jobs}
    assets = {asset.name: asset for asset in graph.assets}
    crons: dict[str, tuple[str, ...]] = {}
    for schedule in graph.schedules:
        for name in schedule.jobs:
            crons[name] = (*crons.get(name, ()), str(schedule.cron))
    return {n: _Named(jobs.get(n), assets.get(n), crons.get(n, ())) for n in jobs | assets}


def _told(old: Any, new: Any, field: str = "schedule") -> Iterator[str]:
    """It goes by the fields that a part has, so that a new option is compared too."""
    if old == new:
        return
    if isinstance(old, Job | Asset) or isinstance(new, Job | Asset):
        if isinstance(old, Job) and isinstance(new, Job) and old.kind == new.kind != "dag":
            # The one step has the job's name, and its options are the job's to the user.
            own = replace(old.steps[0], writes=new.steps[0].writes) if old.kind == "asset" else None
            yield from _fields(own or old.steps[0], new.steps[0])
            old = replace(old, steps=new.steps)
        yield from _fields(old, new) if old and new else ()
    elif field in ("steps", "checks"):
        yield from _members(field[:-1], {m.name: m for m in old}, {m.name: m for m in new})
    else:
        name = field.removesuffix("_seconds")
        was, now = _shown(old, field), _shown(new, field)
        name = _SPELLED.get(name, name)
        long = max(len(was), len(now)) > _LONGEST_SHOWN
        yield f"{name} changed" if was == now or long else f"{name}: {was} -> {now}"


def _fields(old: Struct, new: Struct) -> Iterator[str]:
    for field in new.__struct_fields__:
        if field not in _UNSAID:
            yield from _told(getattr(old, field), getattr(new, field), field)


def _members(kind: str, old: Mapping[str, Struct], new: Mapping[str, Struct]) -> Iterator[str]:
    for name in {**old, **new}:
        if name in old and name in new:
            yield from (f"{kind} {name}: {words}" for words in _fields(old[name], new[name]))
        else:
            yield f"{kind} {name} {'added' if name in new else 'removed'}"


def _shown(value: Any, field: str = "") -> str:
    match value:
        case None | "" | ():
            return "none"
        case Read():
            return value.asset + (f"[{value.window[0]}..{value.window[1]}]" if value.window else "")
        case Watch():
            return f"{value.kind} {value.place}"
        case Partitions():
            periods = value.periods
            since = f" from {periods.key(periods.first)}" if periods else ""
            return f"{value.scheme or 'none'}{since} {', '.join(value.names)}".strip()
        case tuple():
            return ", ".join(map(_shown, value))
        case Struct() if type(value).__str__ is object.__str__:
            return "set"
    return format_duration(value) if field.endswith("_seconds") else str(value)


def _is_fed(asset: AssetNode) -> bool:
    return bool(asset.writers or asset.asset.watches)


def _whose(name: str, project: str) -> str:
    return f"{name} (project {project})" if project else name
