"""What users write to watch the outside world.

A spec may hold secrets, so it stays with the definitions: only `describe()` reaches the graph.
"""

import base64
import os
import re
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from typing import Any, Literal, Self

from headwater.model.errors import DefinitionError, UsageError, suggest, type_in_words
from headwater.model.graph import Asset, Watch
from headwater.model.names import canonical, is_uri, redact
from headwater.model.partitions import Partitions
from headwater.model.times import parse_duration, zone

PLACEHOLDER = "{partition}"
BINARY_BODY = "body_base64"
MIN_EVERY_SECONDS = 0.01
STRANDED = "stranded"  # the cause of missed changes that are still there, and could yet be taken in

Since = Literal["now", "beginning"]
Duration = str | timedelta
Location = str | os.PathLike[str]
Columns = str | Sequence[str]


class WatchSpec:
    """The base of everything that `Asset(watch=...)` takes.

    `place` is shown to people and, with the class's name, identifies the stored cursor.
    """

    def __new__(cls, *_: Any, **given: Any) -> Self:
        import inspect

        spec = super().__new__(cls)
        takes = inspect.getargs(cls.__init__.__code__)
        for name in given:
            if name not in takes.args and not takes.varkw:
                hint = suggest(name, takes.args[1:]) or f" Use: {', '.join(takes.args[1:])}."
                raise spec._refuse(f"there is no argument {name!r}.{hint}")
        return spec

    def __init__(self, place: str, *, since: Since = "beginning", every: Duration | None = None):
        self.place = redact(place)
        self.since = str(since).strip().lower()
        if self.since not in ("now", "beginning"):
            raise self._refuse(f'since must be "now" or "beginning", not {since!r}.')
        self.every_seconds = None if every is None else self._seconds("every", every)
        if self.every_seconds is not None and self.every_seconds < MIN_EVERY_SECONDS:
            raise self._refuse('every must be at least "10ms".')

    def describe(self) -> Watch:
        return Watch(type(self).__name__, self.place)

    def check(self, partitions: Partitions) -> None:
        """Raise `DefinitionError` if this cannot serve an asset with these partitions."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.place!r})"

    def _refuse(self, problem: str) -> DefinitionError:
        return DefinitionError(f"watch.{type(self).__name__}: {redact(problem)}")

    def _seconds(self, argument: str, value: object) -> float:
        try:
            return parse_duration(value)
        except UsageError as error:
            raise self._refuse(f"{argument}: {error}") from None

    def _text(self, argument: str, value: object, example: str) -> str:
        text = os.fspath(value) if isinstance(value, os.PathLike) else value
        if not isinstance(text, str) or not text.strip() or not text.strip().isprintable():
            raise self._refuse(f"{argument} must be text such as {example!r}, not {value!r}.")
        return text.strip()

    def _texts(self, argument: str, value: object, example: str) -> tuple[str, ...]:
        values = () if value is None else value if isinstance(value, list | tuple) else (value,)
        return tuple(self._text(argument, each, example) for each in values)

    def _options(self, argument: str, value: object) -> dict[str, Any]:
        if value is not None and not isinstance(value, Mapping):
            raise self._refuse(f"{argument} must be a dict, not {type_in_words(value)}.")
        return dict(value or {})

    def _web_address(self, argument: str, value: object, example: str) -> str:
        url = self._text(argument, value, example)
        if not re.match(r"(?i)https?://[^/\s]", url):
            raise self._refuse(f"{argument} must be a URL such as {example!r}, not {url!r}.")
        return url.rstrip("/")


_QUEUE_EXAMPLE = "https://sqs.us-east-1.amazonaws.com/123456789012/orders"


class Files(WatchSpec):
    """Files at or under a local path or an fsspec URL, in which `{partition}` stands for the key.

    Each new or changed file is an update. With `marker` or `manifest`, each whole drop is one.
    """

    def __init__(
        self,
        path: Location,
        *,
        pattern: str | Sequence[str] | None = None,
        settle: Duration | None = None,
        marker: str | None = None,
        manifest: str | None = None,
        encoding: str | None = None,
        since: Since = "beginning",
        every: Duration | None = None,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        given = self._text("path", path, "drop/dt={partition}")
        self.path = given.rstrip("/") or "/"
        for field in re.findall(r"\{[^{}]*\}", self.path):
            if field != PLACEHOLDER:
                raise self._refuse(
                    f"the path has {field}, and only {PLACEHOLDER} stands for something."
                    + suggest(field, [PLACEHOLDER])
                )
        self.patterns = self._texts("pattern", pattern, "*.csv")
        self.settle_seconds = None if settle is None else self._seconds("settle", settle)
        self.marker = self._file_name("marker", marker, "_SUCCESS")
        self.manifest = self._file_name("manifest", manifest, "manifest.json")
        self.encoding = None if encoding is None else self._encoding(encoding)
        self.storage_options = self._options("storage_options", storage_options)
        super().__init__(canonical(self.path), since=since, every=every)

    def check(self, partitions: Partitions) -> None:
        if partitions and PLACEHOLDER not in self.path:
            raise self._refuse(
                f"the asset has partitions, so the path must say where the key is, as in "
                f"'{self.place}/{PLACEHOLDER}'."
            )
        if not partitions and PLACEHOLDER in self.path:
            raise self._refuse(
                f"the path has {PLACEHOLDER} and the asset has no partitions. "
                "Give the asset partitions=, or write * in the path."
            )

    def _encoding(self, value: object) -> str:
        name = self._text("encoding", value, "cp1252")
        if self.manifest is None:
            raise self._refuse("encoding is that of the manifest. Set manifest, or leave it out.")
        try:
            "".encode(name)
        except (LookupError, UnicodeError):
            raise self._refuse(f"{name!r} is not an encoding. Use one like 'cp1252'.") from None
        return name

    def _file_name(self, argument: str, value: object, example: str) -> str | None:
        name = None if value is None else self._text(argument, value, example)
        if name is not None and re.search(r"[/*{]", name):
            raise self._refuse(
                f"{argument} must be the plain name of a file beside the data, "
                f"such as {example!r}, not {name!r}."
            )
        return name


class S3(Files):
    """Like `Files`, in a bucket. With `queue_url` it takes notifications and does not list."""

    def __init__(
        self,
        path: str,
        *,
        pattern: str | Sequence[str] | None = None,
        settle: Duration | None = None,
        marker: str | None = None,
        manifest: str | None = None,
        encoding: str | None = None,
        queue_url: str | None = None,
        since: Since = "beginning",
        every: Duration | None = None,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        url = self._text("path", path, "s3://bucket/prefix")
        scheme, _, rest = (url if is_uri(url) else f"s3://{url}").partition("://")
        if scheme.lower() not in ("s3", "s3a", "s3n") or not re.match(r"[\w.-]+(/|$)", rest):
            raise self._refuse(
                f"{url!r} is not in a bucket. Write it like 's3://bucket/prefix', "
                "or use watch.Files for other places."
            )
        super().__init__(
            f"s3://{rest}",
            pattern=pattern,
            settle=settle,
            marker=marker,
            manifest=manifest,
            encoding=encoding,
            since=since,
            every=every,
            storage_options=storage_options,
        )
        self.queue_url = (
            None if queue_url is None else self._web_address("queue_url", queue_url, _QUEUE_EXAMPLE)
        )


class SQS(WatchSpec):
    """Each message of a queue is an update. Its field `partition_by` holds the key, if any."""

    def __init__(
        self,
        queue_url: str,
        *,
        max_messages: int = 10,
        wait: Duration | int = "20s",
        partition_by: Columns = "partition",
        since: Since = "beginning",
        every: Duration | None = None,
    ) -> None:
        self.queue_url = self._web_address("queue_url", queue_url, _QUEUE_EXAMPLE)
        if type(max_messages) is not int or not 1 <= max_messages <= 10:
            raise self._refuse(f"max_messages must be from 1 to 10, not {max_messages!r}.")
        self.max_messages = max_messages
        seconds = wait if isinstance(wait, int | float) else self._seconds("wait", wait)
        if not 0 <= seconds <= 20:
            raise self._refuse(f'wait must be from "0s" to "20s", not {wait!r}.')
        self.wait_seconds = round(seconds)
        self.partition_by = self._texts("partition_by", partition_by, "day")
        super().__init__(self.queue_url, since=since, every=every)


class Kafka(WatchSpec):
    """Each message of a topic is an update. `config` goes to librdkafka as it is."""

    def __init__(
        self,
        topic: str,
        servers: str | Sequence[str] | None = None,
        group: str | None = None,
        config: Mapping[str, Any] | None = None,
        *,
        partition_by: Columns = "partition",
        since: Since = "beginning",
        every: Duration | None = None,
    ) -> None:
        self.topic = self._text("topic", topic, "orders")
        if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", self.topic):
            raise self._refuse(f"{topic!r} is not a topic: use letters, digits, '.', '_' and '-'.")
        self.config = self._options("config", config)
        servers = servers or self.config.get("bootstrap.servers")
        if not servers:
            raise self._refuse("say where the brokers are, as in servers='broker:9092'.")
        self.servers = ",".join(self._texts("servers", servers, "broker:9092"))
        group = self.config.get("group.id") if group is None else group
        self.group = None if group is None else self._text("group", group, "headwater")
        self.partition_by = self._texts("partition_by", partition_by, "day")
        # The brokers stay out of the place, so that changing their list keeps the cursor.
        super().__init__(self.topic, since=since, every=every)


class TableSpec(WatchSpec):
    """A table whose commits are updates. The values of `partition_by` become the asset's keys.

    `tz` is the zone of the partition values that name none.
    """

    def __init__(
        self,
        place: str,
        partition_by: Columns | None,
        tz: str | None,
        since: Since,
        every: Duration | None,
    ) -> None:
        self.partition_by = self._texts("partition_by", partition_by, "day")
        self.tz = None if tz is None else self._text("tz", tz, "America/Los_Angeles")
        try:
            zone(self.tz or "UTC")
        except UsageError as error:
            raise self._refuse(f"tz: {error}") from None
        super().__init__(place, since=since, every=every)

    def check(self, partitions: Partitions) -> None:
        if self.partition_by and not partitions:
            raise self._refuse(
                "partition_by is set and the asset has no partitions. "
                "Give the asset partitions=, or leave partition_by out."
            )
        if self.tz and not partitions.periods:
            raise self._refuse("tz is set and the asset has no partitions of time. Leave it out.")


class Delta(TableSpec):
    """The commits of a Delta table. `storage_options` are those of `deltalake`."""

    def __init__(
        self,
        uri: Location,
        *,
        partition_by: Columns | None = None,
        tz: str | None = None,
        since: Since = "now",
        every: Duration | None = None,
        storage_options: Mapping[str, str] | None = None,
    ) -> None:
        given = self._text("uri", uri, "s3://lake/orders")
        self.uri = given.rstrip("/").removesuffix("/_delta_log")
        self.storage_options = self._options("storage_options", storage_options)
        super().__init__(canonical(self.uri), partition_by, tz, since, every)


class Iceberg(TableSpec):
    """The snapshots of an Iceberg table.

    `catalog` is the name of one that pyiceberg is configured with, its properties, or a catalog.
    """

    def __init__(
        self,
        table: str,
        catalog: str | Mapping[str, str] | object = "default",
        *,
        partition_by: Columns | None = None,
        tz: str | None = None,
        since: Since = "now",
        every: Duration | None = None,
    ) -> None:
        self.table = self._text("table", table, "sales.orders")
        if "." not in self.table.strip("."):
            raise self._refuse(f"{table!r} needs its namespace, as in 'sales.{self.table}'.")
        if not isinstance(catalog, str | Mapping) and not hasattr(catalog, "load_table"):
            raise self._refuse(
                "catalog must be a name, a dict of properties or a pyiceberg catalog, "
                f"not {type_in_words(catalog)}."
            )
        self.catalog = catalog
        super().__init__(self.table, partition_by, tz, since, every)


class UnityCatalog(TableSpec):
    """The commits of a Delta table in Unity Catalog.

    `host` and `token` default to the variables DATABRICKS_HOST and DATABRICKS_TOKEN.
    """

    def __init__(
        self,
        table: str,
        host: str | None = None,
        *,
        token: str | None = None,
        partition_by: Columns | None = None,
        tz: str | None = None,
        since: Since = "now",
        every: Duration | None = None,
        storage_options: Mapping[str, str] | None = None,
    ) -> None:
        self.table = self._text("table", table, "main.sales.orders")
        if not re.fullmatch(r"[^./]+\.[^./]+\.[^./]+", self.table):
            raise self._refuse(f"{table!r} must have three parts: 'catalog.schema.table'.")
        self.host = None if host is None else self._text("host", host, "https://unity.example.com")
        if token is not None and not isinstance(token, str):
            raise self._refuse(f"token must be text, not {type_in_words(token)}.")
        self.token = token
        self.storage_options = self._options("storage_options", storage_options)
        super().__init__(self.table, partition_by, tz, since, every)


class Poll(WatchSpec):
    """A function `(cursor) -> (outputs, cursor)`. The cursor is JSON data, and at first None."""

    def __init__(
        self,
        function: Callable[[Any], Any],
        *,
        since: Since = "beginning",
        every: Duration | None = None,
    ) -> None:
        if not callable(function):
            raise self._refuse(
                f"it takes a function (cursor) -> (outputs, cursor), not {function!r}. "
                "Pass the function itself, without calling it."
            )
        self.function = function
        named = getattr(function, "func", function)  # a partial has no name of its own
        super().__init__(getattr(named, "__name__", type(named).__name__), since=since, every=every)


def watcher_ids(asset: Asset) -> list[str]:
    """Return the id of each of an asset's watchers, under which its cursor and health are kept."""
    ids: list[str] = []
    for place, watch in enumerate(asset.watches):
        earlier = asset.watches[:place].count(watch)
        parts = (watch.kind, watch.place, asset.name, asset.partitions.scheme, earlier or "")
        ids.append(" ".join(str(part) for part in parts if part))
    return ids


def restore_body(extra: dict[str, Any]) -> dict[str, Any]:
    """Return an update's extra as jobs get it: a message that is not text has `body` as bytes."""
    if list(extra) != [BINARY_BODY]:
        return extra
    try:
        return {"body": base64.b64decode(extra[BINARY_BODY], validate=True)}
    except (ValueError, TypeError):
        return extra
