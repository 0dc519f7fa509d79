"""Find and read the [tool.headwater] section of a pyproject.toml."""

import os
import re
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct

from headwater.model.errors import UsageError, suggest
from headwater.model.graph import Origin, table_name
from headwater.runtimes import runtime_named

NAME = "pyproject.toml"
EXAMPLE = 'Write file = "assets.py" or module = "my_package".'
_NAMES = ("file", "module", "runtime", "env_file")
_KEYS = (*_NAMES, "jobs")
_MAY_BE_TABLES = ("debounce", "pool", "requires", "tags")
# The settings that count beside -f and -m too, as they show in a file that does not parse.
_BEYOND_NAMING = re.compile(rb"(?is)\[tool\.headwater\.|headwater.*\b(jobs|runtime|env.file)\b")


class Section(Struct, frozen=True):
    path: Path
    file: str | None = None
    module: str | None = None
    runtime: str | None = None
    env_file: str | None = None
    jobs: dict[str, dict[str, Any]] = {}  # by selection, in the order of the file

    @property
    def env_path(self) -> Path | None:
        return self.resolve(self.env_file) if self.env_file else None

    @property
    def where(self) -> str:
        return f"[tool.headwater] in {self.path}"

    def names(self, origin: Origin) -> bool:
        """Whether its `file` or `module` is these very definitions."""
        if origin.kind == "module":
            return (self.module or "").strip() == origin.target
        return self.file is not None and str(self.resolve(self.file)) == origin.target

    def resolve(self, text: str) -> Path:
        return spelled_path(text, self.path.parent)


def spelled_path(text: str, directory: Path) -> Path:
    return spelled_link(text, directory).resolve()


def spelled_link(text: str, directory: Path) -> Path:
    """Return the path that a user means, who may have left a space or used backslashes."""
    spellings = (text, text.strip(), text.strip().replace("\\", "/"))
    paths = [directory / os.path.expanduser(spelling) for spelling in spellings]
    return next(filter(os.path.exists, paths), paths[-1])


def nearest(start: Path) -> Path | None:
    paths = (folder / NAME for folder in (start, *start.parents))
    return next(filter(Path.is_file, paths), None)


def _starts(origin: Origin) -> list[Path]:
    """Return the folders from which to look for the pyproject.toml of these definitions."""
    if origin.kind == "module":
        return [Path(origin.directory)]
    target = Path(origin.target)
    return list(
        dict.fromkeys([target if target.is_dir() else target.parent, Path(origin.directory)])
    )


def settings_files(origin: Origin) -> set[Path]:
    """Return the files that have, or may come to have, the settings of these definitions."""
    paths = {path for start in _starts(origin) for path in (start / NAME, nearest(start))}
    with suppress(UsageError):
        paths.add(env_file_for(origin, section_for(origin)))
    return set(filter(None, paths))


def env_file_for(origin: Origin, section: Section | None) -> Path | None:
    if origin.env_file is not None:
        return Path(origin.env_file)
    return section.env_path if section else None


def section_for(origin: Origin) -> Section | None:
    """Return the section that names these definitions, else the one nearest to them."""
    found = []
    for path in dict.fromkeys(filter(None, map(nearest, _starts(origin)))):
        try:
            section = read_section(path)
        except UsageError:
            if _may_matter(path):
                raise
            continue  # naming the definitions with -f is a way round a broken file
        if section and section.names(origin):
            return section
        found.append(section)
    return next(filter(None, found), None)


def _may_matter(path: Path) -> bool:
    try:
        return bool(_BEYOND_NAMING.search(path.read_bytes().replace(b"\0", b"")))
    except OSError:
        return False


def raw_section(path: Path) -> dict[str, Any] | None:
    tools = read_toml(path).get("tool")
    for name, section in tools.items() if isinstance(tools, dict) else ():
        if name.lower() == "headwater":
            if not isinstance(section, dict):
                raise UsageError(f"{path} needs a [tool.headwater] section. {EXAMPLE}")
            return {_key(key): value for key, value in section.items()}
    return None


def read_section(path: Path) -> Section | None:
    if (given := raw_section(path)) is None:
        return None
    where = Section(path).where
    for key, value in given.items():
        if key not in _KEYS:
            raise UsageError(
                f"{where} has no setting {key!r}.{suggest(key, _KEYS)} "
                f"Its settings are {', '.join(_KEYS)}."
            )
        if key in _NAMES and not isinstance(value, str):
            raise UsageError(f"{key} under {where} must be one name, in quotes.")
    if "runtime" in given:
        given["runtime"] = runtime_named(given["runtime"], f"runtime under {where}")
    given["jobs"] = _tables(given.get("jobs", {}), path)
    return Section(path, **given)


def _tables(jobs: object, path: Path) -> dict[str, dict[str, Any]]:
    if not (isinstance(jobs, dict) and all(isinstance(each, dict) for each in jobs.values())):
        raise UsageError(
            f"In {path}, options for jobs go in a table for each selection, such as "
            f"{table_name('tag:finance')}, or {table_name('*')} for all."
        )
    for selection, table in jobs.items():
        for key, value in table.items():
            if isinstance(value, dict) and _key(key) not in _MAY_BE_TABLES:
                whole = table_name(f"{selection}.{key}")
                raise UsageError(
                    f"In {path}, {key} under {table_name(selection)} cannot be a table. If the dot "
                    f"is part of a name, put all of it in quotes: {whole}."
                )
    return {name: {_key(k): value for k, value in table.items()} for name, table in jobs.items()}


def _key(text: str) -> str:
    return text.strip().lower().replace("-", "_")


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except UnicodeDecodeError:
        raise UsageError(
            f"{path} is not in UTF-8, as TOML must be. Save it with the encoding UTF-8."
        ) from None
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}. Correct it.") from None
