"""Draw partitions as a calendar, one character each."""

from collections import defaultdict
from datetime import date
from typing import TYPE_CHECKING

from headwater.cli import words
from headwater.cli.output import Styled, say, table

if TYPE_CHECKING:
    from headwater.service.views.partitions import Cell, GridView

MARKS = {
    "fresh": "#",
    "empty": "o",
    "stale": "~",
    "missing": ".",
    "queued": "q",
    "running": ">",
    "failed": "X",
}
_FROZEN_MARKS = {"frozen": "*", "frozen with a changed input": "!"}
_MAX_LINES = 120
_MAX_CALENDARS = 20
_RULERS = {
    "hourly": "0     3     6     9     12    15    18    21",
    "daily": "1       5         10        15        20        25        30",
    "weekly": "1        10        20        30        40        50",
    "monthly": "J F M A M J J A S O N D",
}


def draw(grid: "GridView") -> None:
    if grid.period is None:
        table(("partition", "state"), ((c.partition, _in_words(c)) for c in grid.cells))
        return
    series: dict[str, list[Cell]] = defaultdict(list)
    for cell in grid.cells:
        series[cell.partition.partition("|")[2]].append(cell)
    shown = list(series.items())[:_MAX_CALENDARS]
    for name, cells in shown:
        if name:
            say(Styled(name, "bold"))
        _draw_series(grid.period, cells, _MAX_LINES // len(shown))
        say()
    if len(shown) < len(series):
        say(f"{words.count(len(series) - len(shown), 'more key')}: --json lists every partition.")
    marks = MARKS | _FROZEN_MARKS if any(cell.frozen for cell in grid.cells) else MARKS
    legend = [
        part for word, mark in marks.items() for part in ("  ", _mark(word, mark), f" {word}")
    ]
    say(*legend[1:])


def _draw_series(period: str, cells: "list[Cell]", most_lines: int) -> None:
    lines: dict[str, list[str]] = {}
    for cell in cells:
        title, column = _place(period, cell.partition.partition("|")[0])
        line = lines.setdefault(title, [])
        # The hour that a clock change repeats takes the next column, and moves the rest along.
        line += [""] * (column - len(line))
        line.append(_word(cell))
    titles = list(lines)
    if hidden := max(len(titles) - most_lines, 0):
        say(Styled(f"({words.count(hidden, 'earlier line')}: use --from and --to)", "dim"))
    say(" " * (len(titles[0]) + 2), Styled(_RULERS[period], "dim"))
    gap = "" if period == "weekly" else " "
    for title in titles[hidden:]:
        say(
            title,
            "  ".removesuffix(gap),
            *(_mark(word, gap + (MARKS | _FROZEN_MARKS).get(word, " ")) for word in lines[title]),
        )


def _word(cell: "Cell") -> str:
    """A frozen partition that is not complete keeps the mark that says so."""
    if cell.outdated:
        return "frozen with a changed input"
    return "frozen" if cell.frozen and cell.state in ("fresh", "empty") else cell.state


def _in_words(cell: "Cell") -> Styled:
    flag = ", frozen with a changed input" if cell.outdated else ", frozen" if cell.frozen else ""
    return _mark(cell.state, f"{cell.state}{flag}")


def _place(period: str, key: str) -> tuple[str, int]:
    """Return the title of a key's line and its column."""
    if period == "hourly":
        return key[:10], int(key[11:13])
    if period == "daily":
        return key[:7], int(key[8:10]) - 1
    if period == "monthly":
        return key[:4], int(key[5:7]) - 1
    return key[:4], (date.fromisoformat(key).timetuple().tm_yday - 1) // 7


def _mark(word: str, text: str) -> Styled:
    return Styled(text, words.STYLES.get(word.partition(" ")[0], ""))
