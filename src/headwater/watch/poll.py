"""A user's own function as a watcher."""

import asyncio
import dataclasses
import inspect
import json
import traceback
from collections.abc import Iterable, Mapping
from typing import Any

from headwater.model.watch import Poll
from headwater.watch.api import Change, Look, Watcher, WatchError
from headwater.watch.faults import describe_error

MAX_CURSOR_BYTES = 1024 * 1024


class PollWatcher(Watcher):
    def __init__(self, spec: Poll) -> None:
        self._spec = spec

    def look(self, cursor: Mapping[str, str]) -> Look:
        outputs, position = self._call(json.loads(cursor.get("value", "null")))
        history = self._spec.since == "now" and not cursor
        changes = [_change(output, history) for output in outputs]
        return Look(changes, {"value": _encode(position)})

    def _call(self, position: object) -> tuple[list[object], object]:
        try:
            result = self._spec.function(position)
            if inspect.iscoroutine(result):
                result = asyncio.run(result)
            if not isinstance(result, tuple | list) or len(result) != 2:
                raise WatchError(
                    f"It returned {result!r:.80}. Return (outputs, cursor), "
                    "which is ([], cursor) when nothing is new."
                )
            outputs = [] if result[0] is None else result[0]
            many = isinstance(outputs, Iterable) and not isinstance(outputs, str | Mapping)
            return list(outputs) if many else [outputs], result[1]
        except WatchError:
            raise
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)[1:]
            theirs = [frame for frame in frames if frame.name == self._spec.place] or frames
            where = f" ({theirs[-1].filename}:{theirs[-1].lineno})" if theirs else ""
            raise WatchError(describe_error(error) + where) from None


def _change(output: Any, history: bool) -> Change:
    if isinstance(output, Change):
        return dataclasses.replace(output, history=history or output.history, cursor=None)
    # `Output` belongs to a layer that this one may not import.
    if not hasattr(output, "data_version"):
        raise WatchError(
            f"It returned {output!r:.80} as an output. "
            "Return hw.Output(partition=..., extra=...) for each update."
        )
    extra = None if output.extra is None else dict(output.extra)
    if output.value is not None:
        extra = {"value": output.value, **(extra or {})}
    version = None if output.data_version is None else str(output.data_version)
    key = getattr(output.partition, "key", output.partition)
    return Change(key, extra=extra, data_version=version, history=history)


def _encode(position: object) -> str:
    try:
        text = json.dumps(position)
    except (TypeError, ValueError) as error:
        raise WatchError(
            f"Its cursor must be JSON data, such as text or a number: {error}."
        ) from None
    if len(text) > MAX_CURSOR_BYTES:
        raise WatchError(
            f"Its cursor has {len(text):,} bytes and the limit is {MAX_CURSOR_BYTES:,}. "
            "Keep a position in it, and not all that was seen."
        )
    return text
