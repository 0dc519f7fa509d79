"""Installed outside the checkout, with only the required dependencies, Headwater works."""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import httpx
import pytest

from tests.support.effort import effort
from tests.support.waiting import eventually

ROOT = Path(__file__).parents[2]
UV = shutil.which("uv", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}


def call(*command, cwd):
    done = subprocess.run(command, cwd=cwd, env=ENVIRONMENT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The sources as they are now, committed, so that what git ignores is left out."""
    folder = tmp_path_factory.mktemp("repository")
    shutil.copytree(ROOT / "src", folder / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    call("git", "init", "-q", cwd=folder)
    call("git", "add", ".", cwd=folder)
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    call("git", *identity, "commit", "-qm", "Sources", "--no-gpg-sign", cwd=folder)
    return folder


def install(requirement, folder):
    assert UV, "This test needs uv."
    call(UV, "venv", "--python", sys.executable, "env", cwd=folder)
    call(UV, "pip", "install", "--python", "env/bin/python", requirement, cwd=folder)
    return folder / "env" / "bin" / "headwater"


@pytest.mark.parametrize("way", ["wheel", *effort([], ["git"])])
def test_the_installed_command_builds_and_serves(repository, tmp_path, way):
    if way == "wheel":
        call(UV, "build", "--wheel", "--out-dir", tmp_path, cwd=repository)
        headwater = install(next(tmp_path.glob("*.whl")), tmp_path)
    else:
        headwater = install(f"git+{repository.as_uri()}", tmp_path)

    (package,) = tmp_path.glob("env/lib/*/site-packages/headwater")
    tracked = call("git", "ls-files", cwd=repository / "src" / "headwater").splitlines()
    assert [name for name in tracked if not (package / name).exists()] == []
    assert not (package.parent / "pyarrow").exists()

    project = tmp_path / "project"
    call(headwater, "init", project, cwd=tmp_path)
    call(headwater, "db", "upgrade", cwd=project)
    call(headwater, "run", cwd=project)
    states = [row["state"] for row in json.loads(call(headwater, "status", "--json", cwd=project))]
    assert states == ["fresh"] * 3

    command = [headwater, "serve", "--port", "0", "--workers", "1"]
    with subprocess.Popen(
        command, cwd=project, env=ENVIRONMENT, stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            url = server.stdout.readline().split()[-1]

            def page(path):
                assert server.poll() is None
                with suppress(httpx.TransportError):
                    response = httpx.get(url + path, trust_env=False)
                    return response.status_code == 200 and response.text

            eventually(lambda: page("/health"))
            assert "report" in eventually(lambda: page("/"))
            assert "revenue" in eventually(lambda: page("/graph"))
        finally:
            server.send_signal(signal.SIGTERM)
    assert server.returncode == 0
