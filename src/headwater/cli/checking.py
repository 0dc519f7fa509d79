"""`check` and `simulate`: what the definitions on disk would do, with nothing run."""

from typing import Annotated

from cyclopts import Parameter

from headwater.cli import words
from headwater.cli.options import NO_SOURCE, Json, Source
from headwater.cli.output import Styled, emit_json, say
from headwater.cli.project import looking


def check(
    *,
    strict: Annotated[bool, Parameter(help="Exit 1 if there are warnings.")] = False,
    json: Json = False,
    source: Source = NO_SOURCE,
) -> int:
    """Validate the definitions, and warn of likely mistakes. Exits 2 if they do not load."""
    with looking(source, on_disk=True) as service:
        found = service.operations.check()
    if json:
        emit_json(found)
    else:
        for each in found.warnings:
            where = f"{each.location}: " if each.location else ""
            say(where, Styled("warning: ", "yellow"), each.message)
        say(
            f"The definitions are valid: {words.count(found.assets, 'asset')}, "
            f"{words.count(found.jobs, 'job')}, {words.count(len(found.warnings), 'warning')}."
        )
    return int(strict and bool(found.warnings))
