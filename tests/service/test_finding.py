import pytest

import headwater as hw
from headwater.define.loading import collect
from headwater.service.finding import Index
from tests.support.simulated import job

INDEX = Index(
    collect(
        [
            hw.Asset("s3://lake/drops/a b"),
            hw.Asset("prices", uri="s3://Lake/prices/"),
            job("orders", "prices", tags=["core", "owner=Finance"]),
            job("core_orders", "orders", tags=["core2", "owner=finops"]),
            hw.task(name="export", writes=["report"], tags=["owner=sales"])(lambda: None),
        ]
    ).topology
)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (" ORD ", {"orders", "core_orders"}),
        ("s3://lake/drops/a b/", {"s3://lake/drops/a b"}),
        ("S3A://Lake/prices/_delta_log/", {"prices"}),
        ("lake/prices/", {"prices"}),
        ("s3://", {"prices", "s3://lake/drops/a b"}),
        ("tag:core", {"orders"}),
        ("tag:co", {"orders", "core_orders"}),
        ("owner:finance", {"orders"}),
        ("owner:fin core_", {"core_orders"}),
        ("sales", {"export", "report"}),
        ("orders+", {"orders", "core_orders"}),
        ("*_orders", {"core_orders"}),
        ("nothing+", set()),
        ("tag:none", set()),
        ("+ [ *", set()),
    ],
)
def test_what_a_search_finds(text, names):
    assert INDEX.matching(text) == names


def test_names_come_before_tags_and_each_match_says_what_found_it():
    assert INDEX.best("core", 1) == (["core_orders"], 2)
    assert INDEX.besides_name("orders", "owner:fin") == ["owner=Finance"]
    assert INDEX.besides_name("prices", "lake") == ["s3://Lake/prices"]


def test_a_search_of_too_many_words_is_refused():
    with pytest.raises(hw.UsageError, match="at most 20 words"):
        INDEX.matching("a " * 21)
