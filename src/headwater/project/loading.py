"""Load a project: by its runtime if it has one, and with what its pyproject.toml adds."""

import importlib
import os
from collections.abc import Collection, Iterable

from headwater.define import loading
from headwater.define.definitions import Definitions
from headwater.model.errors import DefinitionError, UsageError
from headwater.model.graph import Origin
from headwater.project.pyproject import section_for
from headwater.runtimes import RUNTIMES, runtime_named

Given = str | os.PathLike[str] | Iterable[object]


def load(
    origin: Origin, *, resources: Collection[str] = (), inputs: Collection[str] = ()
) -> Definitions:
    """Import the project in this process. Every process that needs its code loads it by this."""
    try:
        section = section_for(origin)
    except UsageError as error:
        raise DefinitionError(str(error)) from None
    runtime = origin.runtime or (section.runtime if section else None)
    return loading.load(origin, resources=resources, inputs=inputs, finder=_finder(runtime))


def take(
    given: Given, runtime: str | None, resources: Collection[str], inputs: Collection[str] = ()
) -> Definitions:
    """Return the definitions that a test has given: as a path, or as objects."""
    if isinstance(given, str | os.PathLike):
        runtime = None if runtime is None else runtime_named(str(runtime), "runtime")
        origin = Origin("file", os.path.abspath(given), os.getcwd(), runtime)
        return load(origin, resources=resources, inputs=inputs)
    if runtime is not None:
        raise UsageError("A runtime loads files. Give the path of a file or a folder.", "runtime")
    return loading.collect(given, resources=resources, inputs=inputs)


def _finder(runtime: str | None) -> loading.Finder | None:
    if runtime is None:
        return None
    # Imported within the load, so that a missing library is reported like any other mistake.
    return lambda origin, importer: importlib.import_module(RUNTIMES[runtime]).find(
        origin, importer
    )
