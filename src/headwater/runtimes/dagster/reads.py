"""What one of Dagster's assets reads, as native reads."""

from dataclasses import dataclass, field
from typing import Any

import dagster as dg

from headwater import define
from headwater.model.errors import UsageError
from headwater.model.mapping import Mapping as KeyMapping
from headwater.runtimes.dagster import mappings
from headwater.runtimes.dagster.building import Bound
from headwater.runtimes.dagster.inputs import may_lack
from headwater.runtimes.dagster.project import Project, keys_asset, name

_EVERY = (
    "A run that takes the value of every partition of a parent first builds those that are "
    "missing. In Dagster it would fail."
)
_THOSE_BUILT = (
    "A reader of a partitioned parent runs with the partitions that are built so far. Dagster's"
    " eager() would wait for all of them."
)


@dataclass
class Reads:
    natives: list[Any] = field(default_factory=list)  # for `reads=`
    bound: list[Bound] = field(default_factory=list)
    parents: list[str] = field(default_factory=list)
    differences: list[str] = field(default_factory=list)


def loaded_inputs(project: Project, definition: Any) -> dict[Any, Any]:
    """The inputs whose values come from Headwater's store, by their assets' keys."""
    found = {}
    for input_name, key in definition.node_keys_by_input_name.items():
        taken = definition.node_def.input_def_named(input_name)
        if taken.dagster_type.is_nothing or key not in project.spellings:
            continue
        own = taken.input_manager_key
        if project.manager_is_local(own, definition) if own else project.is_local(key):
            found[key] = taken
    return found


class Reader:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._agreed: set[tuple[object, ...]] = set()

    def reads_of(self, definition: Any, key: Any, loaded: dict[Any, Any]) -> Reads:
        """Raises `UsageError` for a parent that cannot be read as Dagster reads it."""
        project, reads = self._project, Reads()
        own, parents = project.spellings[key], project.graph.get(key).parent_keys
        # Asked for a part of a graph, Dagster loads the assets that the other parts make.
        is_graph = isinstance(definition.node_def, dg.GraphDefinition) and definition.can_subset
        # An op loads all of its inputs, whichever of its assets it is asked for.
        for parent in sorted({*parents, *loaded}):
            if parent in parents:
                try:
                    read, window = self._read(key, parent, loaded.get(parent), reads)
                except UsageError as error:
                    raise UsageError(f"it reads {name(parent)}, and {error}") from None
            else:
                read, window = define.Latest(name(parent)), None
            inner = is_graph and parent in definition.keys and project.is_local(parent)
            if parent in loaded or inner:
                mapping = KeyMapping(own.compiled, project.spellings[parent].compiled, window)
                bound = Bound(
                    f"input_{len(reads.bound)}", parent, None if parent == key else mapping
                )
                reads.bound.append(bound)
                read = {bound.parameter: read}
            reads.natives.append(read)
            reads.parents += [name(parent)] if parent in parents and parent != key else []
        if own.dynamic:
            reads.natives.append(keys_asset(own.dynamic))
        return reads

    def _read(self, key: Any, parent: Any, taken: Any, reads: Reads) -> tuple[Any, mappings.Window]:
        project, asset = self._project, name(parent)
        own, theirs = project.spellings[key], project.spellings[parent]
        if not theirs.compiled:
            return asset, None
        mapping = project.graph.get_partition_mapping(key, parent)
        if not own.compiled:
            if not isinstance(mapping, dg.AllPartitionMapping):
                reads.differences.append(
                    f"With {type(mapping).__name__} a run is given the same partitions as in "
                    "Dagster, but a change to any partition of that parent makes it stale."
                )
            elif taken and not may_lack(taken.metadata):
                reads.differences.append(_EVERY)
                return define.Complete(asset), None
            elif project.graph.get(key).automation_condition:
                reads.differences.append(_THOSE_BUILT)
            return asset, None
        window = mappings.window_of(mapping, own)
        if parent == key:
            if window != (-1, -1):
                raise UsageError("of its own partitions a job can read only the one before.")
            return define.Previous(), None
        if (case := (repr(mapping), own, theirs)) not in self._agreed:
            mappings.check_same(mapping, own, theirs)
            self._agreed.add(case)
        return define.Window(asset, *window) if window else asset, window
