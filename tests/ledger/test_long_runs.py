"""A run of many steps costs in proportion to store, and reads back whole at every moment."""

import random
from copy import deepcopy

import pytest

import headwater as hw
from headwater.ledger import Holder, Ledger, LedgerError, codec, pruning, transfer
from headwater.ledger.database import Connection
from headwater.model.records import Outcome, RunState, StepProgress, Value
from headwater.model.storage import Changes
from tests.ledger.rows import run, update
from tests.support.simulated import simulate


def chain(size, body=lambda: None):
    with hw.DAG("chain", schedule="manual") as dag:
        last = None
        for number in range(size):
            step = hw.task(name=f"step{number}", expected_duration="1s")(body)()
            last = step if last is None else last >> step
    return dag


def long_run(id, steps):
    done = {f"s{n}": StepProgress(1, outcome=Outcome.SUCCEEDED) for n in range(steps)}
    return run(id, key=str(id), state=RunState.RUNNING, steps=done)


def step_rows(ledger):
    with ledger.database.connection() as connection:
        return connection.sql("SELECT count(*) FROM facts WHERE kind = 'step'")[0][0]


def test_ten_times_the_steps_in_a_row_write_ten_times_the_bytes(monkeypatch):
    sizes, apply = [], Connection.apply

    def counting(connection, work):
        sizes.extend(len(row.get("body", "")) for _, rows in work for row in rows)
        apply(connection, work)

    def written(steps):
        with simulate(chain(steps), execute=False) as sim:
            sizes.clear()
            sim.trigger("chain")
            sim.advance("1h")
            assert [each.state for each in sim.runs()] == ["succeeded"]
        return sum(sizes)

    monkeypatch.setattr(Connection, "apply", counting)
    assert 8 < written(600) / written(60) < 11


def test_after_an_outage_no_finished_step_runs_again():
    ran = []
    with simulate(chain(60, lambda context: ran.append(context.step))) as sim:
        sim.trigger("chain")
        for _ in range(2):
            sim.advance("25s")
            sim.outage("1m")
        sim.advance("1h")
        assert [each.state for each in sim.runs()] == ["succeeded"]
    assert len(set(ran)) == 60 and len(ran) <= 62


@pytest.mark.parametrize("seed", range(2))
def test_every_reader_sees_each_commit_whole_through_failures_and_new_writers(ledger, seed):
    rng, writer = random.Random(seed), ledger.lock(Holder.here("serve"))
    runs = [long_run(1, 0), long_run(11, 14)]  # the one's id begins the other's
    writer.commit(Changes(runs=runs, updates=[update(1)]))
    for turn in range(60):
        stored, each = deepcopy(runs), rng.choice(runs)
        for _ in range(rng.randint(0, 4)):
            each.steps[f"é\0{turn}.{rng.random()}"] = StepProgress()
        for step in each.steps.values():
            if step.outcome is None and rng.random() < 0.3:
                step.attempts += 1
                step.outcome = rng.choice([None, *Outcome])
                step.value = Value("values/1", "json", turn, "c")
        if rng.random() < 0.2:
            with pytest.raises(LedgerError):
                writer.commit(Changes(runs=[each], updates=[update(1)]))
            assert ledger.snapshot().runs == stored
        elif rng.random() < 0.1:
            writer.release()
            writer = ledger.lock(Holder.here("serve"))
        writer.commit(Changes(runs=[each]))
        assert writer.snapshot().runs == ledger.runs()[::-1] == runs
        assert list(ledger.run(each.id).steps.items()) == list(each.steps.items())
    with pruning.survey(ledger) as survey:
        assert list(survey.runs()) == runs
    for each, rows_left in zip(runs, (len(runs[1].steps), 0), strict=True):
        each.state = RunState.FAILED
        writer.commit(Changes(runs=[each]))
        assert ledger.runs()[::-1] == runs and step_rows(ledger) == rows_left
    writer.release()


def test_a_live_run_that_was_stored_whole_goes_on(ledger, writer, monkeypatch):
    live = long_run(1, 40)
    with monkeypatch.context() as patch:
        patch.setattr("headwater.ledger.long_runs.MOST_STEPS_INLINE", 1000)
        writer.commit(Changes(runs=[live]))
    with ledger.database.connection() as connection:
        assert connection.sql("SELECT body FROM runs")[0][0] == codec.encode(live)
    assert ledger.snapshot().runs == [live]
    live.steps["next"] = StepProgress(1)
    writer.commit(Changes(runs=[live]))
    assert ledger.run(1) == live and step_rows(ledger) == 41


def test_a_backup_holds_the_steps(url, writer, tmp_path):
    writer.commit(Changes(runs=[long_run(1, 40)]))
    transfer.backup(url, tmp_path / "copy.db")
    with Ledger.open(f"sqlite:///{tmp_path}/copy.db") as copy:
        assert copy.run(1) == long_run(1, 40)
