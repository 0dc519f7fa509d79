"""Stores that are listed: S3 through boto3, for its exact errors, and others through fsspec."""

from datetime import datetime
from typing import Any

from headwater.model.names import redact
from headwater.model.watch import Files
from headwater.watch import aws
from headwater.watch.api import Site, WatchError
from headwater.watch.files.layout import Entry, Layout
from headwater.watch.files.manifest import MAX_MANIFEST_BYTES

_OBJECT_STORES = ("gs", "gcs", "abfs", "abfss", "az", "oss")
_TIME_FIELDS = ("mtime", "updated", "last_modified", "LastModified", "modify", "created")
_VERSION_FIELDS = ("etag", "ETag", "generation")


class S3Store:
    atomic = True

    def __init__(self, spec: Files, site: Site) -> None:
        self._site = site
        self._options = spec.storage_options
        self.path = spec.path.partition("://")[2]
        self._bucket = self.path.partition("/")[0]

    def uri(self, path: str) -> str:
        return f"s3://{path}"

    def being_written(self, path: str) -> bool:
        return False

    def read(self, path: str) -> bytes:
        with aws.explained("s3:GetObject", self._bucket):
            client = aws.client("s3", self._site, self._options)
            try:
                answer = client.get_object(Bucket=self._bucket, Key=path.partition("/")[2])
            except client.exceptions.NoSuchKey:
                raise FileNotFoundError(path) from None
            with answer["Body"] as body:
                return bytes(body.read(MAX_MANIFEST_BYTES + 1))

    def list(self, layout: Layout) -> dict[str, Entry]:
        prefix = layout.prefix.partition("/")[2]
        if not (layout.exact and prefix):
            return self._list(Prefix=prefix)
        # Listing "t" would take in all of "t2/". If "t" is itself an object, it is listed first.
        return self._list(Prefix=f"{prefix}/") or self._list(
            Prefix=prefix, PaginationConfig={"MaxItems": 1, "PageSize": 1}
        )

    def _list(self, **arguments: object) -> dict[str, Entry]:
        with aws.explained("s3:ListBucket", self._bucket):
            pages = aws.client("s3", self._site, self._options).get_paginator("list_objects_v2")
            return {
                f"{self._bucket}/{each['Key']}": _entry(
                    each["Size"], each.get("ETag"), each["LastModified"]
                )
                for page in pages.paginate(Bucket=self._bucket, **arguments)
                for each in page.get("Contents", ())
                if not each["Key"].endswith("/")
            }


class FsspecStore:
    def __init__(self, spec: Files) -> None:
        import fsspec

        scheme = spec.path.partition("://")[0].lower()
        options = {"use_listings_cache": False, "skip_instance_cache": True, **spec.storage_options}
        try:
            self._system, self.path = fsspec.core.url_to_fs(spec.path, **options)
        except (ImportError, ValueError) as error:
            raise WatchError(f"{scheme}:// cannot be opened: {error}.") from None
        self.atomic = scheme in _OBJECT_STORES
        # A store's paths drop or rearrange the start of the URL, such as Azure's account. What
        # differs at the start is noted, to be put back.
        theirs = self.path.strip("/").split("/")
        ours = redact(spec.path).partition("://")[2].split("/")
        while theirs and ours and theirs[-1] == ours[-1]:
            del theirs[-1], ours[-1]
        if any("::" in part or "?" in part for part in ours):  # a chain of stores, or options
            theirs, ours = [], []
        self._origin = f"{scheme}://" + "".join(f"{part}/" for part in ours)
        self._their_origin = "".join(f"{part}/" for part in theirs if part)

    def uri(self, path: str) -> str:
        rest = f"{path.lstrip('/')}/".removeprefix(self._their_origin)
        return (self._origin + rest).removesuffix("/")

    def being_written(self, path: str) -> bool:
        return False

    def read(self, path: str) -> bytes:
        with self._system.open(path, "rb") as file:
            return bytes(file.read(MAX_MANIFEST_BYTES + 1))

    def list(self, layout: Layout) -> dict[str, Entry]:
        self._system.invalidate_cache()
        try:
            found = self._system.find(layout.base or "/", detail=True)
            if not found:  # `find` passes over errors, and a fault must not read as no news
                self._system.ls(layout.base or "/")
        except FileNotFoundError:
            bucket = layout.base.partition("/")[0]
            if self.atomic and not self._system.exists(bucket):
                raise WatchError(
                    f"{bucket} does not exist. Create it, or correct its name."
                ) from None
            return {}
        return {
            path: _described(info or self._system.info(path))
            for path, info in found.items()
            if not path.endswith("/")
        }


def _described(info: dict[str, Any]) -> Entry:
    time = next((info[name] for name in _TIME_FIELDS if info.get(name)), None)
    version = next((info[name] for name in _VERSION_FIELDS if info.get(name)), None)
    entry = _entry(int(info.get("size") or 0), version, time)
    if info.get("generation") and (created := seconds_of(info.get("timeCreated"))):
        # Google's etag and time change with the storage class too. Its generation does not.
        return Entry(entry.size, f"{entry.size}:{info['generation']}:", created, entry.stamp)
    return entry


def _entry(size: int, version: object, time: object) -> Entry:
    modified = seconds_of(time)
    return Entry(size, f"{size}:{version or ''}:{modified or time}", modified)


def seconds_of(time: object) -> float:
    """Return a time in whichever form a store gives it, or 0 if that is not known."""
    if isinstance(time, int | float):
        return float(time)
    try:
        return (
            time if isinstance(time, datetime) else datetime.fromisoformat(str(time))
        ).timestamp()
    except ValueError:
        return 0.0
