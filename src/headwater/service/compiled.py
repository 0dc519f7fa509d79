"""The SQL that dbt last compiled for a model."""

from datetime import datetime

from msgspec import Struct

from headwater.model.compiled import found_in
from headwater.service.service import Service

_RUNS_SEARCHED = 10


class CompiledView(Struct, frozen=True):
    """A model's SQL as one of its runs had it."""

    sql: str
    run: int
    time: datetime
    current: bool  # the model's code has not changed since


def compiled_sql(service: Service, name: str, partition: str | None = None) -> CompiledView | None:
    """Return that of the newest run that compiled any. A view that passes through compiles none."""
    job = service.topology.job(name).job
    ended = ("succeeded", "failed")
    page = service.runs.page(job=job.name, partition=partition, states=ended, limit=_RUNS_SEARCHED)
    for run in page.items if job.sql else ():
        if run.attempts and (sql := found_in(service.runs.log(run.id).text)):
            current = run.code_version == job.code_version
            return CompiledView(sql, run.id, run.started or run.created, current)
    return None
