"""Removes the history and the stored values of a name that is no longer defined."""

from msgspec import Struct

from headwater.ledger import names, pruning
from headwater.model.commands import Forget
from headwater.model.facts import Review
from headwater.model.names import canonical
from headwater.scheduler.upkeep import attempt_of
from headwater.service.service import Service


class Forgotten(Struct, frozen=True):
    """What was removed."""

    name: str
    runs: int
    updates: int
    values: int
    bytes: int


def forget(service: Service, name: str) -> Forgotten:
    """Files go before rows, so after an interruption the same command finds what is left."""
    name, store = canonical(name.strip()), service.store
    service.send(Forget(name, only_check=True))
    query = service.ledger.database.query
    runs, updates = names.runs_of(query, name), names.updates_of(query, name)
    attempts = names.attempts_of(query, name)
    paths = {update.value.path for update in updates if update.value}
    for slot in names.slots_of(query, name):
        paths.update(value.path for value in (slot.results or {}).values())
    for review in service.ledger.facts(Review):
        paths.update(u.value.path for u in review.refused if u.value and u.asset == name)
    # A task may have written, or still hold, the same file for something that stays.
    with pruning.survey(service.ledger) as survey:
        shared = {u.value.path for u in survey.updates() if u.value and u.asset != name}
        results = ((slot.results or {}).values() for slot in survey.slots() if slot.job != name)
        shared.update(value.path for values in results for value in values)
    files = [
        file
        for file in store.list_values()
        if (file.path in paths or attempt_of(file.path) in attempts) and file.path not in shared
    ]
    store.delete_values(file.path for file in files)
    size = sum(file.size for file in files)
    logged = {run for run, _ in store.list_logs()}
    size += sum(store.delete_logs(run.id) for run in runs if run.id in logged)
    service.send(Forget(name))
    return Forgotten(name, len(runs), len(updates), len(files), size)
