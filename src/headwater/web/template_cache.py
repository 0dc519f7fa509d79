"""Compiled templates are kept as Python keeps compiled modules: in `__pycache__`, if it may.

Compiling those of the first page would otherwise take a fifth of a server's start.
"""

import contextlib
import sys
import zlib
from pathlib import Path

import jinja2
from jinja2.bccache import Bucket

from headwater.model.release import RELEASE

_FOLDER = Path(__file__).with_name("__pycache__")


class TemplateCache(jinja2.FileSystemBytecodeCache):
    def __init__(self, *settings: object) -> None:
        """Jinja notices only a changed source. `settings` are all else that shapes the code."""
        stamp = zlib.crc32(repr((RELEASE, jinja2.__version__, settings)).encode())
        super().__init__(str(_FOLDER), f"template-%s.{stamp:x}.{sys.implementation.cache_tag}")

    def load_bytecode(self, bucket: Bucket) -> None:
        with contextlib.suppress(Exception):  # a damaged file is compiled again
            super().load_bytecode(bucket)

    def dump_bytecode(self, bucket: Bucket) -> None:
        if not sys.dont_write_bytecode:
            with contextlib.suppress(OSError):
                super().dump_bytecode(bucket)
