"""The pages as the server sends them."""

import re
from html import unescape

import pytest

from tests.web.shop import MARKUP, day


def test_every_link_leads_to_a_page_and_no_page_holds_users_markup(site):
    assert site.post("/api/v1/updates", {"asset": "tenants", "partition": MARKUP}).is_success
    site.until(lambda: "fresh" in site.get("/api/v1/partitions/tenant_reports").text)
    seen, kinds, waiting = set(), set(), ["/", "/find?q=ord"]
    while waiting:
        url = waiting.pop()
        answer = site.get(url)
        assert answer.status_code == 200, url
        if answer.headers["content-type"] == "application/octet-stream":
            assert answer.headers["x-content-type-options"] == "nosniff"  # a file, never a page
            continue
        assert "<img src=x" not in answer.text and "<b>" not in answer.text, url
        assert not re.search(r'(?:href|src|action)="(?:\w+:|//)', answer.text), url
        for found in re.findall(r'(?:href|src)="(/[^"]*)"', answer.text):
            path, _, query = unescape(found).partition("?")
            # One link of each shape will do, but every asset's own pages are visited.
            shape = (re.sub(r"\d+$", "N", path), re.sub(r"=[^&]*", "", query))
            if shape not in kinds and (shape[1].count("&") < 2):
                kinds.add(shape)
                seen.add(path)
                waiting.append(unescape(found))
    assert {"/assets/s3%3A%2F%2Flake%2Fdrops%2Fa%20b", "/completeness/regional"} <= seen


@pytest.mark.parametrize(
    ("url", "status", "words"),
    [
        ("/nowhere", 404, "There is nothing at /nowhere"),
        ("/assets/ordrs", 404, "Closest match: 'orders'"),
        ("/assets/sales?partition=soon", 400, "Keys look like"),
        ("/runs/999999", 404, "no run 999999"),
        ("/runs/x", 400, "'id' is not valid"),
        ("/runs?job=ordrs", 200, "Closest match: 'orders'"),
        ("/graph?selection=ordrs", 200, "Closest match: 'orders'"),
        ("/completeness/orders", 404, "no partitions"),
        ("/completeness/sales?until=1950-01-01", 400, day(20)),
        (f"/completeness/sales?from={day(2)}&to={day(5)}", 200, "The range is reversed"),
        ("/assets?q=zzz", 200, "Clear the filters"),
        ("/assets?q=tag:core", 200, "revenue"),
    ],
)
def test_a_slip_in_a_url_is_explained(site, url, status, words):
    answer = site.get(url)
    assert answer.status_code == status and words in unescape(answer.text)


def test_earlier_and_later_walk_the_whole_history(site):
    def walk(url, word):
        keys = set()
        while url:
            last, html = url, site.get(url).text
            keys |= set(re.findall(r'data-key="([^"]+)"', html))
            onward = re.search(rf'href="([^"]+)">(?:<svg[^>]*><use[^>]*></svg>)?{word}', html)
            url = onward and unescape(onward[1])
        return keys, last

    cells = site.get("/api/v1/partitions/weekly", params={"limit": 10_000}).json()["items"]
    back, oldest = walk("/completeness?q=weekly", "Earlier")
    assert back == walk(oldest, "Later")[0] == {cell["partition"] for cell in cells}


def test_growing_keys_show_in_the_calendar_once_an_update_names_them(site):
    site.post("/api/v1/updates", {"asset": "tenants", "partition": "acme"})
    site.until(lambda: 'title="acme: fresh"' in site.get("/completeness/tenant_reports").text)
    assert "No partitions yet" in site.get("/completeness/not_yet").text


def test_pages_and_updates_work_on_postgresql(project, postgres_url):
    project.env["HEADWATER_DB"] = postgres_url
    project.write("@hw.asset\ndef counts(clicks): return 1\nclicks = hw.Asset('clicks')")
    server = project.serve(workers=1)
    assert server.post("/api/v1/updates", {"asset": "clicks", "id": 1}).json()["updates"]
    server.until(lambda: "Succeeded" in server.get("/runs").text)
    for path in ("/", "/graph", "/assets/counts", "/runs/1", "/metrics", "/api/v1/forecast"):
        assert "counts" in server.get(path).text, path
    assert server.get("/runs?partition=%00").status_code == 200


