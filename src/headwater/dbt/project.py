"""`hw.dbt.Project`, and a folder that holds nothing but a dbt project."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from msgspec import json

from headwater.dbt.inputs import Inputs
from headwater.dbt.loaded import Loaded
from headwater.dbt.neighbours import Neighbours
from headwater.dbt.parsing import Parsed
from headwater.dbt.profiles import Profile
from headwater.dbt.settings import PROJECT_FILE, DbtError, Settings
from headwater.dbt.translation import Translation
from headwater.define import arguments
from headwater.define.arguments import Duration, checked
from headwater.define.importing import Importer
from headwater.define.location import here, located
from headwater.define.registry import Definition, Surrounded
from headwater.model.errors import DefinitionError, UsageError, suggest
from headwater.model.graph import Origin

Place = str | os.PathLike[str]


class Project(Surrounded):
    """A dbt project. Its models, seeds and snapshots are assets, and its tests are checks.

    Relative paths count from the file that defines it, or else from the working directory.
    """

    @checked
    def __init__(
        self,
        path: Place,
        target: str | None = None,
        profiles_dir: Place | None = None,
        select: str | Iterable[str] | None = None,
        vars: Mapping[str, Any] | None = None,
        executable: Place = "dbt",
        *,
        poll: Duration | None = None,
    ) -> None:
        location = here()
        beside = Path(location.rpartition(":")[0]).parent
        program = _text("executable", executable)
        self._settings = Settings(
            _folder(_found(_text("path", path), beside)),
            None if target is None else _text("target", target),
            None
            if profiles_dir is None
            else _profiles(_text("profiles_dir", profiles_dir), beside),
            tuple(w for each in arguments.several(select) for w in _text("select", each).split()),
            _plain(vars),
            str(_found(program, beside)) if os.sep in program else program,
        )
        self._poll = None if poll is None else f"{arguments.positive_duration(poll):.3f}s"
        super().__init__(location)

    def __repr__(self) -> str:
        return f"<dbt project {self._settings.folder}>"

    @contextmanager
    def lock(self) -> Iterator[str | None]:
        """Wait until dbt has left the DuckDB file, keep it out, and give the file's path.

        With any other warehouse this does nothing, and gives None.
        """
        profile = Profile(self._settings)
        with profile.lock():
            yield None if profile.file is None else str(profile.file)

    @staticmethod
    def translate(found: list[Any], others: list[Any]) -> Iterable[Definition]:
        loaded = [each._load() for each in found]
        around = Neighbours(others, (node for each in loaded for node in each.by_name.values()))
        made: list[Definition] = []
        uses: Counter[str] = Counter()
        for each, project in zip(found, loaded, strict=True):
            uses[name := f"dbt:{project.outline.name}"] += 1
            name += f":{uses[name]}" if uses[name] > 1 else ""
            with located(each.location):
                made += Translation(project, name, each._poll, around).definitions()
        for project in (each for each in loaded if each.profile.file):
            apart = (p.assets[id] for p in loaded if p is not project for id in p.checks)
            project.examined = {*around.checked, *apart}
        return made

    def _load(self) -> Loaded:
        try:
            inputs = Inputs(self._settings)
            self.files = list(map(str, inputs.watched))
            return Loaded(Parsed(self._settings, inputs))
        except DbtError as error:
            raise DefinitionError(str(error), error.location or self.location) from None


def find(origin: Origin, importer: Importer) -> Iterable[Definition]:
    folder = _folder(Path(origin.directory, origin.target))
    with located(f"{folder / PROJECT_FILE}:1"):
        return [Project(folder)]


def _text(argument: str, value: object) -> str:
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(text, str) or not text.strip() or "\0" in text:
        raise UsageError(f"{argument} must be text, not {arguments.shown(value)}.")
    return text.strip()


def _found(text: str, beside: Path) -> Path:
    path = Path(text).expanduser()
    places = [Path(os.path.abspath(each)) for each in (beside / path, path)]
    return next(filter(Path.exists, places), places[0])


def _folder(path: Path) -> Path:
    folder = path.parent if path.name == PROJECT_FILE else path
    if not (folder / PROJECT_FILE).is_file():
        near = [*folder.parent.glob(f"*/{PROJECT_FILE}"), *folder.glob(f"*/{PROJECT_FILE}")]
        raise UsageError(
            f"{folder} has no {PROJECT_FILE}.{suggest(str(folder), (str(p.parent) for p in near))} "
            "Name the folder that has it."
        )
    return folder.resolve()


def _profiles(text: str, beside: Path) -> Path:
    path = _found(text, beside)
    return path.parent if path.is_file() else path


def _plain(given: object) -> dict[str, Any]:
    try:
        return json.decode(json.encode({} if given is None else given), type=dict[str, Any])
    except (TypeError, ValueError):
        raise UsageError("vars must be a dict of text, numbers, dates, lists and dicts.") from None
