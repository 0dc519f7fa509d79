"""Where an Airflow project keeps its things, and which Airflow is installed."""

import importlib.metadata
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from headwater.define.remarks import Remark
from headwater.model.errors import DefinitionError, suggest
from headwater.model.graph import Origin

TESTED = ("3.3.2",)
_OLDEST = (3, 3)
_INSTALL = f"Install it beside Headwater: pip install 'apache-airflow=={TESTED[-1]}'."
_SIGNS_OF_HOME = ("airflow.cfg", "plugins", "config/airflow_local_settings.py")


@dataclass(frozen=True)
class Folders:
    target: Path  # the file or folder that was named
    dags: Path
    working: str


def settle(origin: Origin) -> Folders:
    """Give Airflow the project's own folders, unless the environment names others."""
    target = _target(origin)
    folder = target if target.is_dir() else target.parent
    dags = next((each for each in (folder, *folder.parents[:2]) if each.name == "dags"), folder)
    homes = (dags.parent, dags, Path(origin.directory))
    signed = (each for each in homes if any((each / sign).exists() for sign in _SIGNS_OF_HOME))
    os.environ.setdefault("AIRFLOW_HOME", str(next(signed, dags.parent)))
    os.environ.setdefault("AIRFLOW__CORE__DAGS_FOLDER", str(dags))
    os.environ.setdefault("AIRFLOW__CORE__LOAD_EXAMPLES", "False")
    os.environ.setdefault("AIRFLOW__LOGGING__COLORED_CONSOLE_LOG", "False")
    # Airflow makes this folder as it is imported, though nothing is ever logged there.
    os.environ.setdefault("AIRFLOW__LOGGING__BASE_LOG_FOLDER", str(dags))
    return Folders(target, dags, origin.directory)


def _target(origin: Origin) -> Path:
    if origin.kind == "module":
        inside = Path(origin.directory, *origin.target.split("."))
        for path in (inside, inside.with_suffix(".py")):
            if path.exists():
                return path
        raise DefinitionError(
            f"There is no module {origin.target!r} in the working directory. Airflow loads a "
            "folder of DAG files: name it with -f."
        )
    path = Path(os.path.abspath(Path(origin.directory, origin.target)))
    if not path.exists():
        siblings = os.listdir(path.parent) if path.parent.is_dir() else ()
        raise DefinitionError(
            f"There is no file or folder {str(path)!r}.{suggest(path.name, siblings)}"
        )
    return path


@contextmanager
def release_checked() -> Iterator[None]:
    """Refuse a release that is missing or too old, and name one that is untested."""
    try:
        release = importlib.metadata.version("apache-airflow")
    except importlib.metadata.PackageNotFoundError:
        raise DefinitionError(
            f"The runtime needs Airflow, which is not installed here. {_INSTALL}"
        ) from None
    if tuple(int(part) for part in release.split(".")[:2]) < _OLDEST:
        raise DefinitionError(f"Airflow {release} is too old for the runtime. {_INSTALL}")
    untested = f"Airflow {release} is untested; the runtime is tested with {', '.join(TESTED)}."
    try:
        yield
    except (ImportError, AttributeError) as error:
        if release in TESTED:
            raise
        raise DefinitionError(f"{untested} It lacks what that needs: {error}. {_INSTALL}") from None
    if release not in TESTED:
        Remark("differs", untested)
