"""Run commands as a person would: in this process for speed, or as processes of their own."""

import io
import json
import os
import pty
import re
import subprocess
import sys
import textwrap
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass

from headwater.cli import main

COMMAND = (sys.executable, "-m", "headwater")


@dataclass
class Result:
    code: int
    out: str
    err: str


class Shell:
    """A working directory in which to write files and run commands."""

    def __init__(self, folder):
        self.folder = folder

    def write(self, text, name="defs.py"):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        header = "import headwater as hw\n" if name.endswith(".py") else ""
        path.write_text(header + textwrap.dedent(text))
        return path

    def __call__(self, *arguments, code=0):
        out, err = io.StringIO(), io.StringIO()
        with chdir(self.folder), redirect_stdout(out), redirect_stderr(err):
            result = Result(main([str(each) for each in arguments]), out.getvalue(), err.getvalue())
        assert result.code == code, result
        assert "headwater/cli/" not in result.err, result.err
        return result

    def json(self, *arguments, code=0):
        return json.loads(self(*arguments, "--json", code=code).out)

    def refusal(self, *arguments):
        result = self(*arguments, code=2)
        assert result.out == ""
        return result.err

    def states(self, *arguments):
        return {row["name"]: row["state"] for row in self.json("status", *arguments)}

    def grid(self, name, *arguments):
        return [cell["state"] for cell in self.json("partitions", name, *arguments)]

    @contextmanager
    def process(self, *arguments, **options):
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(
            [*COMMAND, *map(str, arguments)], cwd=self.folder, **{**streams, **options}
        ) as process:
            try:
                yield process
            finally:
                process.kill()

    def on_terminal(self, *arguments, typed=""):
        """Return the exit code, and all that the terminal was sent."""
        ours, theirs = pty.openpty()
        environment = {**os.environ, "TERM": "xterm", "COLUMNS": "100"}
        environment.pop("NO_COLOR", None)
        streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
        with self.process(*arguments, env=environment, **streams) as process:
            os.close(theirs)
            os.write(ours, typed.encode())
            shown = b""
            with suppress(OSError):  # how Linux says that the other end has closed
                while data := os.read(ours, 65536):
                    shown += data
            os.close(ours)
            return process.wait(), shown.decode()


def without_styles(text):
    return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", text)
