"""Dagster's tags and owners: which are shown, and which ask for something that is not done."""

import re
from collections.abc import Iterable
from typing import Any

from headwater.compat.dagster_terms import OPTION_TAGS
from headwater.runtimes.dagster.project import Project

_SETTING = re.compile(r"(dagster|dagster-(k8s|celery|docker|dask)[\w-]*|ecs)/")
# These say what a thing is, or where a run came from. They ask for nothing.
_LABEL = re.compile(
    r"dagster/(kind/.*|compute_kind|storage_kind|partition(/.*|_set)?|run_key|"
    r"(sensor|schedule)_name)"
)
UNSHOWN_OWNERS = "Owners are shown only on what becomes a job here. Put them on the assets."
REQUESTS = (
    "The tags of a RunRequest set no launcher, retries, timeout, priority or pool, and the "
    "`execution` of its config is not used. Use [tool.headwater.jobs]."
)


def owner_tags(definition: Any) -> list[str]:
    return [f"owner={each}" for each in definition.owners or ()]


def unfollowed(tags: Iterable[str], *, are_options: bool = True) -> list[str]:
    """`are_options` is whether these tags stand where `tag_options` reads them."""
    settings = {tag for tag in tags if _SETTING.match(tag) and not _LABEL.fullmatch(tag)}
    return sorted(settings - OPTION_TAGS if are_options else settings)


def tell_unfollowed(
    project: Project, subject: str, tags: Iterable[str], *, are_options: bool = True
) -> None:
    for tag in unfollowed(tags, are_options=are_options):
        where = " on a sensor, a check or an op within a graph" if tag in OPTION_TAGS else ""
        project.differs(
            subject,
            f"The tag {tag} has no effect{where}. `headwater serve --executor` and "
            "[tool.headwater.jobs] say where and how a job runs.",
        )


def tell_unfollowed_within(project: Project, subject: str, graph: Any) -> None:
    """The nodes of a graph run as one step, so none has settings of its own."""
    for node in getattr(graph, "nodes", ()):
        tell_unfollowed(project, subject, node.tags, are_options=False)
        tell_unfollowed_within(project, subject, node.definition)
