"""The two ways in: from files, and from objects."""

import gc
import traceback
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from headwater.define import aliases, arguments
from headwater.define.compiler import compile_definitions
from headwater.define.definitions import Definitions
from headwater.define.importing import Importer
from headwater.define.location import is_installed, is_machinery, mistake
from headwater.define.registry import Definition, Foreign, Surrounded, flatten, recording
from headwater.model.errors import DefinitionError, HeadwaterError
from headwater.model.graph import Origin
from headwater.model.names import redact

MAX_FRAMES_SHOWN = 10
_OBJECTS_BETWEEN_COLLECTIONS = 500_000

# Returns the definitions of a project that is not written in Headwater's own terms.
Finder = Callable[[Origin, Importer], Iterable[Definition]]


def load(
    origin: Origin,
    *,
    resources: Collection[str] = (),
    inputs: Collection[str] = (),
    finder: Finder | None = None,
) -> Definitions:
    """Import the user's code in this process, and compile all that it defines.

    `resources` and `inputs` name what the caller will supply. A `DefinitionError` has the files
    that were read so far in `files`, so that an edit to any of them can be noticed.
    """
    importer = Importer()
    found: list[Definition] = []
    try:
        # With a finder, `import airflow` means the real package and not the stand-in.
        with nullcontext() if finder else aliases.active(), _rare_collections():
            found = _ask(finder, importer, origin) if finder else _find(importer, origin)
            definitions = _compile(found, resources, inputs, bool(origin.project))
            definitions.imports_aliases = aliases.were_imported()
    except (Exception, SystemExit) as error:
        failure = _explained(error, origin)
        vars(failure)["files"] = _files(importer, found)
        raise failure from None
    definitions.files = _files(importer, found)
    return definitions


def _files(importer: Importer, found: list[Definition]) -> list[str]:
    others = (file for each in found if isinstance(each, Surrounded) for file in each.files)
    return [*importer.files, *others]


def _ask(finder: Finder, importer: Importer, origin: Origin) -> list[Definition]:
    with recording() as made:
        returned = list(finder(origin, importer))
    return list({id(each): each for each in (*made, *returned)}.values())


def _find(importer: Importer, origin: Origin) -> list[Definition]:
    with recording() as found:
        modules = importer.run(origin)
    # What a library made before this load began was not recorded, but a variable may hold it.
    values = [v for each in modules for k, v in vars(each).items() if not k.startswith("__")]
    known = set(map(id, found))
    held: list[Any] = [v for v in flatten(values) if _is_definition(v) and id(v) not in known]
    if not (found or held):
        raise DefinitionError(
            f"{origin.target} defines no assets, tasks or DAGs. "
            "Decorate a function with @hw.asset, or name another file."
        )
    return found + sorted(held, key=lambda each: each.location)


def collect(
    objects: Iterable[object],
    *,
    resources: Collection[str] = (),
    inputs: Collection[str] = (),
    partial: bool = False,
) -> Definitions:
    """Compile these objects, which may be in nested lists, and nothing else."""
    found: list[Any] = list(flatten(arguments.several(objects)))
    for each in found:
        if not _is_definition(each):
            raise mistake(
                f"{arguments.shown(each)} is not a definition. "
                "Pass functions decorated with @hw.asset or @hw.task, DAGs and the like."
            )
    with _rare_collections():
        return _compile(found, resources, inputs, partial)


def _is_definition(value: object) -> bool:
    return issubclass(type(value), Definition)


def _compile(
    found: list[Definition], resources: Collection[str], inputs: Collection[str], partial: bool
) -> Definitions:
    native: list[Any] = []
    foreign: dict[Callable[[list[Any]], Iterable[object]], dict[int, Foreign]] = {}
    last: dict[type[Surrounded], dict[int, Surrounded]] = {}
    for each in found:
        if isinstance(each, Foreign):
            foreign.setdefault(type(each).translate, {})[id(each)] = each
        elif isinstance(each, Surrounded):
            last.setdefault(type(each), {})[id(each)] = each
        else:
            native.append(each)
    for translate, objects in foreign.items():
        with recording():  # keeps the translations out of any load that is under way
            native += translate(list(objects.values()))
    for kind, projects in last.items():
        with recording():
            native += kind.translate(list(projects.values()), list(native))
    return compile_definitions(native, resources, inputs, partial)


@contextmanager
def _rare_collections() -> Iterator[None]:
    """Loading makes little garbage, and collections would scan a large graph again and again."""
    usual = gc.get_threshold()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        if gc.get_threshold()[0] == _OBJECTS_BETWEEN_COLLECTIONS:  # else the user's code chose one
            gc.set_threshold(*usual)


def _explained(error: BaseException, origin: Origin) -> DefinitionError:
    frames = [f for f in traceback.extract_tb(error.__traceback__) if not is_machinery(f.filename)]
    frames = [frame for frame in frames if not is_installed(frame.filename)] or frames
    if isinstance(error, DefinitionError) and (error.location or not frames):
        return error
    location = f"{frames[-1].filename}:{frames[-1].lineno}" if frames else origin.target
    if isinstance(error, HeadwaterError):
        return DefinitionError(str(error), location)
    problem = f"{type(error).__name__}: {error}"
    trail = traceback.format_list(frames[-MAX_FRAMES_SHOWN:])
    if isinstance(error, SyntaxError):
        location = f"{error.filename or origin.target}:{error.lineno or 1}"
        problem = f"{type(error).__name__}: {error.msg}"
        trail += traceback.format_exception_only(error)[:-1]
    elif isinstance(error, ModuleNotFoundError):
        problem += ". Install it in the environment that runs Headwater, or correct the import."
    elif isinstance(error, SystemExit):
        problem = (
            f"The file exits while it is imported (sys.exit({error.code!r})). "
            'Move that under `if __name__ == "__main__":`.'
        )
    return DefinitionError(redact(f"{problem}\n{''.join(trail)}".rstrip()), location)
