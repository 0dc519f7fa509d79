"""The workspace file, which lists projects that are served together.

A mistake in one project's table is that entry's `problem`, so that the others can run.
"""

import os
import re
import shutil
import sys
from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from headwater.model.errors import NotFoundError, UsageError, suggest
from headwater.model.graph import Origin
from headwater.model.times import parse_duration
from headwater.project import pyproject
from headwater.project.origins import section_origin
from headwater.project.pyproject import spelled_link

NAME = "headwater.toml"
MAX_PROJECTS = 200
_EXAMPLE = 'Give each project a table, as in [projects.finance] with path = "../finance".'
_PROJECT_NAME = re.compile(r"\w[\w.-]{0,63}")
_VARIABLE = re.compile(r"[^=\0]+")


class Entry(Struct, frozen=True):
    """Its paths keep their links, which may lead elsewhere at the next load."""

    name: str
    where: str
    path: Path = Path()
    python: Path | None = None
    workers: int | None = None
    idle_seconds: float | None = None
    env: dict[str, str] = {}
    own_env: tuple[str, ...] = ()  # patterns for variables of the server that no other gets
    problem: str | None = None

    def origin(self) -> Origin:
        """Return where its definitions are now, or say what keeps it from loading."""
        if self.problem:
            raise UsageError(self.problem)
        if not os.path.exists(self.path):
            hint = suggest(self.path.name, (each.name for each in self.path.parent.glob("*")))
            raise UsageError(
                f"path under {self.where} names {self.path}, which does not exist.{hint} "
                "Give the project's folder, from where the workspace file is."
            )
        self.interpreter()
        return replace(self._definitions(self.path.resolve()), project=self.name)

    def interpreter(self) -> str:
        if self.python is None:
            return sys.executable
        # A virtual environment is known by where its link to Python is, so that link is kept.
        path = Path(os.path.realpath(self.python.parent), self.python.name)
        if os.path.isdir(path) and os.path.exists(path / "bin" / "python"):
            path = path.resolve() / "bin" / "python"
        if not os.path.isfile(path) or not os.access(path, os.X_OK):
            problem = "is not a program" if os.path.exists(path) else "does not exist"
            raise UsageError(
                f"python under {self.where} names {self.python}, which {problem}. Create that "
                "environment and install Headwater in it, or remove python to use the server's."
            )
        return str(path)

    def _definitions(self, path: Path) -> Origin:
        if path.name == pyproject.NAME:
            path = path.parent
        if path.is_file():
            if path.suffix != ".py":
                raise UsageError(
                    f"path under {self.where} names {path}. Give a folder or a Python file."
                )
            return Origin("file", str(path), str(path.parent))
        file = path / pyproject.NAME
        section = pyproject.read_section(file) if file.is_file() else None
        runtime = section.runtime if section else None
        if section and (origin := section_origin(section)):
            return replace(origin, runtime=runtime)
        if runtime or (path / "dbt_project.yml").is_file():
            return Origin("file", str(path), str(path), runtime)
        raise UsageError(
            f"The project {self.name!r} does not name its definitions: {file} needs a "
            f"[tool.headwater] section that does. {pyproject.EXAMPLE}"
        )


class Workspace(Struct, frozen=True):
    path: Path
    entries: dict[str, Entry]
    left_env: dict[str, tuple[str, ...]] = {}  # the `own_env` of each project that has left

    @property
    def limits(self) -> dict[str, int]:
        return {name: each.workers for name, each in self.entries.items() if each.workers}

    def entry(self, name: str) -> Entry:
        if entry := self.entries.get(name.strip()):
            return entry
        raise NotFoundError(
            f"{self.path} has no project {name!r}.{suggest(name, self.entries)} "
            f"Its projects are {', '.join(self.entries)}.",
            "project",
        )

    def after(self, earlier: "Workspace") -> "Workspace":
        """A project's variables stay its own when its table is removed, or has a mistake."""
        had = earlier.left_env | {name: each.own_env for name, each in earlier.entries.items()}
        entries = {
            name: replace(each, own_env=each.own_env or had.get(name, ())) if each.problem else each
            for name, each in self.entries.items()
        }
        return Workspace(self.path, entries, {name: had[name] for name in had.keys() - entries})

    def environment(self, name: str, server: Mapping[str, str]) -> dict[str, str]:
        """Return all the variables of a project's processes."""
        entry = self.entries[name]
        claimed = [pattern for each in self.entries.values() for pattern in each.own_env]
        claimed += [pattern for patterns in self.left_env.values() for pattern in patterns]
        return {
            key: value
            for key, value in server.items()
            if any(fnmatchcase(key, pattern) for pattern in entry.own_env)
            or not any(fnmatchcase(key, pattern) for pattern in claimed)
        } | entry.env


