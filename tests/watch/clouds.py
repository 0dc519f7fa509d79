"""Stand-ins for gcsfs and adlfs, with the paths and fields that those give."""

import io
import re
from datetime import UTC, datetime

from fsspec import AbstractFileSystem


class Cloud(AbstractFileSystem):
    protocol = ("gs", "abfss")
    objects = {}  # noqa: RUF012 - each test sets its own

    @classmethod
    def _strip_protocol(cls, path):
        return re.sub(r"@[^/]*", "", path.partition("://")[2])

    def find(self, path, **_):
        return {name: info for name, info in self.objects.items() if name.startswith(path)}

    def ls(self, path, **_):
        return []

    def open(self, path, *_):
        return io.BytesIO(b'{"count": 1}')


def blob(written, touched=0):
    """An object of Google's. `touched` counts the days until its metadata last changed."""
    created, updated = (
        datetime.fromtimestamp(1_755_000_000.5 + written + days * 86400, UTC)
        for days in (0, touched)
    )
    return {
        "size": 1,
        "etag": f"C{written}EA{touched}=",
        "generation": str(written + 1),
        "timeCreated": created.isoformat(),
        "mtime": updated,
    }
