"""Loading a project with Dagster, and giving the native definitions that stand for it."""

from functools import partial

import dagster as dg

from headwater import define
from headwater.define.checks import Check
from headwater.define.importing import Importer
from headwater.define.location import located
from headwater.define.registry import Definition, recording
from headwater.define.remarks import Remark
from headwater.model.graph import Origin
from headwater.model.wording import count
from headwater.runtimes.dagster import values
from headwater.runtimes.dagster.assets import Assets
from headwater.runtimes.dagster.discovery import discover
from headwater.runtimes.dagster.inputs import from_manager
from headwater.runtimes.dagster.jobs import Jobs
from headwater.runtimes.dagster.project import Project, keys_asset
from headwater.runtimes.dagster.schedules import Schedules
from headwater.runtimes.dagster.sensors import sensors, tag_automatic_runs
from headwater.runtimes.dagster.surroundings import tell_unread


def host(origin: Origin, importer: Importer) -> list[Definition]:
    project = discover(origin, importer)
    # Only what is returned counts, since a definition that is left out may be half made.
    with recording() as made:
        natives = _translate(project)
        tell_unread(project, origin)
    values.serve(partial(from_manager, project))
    return [*natives, *(each for each in made if isinstance(each, Remark))]


def _translate(project: Project) -> list[Definition]:
    assets, jobs = Assets(project), Jobs(project)
    automatic = {job for key, job in project.makers.items() if assets.is_automatic(key)}
    schedules = Schedules(project, jobs.loaded, automatic)
    tag_automatic_runs(project)
    natives = [
        *assets.natives(jobs.selecting, schedules.members),
        *jobs.natives(schedules.members),
    ]
    ticking = list(schedules.natives()), list(sensors(project, jobs.loaded))
    natives += [*ticking[0], *ticking[1]]
    with located(project.location):
        for each in project.dynamic:
            natives.append(define.Asset(keys_asset(each), partitions=define.Keys(), present=True))
    counts = {
        "asset": len(project.makers),
        "check": sum(isinstance(each, Check) for each in natives),
        "job": sum(not title.startswith("__") for title in jobs.loaded),
        "schedule": len(schedules),
        "sensor": sum(isinstance(each, define.Asset) for each in ticking[1]),
    }
    told = ", ".join(count(n, kind) for kind, n in counts.items() if n)
    project.remark(
        "taken_over",
        f"Dagster {dg.__version__} loads and executes {told or 'nothing'}. Headwater schedules "
        "them, and stores the values that have no I/O manager of their own.",
    )
    project.tell_differences()
    return natives
