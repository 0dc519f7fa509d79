import pytest

import headwater as hw
from headwater.define.loading import collect
from headwater.model.errors import DefinitionError
from headwater.model.merging import admit, merge, share_of
from tests.support.simulated import job

DAYS = hw.Daily("2026-03-01")
URI = "s3://lake/orders"


def graphs(**projects):
    return {name: collect(each, partial=True).graph for name, each in projects.items()}


def task(name, *writes, **options):
    return hw.task(name=name, writes=list(writes), **options)(lambda: None)


def check(asset):
    return hw.check(asset, name="sane")(lambda: True)


def watched(name):
    return hw.Asset(name, watch=hw.watch.Files("/data/in"))


def test_a_single_project_keeps_its_graph():
    graph = collect([job("a"), job("b", "a")]).graph
    assert merge({"": graph}).graph is graph


@pytest.mark.parametrize(
    "reader",
    [
        lambda: [job("report", "orders", partitions=DAYS)],
        lambda: [job("report", hw.Asset("orders"), partitions=DAYS)],
        lambda: [job("report", hw.Asset("orders", partitions=hw.Daily("2026-03-05")))],
        lambda: [job("report", hw.Window("orders", -6, 0), partitions=DAYS)],
        lambda: [job("report", "s3a://lake/orders/")],
        lambda: [job("report", schedule=[URI])],
        lambda: [hw.asset(name="report")(lambda orders: None)],
    ],
)
def test_a_reader_needs_nothing_but_the_name(reader):
    own = graphs(sales=[job("orders", partitions=DAYS, uri=URI)], finance=reader())
    admitted = admit({}, own)
    assert not admitted.refused
    topology = admitted.topology
    assert [(n.name, n.job.project) for n in topology.order] == [
        ("orders", "sales"),
        ("report", "finance"),
    ]
    [arrow] = topology.jobs["report"].inputs
    assert arrow.asset.owner.name == "orders"
    assert arrow.mapping.asset == own["sales"].jobs[0].partitions
    assert merge(dict(reversed(own.items()))).graph == topology.graph


@pytest.mark.parametrize(
    ("sales", "finance", "said"),
    [
        (lambda: [job("a", "b")], lambda: [job("b", "a")], "form a cycle"),
        (lambda: [job("a")], lambda: [job("a")], "defined by both"),
        (lambda: [task("load")], lambda: [task("load")], "defined by both"),
        (lambda: [job("a")], lambda: [task("fix", "a")], "is an @asset of"),
        (lambda: [job("a")], lambda: [hw.Asset("a", partitions=DAYS)], "no partitions"),
        (
            lambda: [job("a", partitions=DAYS)],
            lambda: [hw.Asset("a", partitions=hw.Hourly("2026-03-01"))],
            "the same",
        ),
        (lambda: [task("x", "a", partitions=DAYS)], lambda: [task("y", "a")], "the same"),
        (lambda: [job("a")], lambda: [job("b", hw.Window("a", -1, 0), partitions=DAYS)], "map"),
        (lambda: [job("a", uri=URI)], lambda: [job("b", uri=URI)], "the same URI"),
        (lambda: [job("a", uri=URI)], lambda: [hw.Asset("a", uri=URI + "2")], "values for uri"),
        (lambda: [job("a", uri=URI)], lambda: [task("fix", URI)], "Use that name in both"),
        (lambda: [job("a")], lambda: [watched("a")], "count twice"),
        (lambda: [job("a")], lambda: [check("a")], "Move the check there"),
    ],
)
def test_a_conflict_is_refused_naming_both_sides(sales, finance, said):
    own = graphs(sales=sales(), finance=finance(), bystander=[job("other")])
    for first, second in (("sales", "finance"), ("finance", "sales")):
        admitted = admit({first: own[first]}, {n: g for n, g in own.items() if n != first})
        assert set(admitted.graphs) == {first, "bystander"}
        message = str(admitted.refused[second])
        assert all(part in message for part in (said, "sales", "finance"))
    assert len(admit({}, own).refused) == 1


def test_a_misspelt_parameter_is_refused_once_all_projects_have_loaded():
    own = graphs(sales=[job("orders")], finance=[hw.asset(name="report")(lambda ordres: None)])
    assert "Closest match: 'orders'" in str(admit({}, own).refused["finance"])
    waiting = admit({}, own, complete=False)
    assert not waiting.refused
    assert "ordres" in waiting.topology.graph.remarks[0].message


def test_projects_share_pools_and_watchers_and_keep_their_schedules():
    def project(name, slots, cron):
        member = job(name, watched("drop"), pool=hw.Pool("warehouse", slots=slots))
        return [member, hw.Schedule(cron, [member], name="nightly")]

    own = graphs(sales=project("a", 4, "0 1 * * *"), finance=project("b", 2, "0 2 * * *"))
    merged = merge(own).graph
    assert merged.pools == {"warehouse": 2}
    assert "finance: 2, sales: 4" in merged.remarks[0].message
    assert [each.jobs for each in merged.schedules] == [("b",), ("a",)]
    assert [len(share_of(merged, name).assets) for name in ("finance", "sales")] == [1, 0]


def test_two_assets_cannot_take_one_history():
    with pytest.raises(DefinitionError, match="only one can have its history"):
        merge(graphs(a=[job("x", renamed_from="old")], b=[job("y", renamed_from="old")]))
