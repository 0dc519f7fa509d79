"""Importing a DAG folder as Airflow does. A file or a DAG that is broken is left out."""

import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from airflow.sdk import DAG

from headwater.define.importing import Importer
from headwater.define.registry import Definition, recording
from headwater.define.remarks import Remark
from headwater.runtimes.airflow import internals, spellings
from headwater.runtimes.airflow.home import Folders

_IMPORTS_HEADWATER = re.compile(rb"^\s*(import|from)\s+headwater\b", re.MULTILINE)


def read(folders: Folders, importer: Importer) -> tuple[list[DAG], list[Definition]]:
    """Return the DAGs, and the native definitions and remarks that come with them."""
    dags: dict[str, DAG] = {}
    others: list[Definition] = []
    spellings.install()
    with importer.following(folders.working, str(folders.dags)), _quiet():
        for path, error in internals.load_plugins().items():
            others.append(Remark("left_out", f"The plugin {path} is left out: {error}", path))
        importer.files.update(dict.fromkeys(internals.plugin_files()))
        importer.files.update(dict.fromkeys(map(str, folders.dags.glob(".airflowignore"))))
        for path in _files(folders.target):
            importer.files[path] = None
            with recording() as native:
                found, errors = internals.import_file(path, folders.dags)
            others += [_broken(path, folders.dags, each) for each in errors] or native
            for dag in found:
                try:
                    _add(dag, dags)
                except Exception as error:  # a policy may raise anything
                    others.append(left_out(dag, f"{type(error).__name__}: {error}"))
    return list(dags.values()), others


def location(dag: DAG) -> str:
    return f"{dag.fileloc}:1"


def left_out(dag: DAG, reason: str) -> Remark:
    return Remark("left_out", f"DAG {dag.dag_id!r} is left out: {reason}", location(dag))


def _files(target: Path) -> list[str]:
    """Airflow's choice, and the files beside those that hold native definitions."""
    chosen = set(internals.dag_files(target, any_file=False))
    return [
        path
        for path in internals.dag_files(target, any_file=True)
        if path in chosen or _IMPORTS_HEADWATER.search(Path(path).read_bytes())
    ]


def _add(dag: DAG, dags: dict[str, DAG]) -> None:
    if (first := dags.get(dag.dag_id)) is dag:  # a second file imports it
        return
    if first is not None:
        raise ValueError(f"{first.fileloc} has a DAG with the same id. Rename one.")
    if not dag.tasks:  # functions that nothing calls can only be meant as its tasks
        with dag:
            for function in list(spellings.decorated.get(id(dag), ())):
                function()
    if internals.accept(dag):
        dags[dag.dag_id] = dag


def _broken(path: str, folder: Path, error: str) -> Remark:
    """`error` may be a whole traceback, whose last unindented line begins the exception."""
    lines = re.findall(rf'File "{re.escape(path)}", line (\d+)', error)
    reason = re.split(r"(?m)^  .*\n", error)[-1]
    name = Path(path).relative_to(folder)
    message = f"The file {name} is left out: {' '.join(internals.masked(reason).split())}"
    return Remark("left_out", message, f"{path}:{lines[-1] if lines else 1}")


@contextmanager
def _quiet() -> Iterator[None]:
    """Or Airflow would log each failure and each old spelling, in every process."""
    logger = logging.getLogger("airflow")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)
