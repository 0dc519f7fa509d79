"""The one place that calls a step's function."""

from collections.abc import AsyncIterator, Callable
from contextlib import closing, nullcontext
from dataclasses import replace
from functools import partial
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import Any

from msgspec import Struct, structs

from headwater.define import aliases, items
from headwater.define.context import Alert, Event, Reader, Recorder, RunContext, stop_handlers
from headwater.define.definitions import Body, Definitions, ResultOf
from headwater.define.outputs import MAX_OUTPUTS, Emitted, Output, Skip, emitted
from headwater.define.params import filled
from headwater.define.resources import Loop, Resources, call
from headwater.define.signals import Branch, Skipping, Stopped, Wait, unchosen
from headwater.define.signature import signature
from headwater.define.steps import substitute
from headwater.model import records
from headwater.model.errors import UsageError
from headwater.model.graph import Step
from headwater.model.names import is_uri, redact
from headwater.model.times import to_datetime
from headwater.model.watch import PLACEHOLDER
from headwater.model.work import Assignment, Input

__all__ = ["Emitted", "Resources", "Returned", "call_handler", "invoke"]


class Returned(Struct, frozen=True):
    skipped: bool = False
    value: Any = None  # a task's return value; None for an asset, whose value is in `outputs`
    outputs: list[Emitted] = []
    skips: tuple[str, ...] = ()
    wait: Wait | None = None
    items: list[Any] | None = None  # what a mapped step has listed
    skip_reason: str = ""


def invoke(
    definitions: Definitions,
    assignment: Assignment,
    read: Reader,
    resources: Resources,
    record: Recorder | None = None,
) -> Returned:
    """Run one step. The user's exceptions, other than `Skip` and `Wait`, pass through."""
    body = definitions.bodies[assignment.job, assignment.step]
    context = context_of(definitions, assignment, read, record)
    stop_handlers.clear()
    if assignment.phase == "gather":
        return _gathered(definitions, assignment, context)
    try:
        with aliases.active() if definitions.imports_aliases else nullcontext():
            if assignment.phase == "list":
                return Returned(items=_listed(definitions, assignment, body, context))
            keywords = keywords_of(definitions, assignment, read, resources, context)
            args = substitute(body.args, partial(_result, context))
            returned = call(body.function, keywords, args)
            if isinstance(returned, CoroutineType):
                returned = resources.loop.wait(returned)
            value, outputs = _unpack(returned, resources.loop)
    except Skip as skip:
        return Returned(skipped=True, skip_reason=str(skip))
    except Wait as wait:
        return Returned(wait=wait)
    except Stopped:
        if not assignment.last_call:
            raise
        return Returned(skipped=True)  # the scheduler knows how it has ended
    is_plain = len(outputs) == 1 and outputs[0].value is returned
    return _steered(definitions, assignment, value, None if is_plain else outputs)


def _steered(
    definitions: Definitions, assignment: Assignment, value: object, given: list[Output] | None
) -> Returned:
    """`given` is None if the step returned a plain value, which is then its one output."""
    job, skips = definitions.topology.jobs[assignment.job].job, tuple[str, ...]()
    if isinstance(value, Branch):
        if assignment.item is not None:  # each would skip what the others have chosen
            raise UsageError(
                f"An item of {assignment.step!r} returned a Branch, and items cannot choose. "
                "Return plain values, and choose in a step after it that gets their list."
            )
        skips, value = unchosen(job, assignment.step, value), None
    elif isinstance(value, Skipping):
        value, skips, given = value.value, tuple(value.names), list(value.outputs) or given
    mapped = assignment.item is not None and _step(definitions, assignment).mapped
    if mapped and mapped.gathers:
        if given is not None:
            value = items.Written(value, returned_of(definitions, assignment, None, given).outputs)
        return Returned(value=value, skips=skips)
    whole = returned_of(definitions, assignment, value, [Output(value)] if given is None else given)
    return structs.replace(whole, skips=skips) if skips else whole


def _listed(
    definitions: Definitions, assignment: Assignment, body: Body, context: RunContext
) -> list[Any]:
    if body.expand:
        return items.listed(assignment.step, body.expand(context))
    lists = _given(definitions, assignment, context._read, context, body.mapped.__contains__)
    return items.zipped(assignment.step, [lists[name] for name in body.mapped])


def _gathered(definitions: Definitions, assignment: Assignment, context: RunContext) -> Returned:
    stored = context._items_of(assignment.step)
    values = list(map(items.value_of, stored))
    if (written := items.outputs_of(assignment.step, stored)) is not None:
        return Returned(value=values, outputs=written)
    return returned_of(definitions, assignment, values, [Output(values)])


def context_of(
    definitions: Definitions, assignment: Assignment, read: Reader, record: Recorder | None
) -> RunContext:
    job = definitions.topology.jobs[assignment.job]
    context = RunContext(assignment, job.partitions, read, record)
    context.events = [_addressed(definitions, event) for event in context.events]
    if cls := definitions.params.get(job.name):
        context.params = filled(job.job, cls, assignment.params)
    return context


