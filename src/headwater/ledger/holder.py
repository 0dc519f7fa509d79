"""Who holds the lock."""

import os
import time
from typing import Literal

from msgspec import Struct

# A scheduler is `serve` or `dev`. A command that found none runs only what people ask for, and an
# errand is such a command with no workers, which is gone in a moment.
Role = Literal["scheduler", "command", "errand"]
Activity = Literal["starting", "scheduling", "draining", "stuck"]


class Holder(Struct, frozen=True):
    pid: int
    host: str
    command: str
    url: str | None = None  # of its web pages
    since: float = 0.0
    role: Role = "scheduler"
    scheduling: bool = False  # it has loaded its graph
    draining: bool = False
    stuck: bool = False  # its loop's heartbeat has stopped

    @property
    def activity(self) -> Activity:
        if self.stuck:
            return "stuck"
        return "draining" if self.draining else "scheduling" if self.scheduling else "starting"

    @classmethod
    def here(cls, command: str, url: str | None = None, role: Role = "scheduler") -> "Holder":
        return cls(os.getpid(), os.uname().nodename, command, url, time.time(), role)

    def __str__(self) -> str:
        pages = f", at {self.url}" if self.url else ""
        return f"`headwater {self.command}` (process {self.pid} on {self.host}{pages})"
