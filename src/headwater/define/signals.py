"""What a step returns or raises to steer its run, and what it is sent when it must stop."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from headwater.define import arguments
from headwater.define.outputs import Output
from headwater.define.registry import flatten
from headwater.model.errors import UsageError, suggest
from headwater.model.graph import Job

KEEP: Any = object()


class Branch:
    """Return this from a step: of the steps directly after it, only these run."""

    def __init__(self, *steps: object) -> None:
        self.steps = tuple(_step_name(each) for each in flatten(steps) if each is not None)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Branch) and set(self.steps) == set(other.steps)

    def __hash__(self) -> int:
        return hash(frozenset(self.steps))

    def __repr__(self) -> str:
        return f"Branch({', '.join(map(repr, self.steps))})"


@dataclass(frozen=True, eq=False)
class Skipping:
    """Another tool's way to succeed and skip later steps by name, whatever their rules."""

    names: Iterable[str]
    value: Any = None
    outputs: Iterable[Output] = ()


class Wait(Exception):
    """Raise this to give the worker back, and run again after `delay` at no cost in retries.

    `state` comes back as `context.state`, which stays as it was if none is given. `reason`
    completes "waits for ..." in `headwater why`.
    """

    subject: dict[str, Any] | None = None

    def __init__(self, delay: arguments.Duration, state: Any = KEEP, *, reason: str = "") -> None:
        super().__init__(delay)
        try:
            self.seconds: float | None = arguments.positive_duration(delay)
        except UsageError as error:
            raise UsageError(f"hw.Wait: bad delay: {error}") from None
        self._state = state
        self.reason = str(reason)

    @property
    def state(self) -> Any:
        return None if self._state is KEEP else self._state

    @property
    def keeps_state(self) -> bool:
        return self._state is KEEP


class Listen(Wait):
    """A wait that `EndWait` ends. Whoever sends that finds the `subject` in the ledger."""

    def __init__(
        self,
        subject: dict[str, Any],
        seconds: float | None = None,
        state: Any = KEEP,
        *,
        reason: str = "",
    ) -> None:
        super().__init__("1s", state, reason=reason)
        self.subject, self.seconds = subject, seconds


class Stopped(KeyboardInterrupt):
    """Raised in a step with a `grace` period when it is cancelled or has timed out.

    As a `KeyboardInterrupt` it passes `except Exception`, and database drivers that cancel their
    query on Ctrl-C do so for this too.
    """


def unchosen(job: Job, step: str, branch: Branch) -> tuple[str, ...]:
    """The steps that a branch skips. It spares a join: one with a `when`, below a chosen step."""
    followers = {each.name: each for each in job.steps if step in each.after}
    for name in branch.steps:
        if name not in followers:
            listed = f"They are: {', '.join(followers)}." if followers else "There is none."
            raise UsageError(
                f"{step!r} returned a Branch to {name!r}, which is not among the steps directly "
                f"after it.{suggest(name, followers)} {listed} Put one there with >>."
            )
    below = set(branch.steps)
    for each in job.steps:
        joins = each.flow is not None and each.flow.when != "all_succeeded"
        if not below.isdisjoint(each.after) and (joins or each.name not in followers):
            below.add(each.name)
    return tuple(name for name in followers if name not in below)


def _step_name(given: object) -> str:
    name = given if isinstance(given, str) else getattr(getattr(given, "task", given), "name", None)
    if not isinstance(name, str):
        raise UsageError(f"hw.Branch takes the names of steps, not {arguments.shown(given)}.")
    return name
