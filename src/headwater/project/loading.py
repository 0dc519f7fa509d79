"""Load a project: by its runtime if it has one, and with what its pyproject.toml adds."""

import os
import re
from collections.abc import Collection, Iterable
from functools import partial
from pathlib import Path

from msgspec.structs import replace

import headwater.compat  # noqa: F401  it gives `import airflow` and the like a meaning
from headwater.define import loading
from headwater.define.definitions import Definitions
from headwater.define.importing import DBT_PROJECT, Importer, sources
from headwater.define.registry import Definition
from headwater.model.errors import DefinitionError, UsageError
from headwater.model.graph import Origin, Remark
from headwater.project import environment, overrides, pyproject
from headwater.runtimes import runtime_named

Given = str | os.PathLike[str] | Iterable[object]

_DEFINES = re.compile(rb"\b(import|from)\s+(headwater|airflow|dagster)")


def load(
    origin: Origin, *, resources: Collection[str] = (), inputs: Collection[str] = ()
) -> Definitions:
    """Import the project in this process. Every process that needs its code loads it by this."""
    try:
        section = pyproject.section_for(origin)
        env_file = pyproject.env_file_for(origin, section)
        # In a workspace, what it has inherited is from the server's file, and stays.
        absent = env_file and not environment.take_up(env_file, replace=not origin.project)
    except UsageError as error:
        raise DefinitionError(str(error)) from None
    runtime = origin.runtime or (section.runtime if section else None)
    tool = runtime or ("dbt" if _is_bare_dbt(origin) else None)
    finder = partial(_find, tool) if tool else None
    definitions = loading.load(origin, resources=resources, inputs=inputs, finder=finder)
    if section and section.jobs:
        whole = section.names(origin) or not (section.file or section.module)
        definitions = overrides.apply(definitions, section, whole=whole)
    if absent:  # no mistake: it is not in version control, and a server may set real variables
        remark = Remark("setting", f"There is no env file {env_file}, so it sets no variables.")
        remarks = (*definitions.graph.remarks, remark)
        definitions = definitions.with_graph(replace(definitions.graph, remarks=remarks))
    return definitions


def take(
    given: Given, runtime: str | None, resources: Collection[str], inputs: Collection[str] = ()
) -> Definitions:
    """Return the definitions that a test has given: as a path, or as objects."""
    if isinstance(given, str | os.PathLike):
        runtime = None if runtime is None else runtime_named(str(runtime), "runtime")
        origin = Origin("file", os.path.abspath(given), os.getcwd(), runtime)
        definitions = load(origin, resources=resources, inputs=inputs)
        _refuse_idle_resources(definitions, resources)
        return definitions
    if runtime is not None:
        raise UsageError("A runtime loads files. Give the path of a file or a folder.", "runtime")
    return loading.collect(given, resources=resources, inputs=inputs)


def _refuse_idle_resources(definitions: Definitions, resources: Collection[str]) -> None:
    """A test that means to replace a hosted tool's database must not reach the real one."""
    if any(remark.kind == "taken_over" for remark in definitions.graph.remarks):
        bodies = (*definitions.bodies.values(), *definitions.checks.values())
        taken = {*definitions.resources, *(name for body in bodies for name in body.resources)}
        for name in sorted(set(resources) - taken):
            raise UsageError(
                f"No native job takes the resource {name!r}, and those of a hosted tool cannot be "
                "replaced here. Have the project choose its own by an environment variable.",
                "resources",
            )


def _find(tool: str, origin: Origin, importer: Importer) -> Iterable[Definition]:
    """Imported within the load, so that a missing library is reported like any other mistake."""
    if tool == "airflow":
        from headwater.runtimes import airflow

        return airflow.find(origin, importer)
    if tool == "dagster":
        from headwater.runtimes import dagster

        return dagster.find(origin, importer)
    from headwater.dbt import project

    return project.find(origin, importer)


def _is_bare_dbt(origin: Origin) -> bool:
    """Whether it names a dbt project with no definitions in it. Other scripts there are not run."""
    path = Path(origin.directory, origin.target)
    if origin.kind != "file" or path.name == DBT_PROJECT:
        return origin.kind == "file"
    return (path / DBT_PROJECT).is_file() and not any(
        file.is_file() and _DEFINES.search(file.read_bytes()) for file in sources(path)
    )
