"""Whether a worker, local or on Dask, has what an attempt requires and the scheduler's code."""

from collections.abc import Iterable, Mapping

from headwater.execute.host import Host
from headwater.execute.messages import Ready, Refused
from headwater.model.errors import DefinitionError
from headwater.model.work import Assignment

_OTHER_CODE = (
    "its definitions differ from the scheduler's; give both the same code and release, "
    "and restart the scheduler if its own is out of date"
)


def fits(assignment: Assignment, provides: Mapping[str, float], busy: Iterable[Assignment]) -> bool:
    """Return whether what a worker provides covers one more attempt."""
    if not assignment.requires:
        return True
    used = [need for other in busy for need in other.requires]
    return all(
        amount + sum(taken for name, taken in used if name == tag) <= provides.get(tag, 0) + 1e-9
        for tag, amount in assignment.requires
    )


def mismatch(host: Host, digest: str) -> str | None:
    """Wait for a host to load, and say why it cannot run the definitions with this digest."""
    try:
        return None if host.wait().digest == digest else _OTHER_CODE
    except DefinitionError as error:
        return problem_of(Refused(error.message, error.location))


def problem_of(message: Ready | Refused) -> str:
    if isinstance(message, Ready):
        return _OTHER_CODE
    return f"it cannot load the definitions: {DefinitionError(message.message, message.location)}"
