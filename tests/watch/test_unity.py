"""Unity Catalog, against a stand-in that was written from its API specification."""

import json
from urllib.parse import parse_qs, unquote

import pytest

from headwater.watch import UnityCatalog
from tests.watch.rig import DAYS
from tests.watch.servers import serving
from tests.watch.test_delta import ONE, THREE, TWO, append

API = "/api/2.1/unity-catalog"
TOKEN = "a-secret-token"


class Catalog:
    def __init__(self, location):
        self.table = {
            "table_id": "id-1",
            "table_type": "EXTERNAL",
            "data_source_format": "DELTA",
            "storage_location": location,
            "updated_at": 1,  # commits of data leave it alone
        }
        self.credentials_under = API
        keys = {"access_key_id": "vended", "secret_access_key": "s", "session_token": "t"}
        self.credentials = {"aws_temp_credentials": keys}
        self.expires = 0.0
        self.managed = None

    def __call__(self, request):
        if request.headers["Authorization"] != f"Bearer {TOKEN}":
            return 401, '{"error_code": "UNAUTHENTICATED"}'
        answer = {
            ("GET", f"{API}/tables/main.sales.orders"): self.table,
            ("GET", f"{API}/delta/v1/catalogs/main/schemas/sales/tables/orders"): self.managed,
            ("POST", f"{self.credentials_under}/temporary-table-credentials"): {
                **self.credentials,
                "expiration_time": int(self.expires * 1000),
            },
        }.get((request.method, request.path))
        return (200, json.dumps(answer)) if answer else (404, '{"error_code": "NOT_FOUND"}')


@pytest.fixture
def catalog(tmp_path):
    append(tmp_path, ONE)
    made = Catalog(f"file://{tmp_path}")
    with serving(made) as made.server:
        yield made


def watch(rig, catalog, table="main.sales.orders", token=TOKEN):
    return rig.watch(UnityCatalog(table, catalog.server.url, token=token), DAYS)


def test_the_log_is_followed_with_settings_from_the_environment(
    rig, catalog, tmp_path, monkeypatch
):
    monkeypatch.setenv("DATABRICKS_HOST", catalog.server.url + "/")
    monkeypatch.setenv("DATABRICKS_TOKEN", TOKEN + "\n")
    watched = rig.watch(UnityCatalog("main.sales.orders"), DAYS)
    assert [each.history for each in watched.look()] == [True]
    catalog.table["updated_at"] = 2
    assert watched.look() == []
    append(tmp_path, TWO)
    assert [(u.partition, u.extra["version"]) for u in watched.look()] == [(TWO, 1)]


@pytest.mark.parametrize("api", [API, "/api/2.0/unity-catalog"])
def test_credentials_are_asked_for_and_renewed(aws, rig, catalog, api):
    uri = catalog.table["storage_location"] = f"s3://{aws.bucket()}/t"
    catalog.credentials_under, catalog.expires = api, rig.now + 3600
    append(uri, ONE)
    watched = watch(rig, catalog)

    def asked():
        path = f"{api}/temporary-table-credentials"
        return [json.loads(each.body) for each in catalog.server.requests if each.path == path]

    assert (watched.keys(), watched.keys()) == ([ONE], [])
    assert asked() == [{"table_id": "id-1", "operation": "READ"}]
    append(uri, TWO)
    assert watched.keys(after=3600) == [TWO]
    assert len(asked()) == 2


def test_commits_that_the_catalog_manages(rig, catalog, tmp_path):
    catalog.table["properties"] = {"delta.feature.catalogManaged": "supported"}
    catalog.managed = {"latest-table-version": 0, "commits": []}
    watched = watch(rig, catalog)
    assert watched.keys() == [ONE]
    append(tmp_path, TWO)
    append(tmp_path, THREE)
    log = tmp_path / "_delta_log"
    (log / "_staged_commits").mkdir()
    for version in (1, 2):
        (log / f"{version:020d}.json").rename(log / "_staged_commits" / f"{version:020d}.x.json")
    assert watched.look() == []  # proposed, and not yet accepted
    commits = [{"version": 1, "file-name": f"{1:020d}.x.json"}]
    catalog.managed = {"latest-table-version": 1, "commits": commits}
    assert watched.keys() == [TWO]
    for version in (1, 2):
        (log / "_staged_commits" / f"{version:020d}.x.json").rename(log / f"{version:020d}.json")
    catalog.managed = {"latest-table-version": 2, "commits": []}
    assert (watched.keys(), watched.keys()) == ([THREE], [])


def test_a_table_that_is_made_again_elsewhere(rig, catalog, tmp_path):
    watched = watch(rig, catalog)
    watched.look()
    append(tmp_path / "other", TWO)
    catalog.table.update(table_id="id-2", storage_location=str(tmp_path / "other"))
    assert watched.keys() == [None, TWO]


@pytest.mark.parametrize(
    ("options", "table", "message"),
    [
        ({"token": "a-wrong-token"}, {}, "refused the credentials (401). Pass a current token="),
        ({"table": "main.sales.odrers"}, {}, "no such table"),
        ({}, {"data_source_format": None, "table_type": "VIEW"}, "It is a VIEW"),
        ({}, {"properties": {"delta.feature.catalogManaged": "supported"}}, "does not list them"),
    ],
)
def test_faults_are_named(rig, catalog, options, table, message):
    catalog.table.update(table)
    watched = watch(rig, catalog, **options)
    assert watched.look() == []
    assert message in watched.error
    assert "-token" not in watched.error


def test_a_password_in_the_host_is_refused_before_any_look_up(rig, catalog):
    host = catalog.server.url.replace("://", "://me:hush@")
    watched = rig.watch(UnityCatalog("main.sales.orders", host), DAYS)
    assert watched.look() == []
    assert "Pass token=" in watched.error and "hush" not in watched.error


def test_a_token_for_google_storage_is_sent(rig, catalog, tmp_path):
    commit = (tmp_path / "_delta_log" / f"{0:020d}.json").read_text()
    name = f"t/_delta_log/{0:020d}.json"
    item = {"name": name, "bucket": "lake", "size": len(commit), "updated": "2025-08-01T00:00:00Z"}

    def storage(request):
        path, _, query = unquote(request.path).partition("?")
        if request.headers["Authorization"] != "Bearer vended":
            return 403, "{}"
        if path.endswith("/o"):
            prefix = parse_qs(query)["prefix"][0]
            return 200, json.dumps({"items": [item] * name.startswith(prefix)})
        if path.endswith(name):
            return 200, commit if "alt=media" in query else json.dumps(item)
        return 404, "{}"

    catalog.table["storage_location"] = "gs://lake/t"
    catalog.credentials = {"gcp_oauth_token": {"oauth_token": "vended"}}
    with serving(storage) as server:
        options = {"google_base_url": server.url}
        spec = UnityCatalog(
            "main.sales.orders", catalog.server.url, token=TOKEN, storage_options=options
        )
        watched = rig.watch(spec, DAYS)
        assert (watched.keys(), watched.error) == ([ONE], None)
        assert (watched.keys(), watched.error) == ([], None)
