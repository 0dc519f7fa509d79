"""Code versions: a digest of all that decides what dbt would build, and of nothing else."""

import os
import re
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from msgspec import json

from headwater.dbt.inputs import Inputs, digest
from headwater.dbt.manifest import Entry, Manifest
from headwater.dbt.settings import PROJECT_FILE, Settings, mapping, read_yaml

# Config that says nothing of the table's contents. `begin` is often worked out from today's date.
_INERT = {
    "access", "begin", "concurrent_batches", "docs", "enabled", "freshness", "group", "lookback",
    "meta", "static_analysis", "tags",
}  # fmt: skip
_JINJA = re.compile(r"\{\{.*?\}\}|\{%.*?%\}", re.DOTALL)
_CALL = re.compile(r"""\b(\w+)\s*\(|dispatch\(\s*(?:macro_name\s*=\s*)?\\?['"](\w+)""")
_VARIABLE = re.compile(r"""\b(env_var|var)\s*\(\s*(?:\\?['"]([^'"\\]+)\\?['"]\s*[,)])?""")
_WORD = re.compile(r"\w+")
_ASKS = re.compile(r"\b(run_query|load_result|run_started_at|invocation_id|modules\.datetime)\b")


class Versions:
    def __init__(self, manifest: Manifest, settings: Settings, inputs: Inputs, place: str) -> None:
        self._entries = manifest.entries()
        self._settings = settings
        self._inputs = inputs
        self._place = place
        configs = [read_yaml(folder / PROJECT_FILE) for folder in inputs.projects]
        self._vars = [settings.vars, *(mapping(config.get("vars")) for config in configs)]
        self._vars.append(mapping(read_yaml(settings.folder / "vars.yml").get("vars")))
        #: The folder of the project and of each package, by name.
        self.roots = {str(c.get("name")): p for c, p in zip(configs, inputs.projects, strict=True)}
        # dbt's own macros are left out, or an upgrade of dbt would rebuild the warehouse.
        self._macros = {k: m for k, m in manifest.macros.items() if m.package_name in self.roots}
        builtin = {_base(m.name) for k, m in manifest.macros.items() if k not in self._macros}
        self._named: dict[str, list[str]] = {}
        for id, macro in self._macros.items():
            self._named.setdefault(_base(macro.name), []).append(id)
        # dbt calls the project's own copy of one of its macros without any model naming it.
        self._overrides = [
            id
            for id, macro in self._macros.items()
            if macro.package_name == manifest.metadata.project_name
            and _base(macro.name) in builtin
            and not macro.name.startswith(("generate_", "test_", "materialization_"))
        ]
        self._called_by = cache(self._find_called_by)
        self._named_in = cache(_variables_in)
        self._known: dict[str, tuple[str, bool]] = {}

    def of(self, id: str) -> str:
        """Ask for parents first, since an ephemeral model's version goes into its readers'."""
        return self._judge(id)[0]

    def asks_at_build(self, id: str) -> bool:
        """Whether its SQL is made from a query's answer or the time, and so differs each build."""
        return self._judge(id)[1]

    def _judge(self, id: str) -> tuple[str, bool]:
        if id not in self._known:
            self._known[id] = self._work_out(self._entries[id])
        return self._known[id]

    def _work_out(self, entry: Entry) -> tuple[str, bool]:
        config = {k: v for k, v in entry.config.items() if k not in _INERT and _is_set(v)}
        code = entry.raw_code.replace("\r\n", "\n").removeprefix("\ufeff").strip()
        own = f"{code}\n{json.encode([config, entry.test_metadata]).decode()}"
        macros = self._closure(
            [*entry.depends_on.macros, *self._calls(own), *self._materializations(entry)]
        )
        texts = [own, *(self._macros[id].macro_sql for id in macros)]
        asks = any(_ASKS.search(text) for text in texts)
        texts += [self._macros[id].macro_sql for id in self._closure(self._overrides)]
        parts: list[object] = [self._place, entry.relation_name, config, code, entry.test_metadata]
        parts += [[text.replace("\r\n", "\n") for text in texts[1:]], self._variables(entry, texts)]
        if any(re.search(r"""\.meta\b|['"]meta['"]|meta_get|meta_require""", t) for t in texts):
            parts.append({k: v for k, v in entry.meta.items() if k.lower() != "headwater"})
        if entry.resource_type == "seed":
            root = self.roots.get(entry.package_name, self._settings.folder)
            # dbt's own checksum of a seed over a megabyte covers only its path.
            parts.append(self._inputs.contents.get(Path(root, entry.original_file_path)))
        if entry.resource_type == "unit_test":
            parts.append(entry.checksum)
        if mapping(config.get("contract")).get("enforced"):
            columns = entry.columns.items()
            parts += [[(n, c.get("data_type"), c.get("constraints")) for n, c in columns]]
            parts.append(entry.constraints)
        if any(mapping(config.get("persist_docs")).values()):
            parts += [entry.description, [c.get("description") for c in entry.columns.values()]]
        for id in sorted(entry.depends_on.nodes):
            if (parent := self._entries.get(id)) is None:
                continue
            inlined = parent.config.get("materialized") in ("ephemeral", "function")
            if inlined:
                parts.append(self.of(id))
                asks |= self.asks_at_build(id)
            else:
                filtered = config.get("incremental_strategy") == "microbatch"
                parts.append([parent.relation_name, filtered and parent.config.get("event_time")])
        return digest(parts), asks

    def _calls(self, text: str) -> list[str]:
        """dbt notes only the macros that a parse reaches, so not those under `if execute`."""
        names = {a or b for jinja in _JINJA.findall(text) for a, b in _CALL.findall(jinja)}
        return [id for name in names for id in self._named.get(_base(name), ())]

    def _materializations(self, entry: Entry) -> list[str]:
        config = entry.config
        prefix = f"materialization_{config.get('materialized')}_"
        names = [name for name in self._named if name.startswith(prefix)]
        names += [f"get_incremental_{config.get('incremental_strategy')}_sql"]
        names += [f"snapshot_{config.get('strategy')}_strategy"]
        return [id for name in names for id in self._named.get(name, ())]

    def _find_called_by(self, id: str) -> list[str]:
        macro = self._macros[id]
        return [*macro.depends_on.macros, *self._calls(macro.macro_sql)]

    def _closure(self, ids: Iterable[str]) -> list[str]:
        found, pending = set(), list(ids)
        while pending:
            if (id := pending.pop()) in self._macros and id not in found:
                found.add(id)
                pending += self._called_by(id)
        return sorted(found)

    def _variables(self, entry: Entry, texts: list[str]) -> dict[str, Any]:
        """Return the values of the vars and environment variables that these texts name."""
        scopes = [*self._vars, *(mapping(each.get(entry.package_name)) for each in self._vars)]
        values: dict[str, Any] = {}
        pending = [each for text in texts for each in self._named_in(text)]
        while pending:
            kind, name = pending.pop()
            if (key := f"{kind} {name}") in values:
                continue
            if name and kind == "env_var":
                values[key] = os.environ.get(name)
            elif kind == "env_var":  # the name is worked out, so any that the texts hold may be it
                values[key] = None
                words = {word for text in texts for word in _WORD.findall(text)}
                pending += [(kind, word) for word in words & os.environ.keys() if word.isupper()]
            else:
                values[key] = repr([_value(scope, name) for scope in scopes if _has(scope, name)])
                pending += _variables_in(values[key])
        return values


def _variables_in(text: str) -> list[tuple[str, str]]:
    return _VARIABLE.findall(text) if "var" in text else []


def _has(scope: Mapping[str, Any], name: str) -> bool:
    return name in scope if name else bool(scope)


def _value(scope: Mapping[str, Any], name: str) -> object:
    return scope[name] if name else scope


def _base(macro: str) -> str:
    """Return a macro's name without the adapter that it is dispatched for."""
    return macro.partition("__")[2] or macro


def _is_set(value: object) -> bool:
    """Each release of dbt adds config that is empty by default."""
    return value is not None and value != [] and value != {}
