"""Patch a library just after the user imports it, and import none ourselves."""

import importlib
import sys
from collections.abc import Sequence
from functools import cache
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from headwater.lineage import scope

#: For each module of a library, the module of `headwater.lineage.libraries` that patches it.
_PATCHES = {
    "boto3.s3.inject": "boto",
    "botocore.handlers": "boto",
    "concurrent.futures.thread": "threads",
    "deltalake": "deltalake",
    "duckdb": "duckdb",
    "fsspec.asyn": "fsspec",
    "fsspec.spec": "fsspec",
    "pandas": "pandas",
    "polars": "polars",
    "psycopg": "psycopg",
    "pyarrow": "pyarrow",
    **{
        f"pyarrow.{name}": "pyarrow"
        for name in ("csv", "dataset", "feather", "ipc", "json", "orc", "parquet")
    },
    "pyiceberg.table": "pyiceberg",
    "sqlalchemy": "sqlalchemy",
    "sqlite3": "sqlite3",
    "threading": "threads",
}


@cache
def install() -> None:
    sys.meta_path.insert(0, _Finder())
    for name in _PATCHES:
        if (module := sys.modules.get(name)) is not None:
            _patch(name, module)


def _patch(name: str, module: ModuleType) -> None:
    try:
        importlib.import_module(f"headwater.lineage.libraries.{_PATCHES[name]}").patch(module)
    except Exception:
        # A release that we do not know must still import. What it reads goes unseen.
        scope.blind_from_now()


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _PATCHES:
            return None
        # Only the finders after this one: another hook of this kind may be asking us.
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            find = getattr(finder, "find_spec", None)
            spec: ModuleSpec | None = find(name, path, target) if find else None
            if spec is not None:
                if hasattr(spec.loader, "exec_module"):
                    spec.loader = _Loader(spec)  # type: ignore[assignment]
                return spec
        return None


class _Loader:
    """Stands in for a module's loader until the module runs, which sees only the real one."""

    def __init__(self, spec: ModuleSpec) -> None:
        self._spec = spec
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._spec.loader = module.__loader__ = self._loader
        self._loader.exec_module(module)
        _patch(self._spec.name, module)
