"""POST /api/v1/updates."""

import asyncio
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from headwater.ledger import Holder, Ledger
from headwater.model.graph import Asset, Graph
from headwater.model.storage import Changes
from headwater.scheduler.settings import Settings
from headwater.web import intake
from headwater.web.app import create_app
from headwater.web.backend import Backend
from headwater.web.guard import Policy
from tests.web.shop import day

URL = "/api/v1/updates"
DROPS = "s3://lake/drops/a b"
DAY = day(3)


def test_an_update_is_stored_before_its_answer_and_wakes_its_consumer(site, shop):
    (id,) = site.post(URL, {"asset": "clicks", "extra": {"rows": 2**70}}).json()["updates"]
    assert shop.ledger.update(id).extra == {"rows": 2**70}
    site.until(lambda: any(run.position >= id for run in shop.ledger.runs(job="click_counts")))


def test_a_uri_in_another_spelling_names_the_asset(site):
    assert site.post(URL, {"asset": "s3a://lake/drops/a b/", "partition": DAY}).is_success
    newest = site.get(URL, params={"asset": DROPS}).json()["items"][0]
    assert (newest["asset"], newest["partition"]) == (DROPS, DAY)


def test_posts_at_once_each_get_their_own_answer_and_a_repeated_id_counts_once(site, shop):
    def post(number):
        asset = "nothing" if number % 10 == 9 else "clicks"
        return site.post(URL, {"asset": asset, "id": number % 40, "extra": {"n": number % 40}})

    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(post, range(120)))
    assert [each.status_code for each in answers] == ([200] * 9 + [404]) * 12
    stored = [
        (n % 40, id) for n, each in enumerate(answers) for id in each.json().get("updates", [])
    ]
    assert sorted(n for n, _ in stored) == [n for n in range(40) if n % 10 != 9]
    assert all(shop.ledger.update(id).extra == {"n": n} for n, id in stored)


def test_a_body_as_an_editor_saves_it_is_read(site):
    body = b'\xef\xbb\xbf{\r\n  "asset": " clicks "\r\n}\r\n'
    assert site.client.post(URL, content=body).status_code == 200


@pytest.mark.parametrize(
    ("body", "status", "field", "words"),
    [
        (b"", 400, "asset", "required"),
        (b"{", 400, "body", "not JSON"),
        (b'{"asset": "\xff"}', 400, "body", "UTF-8"),
        (b"[]", 400, "body", "must be a JSON object"),
        (b'{"asset": 1}', 400, "asset", "Expected str"),
        (b'{"asset": "clics"}', 404, "asset", "Closest match: 'clicks'"),
        (b'{"asset": "clicks", "partiton": "x"}', 400, "partiton", "Closest match: 'partition'"),
        (b'{"asset": "clicks", "partition": "x"}', 400, "partition", "no partitions"),
        (b'{"asset": "clicks", "extra": []}', 400, "extra", "Expected object"),
        (b'{"asset": "clicks", "extra": {"a": NaN}}', 400, "body", "not JSON"),
        (b'{"asset": "clicks", "id": ""}', 400, "id", "printable"),
        (b'{"asset": "sales", "partition": "03/04/2026"}', 400, "partition", "ambiguous"),
        (b'{"asset": "s3://lake/drops/a b"}', 400, "partition", "partition"),
        pytest.param(
            b'{"asset": "clicks", "extra": {"a": %b}}' % (b"[" * 70 + b"]" * 70),
            *(400, "extra", "nested"),
            id="deep",
        ),
        pytest.param(b"[" * 100_000, 400, "body", "nested", id="bottomless"),
    ],
)
def test_a_bad_update_names_its_field_and_stores_nothing(site, shop, body, status, field, words):
    before = shop.ledger.updates("clicks", limit=1)
    refused = site.client.post(URL, content=body)
    assert (refused.status_code, refused.json()["field"]) == (status, field)
    assert words in refused.json()["error"]
    assert shop.ledger.updates("clicks", limit=1) == before


def in_process(settings, ask):
    """Call a web server that has no scheduler beside it."""

    async def main():
        transport = httpx.ASGITransport(create_app(Backend(settings), Policy()))
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
            return await ask(client)

    return asyncio.run(main())


def test_with_no_scheduler_nothing_is_acknowledged_and_a_flood_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(intake, "PATIENCE_SECONDS", 0.01)
    monkeypatch.setattr(intake, "MAX_WAITING_UPDATES", 20)
    settings = Settings.at(tmp_path)

    def post_many(client):
        return asyncio.gather(*(client.post(URL, json={"asset": "clicks"}) for _ in range(50)))

    with Ledger.open(settings.db_url) as ledger:
        writer = ledger.lock(Holder.here("test"))
        writer.commit(Changes(graph=Graph(assets=(Asset("clicks"),))))
        writer.release()
        statuses = Counter(each.status_code for each in in_process(settings, post_many))
        assert statuses.keys() == {429, 503}
        assert ledger.backlog() == statuses[503]


def test_a_ledger_that_cannot_be_opened_is_a_503_with_its_cause(tmp_path):
    (tmp_path / "ledger.db").write_text("not a database " * 100)

    def ask(client):
        asked = client.get("/health"), client.get("/"), client.post(URL, json={"asset": "clicks"})
        return asyncio.gather(*asked)

    health, page, update = in_process(Settings.at(tmp_path), ask)
    assert (health.status_code, page.status_code, update.status_code) == (503, 503, 503)
    assert "ledger.db" in page.text and "ledger.db" in update.json()["error"]
    assert "ledger.db" not in health.text
