"""A Delta table in Unity Catalog.

The catalog's `updated_at` ignores commits of data, so the log at the table's location is followed.
The newest commits of a table that the catalog manages are not in the log yet, and are asked for.
"""

import json
import math
import os
import urllib.error
import urllib.request
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from headwater.model.errors import import_extra
from headwater.model.names import canonical
from headwater.model.watch import UnityCatalog
from headwater.watch.api import Look, Site, Watcher, WatchError
from headwater.watch.delta import LogFollower, Managed
from headwater.watch.delta_log import GOOGLE_TOKEN, Log
from headwater.watch.delta_remote import open_log
from headwater.watch.sharing import SharedPoll
from headwater.watch.tables import ABSENT

TIMEOUT_SECONDS = 30.0
RENEW_EARLY_SECONDS = 120.0
_API = "/api/2.1/unity-catalog"
_SELECT = "SELECT on the table"
_MANAGED_FEATURES = ("delta.feature.catalogManaged", "delta.feature.catalogOwned-preview")
# For each kind of credential that the catalog gives: its fields, as deltalake's options.
_CREDENTIALS = {
    "aws_temp_credentials": {
        "access_key_id": "aws_access_key_id",
        "secret_access_key": "aws_secret_access_key",
        "session_token": "aws_session_token",
    },
    "azure_user_delegation_sas": {"sas_token": "azure_storage_sas_token"},
    "azure_aad": {"aad_token": "azure_storage_token"},
    "gcp_oauth_token": {"oauth_token": GOOGLE_TOKEN},
}


class _Catalog:
    def __init__(self, host: str, token: str | None) -> None:
        host = host.strip().rstrip("/").removesuffix(_API)
        self.host = host if "://" in host else f"https://{host}"
        if "@" in self.host:  # urllib would look it all up as a name, password and all
            raise WatchError("The host has a user or password in it. Pass token= instead.")
        self._token = token and token.strip()
        if self._token and not self._token.isprintable():
            raise WatchError("The token has a line break in it. Set it to the token alone.")

    def ask(self, path: str, needs: str, body: Mapping[str, object] | None = None) -> Any:
        """Return the answer to a request, or None if there is no such thing."""
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(
            self.host + path, data, {"Content-Type": "application/json"}
        )
        if self._token:  # not to be sent on to wherever a redirect points
            request.add_unredirected_header("Authorization", f"Bearer {self._token}")
        try:
            with urllib.request.urlopen(request, timeout=TIMEOUT_SECONDS) as response:
                return json.load(response)
        except urllib.error.HTTPError as error:
            with error:
                if error.code == 404:
                    return None
                if error.code in (401, 403):
                    raise WatchError(
                        f"The catalog refused the credentials ({error.code}). Pass a current "
                        f"token= or set DATABRICKS_TOKEN, and check that it has {needs}."
                    ) from None
                detail = error.read(300).decode(errors="replace")
            raise WatchError(f"The catalog answered {error.code}: {detail}") from None
        except OSError as error:
            raise WatchError(f"{self.host} cannot be reached ({error}). Check host.") from None
        except ValueError:
            raise WatchError(f"{self.host} did not answer in JSON. Check host.") from None


class UnityWatcher(Watcher):
    def __init__(self, spec: UnityCatalog, site: Site) -> None:
        import_extra("deltalake", "unity", "Watching Unity Catalog")
        host = spec.host or os.environ.get("DATABRICKS_HOST")
        if not host:
            raise WatchError("It has no host. Pass host=, or set DATABRICKS_HOST.")
        token = spec.token or os.environ.get("DATABRICKS_TOKEN")
        self._spec = spec
        self._site = site
        self._catalog = _Catalog(host, token)
        self._follower = LogFollower(spec, site)
        self._opened: tuple[tuple[str, str], float, Log] | None = None
        self._poll: SharedPoll[Any] = site.shared(
            ("unity", host, token, spec.table), lambda: SharedPoll(site.clock)
        )

    def look(self, cursor: Mapping[str, str]) -> Look:
        max_age = (self._spec.every_seconds or self.every_seconds) / 2
        path = f"{_API}/tables/{quote(self._spec.table)}"
        _, table = self._poll.get(self, max_age, lambda: self._catalog.ask(path, _SELECT))
        if table is None:
            return Look(
                cursor={} if cursor else {ABSENT: "yes"},
                error="The catalog has no such table. Create it, or correct its name.",
            )
        form, location = table.get("data_source_format"), table.get("storage_location")
        if form != "DELTA" or not location:
            raise WatchError(
                f"It is a {form or table.get('table_type')} and not a Delta table. "
                "Watch the tables or the files behind it."
            )
        log = self._log(table["table_id"], location)
        managed = None
        if any(feature in (table.get("properties") or {}) for feature in _MANAGED_FEATURES):
            version, log.staged = self._commits()
            managed = Managed(table["table_id"], version)
        return self._follower.look(log, canonical(location), cursor, managed)

    def _log(self, table_id: str, location: str) -> Log:
        if self._opened:
            opened_for, expires, log = self._opened
            if opened_for == (table_id, location) and self._site.clock() < expires:
                return log
        own = self._spec.storage_options
        local = location.startswith(("file:", "/"))
        answer = {} if local else self._credentials(table_id)
        options = {
            option: answer[kind][name]
            for kind, fields in _CREDENTIALS.items()
            for name, option in fields.items()
            if (answer.get(kind) or {}).get(name)
        }
        expires = (answer.get("expiration_time") or math.inf) / 1000 - RENEW_EARLY_SECONDS
        log = open_log(location, {name.lower(): own[name] for name in own} | options, self._site)
        self._opened = (table_id, location), expires, log
        return log

    def _credentials(self, table_id: str) -> dict[str, Any]:
        body = {"table_id": table_id, "operation": "READ"}
        needs = "EXTERNAL USE SCHEMA, with external data access on for the metastore"
        try:
            for api in (_API, "/api/2.0/unity-catalog"):  # Databricks has it under the older
                if answer := self._catalog.ask(f"{api}/temporary-table-credentials", needs, body):
                    return dict(answer)
        except WatchError:
            if not self._spec.storage_options:
                raise
        return {}

    def _commits(self) -> tuple[int, dict[int, str]]:
        """Return the newest version, and the files of the commits that are not in the log yet."""
        catalog, schema, name = map(quote, self._spec.table.split("."))
        answer = self._catalog.ask(
            f"{_API}/delta/v1/catalogs/{catalog}/schemas/{schema}/tables/{name}", _SELECT
        )
        if answer is None or answer.get("latest-table-version") is None:
            raise WatchError(
                "The catalog manages this table's commits and does not list them. "
                "Upgrade it to a release with the Delta API, version 1."
            )
        staged = {each["version"]: each["file-name"] for each in answer.get("commits") or ()}
        return answer["latest-table-version"], staged
