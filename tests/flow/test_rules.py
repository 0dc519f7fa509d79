"""`when=` and `Branch`, case by case."""

import pytest

import headwater as hw
from tests.support.simulated import kinds, simulate


def step(name, body=None, **options):
    return hw.task(name=name, **options)(lambda context: body(context) if body else None)


def fail(context):
    raise ValueError("no rows")


def skip(context):
    raise hw.Skip


def ended(sim, after="1d"):
    sim.advance(after)
    return sim.runs()[-1].state, sim.steps(sim.runs()[-1])


@pytest.mark.parametrize(
    ("work", "state", "failed"),
    [
        ({"body": fail}, "failed", ["work"]),
        ({"timeout": "1m", "expected_duration": "1h"}, "failed", ["work"]),
        ({"body": skip}, "succeeded", []),
    ],
)
def test_a_clean_up_runs_last_whatever_happened_and_hides_nothing(work, state, failed):
    told = []
    with hw.DAG("load") as dag:
        clean_up = step("clean_up", lambda c: told.append((c.failed, c.now)), when="all_done")
        slow = step("slow", expected_duration="10m")
        [step("work", **work), slow] >> step("publish", writes=["out"]) >> clean_up
    with simulate(dag) as sim:
        began = sim.now
        outcome, steps = ended(sim)
        assert (outcome, steps["clean_up"]) == (state, "succeeded")
        assert steps["publish"] == ("not_run" if failed else "skipped")
        assert [(names, (at - began).seconds) for names, at in told] == [(failed, 600)]
        assert kinds(sim) == ([("failed", "load")] if failed else [])
        assert sim.status("out").state == ("failed" if failed else "empty")


def test_a_cancel_starts_nothing_more_and_a_retry_then_cleans_up():
    with hw.DAG("load") as dag:
        step("a") >> step("work", expected_duration="1h") >> step("clean_up", when="all_done")
    with simulate(dag) as sim:
        sim.advance("1m")
        sim.cancel(1)
        assert ended(sim) == (
            "cancelled",
            {"a": "succeeded", "work": "cancelled", "clean_up": "not_run"},
        )
        sim.retry(1)
        assert set(ended(sim)[1].values()) == {"succeeded"}


def test_an_any_rule_fires_at_once_unless_the_step_is_given_the_value_of_a_slower_one():
    with hw.DAG("load") as dag:
        bad, slow = step("bad", fail), step("slow", expected_duration="1h")
        [bad, slow] >> step("page", when="any_failed")
        hw.task(name="use", when="any_failed")(lambda a, b: None)(bad, slow)
    with simulate(dag) as sim:
        steps = ended(sim, "1m")[1]
        assert (steps["page"], steps["use"]) == ("succeeded", "waiting")
        assert ended(sim)[1]["use"] == "succeeded"


def test_a_branch_skips_the_other_paths_up_to_their_join():
    with hw.DAG("load") as dag:
        full, part = step("full"), step("part")
        choose = step("choose", lambda context: hw.Branch(full))
        choose >> [full, part, (join := step("join", when="none_failed"))]
        part >> step("merge") >> join
        full >> [join, (drop := step("drop"))]
        choose >> drop
    ran = {"full", "choose", "join"}
    with simulate(dag) as sim:
        state, steps = ended(sim)
        assert state == "succeeded"
        assert steps == {name: "succeeded" if name in ran else "skipped" for name in steps}
    assert hw.materialize([dag]).keys() == {f"load.{name}" for name in ran}


def test_a_retry_keeps_the_choice_in_a_dag_with_no_rule():
    choices, broken = ["a", "b"], [True]
    with hw.DAG("load") as dag:
        choose = step("choose", lambda context: hw.Branch(choices.pop(0)))
        choose >> [step("a", lambda context: broken and fail(context)), step("b")]
    with simulate(dag) as sim:
        assert ended(sim)[0] == "failed"
        broken.clear()
        sim.retry(1)
        assert ended(sim) == (
            "succeeded",
            {"choose": "succeeded", "a": "succeeded", "b": "skipped"},
        )


def test_a_branch_to_a_step_that_is_not_directly_after_fails_and_says_which_are():
    with hw.DAG("load") as dag:
        step("choose", lambda context: hw.Branch("ful")) >> [step("full"), step("part")]
    with simulate(dag) as sim:
        assert ended(sim)[1] == {"choose": "failed", "full": "not_run", "part": "not_run"}
        assert "'ful'" in sim.runs()[0].error and "They are: full, part." in sim.runs()[0].error


def test_accepting_a_refused_version_does_the_rest_and_cleans_up_again():
    calls = []
    with hw.DAG("load") as dag:
        make = step("make", lambda context: calls.append("make") or 0, writes=["rows"])
        clean_up = step("clean_up", lambda context: calls.append("clean_up"), when="all_done")
        make >> step("use", lambda context: calls.append("use")) >> clean_up
    with simulate(dag, hw.check("rows", name="some")(lambda rows: rows > 0)) as sim:
        sim.advance("1h")
        sim.accept("rows")
        sim.advance("1h")
        assert calls == ["make", "clean_up", "use", "clean_up"]
        assert sim.status("rows").state == "fresh"


@pytest.mark.parametrize(
    ("define", "complaint"),
    [
        (lambda: step("a", when="all_success"), "Use one of: .*all_succeeded"),
        (lambda: step("a", trigger_rule="all_done"), "Use when="),
        (lambda: step("a", when="all_done"), "for a step of a DAG"),
        (lambda: hw.asset(when="all_done")(fail), "steps of a DAG"),
        (lambda: hw.DAG("d", when="all_done"), "Put it on the DAG's tasks"),
        (lambda: step("a", grace="0s"), "more than zero"),
    ],
)
def test_mistakes_are_named(define, complaint):
    with pytest.raises(hw.DefinitionError, match=complaint):
        hw.materialize([define()])
