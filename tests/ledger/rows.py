"""Short ways to write records."""

from headwater.model.reasons import Reason, Why
from headwater.model.records import Request, Run, RunState, Update

CAUSE = Reason(Why.MISSING)


def run(id, job="sales", key="", state=RunState.SUCCEEDED, **fields):
    return Run(id, job, "keys" if key else "", key, CAUSE, 1.0, 1.0, state, **fields)


def update(id, asset="sales", key="", time=1.0, **fields):
    return Update(id, asset, "keys" if key else "", key, time, **fields)


def request(id, kind="backfill", **fields):
    return Request(id, kind, id, 1.0, CAUSE, ("sales",), **fields)


def ids(records):
    return [record.id for record in records]