def keywords_of(
    definitions: Definitions,
    assignment: Assignment,
    read: Reader,
    resources: Resources,
    context: RunContext,
) -> dict[str, Any]:
    """What a step's function is given by name."""
    step = _step(definitions, assignment)
    body = definitions.bodies[assignment.job, step.name]
    keywords = _given(definitions, assignment, read, context, lambda name: name not in body.mapped)
    if body.mapped:
        takes = signature(body.function)  # a stub takes only what it asks for
        entries = zip(body.mapped, context._element, strict=True)
        keywords.update({k: v for k, v in entries if k in takes.names or takes.var_keywords})
    for parameter in step.previous:
        given = assignment.inputs.get(parameter)
        keywords[parameter] = load_input(definitions, given, read) if given else context.previous
    if step.takes_context:
        keywords["context"] = context
    return keywords | {name: resources.get(name) for name in body.resources}


def _given(
    definitions: Definitions,
    assignment: Assignment,
    read: Reader,
    context: RunContext,
    wanted: Callable[[str], bool],
) -> dict[str, Any]:
    """Load the wanted ones among the arguments of a step's call and the assets that it reads."""
    passed = definitions.bodies[assignment.job, assignment.step].kwargs or {}
    found = {k: substitute(v, partial(_result, context)) for k, v in passed.items() if wanted(k)}
    for each in _step(definitions, assignment).reads:
        if each.parameter and wanted(each.parameter):
            given = assignment.inputs.get(each.parameter)
            found[each.parameter] = given and load_input(definitions, given, read)
    return found


def _step(definitions: Definitions, assignment: Assignment) -> Step:
    step = definitions.topology.jobs[assignment.job].step(assignment.step)
    assert step is not None
    return step


def _result(context: RunContext, value: Any) -> Any:
    if not isinstance(value, ResultOf):
        return value
    found = context._result_of(value.step)
    for key in value.path if found is not None else ():
        found = found[key]
    return found


def returned_of(
    definitions: Definitions, assignment: Assignment, value: object, outputs: list[Output]
) -> Returned:
    """What a step's value and outputs come to."""
    job, step = definitions.topology.jobs[assignment.job], _step(definitions, assignment)
    is_asset = job.job.kind == "asset"
    if is_asset and len(outputs) > 1:
        raise UsageError(
            f"The asset {job.name!r} gave {len(outputs)} Outputs, and an asset has one. "
            "To write several, use @hw.task(writes=[...])."
        )
    key = assignment.partition or ""
    recorded = not assignment.ad_hoc or definitions.topology.are_streams(step.writes)
    updates = [
        update
        for output in (outputs if recorded else ())
        for update in emitted(definitions.topology, job, step, key, output)
    ]
    return Returned(is_asset and not outputs, None if is_asset else value, updates)


def call_handler(handler: Callable[[Alert], object], alert: records.Alert) -> None:
    time = to_datetime(alert.time)
    result = handler(
        Alert(alert.kind, alert.asset, alert.key or None, alert.message, time, alert.run, alert.id)
    )
    if isinstance(result, CoroutineType):
        with closing(Loop()) as loop:
            loop.wait(result)


def _addressed(definitions: Definitions, event: Event) -> Event:
    """An update that names no place of its own is at its asset's."""
    node = definitions.topology.assets.get(event.asset)
    uri = node and (node.asset.uri or (is_uri(node.name) and node.name))
    if event.uri or not uri:
        return event
    return replace(event, uri=uri.replace(PLACEHOLDER, event.partition or ""))


def load_input(definitions: Definitions, given: Input, read: Reader) -> object:
    secret = definitions.secret_uris.get(given.asset)
    values = {
        key: (
            read(part, given.asset, key)
            if isinstance(part, records.Value)
            else secret
            if secret and part == redact(secret)
            else part
        )
        for key, part in given.parts.items()
    }
    return next(iter(values.values()), None) if given.single else values


def _unpack(returned: Any, loop: Loop) -> tuple[object, list[Output]]:
    """Return a step's value and its outputs, running it to its end if it is lazy."""
    if isinstance(returned, CoroutineType):
        returned = loop.wait(returned)
    outputs: list[Output] = []
    value = None
    if isinstance(returned, GeneratorType):
        with closing(returned):
            try:
                while True:
                    _add(outputs, next(returned))
            except StopIteration as end:
                value = end.value
    elif isinstance(returned, AsyncGeneratorType):
        loop.wait(_drain(returned, outputs))
    elif isinstance(returned, Output):
        outputs.append(returned)
    elif type(returned) in (list, tuple) and returned and isinstance(returned[0], Output):
        for each in returned:
            _add(outputs, each)
    elif returned is Skip or isinstance(returned, Skip | Wait):
        raise returned
    else:
        return returned, [Output(returned)]
    return (outputs[0].value if value is None and len(outputs) == 1 else value), outputs


async def _drain(generator: AsyncIterator[object], outputs: list[Output]) -> None:
    async for each in generator:
        _add(outputs, each)


def _add(outputs: list[Output], output: object) -> None:
    if not isinstance(output, Output):
        raise UsageError(
            f"A step may yield only hw.Output(...), and this one gave {type(output).__name__}. "
            "To store many items as one value, return a list."
        )
    if len(outputs) >= MAX_OUTPUTS:
        raise UsageError(f"A step may give {MAX_OUTPUTS:,} Outputs at most. Split the work.")
    outputs.append(output)
