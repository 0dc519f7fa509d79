"""Find the state, and the definitions that a command line or a pyproject.toml names."""

import os
import re
from pathlib import Path

from msgspec.structs import replace

from headwater.cli.options import Source
from headwater.model.errors import UsageError, suggest
from headwater.model.graph import Origin
from headwater.project import pyproject
from headwater.runtimes import runtime_named
from headwater.scheduler.settings import DEFAULT_HOME, Settings

_SCHEME = re.compile(r"([A-Za-z][\w+.-]+)(://?)")


def named_origin(source: Source) -> Origin | None:
    """Return what -f or -m names, else what the nearest pyproject.toml does."""
    runtime = None if source.runtime is None else runtime_named(source.runtime, "--runtime")
    if (origin := _definitions(source)) is None:
        if runtime:
            raise UsageError("--runtime goes with -f or -m. Name the definitions too.")
        return None
    # A worker on another machine may have the definitions and no pyproject.toml.
    if runtime is None and (section := pyproject.section_for(origin)):
        runtime = section.runtime
    return replace(origin, runtime=runtime)


def _definitions(source: Source) -> Origin | None:
    if source.file is not None and source.module is not None:
        raise UsageError("Name the definitions with -f or with -m, not both.")
    if source.file is not None:
        return _file(str(source.file), Path.cwd(), "-f")
    if source.module is not None:
        return _module(source.module, Path.cwd(), "-m")
    path = pyproject.nearest(Path.cwd())
    if path is None or (section := pyproject.read_section(path)) is None:
        return None
    if section.file is not None and section.module is None:
        return _file(section.file, path.parent, section.where)
    if section.module is not None and section.file is None:
        return _module(section.module, path.parent, section.where)
    if section.file is None and section != pyproject.Section(path):
        return None  # it has other settings, for definitions that -f or -m has named
    raise UsageError(f"{section.where} must set one of file and module. {pyproject.EXAMPLE}")


def find_settings() -> Settings:
    """Return the environment's settings. In a project's subfolder, state is the project's."""
    settings = Settings.from_environment()
    _check_store(os.environ.get("HEADWATER_STORE", "").strip())
    if os.environ.get("HEADWATER_HOME", "").strip() or settings.home.exists():
        return settings
    try:
        path = pyproject.nearest(Path.cwd())
        if path is None or pyproject.raw_section(path) is None:
            return settings
    except UsageError:
        return settings  # reported by a command that needs the file
    here, there = Settings.at(settings.home), Settings.at(path.parent / DEFAULT_HOME)
    return Settings(
        there.home,
        there.db_url if settings.db_url == here.db_url else settings.db_url,
        there.store_url if settings.store_url == here.store_url else settings.store_url,
        settings.token,
    )


def _check_store(url: str) -> None:
    """Refuse a mistyped URL, which would fail every run, or be taken for a folder."""
    if (found := _SCHEME.match(url)) is None:
        return
    from fsspec.registry import known_implementations, registry

    scheme, known = found[1].lower(), {*known_implementations, *registry, "s3n"}
    if scheme not in known:
        raise UsageError(
            f"HEADWATER_STORE starts with {found[0]!r}, which is no known kind of store."
            f"{suggest(scheme, sorted(known))} Give a folder, or a URL such as s3://bucket/folder."
        )
    if found[2] != "://":
        raise UsageError(f"HEADWATER_STORE starts with {found[0]!r}. Write {scheme}:// instead.")


def _file(text: str, directory: Path, where: str) -> Origin:
    if not (path := pyproject.spelled_path(text, directory)).exists():
        hint = suggest(path.name, (each.name for each in path.parent.glob("*.py")))
        raise UsageError(f"{where} names {path}, which does not exist.{hint}")
    return Origin("file", str(path), str(directory))


def _module(text: str, directory: Path, where: str) -> Origin:
    name = text.strip()
    if name.endswith(".py") or not all(part.isidentifier() for part in name.split(".")):
        raise UsageError(
            f"{where} names {text!r}, which is not a module's name such as my_package.assets. "
            "Give a path with -f, or as `file` in pyproject.toml."
        )
    return Origin("module", name, str(directory))
