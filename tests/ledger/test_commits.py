"""A reader catches up by reading what has changed, however long the history is."""

from headwater.ledger import Holder, Ledger
from headwater.model.reasons import Reason, Why
from headwater.model.records import Attempt, Outcome, Run, RunState
from headwater.model.storage import Changes, Touched


def test_catching_up_reads_nothing_of_the_past():
    def commit(ids, outcome, state):
        changes = Changes()
        for id in ids:
            changes.runs.append(Run(id, "job", "", f"{id}", Reason(Why.MISSING), 0, 0, state))
            changes.attempts.append(Attempt(id, id, f"step {-id}", 1, 0, outcome=outcome))
        writer.commit(changes)

    with Ledger.throwaway() as ledger:
        writer, thousands_of_steps = ledger.lock(Holder.here("serve")), []
        commit(range(1, 3000), Outcome.SUCCEEDED, RunState.SUCCEEDED)
        revision = ledger.revision()
        commit([3001, 3000], None, RunState.RUNNING)
        with ledger.database.connection() as connection:
            connection.driver.set_progress_handler(lambda: thousands_of_steps.append(1), 1000)
        rows = ledger.difference(revision, Touched()).rows
        assert not thousands_of_steps  # of SQLite's virtual machine
        assert [each.id for each in (*rows.runs, *rows.attempts)] == [3000, 3001] * 2
        writer.release()
