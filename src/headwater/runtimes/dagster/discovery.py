"""From a file, a folder or a module to one repository of Dagster's, without what is broken."""

import importlib
import os
import re
import sys
import tomllib
from collections.abc import Iterator
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

import dagster as dg
from msgspec.structs import replace

from headwater.define.importing import Importer
from headwater.define.remarks import Remark
from headwater.model.errors import DefinitionError
from headwater.model.graph import Origin
from headwater.runtimes.dagster import internals
from headwater.runtimes.dagster.project import Project, name, sentence

_COMPONENT_FILES = ("defs.yaml", "component.yaml")
_WHOLE = (dg.Definitions, dg.RepositoryDefinition, internals.LazyDefinitions)
_NAMED_KEY = re.compile(r"""\[(?:["'][^"'\]]+["'],? ?)+\]""")


def discover(origin: Origin, importer: Importer) -> Project:
    modules = importer.run(_entry(origin))
    # Lazy definitions import more of the project, which must be read afresh and watched too.
    sys.meta_path.insert(sys.meta_path.index(PathFinder), importer)
    try:
        found, module = _definitions(modules, origin)
    finally:
        sys.meta_path.remove(importer)
    for folder in {os.path.dirname(file) for file in importer.files}:
        if os.path.basename(folder) == "defs":
            importer.files.update(dict.fromkeys(map(str, _components(Path(folder)))))
    location = f"{file}:1" if (file := getattr(module, "__file__", None)) else origin.target
    if isinstance(found, dg.RepositoryDefinition):
        return Project(found, location, set())
    return _without_broken(found, location)


def _entry(origin: Origin) -> Origin:
    """A project's folder stands for the module that its pyproject.toml names."""
    folder = Path(origin.directory, origin.target)
    if origin.kind != "file" or not (settings := folder / "pyproject.toml").is_file():
        return origin
    tool = tomllib.loads(settings.read_text("utf-8-sig")).get("tool", {})
    project, older = tool.get("dg", {}).get("project", {}), tool.get("dagster", {})
    module = project.get("code_location_target_module") or older.get("module_name")
    if not module and "root_module" in project:
        module = f"{project['root_module']}.definitions"
    for root in (folder, folder / "src") if module else ():
        path = root.joinpath(*module.split("."))
        for file in (path.with_suffix(".py"), path / "__init__.py"):
            if file.is_file():
                return replace(origin, target=str(file))
    return origin


def _definitions(modules: list[ModuleType], origin: Origin) -> tuple[Any, ModuleType | None]:
    holders = [each for each in modules if _wholes(each)]
    for module in sorted(holders, key=lambda each: each.__name__.count(".")):
        is_top = module is modules[0] and (len(modules) == 1 or hasattr(module, "__path__"))
        if is_top or module.__name__.rpartition(".")[2] == "definitions":
            return _whole_of(module), module
    folder = Path(origin.directory, origin.target)
    if origin.kind == "file" and folder.is_dir() and any(_components(folder)):
        package = modules[0] if modules and hasattr(modules[0], "__path__") else _package(folder)
        return internals.load_defs_folder(package, folder.parent), package
    parts = [_whole_of(each) if each in holders else _loose(each) for each in modules]
    if len(repositories := [e for e in parts if isinstance(e, dg.RepositoryDefinition)]) == 1:
        return repositories[0], holders[0]
    merged = dg.Definitions.merge(dg.Definitions(), *parts)
    if not (merged.assets or merged.jobs or merged.schedules or merged.sensors):
        raise DefinitionError(
            f"{origin.target} has no Definitions, assets or jobs of Dagster's. Name the file that "
            "has `defs = Definitions(...)`, or leave out the runtime for Headwater's own."
        )
    return merged, modules[0]


def _components(folder: Path) -> Iterator[Path]:
    return (file for each in _COMPONENT_FILES for file in folder.rglob(each))


