"""The parts of dbt's manifest.json that Headwater reads."""

import re
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, field, json

from headwater.dbt.settings import DbtError

KNOWN_VERSIONS = range(10, 13)  # written by dbt 1.6 and later


class Dependencies(Struct):
    macros: list[str] = []
    nodes: list[str] = []


class Entry(Struct):
    """A model, seed, snapshot, function, source or test."""

    unique_id: str
    resource_type: str
    name: str
    package_name: str
    original_file_path: str = ""
    fqn: list[str] = []
    config: dict[str, Any] = {}
    depends_on: Dependencies = field(default_factory=Dependencies)
    raw_code: str = ""
    description: str = ""
    tags: list[str] = []
    meta: dict[str, Any] = {}
    group: str | None = None
    database: str | None = None
    schema: str | None = None
    alias: str | None = None
    relation_name: str | None = None
    columns: dict[str, dict[str, Any]] = {}
    constraints: list[Any] = []
    checksum: Any = None
    version: str | int | float | None = None
    latest_version: str | int | float | None = None
    # Of a test.
    attached_node: str | None = None
    test_metadata: dict[str, Any] | None = None
    # Of a source.
    source_name: str = ""
    source_meta: dict[str, Any] = {}
    identifier: str | None = None
    loaded_at_field: str | None = None
    loaded_at_query: str | None = None
    freshness: dict[str, Any] | None = None


class Macro(Struct):
    name: str
    package_name: str
    macro_sql: str
    depends_on: Dependencies = field(default_factory=Dependencies)


class Metadata(Struct):
    dbt_schema_version: str = ""
    dbt_version: str = ""
    project_name: str | None = None


class _Header(Struct):
    metadata: Metadata


class Manifest(_Header):
    """Disabled nodes are under a key of their own, which is not read."""

    nodes: dict[str, Entry]
    sources: dict[str, Entry]
    macros: dict[str, Macro]
    unit_tests: dict[str, Entry] = {}
    functions: dict[str, Entry] = {}
    groups: dict[str, dict[str, Any]] = {}

    def entries(self) -> dict[str, Entry]:
        return self.nodes | self.sources | self.unit_tests | self.functions


def read_manifest(path: Path) -> Manifest:
    try:
        data = path.read_bytes()
        metadata = json.decode(data, type=_Header).metadata
        found = re.search(r"v(\d+)\.json$", metadata.dbt_schema_version)
        if found and int(found[1]) in KNOWN_VERSIONS:
            return json.decode(data, type=Manifest)
    except (OSError, msgspec.DecodeError) as error:
        problem = error.strerror if isinstance(error, OSError) else error
        raise DbtError(
            f"dbt left no manifest that can be read ({problem}). Check that the executable is "
            "dbt Core, and that `dbt parse` writes target/manifest.json."
        ) from None
    older = found and int(found[1]) < KNOWN_VERSIONS[0]
    raise DbtError(
        f"dbt {metadata.dbt_version} wrote a manifest of version "
        f"{f'v{found[1]}' if found else repr(metadata.dbt_schema_version)}, and Headwater reads "
        f"v{KNOWN_VERSIONS[0]} to v{KNOWN_VERSIONS[-1]}. "
        + ("Upgrade dbt." if older else "Upgrade Headwater, or use dbt Core 1.11.")
    )
