"""Find the state, and the definitions that a command line or a pyproject.toml names."""

import os
import re
from pathlib import Path

from msgspec.structs import replace

from headwater.cli.options import Source
from headwater.model.errors import UsageError, suggest
from headwater.model.graph import Origin
from headwater.project import pyproject
from headwater.project.origins import file_origin, module_origin, section_origin
from headwater.project.workspace import find_workspace
from headwater.runtimes import runtime_named
from headwater.scheduler.settings import DEFAULT_HOME, Settings

_SCHEME = re.compile(r"([A-Za-z][\w+.-]+)(://?)")


def named_origin(source: Source) -> Origin | None:
    """Return what the options name, else a headwater.toml here, else the nearest pyproject.toml."""
    if path := _workspace(source):
        return Origin("workspace", str(path), str(path.parent))
    runtime = None if source.runtime is None else runtime_named(source.runtime, "--runtime")
    if (origin := _definitions(source)) is None:
        if runtime:
            raise UsageError("--runtime goes with -f or -m. Name the definitions too.")
        return None
    # A worker on another machine may have the definitions and no pyproject.toml.
    if runtime is None and (section := pyproject.section_for(origin)):
        runtime = section.runtime
    return replace(origin, runtime=runtime)


def _workspace(source: Source) -> Path | None:
    if (source.file, source.module, source.runtime) == (None, None, None):
        return find_workspace(source.workspace)
    if source.workspace is not None:
        raise UsageError("--workspace names the definitions itself. Remove -f, -m and --runtime.")
    return None


def _definitions(source: Source) -> Origin | None:
    if source.file is not None and source.module is not None:
        raise UsageError("Name the definitions with -f or with -m, not both.")
    if source.file is not None:
        return file_origin(str(source.file), Path.cwd(), "-f")
    if source.module is not None:
        return module_origin(source.module, Path.cwd(), "-m")
    path = pyproject.nearest(Path.cwd())
    if path is None or (section := pyproject.read_section(path)) is None:
        return None
    return section_origin(section)


def find_settings() -> Settings:
    """Return the environment's settings. In a project's subfolder, state is the project's."""
    settings = Settings.from_environment()
    _check_store(os.environ.get("HEADWATER_STORE", "").strip())
    if os.environ.get("HEADWATER_HOME", "").strip() or settings.home.exists():
        return settings
    if find_workspace(None):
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
