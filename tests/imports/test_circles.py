"""import-linter sees every import statement. This adds the modules that are named in text."""

import re
from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import grimp
import pytest

import headwater

SOURCE = Path(headwater.__file__).parent
# As in `import_module("headwater.x")` or `spawn(f"{__name__}.x")`, but for the name of a logger.
NAMED = re.compile(r"""(?<!getLogger\()(?<!\w)f?["'](headwater|\{__name__\})((?:\.\w+)*)(\.\{)?""")
# The bare name also begins texts that are no module, so it counts only where one is looked up.
ROOT = re.compile(r"""(modules(\[|\.get\()|import_module\(|__import__\()f?.headwater\.?["'{]""")


def named_in(text, module, modules):
    if ROOT.search(text):
        yield "headwater"
    for start, rest, open_ended in NAMED.findall(text):
        name = (start if start == "headwater" else module) + rest
        if open_ended and name != "headwater":
            yield from (each for each in modules if each.rpartition(".")[0] == name)
        elif rest and name in modules:
            yield name


def circle(edges):
    """Return a circle among modules, or among the packages of any one folder."""
    modules, siblings = defaultdict(set), defaultdict(set)
    for importer, imported in edges:
        if importer != imported:
            modules[importer].add(imported)
        ours, theirs = importer.split("."), imported.split(".")
        for depth, (one, other) in enumerate(zip(ours, theirs, strict=False), 1):
            if one != other:
                siblings[".".join(ours[:depth])].add(".".join(theirs[:depth]))
                break
    try:
        TopologicalSorter(modules).prepare()
        TopologicalSorter(siblings).prepare()
    except CycleError as error:
        return error.args[1]
    return None


@pytest.fixture(scope="module")
def imports():
    graph = grimp.build_graph("headwater", cache_dir=None)
    modules, edges = graph.modules, set()
    for path in SOURCE.rglob("*.py"):
        parts = path.relative_to(SOURCE.parent).with_suffix("").parts
        module = ".".join(parts).removesuffix(".__init__")
        if module in modules:  # the migrations are in no package
            stated = graph.find_modules_directly_imported_by(module)
            named = named_in(path.read_text(), module, modules)
            edges.update((module, each) for each in (*stated, *named))
    return modules, edges


def test_there_is_no_circle(imports):
    found = circle(imports[1])
    assert not found, " is imported by ".join(found)


@pytest.mark.parametrize(
    ("module", "text"),
    [
        ("define.aliases", 'PROVIDERS = {"dagster": "headwater.compat.dagster.modules"}'),
        ("model.graph", 'sys.modules["headwater"].__version__'),
        ("model.errors", 'import_module(f"headwater.{name}")'),
        ("plan.memory.timers", 'import_module(f"headwater.plan.rules.{name}")'),
    ],
)
def test_a_circle_by_name_would_be_found(imports, module, text):
    modules, edges = imports
    module = f"headwater.{module}"
    assert circle(edges | {(module, each) for each in named_in(text, module, modules)})
