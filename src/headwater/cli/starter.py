"""`init`: write a small working project."""

import re
import shlex
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from headwater.cli.output import say
from headwater.model.errors import UsageError
from headwater.project.pyproject import read_toml

_SECTION = '[tool.headwater]\nfile = "assets.py"\nenv_file = ".env"\n'
_IGNORED = (".headwater/", ".env")


def init(
    folder: Annotated[Path, Parameter(help="Where to write it; made if need be.")] = Path(), /
) -> None:
    """Write a small working project with a test. No file is overwritten."""
    folder = folder.expanduser()
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is a file. Name a folder.")
    project = folder / "pyproject.toml"
    taken = [name for name in ("assets.py", "test_assets.py") if (folder / name).exists()]
    if project.exists() and "headwater" in read_toml(project).get("tool", {}):
        taken.append("a [tool.headwater] section")
    if taken:
        raise UsageError(
            f"{folder.resolve()} already has {' and '.join(taken)}, so nothing was written. "
            "Name a new folder: headwater init my_project"
        )
    folder.mkdir(parents=True, exist_ok=True)
    for name in ("assets.py", "test_assets.py"):
        _add(folder / name, _template(name))
    name = re.sub(r"[^a-z0-9]+", "-", folder.resolve().name.lower()).strip("-") or "pipeline"
    head = "" if project.exists() else _template("pyproject.toml").format(name=name) + "\n"
    _add(project, head + _SECTION)
    ignore = folder / ".gitignore"
    listed = ignore.read_bytes().split() if ignore.exists() else []
    if unlisted := [name for name in _IGNORED if name.encode() not in listed]:
        _add(ignore, "".join(f"{name}\n" for name in unlisted))
    if not (env := folder / ".env").exists():
        env.write_text(_template("env"), "utf-8")
        env.chmod(0o600)
        say("Wrote ", str(env))
    say("\nNext:")
    if folder.resolve() != Path.cwd():
        say(f"  cd {shlex.quote(str(folder))}")
    say("  headwater run      build everything once")
    say("  headwater dev      keep it fresh, with the web interface")
    say("  pytest             test it")


def _template(name: str) -> str:
    return (Path(__file__).parent / "templates" / f"{name}.txt").read_text("utf-8")


def _add(path: Path, text: str) -> None:
    """Write a new file, or add to the end of one with its own line ends."""
    before = path.read_bytes() if path.exists() else b""
    with path.open("a", encoding="utf-8", newline="\r\n" if b"\r\n" in before else "\n") as file:
        file.write("\n" + text if before else text)
    say("Added to " if before else "Wrote ", str(path))
