"""Workspaces of several projects, and real virtual environments for them."""

import json
import subprocess
import sys
import sysconfig
import venv
import zipfile

from uv import find_uv_bin

# The two releases cannot be installed together, and only the second has `Coin`.
_MONEY = {"1.0": "", "2.0": "class Coin:\n    pass\n"}


def make_environment(folder, money=None, headwater=True):
    """Return the Python of a new environment. It borrows Headwater from the one that tests."""
    venv.create(folder, symlinks=True)
    python = folder / "bin" / "python"
    if headwater:
        borrowed = [entry for entry in sys.path if entry.endswith(("site-packages", "src"))]
        (site_packages(python) / "borrowed.pth").write_text("\n".join(borrowed))
    if money:
        install = ["pip", "install", "--no-index", "--no-cache", "--python", python]
        subprocess.run([find_uv_bin(), "--quiet", *install, _wheel(folder, money)], check=True)
    return python


def site_packages(python):
    root = python.parents[1]
    return root / sysconfig.get_path("purelib", "venv", {"base": str(root)})


def _wheel(folder, version):
    path, info = folder / f"money-{version}-py3-none-any.whl", f"money-{version}.dist-info"
    files = {
        "money.py": f"VERSION = {version!r}\n{_MONEY[version]}",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: money\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{name},,\n" for name in (*files, f"{info}/RECORD"))
    with zipfile.ZipFile(path, "w") as wheel:
        for name, text in files.items():
            wheel.writestr(name, text)
    return path


def write_team(project, folder, source):
    """Write a project of a workspace, in a folder of its own."""
    path = project.write(source, f"{folder}/definitions.py")
    path.with_name("pyproject.toml").write_text('[tool.headwater]\nfile = "definitions.py"\n')
    return path.parent


def write_workspace(folder, name="headwater.toml", **teams):
    """Each keyword is a project, with its settings. Its `path` is its name unless given."""
    lines = []
    for team, settings in teams.items():
        lines.append(f"[projects.{team}]")
        for key, value in {"path": team, **settings}.items():
            if isinstance(value, dict):
                lines += [f"{key}.{each} = {json.dumps(text)}" for each, text in value.items()]
            else:
                lines.append(f"{key} = {json.dumps(value, default=str)}")
    (folder / name).write_text("\n".join(lines))


def point(link, target):
    """Move a link in one step, as a deploy does."""
    draft = link.with_suffix(".next")
    draft.symlink_to(target)
    draft.replace(link)
