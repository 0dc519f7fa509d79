"""The graph of 600 dbt-style assets on a laptop's screen, judged by the models that made it."""

import contextlib
import re

import pytest
from playwright.sync_api import expect

from tests.support.project import Project
from tests.web.warehouse import HUB, definitions, models

MODELS = models(600)
NAMES = [model.name for model in MODELS]
BROKEN = [model.name for model in MODELS if model.fails]
UNREADABLE = """() => [...document.querySelectorAll("#scene .label")].filter((label) => {
    const [text, box] = [label, label.closest(".shape").querySelector(".box")].map((each) => each.getBBox());
    const pixels = parseFloat(getComputedStyle(label).fontSize) * label.getScreenCTM().a;
    return pixels < 10.9 || text.x + text.width > box.width || text.y + text.height > box.height;
}).map((label) => label.textContent)"""  # noqa: E501


@pytest.fixture(scope="module")
def warehouse(tmp_path_factory):
    with contextlib.closing(Project(tmp_path_factory.mktemp("warehouse"))) as made:
        made.write(definitions(MODELS))
        made.run("run", "--workers", 2, expect=1)
        made.run("pause")
        yield made.serve(workers=1)


@pytest.fixture
def laptop(page):
    page.set_viewport_size({"width": 1366, "height": 680})  # 768, less the browser's own bars
    return page


def box(page, name):
    return page.locator(f'.node[data-name="{name}"]')


def handle(page, name, side):
    return page.locator(f'[id="box:{name}"] [data-side={side}]')


def group(page, id):
    return page.locator(f'[data-group="{id}"] > a')


def readers(name):
    return {model.name for model in MODELS if name in model.reads}


def read_names(page):
    assert page.evaluate(UNREADABLE) == []
    return set(page.locator(".node .label").all_text_contents())


def test_groups_fit_the_screen_show_their_worst_and_open_down_to_the_failure(laptop, warehouse):
    page, broken = laptop, BROKEN[0]
    page.goto(f"{warehouse.url}/graph")
    states = {
        row["name"]: row["state"]
        for row in warehouse.get("/api/v1/assets?limit=600").json()["items"]
    }
    counted = 1  # the hub has a box of its own
    for prefix, words in page.locator(".cluster.folded").evaluate_all(
        "all => all.map((each) => [each.dataset.group, each.querySelector('.state').textContent])"
    ):
        inside = [states[name] for name in NAMES if name.startswith(prefix)]
        worst = next(state for state in ("failed", "missing", "fresh") if state in inside)
        share = f" of {len(inside)}" if set(inside) != {worst} else ""
        assert words == f"{inside.count(worst)} {worst}{share}"
        counted += len(inside)
    assert counted == 600 and read_names(page) == {HUB}
    for id in ("raw.", "reporting."):
        expect(page.locator(f'[data-group="{id}"]')).to_be_in_viewport(ratio=0.99)

    group(page, "analytics.staging.stg_zendesk__").click()
    expect(box(page, broken)).to_contain_text("Failed")
    assert read_names(page) == {HUB, *(name for name in NAMES if "stg_zendesk" in name)}
    box(page, broken).click()
    expect(page.locator("#panel")).to_contain_text("CUSTOMER_ID does not exist")
    page.reload()
    expect(box(page, broken)).to_be_in_viewport(ratio=0.99)
    page.get_by_role("link", name="Fold all").click()
    expect(page.locator(".cluster")).to_have_count(5)
    page.get_by_label("Group by").select_option("tag:owner")
    owned = sum("owner=finance" in model.tags for model in MODELS)
    expect(group(page, "tag:owner=finance")).to_contain_text(f"1 failed of {owned}")


def test_the_keys_search_every_name_and_expand_a_hub_without_a_click(laptop, warehouse):
    page = laptop
    page.goto(f"{warehouse.url}/graph")
    left = box(page, HUB).bounding_box()["x"]
    page.keyboard.press("ArrowRight")
    assert box(page, HUB).bounding_box()["x"] == pytest.approx(left - 80, abs=1)

    page.keyboard.type("sREFUNDS stripe")
    found = {name for name in NAMES if "refunds" in name and "stripe" in name}
    expect(page.get_by_role("option", name=f"Draw all {len(found)} matches")).to_be_visible()
    page.keyboard.press("Enter")
    expect(page.locator("#in-view")).to_contain_text(f"{len(found)} of 600 match")
    assert read_names(page) == found

    page.keyboard.type("sdim_cust\n")
    expect(page.locator("#panel h2")).to_have_text(HUB)
    hidden = readers(HUB) - read_names(page)
    expect(handle(page, HUB, "down")).to_contain_text(f"+{len(hidden)} not shown")
    page.keyboard.press("]")
    expect(group(page, f"down:{HUB}")).to_contain_text("of 123")
    assert readers(HUB) <= read_names(page)

    page.keyboard.press("Escape")
    expect(page.locator("#panel")).to_have_count(0)
    mart = next(model for model in MODELS if model.name == min(readers(HUB)))
    handle(page, mart.name, "up").click()
    for name in mart.reads:
        expect(box(page, name)).to_have_count(1)
    seen = read_names(page)
    page.reload()
    assert read_names(page) == seen
    page.go_back()
    expect(box(page, mart.reads[0])).to_have_count(0)


def test_a_forecast_says_that_it_counts_on_failing_jobs(warehouse):
    def page():
        return warehouse.get("/forecast?for=1h").text

    warehouse.until(lambda: 'id="totals"' in page())
    assert f"{len(BROKEN)} jobs are failing now" in page()


def test_a_search_may_be_a_selection_and_a_slip_gets_a_suggestion(warehouse):
    def drawn(**query):
        return set(re.findall(r'data-name="(.*?)"', warehouse.get("/graph", params=query).text))

    parents = next(model.reads for model in MODELS if model.name == HUB)
    above = {HUB, *parents, *(read for m in MODELS if m.name in parents for read in m.reads)}
    assert drawn(q=f"+{HUB}") == drawn(selection=f"+{HUB}") == above
    assert drawn(selection="tag:core") == {HUB}
    assert f"Closest match: &#39;{HUB}" in warehouse.get("/graph", params={"q": HUB + "x"}).text
    assert drawn(by="tag:gone", open="gone,%", up="gone", node="gone") == {HUB}
