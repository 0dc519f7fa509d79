"""The origin of the definitions that a path, a module's name or a pyproject.toml names."""

from pathlib import Path

from headwater.model.errors import UsageError, suggest
from headwater.model.graph import Origin
from headwater.project.pyproject import EXAMPLE, Section, spelled_path


def section_origin(section: Section) -> Origin | None:
    folder = section.path.parent
    if section.file is not None and section.module is None:
        return file_origin(section.file, folder, section.where)
    if section.module is not None and section.file is None:
        return module_origin(section.module, folder, section.where)
    if section.file is None and section != Section(section.path):
        return None  # it has other settings, for definitions that are named elsewhere
    raise UsageError(f"{section.where} must set one of file and module. {EXAMPLE}")


def file_origin(text: str, directory: Path, where: str) -> Origin:
    if not (path := spelled_path(text, directory)).exists():
        hint = suggest(path.name, (each.name for each in path.parent.glob("*.py")))
        raise UsageError(f"{where} names {path}, which does not exist.{hint}")
    return Origin("file", str(path), str(directory))


def module_origin(text: str, directory: Path, where: str) -> Origin:
    name = text.strip()
    if name.endswith(".py") or not all(part.isidentifier() for part in name.split(".")):
        raise UsageError(
            f"{where} names {text!r}, which is not a module's name such as my_package.assets. "
            "Give a path with -f, or as `file` in pyproject.toml."
        )
    return Origin("module", name, str(directory))
