"""The `lineage` command."""

from typing import TYPE_CHECKING

from headwater.cli.clients import (
    client_for,
)
from headwater.cli.options import NO_SOURCE, Json, Source
from headwater.cli.output import Styled, emit_json, note, say
from headwater.model.wording import count

if TYPE_CHECKING:
    from headwater.service.lineage import FindingRow


def lineage(*, json: Json = False, source: Source = NO_SOURCE) -> int:
    """Compare what jobs declare with what they really read and wrote. Exit 1 on findings."""
    with client_for(source, definitions=True) as client:
        found = client.lineage()
    jobs = found.jobs
    if json:
        emit_json(found.findings)
    else:
        for row in found.findings:
            _show(row)
        total = count(len(found.findings), "finding") if found.findings else "No findings"
        say(f"{total}. Jobs observed: {found.observed_jobs} of {jobs}.")
        if jobs and not found.observed_jobs:
            say("A job is observed when it runs: try `headwater run --force`.")
    for hint in found.hints:
        (note if json else say)(Styled("hint: ", "cyan"), f"{hint.message} {hint.fix}")
    return 1 if found.findings else 0


def _show(row: "FindingRow") -> None:
    say(Styled(row.kind, "yellow"), f"  {row.location}  (run {row.run})")
    say(f"  {row.message}")
    if row.kind == "too_coarse":
        say(f"  Runs wasted so far: {row.wasted_runs}.")
    say(f"  {row.fix}")
    say()
