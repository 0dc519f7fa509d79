"""What only the tasks of other tools can ask for: more rules, mapped groups, setups and events."""

from contextlib import contextmanager
from random import Random

import pytest
from msgspec.structs import replace

import headwater as hw
from headwater.define import loading
from headwater.define.outputs import FinalError
from headwater.define.signals import Listen, Skipping
from headwater.model.commands import EndWait
from headwater.model.flow import listeners
from headwater.model.graph import Flow, Mapped
from headwater.plan.validation import validate
from tests.support.simulated import job, simulate

OK, SKIP, FAIL, BLOCK = "succeeded", "skipped", "failed", "not_run"
# By counts of those before a step: when it runs, and when else it is skipped and not blocked.
RULES = {
    "all_succeeded": ("ok == n", "not bad"),
    "all_failed": ("bad == n", "True"),
    "all_done": ("True", "True"),
    "all_skipped": ("skipped == n", "True"),
    "all_done_min_one_success": ("ok and not skipped", "skipped"),
    "all_done_setup_success": ("ok", "skipped == n"),
    "any_succeeded": ("ok", "skipped == n"),
    "any_failed": ("bad", "True"),
    "any_done": ("ok or failed", "True"),
    "none_failed": ("not bad", "False"),
    "none_failed_min_one_success": ("ok and not bad", "skipped == n"),
    "none_skipped": ("not skipped", "True"),
    "always": ("True", "True"),
}


@contextmanager
def hosted(monkeypatch, steps, body, **options):
    """`steps` maps each name to those before it and its `Flow`. A mapped one has three items."""
    with hw.DAG("dag") as dag:
        tasks = {name: hw.task(name=name, **options)(body) for name in steps}
        for name, (after, _) in steps.items():
            [tasks[each] for each in after] >> tasks[name]

    def collect(*given, real=loading.collect, **keywords):
        found = real(*given, **keywords)
        (plain,) = found.graph.jobs
        flowing = tuple(replace(step, flow=steps[step.name][1]) for step in plain.steps)
        found = found.with_graph(replace(found.graph, jobs=(replace(plain, steps=flowing),)))
        found.bodies = {
            k: replace(b, expand=lambda _: ["x", "y", "z"]) for k, b in found.bodies.items()
        }
        return found

    with monkeypatch.context() as patch:
        patch.setattr(loading, "collect", collect)
        with simulate(dag, workers=2) as sim:
            yield sim


def name_of(context):
    return context.step if context.item is None else f"{context.step}[{context.item}]"


def random_steps(random):
    steps = {}
    for number in range(random.randint(2, 8)):
        after = random.sample(list(steps), min(random.randint(0, 3), number))
        flow = Flow(random.choice(list(RULES)), setup=random.random() < 0.3)
        if random.random() < 0.4:
            follows = tuple(name for name in after if steps[name][1].map and random.random() < 0.8)
            flow = replace(flow, map=Mapped(random.choice([None, 1]), follows))
        steps[f"s{number}"] = after, replace(flow, decides=random.random() < 0.5)
    return steps


def expected_states(steps, fate):
    states, ends = {}, {}
    for name, (after, flow) in steps.items():
        follows = flow.map.follows if flow.map else ()

        def stopped(index, after=after, flow=flow, follows=follows):
            seen = []
            for each in after:
                if flow.when != "all_done_setup_success" or steps[each][1].setup:
                    one = each in follows and len(ends[each]) > 1
                    seen += [ends[each][index]] if one else ends[each]
            counts = {"n": len(seen), "ok": seen.count(OK), "skipped": seen.count(SKIP)}
            counts |= {"failed": seen.count(FAIL), "bad": seen.count(FAIL) + seen.count(BLOCK)}
            runs, skips = (eval(text, counts) for text in RULES[flow.when])
            return None if runs or not seen else SKIP if skips else BLOCK

        if flow.map is None or (not follows and stopped(0)):
            ends[name] = [stopped(0) or fate(name)]
        else:
            ends[name] = [stopped(index) or fate(f"{name}[{index}]") for index in range(3)]
            states |= {f"{name}[{index}]": end for index, end in enumerate(ends[name])}
        states[name] = next(end for end in (FAIL, BLOCK, OK, SKIP) if end in ends[name])
    return states


