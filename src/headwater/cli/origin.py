"""Find the state, and the definitions that a command line or a pyproject.toml names."""

import os
import re
import tomllib
from pathlib import Path
from typing import Any

from headwater.cli.options import Source
from headwater.model.errors import UsageError, suggest
from headwater.model.graph import Origin
from headwater.scheduler.settings import DEFAULT_HOME, Settings

_SCHEME = re.compile(r"([A-Za-z][\w+.-]+)(://?)")
_KEYS = ("file", "module")
_EXAMPLE = 'Write file = "assets.py" or module = "my_package".'


def named_origin(source: Source) -> Origin | None:
    """Return what -f or -m names, else what the nearest pyproject.toml does."""
    if source.file is not None and source.module is not None:
        raise UsageError("Name the definitions with -f or with -m, not both.")
    if source.file is not None:
        return _file(str(source.file), Path.cwd(), "-f")
    if source.module is not None:
        return _module(source.module, Path.cwd(), "-m")
    if (project := find_project()) is None:
        return None
    path, section = project
    where = f"[tool.headwater] in {path}"
    for key, value in section.items():
        if key not in _KEYS:
            raise UsageError(f"{where} has no setting {key!r}.{suggest(key, _KEYS)} {_EXAMPLE}")
        if not isinstance(value, str):
            raise UsageError(f"{key} under {where} must be one name, in quotes. {_EXAMPLE}")
    if len(section) != 1:
        raise UsageError(f"{where} must set one of file and module. {_EXAMPLE}")
    if "file" in section:
        return _file(section["file"], path.parent, where)
    return _module(section["module"], path.parent, where)


def find_settings() -> Settings:
    """Return the environment's settings. In a project's subfolder, state is the project's."""
    settings = Settings.from_environment()
    _check_store(os.environ.get("HEADWATER_STORE", "").strip())
    if os.environ.get("HEADWATER_HOME", "").strip() or settings.home.exists():
        return settings
    try:
        project = find_project()
    except UsageError:
        return settings  # reported by a command that needs the file
    if project is None:
        return settings
    here, there = Settings.at(settings.home), Settings.at(project[0].parent / DEFAULT_HOME)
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


def find_project() -> tuple[Path, dict[str, Any]] | None:
    """Return the nearest pyproject.toml, here or above, if it has a section for Headwater."""
    here = Path.cwd()
    paths = (folder / "pyproject.toml" for folder in (here, *here.parents))
    if (path := next(filter(Path.is_file, paths), None)) is None:
        return None
    tools = read_toml(path).get("tool")
    for name, section in tools.items() if isinstance(tools, dict) else ():
        if name.lower() == "headwater":
            if not isinstance(section, dict):
                raise UsageError(f"{path} needs a [tool.headwater] section. {_EXAMPLE}")
            return path, {key.lower(): value for key, value in section.items()}
    return None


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
        raise UsageError(
            f"{path} is not valid TOML: {error}. Correct it, or name the definitions with -f."
        ) from None


def _file(text: str, directory: Path, where: str) -> Origin:
    spellings = (text, text.strip(), text.strip().replace("\\", "/"))
    paths = [directory / Path(spelling).expanduser() for spelling in spellings]
    if (path := next(filter(Path.exists, paths), None)) is None:
        wanted = paths[-1]
        hint = suggest(wanted.name, (each.name for each in wanted.parent.glob("*.py")))
        raise UsageError(f"{where} names {wanted}, which does not exist.{hint}")
    return Origin("file", str(path.resolve()), str(directory))


def _module(text: str, directory: Path, where: str) -> Origin:
    name = text.strip()
    if name.endswith(".py") or not all(part.isidentifier() for part in name.split(".")):
        raise UsageError(
            f"{where} names {text!r}, which is not a module's name such as my_package.assets. "
            "Give a path with -f, or as `file` in pyproject.toml."
        )
    return Origin("module", name, str(directory))
