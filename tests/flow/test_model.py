"""Random DAGs with rules, branches, items and waits, against a model that shares no code.

More seeds: python -m tests.flow.test_model COUNT [FIRST]
"""

import sys
from random import Random

import pytest

import headwater as hw
from tests.flow.model import FAIL, Expected, expect, random_plans


class Stage:
    """Builds the DAG of some plans, and notes what its functions are called with."""

    def __init__(self, plans, *, flaky=True):
        self.plans = plans
        self.flaky = flaky
        self.number = 1
        self.called = {}

    def dag(self):
        calls = {}
        with hw.DAG("dag", schedule="manual") as dag:
            for plan in self.plans:
                task = hw.task(
                    name=plan.name, when=plan.when, retries=1, timeout="1h", concurrency=plan.limit,
                    expected_duration=f"{plan.seconds}s",
                )(self.function(plan))  # fmt: skip
                given = {name: calls[name] for name in plan.given}
                if plan.items is None:
                    calls[plan.name] = task(None, given=given)
                else:
                    calls[plan.name] = task.map(range(len(plan.items)), given=given)
                [calls[name] for name in plan.after] >> calls[plan.name]
        return dag

    def function(self, plan):
        def step(context, index, given):
            assert context.item == index
            name = plan.name if index is None else f"{plan.name}[{index}]"
            act = plan.act if index is None else plan.items[index]
            first, self.called[name] = name not in self.called, given
            if first and act.flaky and self.flaky:
                raise ConnectionError("for a moment")
            if (waited := context.state or 0) < act.waits:
                raise hw.Wait("1m", state=waited + 1)
            if self.number < act.mended_in:
                raise hw.Wait("2h") if act.hangs else ValueError(name)
            if act.skips:
                raise hw.Skip
            return (name, self.number) if plan.chosen is None else hw.Branch(*plan.chosen)

        return step


def check_seed(seed):
    """Return how many runs it took."""
    random = Random(seed)
    stage, expected = Stage(random_plans(random)), Expected()
    with hw.Simulation([stage.dag()], workers=random.choice([1, 2, 16])) as sim:
        sim.trigger("dag")
        while True:
            for _ in range(random.randint(0, 6)):
                sim.advance(f"{random.choice([0, 5, 20, 70])}s")
                if random.random() < 0.5:
                    sim.outage(f"{random.choice([0, 30])}s")
                else:
                    sim.reload([stage.dag()])
            sim.advance("10d")
            run, expected = sim.runs()[-1], expect(stage.plans, stage.number, expected)
            assert sim.steps(run) == expected.states, f"seed {seed}, run {run.id}"
            assert stage.called == expected.called, f"seed {seed}, run {run.id}"
            assert run.state == ("failed" if FAIL in expected.states.values() else "succeeded")
            if run.state == "succeeded":
                return stage.number
            stage.number, stage.called = stage.number + 1, {}
            sim.retry(run)


def test_runs_retries_restarts_and_reloads_end_as_the_model_says():
    assert {check_seed(seed) for seed in range(50)} == {1, 2, 3}


def test_materialize_calls_the_same_steps_with_the_same_values(monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    for seed in range(150):
        stage = Stage(random_plans(Random(seed)), flaky=False)
        expected = expect(stage.plans, 1, Expected())
        if FAIL in expected.states.values():
            with pytest.raises((ValueError, TimeoutError)):
                hw.materialize([stage.dag()])
        else:
            values = hw.materialize([stage.dag()])
            for plan in stage.plans:
                assert values.get(f"dag.{plan.name}") == expected.values.get(plan.name), seed
        assert stage.called == expected.called, seed


if __name__ == "__main__":
    count, first = int(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 0
    runs = sum(map(check_seed, range(first, first + count)))
    print(f"{count} DAGs, in {runs} runs, ended as the model says.")
