"""Which names a graph takes over from a ledger, and how the stored records read afterwards."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeVar, cast

from msgspec import Struct
from msgspec.structs import replace

from headwater.model.errors import DefinitionError
from headwater.model.facts import (
    Arrivals,
    Bookings,
    Fact,
    Incident,
    KnownName,
    Observed,
    Progress,
    Renamed,
    Retired,
    Tick,
    WatcherHealth,
)
from headwater.model.graph import Asset, Graph, Job
from headwater.model.reasons import Reason
from headwater.model.records import Alert, Request, Run, Seen, Slot
from headwater.model.topology import checker_name
from headwater.model.watch import watcher_ids

Row = TypeVar("Row")


class Renames(Struct, frozen=True):
    """New names by old ones. A task's name and those of the assets that it writes are apart."""

    jobs: dict[str, str] = {}
    assets: dict[str, str] = {}
    steps: dict[str, str] = {}  # the jobs whose one step has their name
    watchers: dict[str, str] = {}

    def __bool__(self) -> bool:
        return bool(self.jobs or self.assets)

    def of(self, row: Row) -> Row:
        """Return a record as it reads under the new names, which is itself if it has none.

        Any field called `job` or `asset` holds such a name, at any depth outside a dict.
        """
        if isinstance(row, tuple) and row and isinstance(row[0], Struct):
            items = tuple(map(self.of, row))
            return row if items == row else cast(Row, items)
        if not isinstance(row, Struct):
            return row
        new = {name: self._field(name, getattr(row, name)) for name in row.__struct_fields__}
        new |= self._particular(row)
        changed = {n: v for n, v in new.items() if v is not (old := getattr(row, n)) and v != old}
        return replace(row, **changed) if changed else row

    def _field(self, name: str, value: Any) -> Any:
        if isinstance(value, str):
            names = self.jobs if name == "job" else self.assets if name == "asset" else {}
            return names.get(value, value)
        return self.of(value)

    def _either(self, name: str) -> str:
        return self.jobs.get(name) or self.assets.get(name, name)

    def _particular(self, row: Struct) -> dict[str, Any]:
        assets = self.assets
        match row:
            case Tick(role="schedule"):
                return {}
            case Tick(role="deadline") | Incident(kind="overdue" | "watcher"):
                return {"name": assets.get(row.name, row.name)}
            case Reason() | Incident() | Tick():
                return {"name": self._either(row.name)}
            case Alert():
                return {"asset": self._either(row.asset)}
            case KnownName() | Retired():
                return {"owner": self._either(row.owner)}
            case Request():
                return {"jobs": _each(row.jobs, self.jobs)}
            case Progress():
                names = {"reads": _each(row.reads, assets), "owns": _each(row.owns, assets)}
                return names | {"calendars": _rekeyed(row.calendars, assets)}
            case Run() if row.job in self.steps:
                steps, outline = _rekeyed(row.steps, self.steps), _rekeyed(row.outline, self.steps)
                return {"steps": steps, "outline": outline}
            case Slot() if row.job in self.steps:
                passed_over = _each(row.passed_over, self.steps)
                return {"results": _rekeyed(row.results, self.steps), "passed_over": passed_over}
            case Observed() if row.job in self.steps:
                return {"step": self.steps.get(row.step, row.step)}
            case Seen():
                versions = {_place(place, assets): id for place, id in row.versions.items()}
                return {"versions": versions, "torn": tuple(_place(p, assets) for p in row.torn)}
            case WatcherHealth():
                return {"watcher": self.watchers.get(row.watcher, row.watcher)}
            case Bookings():
                return {"places": ()}
        return {}


def _each(names: Sequence[str], renames: dict[str, str]) -> tuple[str, ...]:
    return tuple(renames.get(name, name) for name in names)


def _place(place: str, renames: dict[str, str]) -> str:
    """An asset's name, which a bar and a key may follow."""
    name, bar, key = place.partition("|")
    return renames.get(name, name) + bar + key


def _rekeyed(values: dict[str, Any] | None, renames: dict[str, str]) -> dict[str, Any] | None:
    return values and {renames.get(name, name): value for name, value in values.items()}


def declared_renames(graph: Graph) -> list[Job | Asset]:
    everything: tuple[Job | Asset, ...] = (*graph.jobs, *graph.assets)
    return [each for each in everything if each.renamed_from]


def check_renames(graph: Graph) -> None:
    heirs: dict[str, Job | Asset] = {}
    for each in declared_renames(graph):
        if each.renamed_from == each.name:
            raise DefinitionError(
                f"{each.name!r} has its own name as renamed_from. Give the one that it had.",
                each.location,
            )
        if (first := heirs.setdefault(each.renamed_from, each)).name != each.name:
            raise DefinitionError(
                f"{each.name!r} and {first.name!r} ({first.location}) both have renamed_from="
                f"{each.renamed_from!r}, and only one can have its history. Remove one of the two.",
                each.location,
            )


def pending_renames(graph: Graph, facts: Iterable[Fact]) -> Renames:
    """Those that the ledger has yet to follow. Raises `DefinitionError` if it cannot."""
    found = Renames()
    if not (declared := declared_renames(graph)):
        return found
    facts = list(facts)
    done = {(fact.old, fact.new) for fact in facts if isinstance(fact, Renamed)}
    known_jobs = {fact.job for fact in facts if isinstance(fact, Progress)}
    known_assets = {fact.asset for fact in facts if isinstance(fact, Arrivals) and fact.count}
    for each in declared:
        old, new = each.renamed_from, each.name
        if (old, new) in done:
            continue
        is_asset = isinstance(each, Asset) or each.kind == "asset"
        if isinstance(each, Job) and old in known_jobs:
            _check(each, new in known_jobs, _job_use(graph, old))
            found.jobs[old] = new
            if each.kind != "dag":
                found.steps[old] = new
        if is_asset and (old in known_assets or old in known_jobs):
            if old in known_assets:
                _check(each, new in known_assets, _asset_use(graph, old))
            elif new in known_assets or _asset_use(graph, old):
                continue  # a task has become the @asset that it wrote
            found.assets[old] = new
            found.jobs[checker_name(old)] = checker_name(new)
            if isinstance(each, Asset):
                before = watcher_ids(replace(each, name=old))
                found.watchers.update(zip(before, watcher_ids(each), strict=True))
    return found


def _check(renamed: Job | Asset, has_history: bool, use_of_old: str | None) -> None:
    old, new = renamed.renamed_from, renamed.name
    if use_of_old:
        raise DefinitionError(
            f"{new!r} has renamed_from={old!r}, but {use_of_old}. Change that to the new name, "
            "or remove renamed_from.",
            renamed.location,
        )
    if has_history:
        raise DefinitionError(
            f"{new!r} has renamed_from={old!r}, but {new!r} has a history of its own, and two "
            "cannot be merged. Choose another name, or remove renamed_from to keep that history. "
            f"To drop it, run `headwater assets forget {new}` while the loaded definitions lack "
            f"{new!r}.",
            renamed.location,
        )


def _job_use(graph: Graph, name: str) -> str | None:
    job = next((job for job in graph.jobs if job.name == name), None)
    return f"{name!r} is still defined at {job.location}" if job else None


def _asset_use(graph: Graph, name: str) -> str | None:
    asset = next((asset for asset in graph.assets if asset.name == name), None)
    return f"{name!r} is still read or declared at {asset.location}" if asset else None
