"""pyarrow's readers and writers, which open files in native code."""

import os
from types import ModuleType
from typing import Any

from headwater.lineage import places
from headwater.lineage.capture import Access, Capture
from headwater.lineage.libraries.fsspec import url_on
from headwater.lineage.wrapping import Call, Describe, wrap

_NAMES = (
    "source", "where", "path", "path_or_paths", "input_file", "output_file", "dest", "sink",
    "root_path", "base_dir", "metadata_path",
)  # fmt: skip
#: By module: what reads its first argument, and what writes its second.
_FUNCTIONS = {
    "pyarrow": ("input_stream", ""),
    "pyarrow.csv": ("read_csv open_csv", "write_csv"),
    "pyarrow.dataset": ("dataset parquet_dataset", "write_dataset"),
    "pyarrow.feather": ("read_table read_feather", "write_feather"),
    "pyarrow.ipc": ("open_file open_stream", ""),
    "pyarrow.json": ("read_json open_json", ""),
    "pyarrow.orc": ("read_table", "write_table"),
    "pyarrow.parquet": ("read_table read_metadata read_schema", "write_table write_to_dataset"),
}


def patch(module: ModuleType) -> None:
    readers, writers = _FUNCTIONS[module.__name__]
    wrap(module, readers, _file("read", 0))
    wrap(module, writers, _file("write", 1))
    wrap(module, "output_stream new_file new_stream", _file("write", 0))
    wrap(module, "memory_map", _memory_map)
    if module.__name__ == "pyarrow.parquet":
        wrap(module.ParquetFile, "__init__", _file("read", 1))
        wrap(module.ParquetDataset, "__init__", _file("read", 1))
        wrap(module.ParquetWriter, "__init__", _file("write", 1))


def _file(access: Access, position: int) -> Describe:
    def describe(capture: Capture, call: Call) -> None:
        given = call.argument(position, *_NAMES)
        for each in given if isinstance(given, list | tuple) else (given,):
            if isinstance(each, str | os.PathLike):
                capture.path(access, _url(call.kwargs.get("filesystem"), places.text(each)))
            elif type(each).__name__ in ("OSFile", "NativeFile"):
                capture.blind |= access == "read"  # it does not tell its path

    return describe


def _memory_map(capture: Capture, call: Call) -> None:
    access: Access = "read" if call.argument(1, "mode") in (None, "r", "rb") else "write"
    capture.source(access, call.argument(0, "path"))


def _url(filesystem: Any, path: str) -> str:
    if filesystem is None or "://" in path:
        return path
    if isinstance(filesystem, str):
        return f"{filesystem.partition('?')[0].rstrip('/')}/{path}"
    if not hasattr(filesystem, "type_name"):
        return url_on(filesystem, path)
    kind = filesystem.type_name
    if kind == "subtree":
        return _url(filesystem.base_fs, filesystem.base_path + path)
    if kind.startswith("py::"):
        return url_on(filesystem.handler.fs, path)
    return path if kind == "local" else f"{kind}://{path}"
