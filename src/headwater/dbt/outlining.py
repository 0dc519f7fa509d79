"""From a manifest to an `Outline`: names, arrows, and whose check each test is."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any

from headwater.dbt.manifest import Entry, Manifest
from headwater.dbt.outline import Kind, Microbatch, Node, Outline, Test
from headwater.dbt.settings import DbtError, mapping
from headwater.dbt.versions import Versions

_TABLES = ("model", "seed", "snapshot")
_SOURCE_CALL = re.compile(r"""source\(\s*['"]([^'"]+)['"]\s*,\s*['"]([^'"]+)['"]""")


def outline_of(manifest: Manifest, versions: Versions, selected: Collection[str] | None) -> Outline:
    return _Outliner(manifest, versions, selected).outline


class _Outliner:
    def __init__(
        self, manifest: Manifest, versions: Versions, selected: Collection[str] | None
    ) -> None:
        self._manifest = manifest
        self._versions = versions
        self._selected = selected
        entries = manifest.entries()
        self._fqns = Counter(tuple(each.fqn) for each in entries.values())
        self._owners = {g.get("name"): mapping(g.get("owner")) for g in manifest.groups.values()}
        kinds = (*_TABLES, "source", "function")
        self._data = {id: each for id, each in entries.items() if each.resource_type in kinds}
        self._names = self._name_all()
        # A source that is really one of the project's seeds is that seed.
        seeds = {_folded(e): id for id, e in self._data.items() if e.resource_type == "seed"}
        self._seeded = {
            id: seeds[_folded(each)]
            for id, each in manifest.sources.items()
            if _folded(each) in seeds
        }
        self.outline = Outline(manifest.metadata.project_name or "dbt", {}, {})
        self._readers: dict[str, list[str]] = {}
        for id in self._order():
            node = self.outline.nodes[id] = self._node(self._data[id])
            for each in node.inputs:
                self._readers.setdefault(each, []).append(id)
        tests = [e for _, e in sorted(entries.items()) if e.resource_type in ("test", "unit_test")]
        for entry in tests:
            if entry.config.get("enabled", True) and (entry.raw_code.strip() or entry.checksum):
                self.outline.tests[entry.unique_id] = self._test(entry)

    def _order(self) -> list[str]:
        before = {id: self._inputs(each) for id, each in sorted(self._data.items())}
        before.update({source: (seed,) for source, seed in self._seeded.items()})
        try:
            return list(TopologicalSorter(before).static_order())
        except CycleError as error:
            cycle = [self._data[id] for id in error.args[1]]
            raise DbtError(
                f"These models form a cycle: {' -> '.join(each.name for each in cycle)}. "
                "Remove one of the refs.",
                self._location(cycle[0]),
            ) from None

    def _name_all(self) -> dict[str, str]:
        """Where a package has a name that is taken, its own name goes in front."""
        names = {}
        for id, entry in self._data.items():
            old = entry.version is not None and str(entry.version) != str(entry.latest_version)
            names[id] = f"{entry.name}_v{entry.version}" if old else entry.name
            if entry.resource_type == "source":
                names[id] = f"{entry.source_name}.{entry.name}"
        uses = Counter(names.values())
        for id, entry in self._data.items():
            if uses[names[id]] > 1 and entry.package_name != self._manifest.metadata.project_name:
                names[id] = f"{entry.package_name}.{names[id]}"
        return names

    def _kind(self, entry: Entry) -> Kind:
        if entry.resource_type in ("source", "function"):
            return "source" if entry.resource_type == "source" else "function"
        if entry.config.get("materialized") == "ephemeral":
            return "ephemeral"
        empty = entry.resource_type != "seed" and not entry.raw_code.strip()  # dbt passes it over
        chosen = self._selected is None or entry.unique_id in self._selected
        return "built" if chosen and not empty else "unselected"

    def _inputs(self, entry: Entry) -> tuple[str, ...]:
        # Sorted, because dbt's order differs between parses, which would look like an edit.
        return tuple(id for id in sorted(set(entry.depends_on.nodes)) if id in self._data)

    def _behind(self, inputs: Iterable[str]) -> tuple[str, ...]:
        found: list[str] = []
        for node in map(self.outline.nodes.__getitem__, inputs):
            inlined = node.kind in ("ephemeral", "function")
            found += node.parents if inlined else [self._seeded.get(node.id, node.id)]
        return tuple(dict.fromkeys(found))

    def _node(self, entry: Entry) -> Node:
        id, config, inputs = entry.unique_id, entry.config, self._inputs(entry)
        meta = {**entry.source_meta, **entry.meta, **mapping(config.get("meta"))}
        meta = {key.lower(): value for key, value in meta.items()}
        functions: list[str] = []
        for node in map(self.outline.nodes.__getitem__, inputs):
            if node.kind in ("ephemeral", "function"):
                functions += [*node.functions, *([node.id] if node.kind == "function" else [])]
        microbatch = None
        sliced = config.get("incremental_strategy") == "microbatch" and config.get("begin")
        # With `full_refresh: true`, building one period would drop all the others.
        if sliced and config["materialized"] == "incremental" and not config.get("full_refresh"):
            size, lookback = str(config.get("batch_size")), int(config.get("lookback") or 0)
            microbatch = Microbatch(str(config["begin"]), size, lookback)
        owners = _people(meta.get("owner") or meta.get("owners") or self._owners.get(entry.group))
        return Node(
            id,
            self._names[id],
            self._kind(entry),
            self._selector(entry),
            self._location(entry),
            inputs,
            (self._seeded[id],) if id in self._seeded else self._behind(inputs),
            tuple(dict.fromkeys(functions)),
            entry.relation_name or "",
            _table(entry),
            str(config.get("materialized", "")),
            self._versions.of(id),
            self._versions.asks_at_build(id),
            microbatch,
            meta.get("headwater"),
            (*entry.tags, *(f"owner={each}" for each in owners)),
            entry.description.strip(),
            _probe(entry) if entry.resource_type == "source" else entry.raw_code,
            f"{entry.package_name}/{entry.original_file_path}",
        )

    def _test(self, entry: Entry) -> Test:
        inputs, nodes = self._inputs(entry), self.outline.nodes
        unit = entry.resource_type == "unit_test"
        subjects = [] if unit else self._subjects(entry, inputs)
        guards = list(inputs) if unit else []
        for id in subjects:
            if nodes[id].kind != "built" and id not in self._seeded:
                guards += self._built_from(id)
        owners = (self._seeded.get(id, id) for id in subjects if nodes[id].kind != "ephemeral")
        return Test(
            entry.unique_id,
            entry.name,
            self._selector(entry),
            self._location(entry),
            self._versions.of(entry.unique_id),
            str(entry.config.get("severity", "error")).lower() != "warn",
            inputs,
            self._behind(inputs),
            tuple(id for id in owners if nodes[id].kind != "unselected"),
            tuple(
                id
                for id in dict.fromkeys(guards)
                if nodes[id].kind == "built" and (unit or not self._feeds(id, inputs))
            ),
            unit,
        )

    def _subjects(self, entry: Entry, inputs: tuple[str, ...]) -> list[str]:
        """Return what a test is about: where it is declared, or else all that it reads.

        Never a node that another of its inputs derives from. That one would be held for being
        newer than the other, which could then never catch up.
        """
        lowest = [id for id in inputs if not any(self.outline.is_above(id, b) for b in inputs)]
        lowest = [id for id in lowest if self.outline.nodes[id].kind != "function"]
        declared = entry.attached_node
        subject = str(mapping(mapping(entry.test_metadata).get("kwargs")).get("model"))
        if declared is None and (call := _SOURCE_CALL.search(subject)):
            declared = next((id for id in inputs if id.endswith(f".{call[1]}.{call[2]}")), None)
        if declared is None or declared not in inputs:
            return lowest
        return [id for id in lowest if id == declared or self.outline.is_above(declared, id)]

    def _feeds(self, id: str, inputs: Iterable[str]) -> bool:
        return any(id == each or self.outline.is_above(id, each) for each in inputs)

    def _built_from(self, id: str) -> list[str]:
        found: dict[str, None] = {}
        pending = [id]
        while pending:
            for reader in self._readers.get(pending.pop(), ()):
                if reader not in found and self.outline.nodes[reader].kind == "ephemeral":
                    pending.append(reader)
                found[reader] = None
        return list(found)

    def _selector(self, entry: Entry) -> str:
        """A plain name would also select a folder of that name. A pattern matches only in full."""
        name = re.sub(r"[^\w.-]", "?", ".".join(entry.fqn))
        selector = f"fqn:{name}" if name.endswith("?") else f"fqn:{name[:-1]}[{name[-1]}]"
        shared = self._fqns[tuple(entry.fqn)] > 1
        return f"{selector},resource_type:{entry.resource_type}" if shared else selector

    def _location(self, entry: Entry) -> str:
        root = self._versions.roots.get(entry.package_name)
        return f"{root / entry.original_file_path if root else entry.original_file_path}:1"


def _table(entry: Entry) -> tuple[str, str, str]:
    return entry.identifier or entry.alias or entry.name, entry.schema or "", entry.database or ""


def _folded(entry: Entry) -> tuple[str, ...]:
    return tuple(part.casefold() for part in _table(entry))


def _people(owner: Any) -> list[str]:
    if isinstance(owner, Mapping):
        owner = owner.get("name") or owner.get("email")
    if isinstance(owner, list):
        return [name for each in owner for name in _people(each)]
    return [" ".join(str(owner).split())] if owner else []


def _probe(source: Entry) -> str:
    """The count notices rows that arrive late or are deleted, which the newest time would not."""
    text = "{{ dbt.type_string() }}"
    this = f"{{% set this = source({source.source_name!r}, {source.name!r}) %}}"
    if source.loaded_at_query:
        query = source.loaded_at_query.strip().rstrip(";")
        return f"{this}cast(({query}\n) as {text}) as loaded_at, cast(null as {text}) as row_count"
    if not source.loaded_at_field:
        return ""
    condition = mapping(source.freshness).get("filter")
    # Under a filter such as "the last three days", the count would fall as time passes.
    count = "null" if condition else "count(*)"
    return (
        f"{this}cast(max({source.loaded_at_field}) as {text}) as loaded_at, "
        f"cast({count} as {text}) as row_count from {{{{ this }}}}"
        + (f" where {condition}" if condition else "")
    )
