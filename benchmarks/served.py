"""A real `headwater serve` for a benchmark to call."""

import http.client
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path


def get(port: int, path: str) -> tuple[int, bytes]:
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=300)) as connection:
        connection.request("GET", path)
        answer = connection.getresponse()
        return answer.status, answer.read()


@contextmanager
def served(
    folder: Path, workers: int = 2, source: str = "-f definitions.py", python: str = sys.executable
) -> Iterator[int]:
    """Serve the folder's definitions, and give the port once it is scheduling."""
    ignored = ("HEADWATER_", "PYTHONDONTWRITEBYTECODE")
    arguments = f"-m headwater serve {source} --port 0 --workers {workers}"
    process = subprocess.Popen(
        [python, *arguments.split()],
        cwd=folder,
        env={name: value for name, value in os.environ.items() if not name.startswith(ignored)},
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    )
    with process:
        try:
            assert process.stdout is not None
            port = int(re.findall(r":(\d+)", process.stdout.readline())[0])
            while get(port, "/health")[0] != 200:
                time.sleep(0.01)
            yield port
        finally:
            process.terminate()
