"""The report, the arrows and the cycle warnings that follow from stored observations."""

import headwater as hw
from headwater.define.loading import collect
from headwater.model.facts import Observed
from headwater.model.lineage import Finding, Observation
from headwater.service.lineage import UndeclaredArrow, cycle_warnings, report, undeclared_arrows


def graph(**reads):
    """One asset for each name, with what it declares that it reads."""
    jobs = [hw.asset(name=name, reads=each.split())(lambda: None) for name, each in reads.items()]
    return collect(jobs).topology


def seen(job, kind=None, asset=None, **fields):
    findings = (Finding(kind, asset, "", "", "defs.py:7"),) if kind else ()
    return Observed(job, job, Observation(findings, **fields), run=1, wasted_runs=3)


def test_findings_that_an_edit_has_answered_are_left_out():
    facts = [
        seen("a", "undeclared_read", "x"),
        seen("b", "undeclared_read", "x"),
        seen("c", "unused_read", "x"),
        seen("d", "too_coarse", "x"),
        seen("e", "undeclared_write", "gone"),
        seen("gone", "undeclared_read", "x"),
    ]
    topology = graph(x="", a="", b="x", c="", d="x", e="")
    rows = report(topology, facts).findings
    assert [(row.job, row.kind, row.wasted_runs) for row in rows] == [
        ("a", "undeclared_read", 0),
        ("d", "too_coarse", 3),
    ]
    assert undeclared_arrows(topology, facts) == [UndeclaredArrow("a", "x", "undeclared_read")]


def test_shared_data_that_no_asset_names_is_a_hint_unless_an_arrow_joins_the_jobs():
    facts = [
        seen("a", unnamed_writes=("/data/x.csv", "/data/own"), unnamed_reads=("/data/own",)),
        seen("b", unnamed_reads=("/data/x.csv", "/data/lookup.csv")),
        seen("c", unnamed_reads=("/data/x.csv", "/data/lookup.csv")),
    ]
    found = report(graph(a="", b="", c="a"), facts)
    assert found.findings == []
    assert [(h.place, h.writers, h.readers) for h in found.hints] == [
        ("/data/x.csv", ("a",), ("b",))
    ]


def test_an_observed_read_that_would_close_a_cycle():
    topology = graph(a="", b="a", c="b")
    ((location, message),) = cycle_warnings(topology, [seen("a", "undeclared_read", "c")])
    assert location == "defs.py:7"
    assert "a -> b -> c -> a" in message
    assert 'hw.Latest("c")' in message
    assert cycle_warnings(topology, [seen("c", "undeclared_read", "a")]) == []


def test_an_observed_write_that_would_close_a_cycle():
    topology = graph(a="outside", b="a")
    ((_, message),) = cycle_warnings(topology, [seen("b", "undeclared_write", "outside")])
    assert "b -> a -> b" in message
    assert cycle_warnings(topology, [seen("a", "undeclared_write", "outside")]) == []


def test_a_cycle_of_observed_arrows_alone():
    facts = [seen("a", "undeclared_read", "b"), seen("b", "undeclared_read", "a")]
    assert len(cycle_warnings(graph(a="", b=""), facts)) == 2
