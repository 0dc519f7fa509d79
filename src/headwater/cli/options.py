"""Options that several commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Group, Parameter

from headwater.model.errors import UsageError

_DEFINITIONS = Group("Definitions (else those in pyproject.toml, else those last loaded)")
MAX_WORKERS = 1024


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Source:
    """Where the definitions are."""

    file: Annotated[
        Path | None, Parameter(alias="-f", group=_DEFINITIONS, help="A Python file or a folder.")
    ] = None
    module: Annotated[
        str | None, Parameter(alias="-m", group=_DEFINITIONS, help="A module or a package.")
    ] = None
    runtime: Annotated[
        str | None,
        Parameter(group=_DEFINITIONS, help="airflow or dagster: let the real package load them."),
    ] = None
    workspace: Annotated[
        Path | None, Parameter(group=_DEFINITIONS, help="A headwater.toml that lists projects.")
    ] = None
    replace: Annotated[
        bool, Parameter(group=_DEFINITIONS, help="Let them replace those of a stopped server.")
    ] = False
    env_file: Annotated[
        Path | None,
        Parameter(group=_DEFINITIONS, help="Variables, in place of env_file in pyproject.toml."),
    ] = None

    @property
    def names_definitions(self) -> bool:
        return (self.file, self.module, self.workspace) != (None, None, None)


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Act(Source):
    """What every command that changes something takes."""

    reason: Annotated[str | None, Parameter(help="Why, for the audit trail.")] = None


def _check_workers(_: object, workers: int | None) -> None:
    if workers is not None and not 1 <= workers <= MAX_WORKERS:
        raise ValueError(f"Use 1 to {MAX_WORKERS}.")


NO_SOURCE = Source()
NO_ACT = Act()
Since = Annotated[
    str | None,
    Parameter(help="Only from this date or time on, in UTC, or this long ago, as in 2h."),
]
Until = Annotated[str | None, Parameter(help="Only before this date or time, or this long ago.")]
Json = Annotated[bool, Parameter(help="Print JSON, and nothing else, on standard output.")]
Terms = Annotated[
    str, Parameter(help="name, +name (with its upstream), name+, a glob, tag:x or a URI.")
]
Name = Annotated[str, Parameter(help="An asset or a job, or an asset's URI.")]
Partition = Annotated[str | None, Parameter(alias="-p", help="A partition key.")]
First = Annotated[str | None, Parameter(name="--from", help="The first key; else the oldest.")]
Last = Annotated[str | None, Parameter(name="--to", help="The last key; else the newest due.")]
Limit = Annotated[int, Parameter(alias="-n", help="List at most this many, newest first.")]
Workers = Annotated[
    int | None,
    Parameter(
        help="How many steps run at once; else one a core, from 4 to 16.", validator=_check_workers
    ),
]
ExecutorUrl = Annotated[str | None, Parameter(help="Run steps on a cluster: dask://HOST:PORT.")]
Params = Annotated[str | None, Parameter(help="A JSON object for context.params, or @FILE.")]
Yes = Annotated[bool, Parameter(alias="-y", help="Do not ask first.")]
Wait = Annotated[
    bool | None,
    Parameter(
        negative="--detach",
        help="Follow it to its end, or return at once. It is followed if no scheduler runs.",
    ),
]


def json_object(text: str | None, flag: str) -> dict[str, Any] | None:
    """Read the JSON object given to a flag: as text, or as @FILE."""
    import json

    if text is None:
        return None
    example = f"""Write it like {flag} '{{"rows": 10}}', or name a file as @FILE."""
    try:
        # Given bytes, the reader allows for a byte order mark and for UTF-16.
        data = Path(text[1:]).read_bytes() if text.startswith("@") else text.lstrip("\ufeff")
        value = json.loads(data, parse_constant=_refuse_constant)
    except OSError as error:
        raise UsageError(f"{flag}: cannot read {text[1:]}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise UsageError(f"{flag}: {text[1:]} is not in UTF-8. Save it as UTF-8.") from None
    except RecursionError:
        raise UsageError(f"{flag} is nested too deeply.") from None
    except ValueError as error:
        raise UsageError(f"{flag} is not JSON: {error}. {example}") from None
    if not isinstance(value, dict):
        raise UsageError(f"{flag} must be a JSON object. {example}")
    return value


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON number")