def _package(folder: Path) -> ModuleType:
    if str(folder.parent) not in sys.path:
        sys.path.append(str(folder.parent))
    return importlib.import_module(folder.name)


def _values(module: ModuleType, kinds: tuple[type, ...]) -> list[Any]:
    found = (each for each in vars(module).values() if issubclass(type(each), kinds))
    return list({id(each): each for each in found}.values())


def _wholes(module: ModuleType) -> list[Any]:
    return _values(module, _WHOLE)


def _whole_of(module: ModuleType) -> Any:
    wholes = _wholes(module)
    wholes = [each for each in wholes if isinstance(each, internals.LazyDefinitions)] or wholes
    if len(wholes) > 1:
        if not isinstance(chosen := vars(module).get("defs"), _WHOLE):
            raise DefinitionError(
                "This file has several Definitions or repositories, and one is loaded. Call that "
                "one `defs`, or join them with `defs = Definitions.merge(...)`.",
                f"{module.__file__}:1",
            )
        wholes = [chosen]
    return wholes[0]() if isinstance(wholes[0], internals.LazyDefinitions) else wholes[0]


def _loose(module: ModuleType) -> Any:
    return dg.load_definitions_from_module(module)


def _without_broken(definitions: Any, location: str) -> Project:
    """Dagster refuses a project for one mistake. So take out what it names, and ask again."""
    members = {
        kind: list(getattr(definitions, kind) or ())
        for kind in ("assets", "asset_checks", "jobs", "schedules", "sensors")
    }
    others = {each: getattr(definitions, each) for each in ("resources", "executor", "loggers")}
    broken: set[Any] = set()
    while True:
        try:
            return Project(definitions.get_repository_def(), location, broken)
        except dg.DagsterInvalidDefinitionError as error:
            if (culprit := _culprit(members, others["resources"], str(error))) is None:
                raise DefinitionError(f"Dagster refuses the project: {error}", location) from None
            kind, each, label = culprit
            members[kind] = [other for other in members[kind] if other is not each]
            # Its readers still name it, so it stays as an asset that nothing here builds.
            members["assets"] += getattr(each, "specs", ())
            broken.update(getattr(each, "keys", ()))
            Remark("left_out", f"{label} is left out: {sentence(error)}", location)
        definitions = dg.Definitions(**members, **others)


def _culprit(
    members: dict[str, list[Any]], resources: Any, text: str
) -> tuple[str, Any, str] | None:
    if "Duplicate" in text or "Circular" in text:
        return None  # which of them is wrong is not for us to guess
    named = [re.findall(r"[^\"'\[\], ]+", each) for each in _NAMED_KEY.findall(text)]
    offered = internals.wrap_resources_for_execution(resources)
    for kind in ("assets", "asset_checks"):
        for each in members[kind]:
            if not (isinstance(each, dg.AssetsDefinition) and each.is_executable):
                continue
            # Dagster names an input that nothing makes, and otherwise the asset that is at fault.
            keys = _loaded(each) if text.startswith("Input asset") else each.keys
            blamed = any(list(key.path) in named[:1] for key in keys)
            if blamed or ("resource" in text and not _is_supplied(each, offered)):
                names = [*map(name, each.keys)] or [key.name for key in each.check_keys]
                what = "asset" if each.keys else "check"
                return kind, each, f"The {what} {', '.join(sorted(names))}"
    for kind in ("sensors", "schedules", "jobs"):
        for each in members[kind]:
            if f"'{each.name}'" in text:
                return kind, each, f"The {kind[:-1]} {each.name}"
    return None


def _is_supplied(asset: Any, resources: Any) -> bool:
    try:
        dg.with_resources([asset], resources)
    except dg.DagsterInvalidDefinitionError:
        return False
    return True


def _loaded(asset: Any) -> Iterator[Any]:
    for parameter, key in asset.keys_by_input_name.items():
        if not asset.node_def.input_def_named(parameter).dagster_type.is_nothing:
            yield key
