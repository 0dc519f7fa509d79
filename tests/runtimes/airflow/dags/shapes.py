"""Seeded random DAGs with every trigger rule, branches, setups and mapping."""

import os
import random

from airflow.providers.standard.operators.python import (
    BranchPythonOperator,
    PythonOperator,
    ShortCircuitOperator,
)
from airflow.sdk import DAG, task, task_group
from airflow.sdk.exceptions import AirflowSkipException

# With all_success, Airflow's verdict on a task after both a skip and a failure depends on which
# ends first. So a DAG that has that rule has only one of the two.
RULES = [
    "all_done", "all_failed", "all_skipped", "none_failed", "none_skipped", "one_done",
    "one_failed", "one_success", "none_failed_min_one_success", "all_done_min_one_success",
]  # fmt: skip


def end(how):
    if how == "fail":
        raise ValueError("as planned")
    if how == "skip":
        raise AirflowSkipException
    return how


for seed in range(int(os.environ.get("SEEDS", 6))):
    chance = random.Random(seed)
    with DAG(f"rules_{seed}"):
        tasks = []
        for number in range(7):
            how = chance.choice(["ok", "ok", "fail", "skip"])
            made = PythonOperator(
                task_id=f"t{number}",
                python_callable=end,
                op_args=[how],
                trigger_rule=chance.choice(RULES) if number > 1 else "all_success",
            )
            made << chance.sample(tasks, chance.randint(1, 2) if number > 1 else 0)
            tasks.append(made)

with DAG("branches"):
    a, b, c, d = (PythonOperator(task_id=n, python_callable=end, op_args=["ok"]) for n in "abcd")
    d.trigger_rule = c.trigger_rule = "all_done"
    BranchPythonOperator(task_id="choose", python_callable=lambda: "a") >> [a, b]
    a >> ShortCircuitOperator(task_id="stop", python_callable=lambda: False) >> c >> d

for name, (first, work, last) in {
    "setup_fails": ("fail", "ok", "ok"),
    "setup_skips": ("skip", "ok", "ok"),
    "work_fails": ("ok", "fail", "ok"),
    "teardown_fails": ("ok", "ok", "fail"),
}.items():
    with DAG(name):
        step = task(end)
        up, down = step.override(task_id="up")(first), step.override(task_id="down")(last)
        more = step.override(task_id="more", trigger_rule="all_done")("ok")
        up >> step.override(task_id="work")(work) >> more >> down.as_teardown(setups=up)

with DAG("mapping"):

    @task
    def listed(values):
        return values

    @task
    def add(x, y):
        return x + y

    @task
    def expect(found, wanted):
        assert list(found) == wanted, list(found)

    ones, tens = listed([1, 2]), listed([10, 20, 30])
    expect(add.expand(x=ones, y=tens), [11, 21, 31, 12, 22, 32])
    expect(add.expand_kwargs(ones.zip(tens).map(lambda p: {"x": p[0], "y": p[1]})), [11, 22])
    expect(add.partial(y=1).expand(x=add.partial(y=1).expand(x=ones.concat(ones))), [3, 4, 3, 4])
    expect(add.partial(y=1).expand(x=listed([])), [])
    some = task(end).expand(how=["ok", "skip", "fine"])
    expect.override(trigger_rule="none_failed")(some, ["ok", "fine"])

with DAG("mapped_group"):

    @task_group
    def each(how):
        first = task(end).override(task_id="first")(how)
        task(end).override(task_id="rescue", trigger_rule="all_failed")("ok") << first
        return task(lambda before: before * 2, task_id="second")(first)

    doubled = each.expand(how=listed(["a", "fail", "skip", "b"]))
    expect.override(trigger_rule="all_done")(doubled, ["aa", "bb"])