def test_a_broken_edit_is_a_banner_and_a_large_graph_opens_on_groups(project):
    source = """
        def layer(n):
            return hw.asset(name=f"a{n}", reads=[f"a{n - 1}"], schedule="manual")(lambda: None)
        start = hw.Asset("a0")
        chain = [layer(n) for n in range(1, 300)]
    """
    project.write(source)
    server = project.serve(command="dev", workers=1)

    def drawn(url):
        return {int(n) for n in re.findall(r'data-name="a(\d+)"', server.get(url).text)}

    assert "a0 to a49" in server.get("/graph").text
    assert {140, 150, 160} <= drawn("/graph?around=a150") <= set(range(128, 172))
    assert drawn("/graph?selection=a290%2B") == set(range(290, 300))
    project.write(source + "    raise KeyError('<b>oops</b>')")
    server.until(lambda: "The definitions have an error" in server.get("/runs").text)
    assert "&lt;b&gt;oops" in server.get("/").text
    assert "headwater_definitions_error 1" in server.get("/metrics").text


def test_neither_a_running_partition_nor_other_failures_hide_one_that_is_read(project):
    project.write("""
        import time

        broken = [hw.asset(name=f"broken_{n}")(lambda: 1 / 0) for n in range(12)]

        @hw.asset(schedule="manual")
        def report(regions): ...

        @hw.asset(partitions=hw.Keys(["bad", "slow"]))
        def regions(context):
            assert context.partition.key != "bad", "no rows"
            time.sleep(600)
    """)
    server = project.serve()

    def counts():
        return server.get("/api/v1/assets/regions").json()["counts"]

    server.until(lambda: counts() == {"failed": 1, "running": 1})
    server.until(lambda: server.get("/api/v1/assets?state=failed").json()["total"] == 13)
    overview = server.get("/").text
    troubles = re.findall(r'<article class="trouble".*?</article>', overview, re.S)
    assert len(troubles) == 10 and "no rows" in troubles[0]
    assert 'href="/assets?state=troubled">3 more in the list' in overview


def test_a_backfill_that_cannot_move_is_not_shown_as_running(project):
    project.write("""
        days = hw.Daily("2020-01-01")
        drop = hw.Asset("drop", partitions=days)

        @hw.asset(partitions=days)
        def loaded(drop): ...
    """)
    server = project.serve()
    id = server.post("/api/v1/backfills", {"selection": "loaded", "to": "2020-01-02"}).json()["id"]
    server.until(lambda: "Stalled" in server.get(f"/requests/{id}").text)
    assert "Stalled" in server.get("/backfills").text


def test_a_change_that_a_watcher_missed_shows_on_the_overview_and_its_asset(project):
    (project.folder / "drop").mkdir()
    (project.folder / "drop" / "soon.csv").write_text("1\n")
    project.write("""
        files = hw.watch.Files("drop/{partition}.csv", settle="0s")
        landing = hw.Asset("landing", partitions=hw.Daily("2026-01-01"), watch=files)
    """)
    server = project.serve(workers=1)
    for url in ("/", "/assets/landing"):
        server.until(lambda url=url: "Missed a change" in server.get(url).text)
        assert "soon" in server.get(url).text


def test_the_grids_mark_frozen_partitions(project):
    project.write("""
@hw.asset(partitions=hw.Daily("2024-01-01", end="2024-01-04"), schedule="manual")
def booked(): ...
""")
    server = project.serve(workers=1)
    ends = {"name": "booked", "from": "2024-01-02", "to": "2024-01-02"}
    assert server.post("/api/v1/freeze", ends).json() == {"count": 1}
    for path in ("/completeness", "/completeness/booked"):
        server.until(lambda path=path: "missing, frozen" in server.get(path).text)
        assert re.findall(r'title="(\S+): missing, frozen"', server.get(path).text) == [
            "2024-01-02"
        ]
