"""A drop's manifest: a JSON object with `count`, or with `files` and perhaps their sizes."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from headwater.watch.api import WatchError

MAX_MANIFEST_BYTES = 16 * 1024 * 1024
_SHAPE = 'Write it like {"count": 2} or {"files": ["a.csv", {"name": "b.csv", "size": 120}]}.'
_FIELDS = ("count", "files", "name", "path", "size")
_WHOLE_NUMBER = re.compile(r"(\d{1,18})(\.0+)?")


class ManifestError(WatchError):
    """Its message is the rest of a sentence that begins with the file's name."""


@dataclass(frozen=True)
class Manifest:
    count: int
    files: dict[str, int | None] | None  # sizes by name


def read_manifest(data: bytes, encoding: str | None = None) -> Manifest:
    if len(data) > MAX_MANIFEST_BYTES:
        raise ManifestError(f"is larger than {MAX_MANIFEST_BYTES // 2**20} MiB. Use a count in it.")
    document = _parse(data, encoding)
    if not isinstance(document, dict):
        raise ManifestError(f"is not a JSON object. {_SHAPE}")
    fields = _fields(document)
    count = None if fields.get("count") is None else _number(fields["count"], "count")
    if fields.get("files") is None:
        if count is None:
            raise ManifestError(f'gives neither "count" nor "files". {_SHAPE}')
        return Manifest(count, None)
    files = _files(fields["files"])
    if count is not None and count != len(files):
        raise ManifestError(
            f"has a count of {count} and lists {len(files)} files. Make them agree."
        )
    return Manifest(len(files), files)


def _parse(data: bytes, encoding: str | None) -> object:
    if not data.strip():
        raise ManifestError(f"is empty. {_SHAPE}")
    try:
        return json.loads(
            data.decode(encoding) if encoding else data, object_pairs_hook=_unambiguous
        )
    except UnicodeError:
        raise ManifestError(
            f"is not in {encoding or 'UTF-8'}. Save it so, or name the encoding that it has, "
            "as in encoding='cp1252' or encoding='cp1251'."
        ) from None
    except json.JSONDecodeError as error:
        problem = f"{error.msg.removesuffix(' at')} at line {error.lineno}, column {error.colno}"
    except (ValueError, RecursionError):
        problem = "it nests too deeply, or has a number that is too long"
    raise ManifestError(f"is not valid JSON ({problem}). {_SHAPE}")


def _unambiguous(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    document: dict[str, Any] = {}
    for name, value in pairs:
        if name in document and document[name] != value:
            raise ManifestError(f"gives {name!r:.80} twice, with different values. Keep one.")
        document[name] = value
    return document


def _fields(document: Mapping[str, Any]) -> dict[str, Any]:
    folded = [(name.strip().casefold(), value) for name, value in document.items()]
    return _unambiguous([pair for pair in folded if pair[0] in _FIELDS])


def _number(value: object, what: str) -> int:
    # "1.000" is a thousand to some, so only a JSON number may have a fraction.
    match = _WHOLE_NUMBER.fullmatch(str(value).strip())
    if not match or (match[2] and isinstance(value, str)):
        raise ManifestError(f"has {value!r:.80} as a {what}. Write a whole number, in digits only.")
    return int(match[1])


def _files(listed: object) -> dict[str, int | None]:
    if isinstance(listed, dict):
        listed = [{"name": name, "size": size} for name, size in listed.items()]
    elif isinstance(listed, str):  # as PowerShell writes a list of one
        listed = [listed]
    if not isinstance(listed, list):
        raise ManifestError(f'has {listed!r:.80} as its "files". {_SHAPE}')
    files: dict[str, int | None] = {}
    for each in listed:
        fields = _fields(each) if isinstance(each, dict) else {"name": each}
        name, size = fields.get("name", fields.get("path")), fields.get("size")
        if not isinstance(name, str) or not name.strip():
            raise ManifestError(f"lists {each!r:.80}, which has no file name. {_SHAPE}")
        name = name.strip().replace("\\", "/").removeprefix("./")
        files[name] = None if size is None else _number(size, "size")
    return files
