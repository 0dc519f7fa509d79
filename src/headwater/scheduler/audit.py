"""What the audit trail says of each command. Params and extras stay out: they may hold secrets."""

from collections.abc import Sequence

from msgspec.structs import replace

from headwater.model import commands
from headwater.model.access import EVERYTHING, Action
from headwater.model.commands import Command, Reply
from headwater.model.reasons import label
from headwater.model.wording import some
from headwater.plan.memory.state import State

_MOST_NAMED = 20


def action_of(command: Command, reply: Reply, state: State) -> Action | None:
    """Return the entry for a command that was just applied, if someone gave it and it acted."""
    if command.signature is None or reply.error or (told := _told(command, reply, state)) is None:
        return None
    run = command.run if isinstance(command, commands.CancelRun | commands.RetryRun) else None
    action = Action.of(command.signature, state.now, *told)
    return replace(action, names=_names(command, state), run=run, request=reply.request)


def _names(command: Command, state: State) -> tuple[str, ...]:
    """Return all the jobs or assets that a command named, where its target has only some."""
    match command:
        case commands.RecordUpdates():
            return tuple(dict.fromkeys(each.asset for each in command.updates))
        case commands.Trigger() | commands.Carry() | commands.SetFrozen():
            return (command.job,)
        case commands.Build() | commands.Backfill() | commands.SetPaused():
            return command.jobs
        case commands.Mark() | commands.SetRetired() | commands.Forget():
            return (command.name,)
        case commands.Accept():
            return (command.asset,)
        case commands.CancelRun() | commands.RetryRun() if run := state.run(command.run):
            return (run.job,)
        case commands.SteerRequest() if request := state.request(command.request):
            return request.jobs
    return ()


def _told(command: Command, reply: Reply, state: State) -> tuple[str, str] | None:
    match command:
        case commands.RecordUpdates() if reply.updates:
            return "update", _some([_slot(each.asset, each.partition) for each in command.updates])
        case commands.Trigger():
            aside = _aside(unpublished=command.unpublished)
            return "trigger", _slot(command.job, command.partition) + aside
        case commands.Build():
            jobs = _slot(_some(command.jobs), command.partition)
            return "run", jobs + _aside(forced=command.force)
        case commands.Backfill() if command.reruns is not None:
            jobs = f"what failed of {_some(command.jobs)} in backfill {command.reruns}"
            return "backfill", f"{jobs}, as backfill {reply.request}"
        case commands.Backfill():
            jobs = _range(_some(command.jobs), command.first, command.last)
            aside = _aside(forced=command.force, no_wake=command.quiet)
            return "backfill", f"{jobs}{aside}, as backfill {reply.request}"
        case commands.SteerRequest():
            request = state.request(command.request)
            assert request is not None
            return command.action, f"{request.kind} {request.id} of {_some(request.jobs)}"
        case commands.CancelRun():
            return "cancel", _run(state, command.run)
        case commands.RetryRun():
            return "retry", _run(state, command.run)
        case commands.SetPaused():
            aside = _aside(skip_missed=command.skip_missed)
            return "pause" if command.paused else "resume", _some(command.jobs) + aside
        case commands.Mark():
            return "mark", _range(command.name, command.first, command.last)
        case commands.Carry():
            return "carry", command.job
        case commands.SetFrozen():
            verb = "freeze" if command.frozen else "thaw"
            return verb, _range(command.job, command.first, command.last)
        case commands.SetRetired():
            return "retire" if command.retired else "reinstate", _slot(command.name, command.key)
        case commands.Accept():
            return "accept", _slot(command.asset, command.partition)
        case commands.Forget() if not command.only_check:
            return "forget", command.name
        case commands.Reload():
            return "reload", command.project or EVERYTHING
    return None


def _some(names: Sequence[str]) -> str:
    return some(names, _MOST_NAMED) or EVERYTHING


def _slot(name: str, key: str | None) -> str:
    return label(name, key or "")


def _range(name: str, first: str | None, last: str | None) -> str:
    return name + (f" from {first}" if first else "") + (f" to {last}" if last else "")


def _run(state: State, id: int) -> str:
    run = state.run(id)
    assert run is not None
    return f"run {id} of {_slot(run.job, run.key)}"


def _aside(**options: bool) -> str:
    chosen = [name.replace("_", " ") for name, given in options.items() if given]
    return f" ({', '.join(chosen)})" if chosen else ""
