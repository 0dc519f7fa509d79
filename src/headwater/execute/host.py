"""The definitions, loaded in another process, so that this one never imports user code."""

import contextlib
import socket
import subprocess
import sys
import threading

from msgspec import json

from headwater.execute.forker import Forker, describe_exit
from headwater.execute.messages import Loaded, Refused, Setup, line
from headwater.model.errors import DefinitionError
from headwater.model.graph import Origin

__all__ = ["Host", "Loaded"]

LOADER = 0  # its number among the keeper's children
_EXIT_SECONDS = 2.0  # for the `atexit` functions of the definitions


class Host:
    """Starts to load at once. `keeper.py` describes its processes."""

    def __init__(self, origin: Origin) -> None:
        self.origin = origin
        self._answer: Loaded | Refused | None = None
        self._lock = threading.Lock()
        to_keeper, keepers_end = socket.socketpair()
        to_loader, loaders_end = socket.socketpair()
        self.keeper = Forker(to_keeper)
        self.loader = Forker(to_loader)
        with keepers_end, loaders_end:
            self._process = subprocess.Popen(
                [
                    *(sys.executable, "-P", "-c"),
                    "from headwater.execute.keeper import main; main()",
                    str(keepers_end.fileno()),
                    json.encode(origin),
                ],
                stdin=subprocess.DEVNULL,
                stdout=2,  # what an import prints must not mix with a command's JSON
                pass_fds=[keepers_end.fileno()],
                start_new_session=True,  # out of reach of the terminal's Ctrl-C
            )
            self.keeper.fork(LOADER, [loaders_end.fileno()])
            to_loader.sendall(line(Setup()))

    def wait(self) -> Loaded:
        """Return what was loaded, or raise `DefinitionError`. It may be called again."""
        with self._lock:
            if self._answer is None:
                self._answer = self._receive()
        if isinstance(self._answer, Refused):
            self.close()
            error = DefinitionError(self._answer.message, self._answer.location)
            vars(error)["files"] = self._answer.files
            raise error
        return self._answer

    def close(self) -> None:
        """End all its processes. Any thread may call it, even while another waits."""
        loader = self.loader.connection
        if isinstance(self._answer, Loaded):
            with contextlib.suppress(OSError):
                loader.shutdown(socket.SHUT_WR)
                loader.settimeout(_EXIT_SECONDS)
                while loader.recv(4096):
                    pass
        for connection in (self.keeper.connection, loader):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        try:
            self._process.wait(10)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        with self._lock:
            self.keeper.connection.close()
            loader.close()

    def _receive(self) -> Loaded | Refused:
        data = b""
        with contextlib.suppress(OSError), self.loader.connection.makefile("rb") as reader:
            data = reader.readline()
        if not data.endswith(b"\n"):
            ended = self.keeper.next_exit()
            how = describe_exit(ended[1] if ended else None)
            return Refused(
                f"The process that imports {self.origin.target} {how}. "
                "Look for what it does at import, outside any function."
            )
        answer: Loaded | Refused = json.decode(data, type=Loaded | Refused)
        if isinstance(answer, Loaded) and not answer.forks:
            # The loader may hold a lock that the workers will need.
            timer = threading.Timer(_EXIT_SECONDS, self.keeper.kill, [LOADER])
            timer.start()
            self.keeper.next_exit()
            timer.cancel()
        return answer
