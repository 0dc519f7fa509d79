"""A helper for the tests beside it."""

import os
import subprocess
import threading

from headwater.model.commands import RecordUpdates
from headwater.model.errors import HeadwaterError
from headwater.processes.channel import answer


def refuse(text):
    raise HeadwaterError(text)


def main(connection):
    answer(
        connection,
        {
            "echo": (RecordUpdates, lambda command: command),
            "pid": (None, lambda _: os.getpid()),
            "start": (None, lambda _: subprocess.Popen(["sleep", "600"]).pid),
            "block": (None, lambda _: threading.Event().wait()),
            "refuse": (str, refuse),
            "exit": (int, os._exit),
        },
    )
