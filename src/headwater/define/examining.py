"""The one place that calls a check's function, and what its answer means."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from types import CoroutineType
from typing import Any

from msgspec.structs import replace

from headwater.define import aliases
from headwater.define.context import Reader, RunContext
from headwater.define.definitions import Definitions
from headwater.define.invoke import load_input
from headwater.define.outputs import plain_extra
from headwater.define.params import filled
from headwater.define.resources import Resources, call
from headwater.define.signals import Wait
from headwater.model.errors import HeadwaterError, UsageError
from headwater.model.graph import Asset, Check
from headwater.model.names import is_uri
from headwater.model.reasons import label
from headwater.model.records import Value, Verdict
from headwater.model.watch import PLACEHOLDER
from headwater.model.work import Assignment, Input, Trial

MAX_EXTRA_BYTES = 64 * 1024

Examined = tuple[Verdict, BaseException | None]  # with what the check raised


@dataclass(frozen=True)
class CheckResult:
    """A check's answer, with words and numbers to keep beside it."""

    passed: bool
    message: str = ""
    extra: Mapping[str, Any] | None = None

    def __bool__(self) -> bool:
        return bool(self.passed)


class Warned(CheckResult):
    """A tool's failure that holds nothing back, of a check that can also block."""


class CheckFailed(HeadwaterError):
    """`materialize` made a value that a blocking check refuses."""


class _CheckContext(RunContext):
    _last_published: Callable[[], object]

    @cached_property
    def previous(self) -> Any:
        return self._last_published()


def examine(
    definitions: Definitions,
    assignment: Assignment,
    trial: Trial,
    read: Reader,
    resources: Resources,
    given: Mapping[tuple[str, str], Verdict] = {},
) -> Iterator[Examined]:
    """Run each check of a trial, whatever the others do. Each reads a copy of its own.

    A check is not run if its verdict is `given`, by asset and name.
    """
    asset = definitions.topology.assets[trial.asset]
    own = replace(assignment, partition=trial.key or None, events=trial.events or assignment.events)

    def load(part: Value | str | None) -> object:
        return load_input(definitions, Input(trial.asset, {trial.key: part}), read)

    def answer(check: Check) -> object:
        body = definitions.checks[trial.asset, check.name]
        keywords = {parameter: load(trial.version) for parameter in check.subject}
        for parameter, each in trial.inputs.get(check.name, {}).items():
            keywords[parameter] = load_input(definitions, each, read)
        if check.takes_context:
            context = keywords["context"] = _CheckContext(own, asset.partitions, read, None)
            context._last_published = partial(load, trial.previous)
            if asset.owner and (cls := definitions.params.get(asset.owner.name)):
                with suppress(HeadwaterError):  # a later check has no values for required fields
                    context.params = filled(asset.owner.job, cls, assignment.params)
        with aliases.active() if definitions.imports_aliases else nullcontext():
            keywords.update({name: resources.get(name) for name in body.resources})
            returned = call(body.function, keywords)
            return resources.loop.wait(returned) if type(returned) is CoroutineType else returned

    for check in asset.asset.checks:
        if trial.checks and check.name not in trial.checks:
            continue
        verdict = Verdict(check.name, check.version, False, check.severity)
        raised: BaseException | None = None
        try:
            verdict = given.get((trial.asset, check.name)) or understood(verdict, answer(check))
        except KeyboardInterrupt:
            raise
        except Wait:
            raised = UsageError("A check cannot wait. Raise hw.Wait in the step that it checks.")
        except BaseException as error:
            raised = error
        yield verdict, raised


def understood(verdict: Verdict, returned: object) -> Verdict:
    if returned is None:  # it asserts, and nothing was raised
        return replace(verdict, passed=True)
    if not isinstance(returned, CheckResult):
        # A schema's `validate` raises, or else returns the table that it was given.
        is_table = hasattr(type(returned), "columns")
        return replace(verdict, passed=(is_table and _is_data(returned)) or _truth(returned))
    extra = plain_extra(returned.extra, "A CheckResult", MAX_EXTRA_BYTES)
    message = str(returned.message or "")
    if isinstance(returned, Warned):
        verdict = replace(verdict, severity="warn")
    return replace(verdict, passed=_truth(returned.passed), message=message, extra=extra)


def _is_data(table: Any) -> bool:
    """A table of nothing but truth values is an unfinished comparison, such as `orders > 0`."""
    kinds = [str(kind).lower() for kind in getattr(table, "dtypes", ())]
    return not kinds or not all(kind.startswith("bool") for kind in kinds)


def _truth(value: Any) -> bool:
    """Only a plain yes or no counts, as a list of bad rows or an error's text would be true."""
    if getattr(value, "shape", None) == ():  # NumPy's scalars
        value = value.item()
    elif hasattr(value, "as_py"):  # Arrow's
        value = value.as_py()
    if isinstance(value, bool):
        return value
    raise UsageError(
        f"Its answer, of type {type(value).__name__}, says neither yes nor no. Return True, False "
        "or hw.CheckResult(True or False), as with `len(rows) > 0` or `(amounts > 0).all()`."
    )


def address(asset: Asset, key: str) -> str | None:
    """What a check receives for a version that has no stored value."""
    uri = asset.uri or (asset.name if is_uri(asset.name) else None)
    return uri and uri.replace(PLACEHOLDER, key)


def insist(trial: Trial, examined: Iterator[Examined]) -> None:
    """Raise for the blocking checks that fail, and warn of the others."""
    name, blocking, cause = label(trial.asset, trial.key), [], None
    for verdict, error in examined:
        told = replace(verdict, message=f"{type(error).__name__}: {error}") if error else verdict
        if told.blocks:
            blocking.append(str(told))
            cause = cause or error
        elif not told.passed:
            warnings.warn(f"{name} failed the check {told}.", stacklevel=5)
    if blocking:
        raise CheckFailed(f"{name} failed the check {'; '.join(blocking)}.") from cause
