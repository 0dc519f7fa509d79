"""The two ways in: from files, and from objects."""

import gc
import traceback
from collections.abc import Callable, Collection, Iterable
from typing import Any

from headwater.define import aliases, arguments
from headwater.define.compiler import compile_definitions
from headwater.define.definitions import Definitions
from headwater.define.importing import Importer
from headwater.define.location import is_installed, is_machinery, mistake
from headwater.define.registry import Definition, Foreign, flatten, recording
from headwater.model.errors import DefinitionError, HeadwaterError
from headwater.model.graph import Origin
from headwater.model.names import redact

MAX_FRAMES_SHOWN = 10


def load(origin: Origin, *, resources: Collection[str] = ()) -> Definitions:
    """Import the user's code in this process, and compile all that it defines.

    `resources` names those that the caller will supply. A `DefinitionError` has the files that
    were read so far in `files`, so that an edit to any of them can be noticed.
    """
    importer = Importer()
    try:
        with aliases.active():
            try:
                with recording() as found:
                    modules = importer.run(origin)
            except (Exception, SystemExit) as error:
                if isinstance(error, DefinitionError) and error.location:
                    raise
                raise _import_failure(error, origin) from None
            # What was imported before this load began was not recorded.
            values = [v for m in modules for k, v in vars(m).items() if not k.startswith("__")]
            known = set(map(id, found))
            held: list[Any] = [each for each in flatten(values) if _is_definition(each)]
            found += sorted((e for e in held if id(e) not in known), key=lambda e: e.location)
            definitions = _compile(found, resources, ())
        if not (definitions.graph.jobs or definitions.graph.assets):
            raise DefinitionError(
                f"{origin.target} defines no assets, tasks or DAGs. "
                "Decorate a function with @hw.asset, or name another file."
            )
    except DefinitionError as error:
        vars(error)["files"] = list(importer.files)
        raise
    definitions.files = list(importer.files)
    return definitions


def collect(
    objects: Iterable[object], *, resources: Collection[str] = (), inputs: Iterable[str] = ()
) -> Definitions:
    """Compile these objects, which may be in nested lists, and nothing else."""
    found: list[Any] = list(flatten(arguments.several(objects)))
    for each in found:
        if not _is_definition(each):
            raise mistake(
                f"{arguments.shown(each)} is not a definition. "
                "Pass functions decorated with @hw.asset or @hw.task, DAGs and the like."
            )
    return _compile(found, resources, inputs)


def _is_definition(value: object) -> bool:
    return issubclass(type(value), Definition)


def _compile(
    found: list[Definition], resources: Collection[str], inputs: Iterable[str]
) -> Definitions:
    native: list[Any] = []
    foreign: dict[Callable[[list[Any]], Iterable[object]], dict[int, Foreign]] = {}
    for each in found:
        if isinstance(each, Foreign):
            foreign.setdefault(type(each).translate, {})[id(each)] = each
        else:
            native.append(each)
    for translate, objects in foreign.items():
        with recording():  # keeps the translations out of any load that is under way
            native += translate(list(objects.values()))
    # Compiling makes no garbage, and collections would scan a large graph again and again.
    collecting = gc.isenabled()
    gc.disable()
    try:
        return compile_definitions(native, resources, inputs)
    finally:
        if collecting:
            gc.enable()


def _import_failure(error: BaseException, origin: Origin) -> DefinitionError:
    frames = [f for f in traceback.extract_tb(error.__traceback__) if not is_machinery(f.filename)]
    frames = [frame for frame in frames if not is_installed(frame.filename)] or frames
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
