"""`@check`: a test of each version of an asset, and how it joins the graph."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, ParamSpec, TypeVar

from msgspec.structs import replace

from headwater.define import arguments
from headwater.define.arguments import checked
from headwater.define.assets import Asset, Named, Reading, Reference, reference
from headwater.define.catalog import Catalog
from headwater.define.declarations import Decorated
from headwater.define.definitions import Body
from headwater.define.digests import Digests
from headwater.define.options import Reads, parse_reads
from headwater.define.signature import signature
from headwater.define.steps import Binder
from headwater.model import graph
from headwater.model.errors import DefinitionError, UsageError, suggest
from headwater.model.topology import check_comparison, checker_name

P = ParamSpec("P")
R = TypeVar("R")

MAX_CHECKS = 1_000  # of one asset


class Check(Decorated[P, R]):
    """Tests each version of an asset before anyone may read it."""

    def __init__(
        self,
        function: Callable[P, R],
        name: str | None,
        asset: Reference,
        severity: graph.Severity,
        reads: object,
        code_version: object,
    ) -> None:
        super().__init__(function, name)
        self._asset = asset
        self._severity = severity
        fields = parse_reads(reads)
        if fields.get("previous"):
            raise UsageError(
                "a check cannot read hw.Previous(). Use context.previous for the version before, "
                "or hw.Window(asset, -1, -1) for the period before."
            )
        self._reads: tuple[tuple[str | None, Reading], ...] = fields.get("reads", ())
        self._code_version = str(code_version)
        self._by_group = False

    def _declares(self) -> Iterator[Asset]:
        """An `Asset` object declares itself wherever it is used. A name must be known already."""
        used = (self._asset, *(reading.asset for _, reading in self._reads))
        return (each for each in used if isinstance(each, Asset))


@checked
def check(
    asset: Reference,
    *,
    severity: graph.Severity = "error",
    name: str | None = None,
    reads: Reads | Iterable[Reads] | None = None,
    code_version: str | int | None = None,
) -> Callable[[Callable[P, R]], Check[P, R]]:
    """Test each version of an asset. It fails by False, by raising, or by a `CheckResult`.

    A failure holds back all that is downstream. With `severity="warn"` it only alerts.
    """
    if callable(asset) and not isinstance(asset, Named | Decorated):
        raise UsageError('say which asset it checks, as in @hw.check("orders").')
    if isinstance(asset, Decorated) and not isinstance(asset, Named):
        raise UsageError(f"{asset.name!r} is not an asset. To check a task, name what it writes.")
    subject = reference(asset)
    level = arguments.choice(severity, ("error", "warn"), "a severity")

    @checked
    def check(function: Callable[P, R]) -> Check[P, R]:
        return Check(function, name, subject, level, reads, code_version)

    return check


def compile_checks(
    checks: list[Check[..., Any]],
    assets: tuple[graph.Asset, ...],
    catalog: Catalog,
    binder: Binder,
    jobs: Mapping[str, graph.Job],
) -> tuple[tuple[graph.Asset, ...], dict[tuple[str, str], Body]]:
    """Return the assets with their checks, and each check's code by asset and name."""
    if not checks:
        return assets, {}
    found: dict[str, dict[str, graph.Check]] = {}
    bodies, digests = {}, Digests()
    for each in checks:
        asset = _known(each, each._asset, catalog, jobs)
        others = found.setdefault(asset.name, {})
        if first := others.get(each.name):
            raise DefinitionError(
                f"{asset.name!r} already has a check {each.name!r}, at {first.location}. "
                "Rename one, or pass name=.",
                each.location,
            )
        if len(others) >= MAX_CHECKS:
            raise DefinitionError(
                f"{asset.name!r} has more than {MAX_CHECKS:,} checks. Let one test several things.",
                each.location,
            )
        if job := jobs.get(checker_name(asset.name)):
            raise DefinitionError(
                f"The name {job.name!r} is kept for the checks of {asset.name!r}. Rename the job.",
                job.location,
            )
        subject, reads, resources = _bind(each, asset, catalog, binder, jobs)
        version = digests.of(each.__wrapped__, each._code_version, each._severity, subject, reads)
        takes_context = "context" in signature(each.__wrapped__).names
        others[each.name] = graph.Check(
            each.name, version, each._severity, subject, reads, takes_context, each.location,
            by_group=each._by_group,
        )  # fmt: skip
        bodies[asset.name, each.name] = Body(each.__wrapped__, resources)
    return tuple(
        replace(asset, checks=tuple(found[asset.name].values())) if asset.name in found else asset
        for asset in catalog.assets.values()
    ), bodies


def _known(
    check: Check[..., Any], given: Reference, catalog: Catalog, jobs: Mapping[str, graph.Job]
) -> graph.Asset:
    name = catalog.resolve(given)
    if asset := catalog.assets.get(name):
        return asset
    if name not in jobs and catalog.borrow(name, check.location):
        return catalog.assets[name]
    fix = f"Correct the name, or declare hw.Asset({name!r}) if it comes from outside."
    if name in jobs:
        fix = "That is a job: name an asset that it writes."
    elif isinstance(given, Named):
        fix = "List its function too."
    raise DefinitionError(
        f"The check {check.name!r} names {name!r}, but no asset has that name."
        f"{suggest(name, catalog.assets)} {fix}",
        check.location,
    )


def _bind(
    check: Check[..., Any],
    asset: graph.Asset,
    catalog: Catalog,
    binder: Binder,
    jobs: Mapping[str, graph.Job],
) -> tuple[tuple[str, ...], tuple[graph.Read, ...], tuple[str, ...]]:
    """Sort a check's parameters into those for its version, other reads, and resources."""
    takes = signature(check.__wrapped__)
    reads: dict[str, graph.Read] = {}
    for parameter, reading in check._reads:
        name = _known(check, reading.asset, catalog, jobs).name
        parameter = parameter or name
        if parameter not in takes.names and not takes.var_keywords:
            raise DefinitionError(
                f"The check {check.name!r} reads {name!r}, but has no parameter {parameter!r}. "
                f"Bind one with reads={{'parameter': {name!r}}}.",
                check.location,
            )
        reads[parameter] = graph.Read(name, parameter, reading.window)
    resources = []
    for parameter in takes.names:
        if parameter in reads or parameter == "context":
            continue
        if parameter in catalog.assets:
            reads[parameter] = graph.Read(parameter, parameter)
        elif binder.is_resource(parameter, check.__wrapped__):
            resources.append(parameter)
        elif parameter in takes.optional:
            continue
        elif not asset.name.isidentifier() and all(r.asset != asset.name for r in reads.values()):
            reads[parameter] = graph.Read(asset.name, parameter)  # no parameter could spell it
        elif catalog.borrow(parameter, check.location):
            reads[parameter] = graph.Read(parameter, parameter)
        else:
            raise DefinitionError(
                f"The check {check.name!r} has the parameter {parameter!r}, but no asset or "
                f"resource has that name.{suggest(parameter, [*catalog.assets, 'context'])} "
                f"Rename it, or bind it with reads={{{parameter!r}: {asset.name!r}}}.",
                check.location,
            )
    subject = tuple(p for p, r in reads.items() if r.asset == asset.name and r.window is None)
    others = tuple(read for parameter, read in reads.items() if parameter not in subject)
    for read in others:
        theirs = catalog.assets[read.asset].partitions
        if theirs or not catalog.partial:
            check_comparison(check.name, asset, read, theirs, check.location)
    return subject, others, tuple(resources)
