"""States, times and counts as the commands write them."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from headwater.cli.output import Styled
from headwater.model.times import format_duration, format_time
from headwater.model.wording import count as count
from headwater.model.wording import some as some

if TYPE_CHECKING:
    from headwater.service.views.assets import StatusView

STYLES = {
    "fresh": "green",
    "succeeded": "green",
    "recovered": "green",
    "stale": "yellow",
    "paused": "yellow",
    "stalled": "yellow",
    "retrying": "yellow",
    "lineage": "yellow",
    "frozen": "yellow",
    "running": "cyan",
    "open": "cyan",
    "queued": "blue",
    "failed": "bold red",
    "check": "bold red",
    "dropped": "bold red",
    "late": "bold red",
    "overdue": "bold red",
    "watcher": "bold red",
    "missing": "dim",
    "cancelled": "magenta",
}


def state(word: str) -> Styled:
    return Styled(word, STYLES.get(word, ""))


def condition(status: "StatusView") -> Styled:
    """Return a state with what is shown beside it."""
    troubles = {
        "a step failed": status.failing,
        "late": status.late,
        "overdue": status.overdue,
        "watcher failing": status.watcher_failing,
    }
    flags = [word for word, holds in {**troubles, "paused": status.paused}.items() if holds]
    if status.frozen or status.outdated:
        flags.append("frozen with a changed input" if status.outdated else "frozen")
    style = STYLES["late"] if any(troubles.values()) else STYLES.get(status.state, "")
    return Styled(", ".join((status.state, *flags)), style)


def left_out(frozen: int) -> str:
    return (
        f"Left out {count(frozen, 'frozen partition')}. "
        "`headwater partitions NAME` shows those of a job, and `--thaw` lets them run."
    )


def duration(seconds: float | None) -> str:
    return "" if seconds is None else format_duration(seconds)


def instant(time: datetime | None) -> str:
    return "" if time is None else format_time(time.timestamp())


def ago(time: datetime | None) -> str:
    if time is None:
        return ""
    seconds = round((datetime.now(UTC) - time).total_seconds())
    if seconds == 0:
        return "now"
    return f"{format_duration(seconds)} ago" if seconds > 0 else f"in {format_duration(-seconds)}"


def when(time: datetime | None) -> str:
    return "" if time is None else f"{instant(time)} ({ago(time)})"


def tally(counts: Mapping[str, int] | None) -> str:
    return ", ".join(f"{number:,} {word}" for word, number in (counts or {}).items() if number)


def span(first: str | None, last: str | None) -> str:
    if first and first == last:
        return first
    return f"{first or 'the oldest'} to {last or 'the newest'}"
