"""What the parts of the runtime know of one loaded project."""

from collections import defaultdict
from functools import cached_property
from typing import Any

from headwater.compat.dagster_terms import name_of
from headwater.define.location import is_installed, is_machinery
from headwater.define.remarks import Remark
from headwater.model.graph import RemarkKind
from headwater.model.wording import some
from headwater.runtimes.dagster import internals
from headwater.runtimes.dagster.partitions import Spelling

_MOST_NAMES_SHOWN = 10


def name(key: Any) -> str:
    return name_of(key.path)


def keys_asset(definition: str) -> str:
    """The external asset whose partitions are the keys of a `DynamicPartitionsDefinition`."""
    return f"{definition}:partitions"


def listed(names: list[str]) -> str:
    return some(names, _MOST_NAMES_SHOWN)


def sentence(error: BaseException) -> str:
    """The start of an error of Dagster's, whose messages run to many lines."""
    text = str(error) + (f": {error.__cause__}" if error.__cause__ else "")
    return " ".join(text.split())[:400].rstrip(".") + "."


class Project:
    def __init__(self, repository: Any, location: str, broken: set[Any]) -> None:
        """`broken` are the assets that Dagster refused, of which only the specs are left."""
        self.broken = broken
        self.repository = repository
        self.graph = repository.asset_graph
        self.location = location
        #: Of each asset whose partitions have a native scheme, by its key.
        self.spellings: dict[Any, Spelling] = {}
        #: The jobs that have each list of dynamic partitions.
        self.dynamic: dict[str, list[str]] = {}
        #: The job that builds or observes each asset, by its key.
        self.makers: dict[Any, str] = {}
        #: The job that each of Dagster's jobs of ops has become, with its partitions.
        self.op_jobs: dict[str, tuple[str, Spelling]] = {}
        #: The params of a run that has none, from the schedule that the job is in.
        self.usual_params: dict[str, dict[str, Any]] = {}
        #: The tags that a schedule or an automation sensor puts on each job's runs.
        self.run_tags: defaultdict[str, dict[str, str]] = defaultdict(dict)
        self._taken = {name(key) for key in self.graph.get_all_asset_keys()}
        self._schemes: dict[Any, Spelling] = {}
        self._differences: defaultdict[str, dict[str, None]] = defaultdict(dict)

    def spelling_for(self, definition: Any) -> Spelling:
        if definition not in self._schemes:
            self._schemes[definition] = Spelling(definition)
        return self._schemes[definition]

    @cached_property
    def configurable(self) -> dict[str, set[str]]:
        """What the config of a run of assets may name, by its section."""
        definitions = [each for each in self.graph.assets_defs if each.is_executable]
        own = (key for each in definitions for key in each.resource_defs)
        return {
            "ops": {each.node_def.name for each in definitions},
            "resources": {*self.repository.get_top_level_resources(), *own},
        }

    def free_name(self, wanted: str, kind: str) -> str:
        """Dagster lets a job, a sensor and an asset share a name. Here the later gets a suffix."""
        given = wanted
        while given in self._taken:
            given += f"_{kind}"
        if given != wanted:
            self.remark("differs", f"The {kind} {wanted} is called {given}, as its name is taken.")
        self._taken.add(given)
        return given

    def is_local(self, key: Any) -> bool:
        """Whether Headwater stores an asset's values, and not an I/O manager of the project's."""
        node = self.graph.get(key)
        return self.manager_is_local(node.io_manager_key, node.assets_def)

    def manager_is_local(self, manager: str, user: Any) -> bool:
        offered = self.repository.get_top_level_resources()
        return internals.keeps_locally(user.resource_defs.get(manager) or offered.get(manager))

    def place_of(self, definition: Any) -> str:
        code = getattr(internals.function_of(definition), "__code__", None)
        if code is None or is_installed(code.co_filename) or is_machinery(code.co_filename):
            return self.location
        return f"{code.co_filename}:{code.co_firstlineno}"

    def remark(self, kind: RemarkKind, message: str, location: str = "") -> None:
        Remark(kind, message, location or self.location)

    def differs(self, subject: str, difference: str) -> None:
        """Note a difference that many may share. It is told once, with their names."""
        self._differences[difference][subject] = None

    def tell_differences(self) -> None:
        for difference, subjects in self._differences.items():
            self.remark("differs", f"{listed(sorted(subjects))}: {difference}")