def find_workspace(given: str | Path | None) -> Path | None:
    """Return the file that --workspace names, else the one in the working directory."""
    if given is None:
        return Path.cwd() / NAME if Path(NAME).is_file() else None
    path = spelled_link(str(given), Path.cwd())
    if not os.path.isfile(path := path / NAME if os.path.isdir(path) else path):
        hint = suggest(path.name, (each.name for each in path.parent.glob("*.toml")))
        raise UsageError(f"--workspace names {path}, which does not exist.{hint}")
    return path


def read_workspace(path: Path) -> Workspace:
    path = path.absolute()
    given = _lowered(pyproject.read_toml(path), str(path))
    tables = given.pop("projects", None)
    for key in given:
        raise UsageError(f"{path} has no setting {key!r}.{suggest(key, ['projects'])} {_EXAMPLE}")
    if not tables or not isinstance(tables, dict):
        raise UsageError(f"{path} lists no projects. {_EXAMPLE}")
    if len(tables) > MAX_PROJECTS:
        raise UsageError(
            f"{path} lists {len(tables):,} projects, and the limit is {MAX_PROJECTS}. "
            "Join some, or serve them as separate workspaces."
        )
    entries: dict[str, Entry] = {}
    for spelled, table in tables.items():
        name = spelled.strip()
        if twin := next((each for each in entries if each.casefold() == name.casefold()), None):
            raise UsageError(f"{path} has the projects {twin!r} and {spelled!r}. Rename one.")
        entries[name] = _entry(name, table, path)
    return Workspace(path, entries)


def _entry(name: str, table: object, file: Path) -> Entry:
    where = f"[projects.{name if name.isprintable() else repr(name)}] in {file}"
    if not isinstance(table, dict):
        return Entry(name, where, problem=f"{where} must be a table. {_EXAMPLE}")
    readers: dict[str, tuple[str, Callable[[Any], Any]]] = {
        "path": ("path", lambda value: spelled_link(_text(value), file.parent)),
        "python": ("python", lambda value: _python(_text(value), file.parent)),
        "workers": ("workers", _workers),
        "idle": ("idle_seconds", parse_duration),
        "env": ("env", _variables),
        "own_env": ("own_env", _patterns),
    }
    try:
        given = _lowered(table, where)
    except UsageError as error:
        return Entry(name, where, problem=str(error))
    fields, problems = {}, []
    if not _PROJECT_NAME.fullmatch(name):
        problems.append(f"Name {where} with up to 64 letters, digits, dots, - and _.")
    # All that can be read is kept: a broken entry's `own_env` must still be kept from the others.
    for key, value in given.items():
        if key not in readers:
            problems.append(
                f"{where} has no setting {key!r}.{suggest(key, readers)} "
                f"Its settings are {', '.join(readers)}."
            )
            continue
        field, read = readers[key]
        try:
            fields[field] = read(value)
        except UsageError as error:
            problems.append(f"{key} under {where} is wrong. {error}")
    if "path" not in given:
        problems.append(f'{where} needs the project\'s folder, as in path = "../finance".')
    return Entry(name, where, problem=" ".join(problems) or None, **fields)


def _lowered(table: dict[str, Any], where: str) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for spelled, value in table.items():
        if (key := spelled.strip().lower().replace("-", "_")) in found:
            raise UsageError(f"{where} has {key} twice, in two spellings. Keep one.")
        found[key] = value
    return found


def _text(value: object) -> str:
    if not isinstance(value, str) or not value.strip():
        raise UsageError("Give one path, in quotes.")
    if not value.strip().isprintable():
        raise UsageError("A backslash in double quotes begins an escape. Write / instead.")
    return value


def _python(text: str, folder: Path) -> Path:
    path, bare = spelled_link(text, folder), text.strip()
    on_path = None if os.path.exists(path) or "/" in bare else shutil.which(bare)
    return Path(on_path) if on_path else path


def _workers(value: object) -> int:
    text = str(value).strip()
    if not (text.isdecimal() and len(text) < 7 and int(text)):
        raise UsageError("Give a whole number from 1 up, or remove it for no limit of its own.")
    return int(text)


def _variables(value: object) -> dict[str, str]:
    if not isinstance(value, dict):
        raise UsageError('Give a table, as in env = { REGION = "eu" }.')
    for key, each in value.items():
        if not _VARIABLE.fullmatch(key):
            raise UsageError("The name of a variable cannot be empty, or hold an equals sign.")
        if type(each) not in (str, int) or "\0" in str(each):
            raise UsageError(f"Give the value of {key} as plain text in quotes.")
    return {key.strip(): str(each) for key, each in value.items()}


def _patterns(value: object) -> tuple[str, ...]:
    patterns = [value] if isinstance(value, str) else value
    if not isinstance(patterns, list) or not all(isinstance(each, str) for each in patterns):
        raise UsageError('List names or patterns, as in own_env = ["FINANCE_*"].')
    return tuple(each.strip() for each in patterns)
