"""How a project's processes are started: by which Python, and with which variables."""

import os
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from msgspec import DecodeError, Struct, json

from headwater.model.errors import DefinitionError
from headwater.model.graph import Origin
from headwater.model.release import RELEASE
from headwater.processes.launch import Child, describe_exit, spawn
from headwater.processes.protocol import PROTOCOL

if TYPE_CHECKING:
    from headwater.project.workspace import Entry, Workspace

_OLDEST_PYTHON = (3, 11)
_PROBE_SECONDS = 60.0
# Any Python must be able to run this, whatever it has installed.
_PROBE = """
import sys
sys.path[:] = [entry for entry in sys.path if entry]
import json
found = {"python": sys.version_info[:2]}
try:
    import headwater
    found["release"] = str(getattr(headwater, "__version__", "of no known release"))
    from headwater.processes.protocol import PROTOCOL
    found["protocol"] = PROTOCOL
    import headwater.processes.wire
except Exception as error:
    found["error"] = "%s: %s" % (type(error).__name__, error)
print("\\n" + json.dumps(found))
"""


class _Found(Struct):
    python: tuple[int, int]
    release: str | None = None
    protocol: int = 0
    error: str | None = None


@dataclass(frozen=True)
class Spawner:
    """By default as this process was started, which is all that a single project needs."""

    python: str | None = None
    environment: dict[str, str] | None = field(default=None, repr=False)
    workspace: str | None = None  # the file that says so
    workers: int | None = None
    idle_seconds: float | None = None

    def spawn(self, module: str, *arguments: str) -> Child:
        return spawn(module, *arguments, python=self.python, environment=self._variables())

    def vet(self) -> None:
        """Raise `DefinitionError` unless its Python has a Headwater that this one can talk to."""
        if self.python is None:
            return
        found = self._probe(self.python)
        install = _how_to_install(self.python, found)
        if found.python < _OLDEST_PYTHON:
            has, needs = (".".join(map(str, each)) for each in (found.python, _OLDEST_PYTHON))
            problem = f"is Python {has}. Make the environment again with {needs} or later."
        elif found.release is None:
            problem = f"has no Headwater ({found.error}). Install {install}."
        elif found.protocol != PROTOCOL:
            why = f"it speaks protocol {found.protocol}, and the server {PROTOCOL}"
            fix = "Upgrade the server, or install" if found.protocol > PROTOCOL else "Install"
            problem = (
                f"has Headwater {found.release}, which is incompatible: "
                f"{why if found.protocol else 'it is from before workspaces'}. {fix} {install}."
            )
        elif found.error:
            problem = f"cannot import Headwater ({found.error}). Reinstall {install}."
        else:
            return
        raise DefinitionError(f"The interpreter {self.python} {problem}")

    def _probe(self, python: str) -> _Found:
        import subprocess

        try:
            done = subprocess.run(
                [python, "-c", _PROBE],
                env=self._variables(),
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_PROBE_SECONDS,
                start_new_session=True,
            )
            return json.decode(done.stdout.strip().rpartition(b"\n")[2], type=_Found)
        except OSError as error:
            problem = f"cannot be started ({error.strerror})"
        except subprocess.TimeoutExpired:
            problem = f"did not answer within {_PROBE_SECONDS:g} s"
        except DecodeError:
            problem = f"does not answer as Python does: it {describe_exit(done.returncode)}"
        raise DefinitionError(
            f"The interpreter {python} {problem}. "
            f"Set `python` in {self.workspace} to the bin/python of a working environment."
        )

    def _variables(self) -> dict[str, str] | None:
        """As if its environment were activated, so that a step finds the tools installed there."""
        if self.python is None:
            return self.environment
        variables = dict(os.environ if self.environment is None else self.environment)
        tools = os.path.dirname(self.python)
        variables["PATH"] = os.pathsep.join([tools, variables.get("PATH", os.defpath)])
        variables.pop("VIRTUAL_ENV", None)
        if os.path.exists(os.path.join(root := os.path.dirname(tools), "pyvenv.cfg")):
            variables["VIRTUAL_ENV"] = root
        return variables


PLAIN = Spawner()


def _how_to_install(python: str, found: _Found) -> str:
    """A build from between two releases has the earlier one's number, which would fetch that."""
    ours, pip = RELEASE, f"{python} -m pip install"
    if ours == found.release and found.protocol != PROTOCOL:
        return (
            f"the server's own build there, which is not the release {ours}: use `{pip} FOLDER`, "
            "with the source folder that the server was installed from"
        )
    return f"the server's release there, as with `{pip} headwater=={ours}`"


def spawner_of(workspace: "Workspace", name: str) -> Spawner:
    """It lacks its `python`, which depends on where the links lead at the time of a load."""
    entry, environment = workspace.entry(name), workspace.environment(name, os.environ)
    return Spawner(None, environment, str(workspace.path), entry.workers, entry.idle_seconds)


def locate(entry: "Entry") -> tuple[Origin, str | None]:
    """Return a project's definitions and its own Python as they are now, or raise `UsageError`."""
    return entry.origin(), entry.interpreter() if entry.python else None
