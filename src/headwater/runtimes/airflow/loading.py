"""From a DAG folder to native definitions, without the DAGs that cannot be had."""

from functools import partial
from graphlib import CycleError, TopologicalSorter

from airflow import sdk

from headwater import define
from headwater.define.importing import Importer
from headwater.define.loading import collect
from headwater.define.location import located
from headwater.define.registry import Definition, recording
from headwater.define.remarks import Remark
from headwater.model.errors import DefinitionError
from headwater.model.wording import count
from headwater.runtimes.airflow import clock, differences, folder, internals, messages
from headwater.runtimes.airflow.assets import Assets, awaited_by, only_assets
from headwater.runtimes.airflow.home import Folders
from headwater.runtimes.airflow.project import Project
from headwater.runtimes.airflow.translation import translate
from headwater.runtimes.airflow.triggers import TriggerWatch


def load(folders: Folders, importer: Importer) -> list[Definition]:
    internals.connect(messages.switchboard)
    dags, found = folder.read(folders, importer)
    if not (dags or found):
        raise DefinitionError(
            f"{folders.target} defines no DAGs. Name the folder that holds the DAG files, and "
            "see that .airflowignore leaves them in."
        )
    pools = {each.name for each in found if isinstance(each, define.Pool)}
    project = Project()
    project.assets = Assets(dags, partial(TriggerWatch, supervisor=messages.Supervisor(project)))
    circles = _circles(dags, project.assets)
    for dag in dags:
        place = folder.location(dag)
        try:
            if reason := circles.get(dag.dag_id) or differences.refusal(dag):
                raise DefinitionError(reason)
            with recording(), located(place):
                native = translate(dag, project)
                timing = project.timings[dag.dag_id]
                unlike = list(differences.differences(timing, pools))
                collect([native])
        except Exception as error:  # the code of a timetable may raise anything
            project.timings.pop(dag.dag_id, None)
            plain = isinstance(error, DefinitionError)
            reason = getattr(error, "message", "") if plain else f"{type(error).__name__}: {error}"
            found.append(folder.left_out(dag, reason))
            continue
        tasks = count(len(dag.tasks), "task")
        summary = f"DAG {dag.dag_id!r}, with {tasks}, {differences.summary(timing)}."
        found += [native, Remark("taken_over", summary, place)]
        found += [Remark("differs", f"DAG {dag.dag_id!r}: {each}.", place) for each in unlike]
    found += [Remark("differs", each, str(folders.target)) for each in differences.of_project()]
    if any(timing.asked for timing in project.timings.values()):
        with located(str(folders.target)):
            found.append(clock.job(project))
    return found


def _circles(dags: list[sdk.DAG], assets: Assets) -> dict[str, str]:
    """Airflow lets DAGs start each other for ever. Choose one of each circle to leave out."""
    writers: dict[str, set[str]] = {}
    for dag in dags:
        for outlet in (each for task in dag.tasks for each in only_assets(task.outlets)):
            writers.setdefault(assets.name(outlet), set()).add(dag.dag_id)
    after = {
        dag.dag_id: sorted({w for a in awaited_by(dag) for w in writers.get(assets.name(a), ())})
        for dag in dags
    }
    reasons = {}
    while True:
        try:
            TopologicalSorter(after).prepare()
        except CycleError as error:
            circle = error.args[1]
            after[max(circle)] = []
            reasons[max(circle)] = (
                f"it closes a circle of DAGs that start each other by assets: "
                f"{' -> '.join(circle)}. Use a TriggerDagRunOperator for one of those."
            )
        else:
            return reasons