def test_every_rule_and_mapped_groups_on_random_dags(monkeypatch):
    for seed in range(40):
        random = Random(seed)
        steps = random_steps(random)

        def fate(name, seed=seed):
            return Random(f"{seed} {name}").choice([OK, OK, OK, SKIP, FAIL])

        def body(context, fate=fate):
            if (end := fate(name_of(context))) != OK:
                raise hw.Skip if end == SKIP else ValueError

        expected = expected_states(steps, fate)
        with hosted(monkeypatch, steps, body) as sim:
            for _ in range(8):
                sim.advance("1s")
                validate(sim._world.scheduler.planner.parts)
                if random.random() < 0.2:
                    sim.outage("0s")
            sim.advance("1h")
            assert sim.steps(1) == expected, seed
            failed = any(f.decides and expected[n] in (FAIL, BLOCK) for n, (_, f) in steps.items())
            assert (sim.runs()[0].state, bool(sim.runs()[0].error)) == (
                FAIL if failed else OK,
                failed,
            )


def test_an_item_follows_its_own_and_may_skip_it_and_a_retry_redoes_the_setup(monkeypatch):
    group = Flow(map=Mapped(follows=("a",)), uncounted=("up",), needs=("up",))
    steps = {
        "up": ([], Flow(setup=True)),
        "a": (["up"], Flow(map=Mapped())),
        "b": (["a", "up"], group),
        "down": (["up", "b"], Flow("all_done_setup_success", decides=False)),
    }
    calls, broken = [], ["a[2]", "down"]

    def body(context):
        calls.append(name := name_of(context))
        assert name not in broken
        if context.step == "b":
            assert context._result_of(f"a[{context.item}]") == context._element.upper()
        if context.step == "a":
            return Skipping(["b[1]"] if context.item == 1 else [], context._element.upper())

    with hosted(monkeypatch, steps, body) as sim:
        sim.advance("1h")
        assert [sim.steps(1)[f"b[{index}]"] for index in range(3)] == [OK, SKIP, BLOCK]
        calls.clear()
        broken.remove("a[2]")
        sim.retry(1)
        sim.advance("1h")
        assert sorted(calls) == ["a[2]", "b[2]", "down", "up"] and calls[0] == "up"
        assert (sim.runs()[1].state, sim.steps(2)["down"]) == (OK, FAIL)


def test_an_outside_event_ends_a_wait_once_with_its_payload():
    def body(context):
        if context.state is None:
            raise Listen({"topic": "export"}, state="asked")
        return context.state, context._assignment.event

    with simulate(job("export", body=body)) as sim:
        sim.advance("3d")
        assert "waits for an outside event" in sim.status("export").why
        sim.outage("1m")
        (listener,) = listeners(sim._ledger.snapshot().runs)
        end = EndWait(listener.run, listener.step, listener.attempt, {"rows": 3})
        sent = [replace(end, attempt=99), end, replace(end, event={})]
        assert [sim._ask(each).count for each in sent] == [0, 1, 0]
        sim.outage("1m")
        assert listener.subject == {"topic": "export"}
        sim.advance("1s")
        assert sim.value("export") == ("asked", {"rows": 3})


@pytest.mark.parametrize(("final", "starts"), [(True, [0]), (False, [0, 31, 62])])
def test_a_failure_may_be_final_or_name_its_delay_and_leave_a_value(final, starts):
    times, given = [], []

    class Own(FinalError):
        retry_seconds, value = 30.0, "left behind"

    Own.final = final
    with hw.DAG("dag") as dag:

        @hw.task(retries=2)
        def work(context):
            times.append(
                (context.now.minute * 60 + context.now.second, context._assignment.failures)
            )
            raise Own

        hw.task(name="clean_up", when="all_done")(lambda value: given.append(value))(work())
    with simulate(dag) as sim:
        sim.advance("1h")
    assert (times, given) == ([(at, n) for n, at in enumerate(starts)], ["left behind"])
