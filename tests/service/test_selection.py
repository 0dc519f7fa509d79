"""What each form of selection selects."""

import pytest

import headwater as hw
from headwater.define.loading import collect
from headwater.model.errors import NotFoundError, UsageError
from headwater.model.selection import Selection


@pytest.fixture(scope="module")
def topology():
    landing = hw.Asset("raw.landing", uri="s3://lake/landing/")

    @hw.asset(name="raw.orders", tags=["core"])
    def orders(): ...

    @hw.task(reads=[landing, "raw.orders"], writes=["net", "gross"], tags=["core", "finance"])
    def split(): ...

    @hw.asset(reads=["net", hw.Latest("rates")])
    def report(): ...

    @hw.asset
    def rates(): ...

    return collect([landing, orders, split, report, rates]).topology


@pytest.mark.parametrize(
    ("terms", "names", "jobs"),
    [
        (["net"], "net", "split"),
        (["split"], "split net gross", "split"),
        (["+report"], "raw.landing raw.orders split net gross report", "raw.orders split report"),
        (["gross+"], "gross", "split"),
        (["raw.landing+"], "raw.landing split net gross report", "split report"),
        (["s3a://lake/landing+"], "raw.landing split net gross report", "split report"),
        (["+net+"], "raw.landing raw.orders split net gross report", "raw.orders split report"),
        (["raw.*"], "raw.landing raw.orders", "raw.orders"),
        (["s3://lake/*", "rates"], "raw.landing rates", "rates"),
        (["tag:core"], "raw.orders split net gross", "raw.orders split"),
        (["tag:finance+"], "split net gross report", "split report"),
        ([" report, rates "], "report rates", "rates report"),
    ],
)
def test_selection(topology, terms, names, jobs):
    selection = Selection(topology, terms)
    assert selection.names == set(names.split())
    assert selection.jobs == tuple(jobs.split())


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("+Report", "Closest match: 'report'"),
        ("tag:finanse", "Closest match: 'finance'"),
        ("gold.*", "No asset or job matches"),
        ("+", "no asset or job"),
    ],
)
def test_a_term_that_selects_nothing_is_refused(topology, term, expected):
    with pytest.raises(NotFoundError, match=expected) as refusal:
        Selection(topology, ["report", term])
    assert refusal.value.field == "selection"


@pytest.mark.parametrize("terms", [[" "], ["x" * 5000], ["net"] * 10_001])
def test_empty_and_oversized_selections_are_refused(topology, terms):
    with pytest.raises(UsageError, match=r"empty|at most"):
        Selection(topology, terms)


def test_external_assets_alone_cannot_be_built(topology):
    with pytest.raises(NotFoundError, match="assets update"):
        _ = Selection(topology, ["raw.landing"]).jobs
