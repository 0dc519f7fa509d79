"""Everything that commands print. Users' text passes through `safe`, and so stays text."""

import re
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    from rich.console import Console

INTERRUPTED = 130  # the exit code after Ctrl-C

# Laying a table out to fit the terminal takes about a millisecond a row.
_MAX_FITTED_ROWS = 500
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*m")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_BEYOND_ASCII = re.compile(r"[^\x00-\x7e]+")


class Styled(str):
    """Text with a style that only a terminal shows."""

    style: str

    def __new__(cls, text: str, style: str) -> "Styled":
        self = super().__new__(cls, text)
        self.style = style
        return self


def safe(text: str) -> str:
    """Drop colour codes, and spell out what a terminal would otherwise obey."""
    text = _COLOUR_CODE.sub("", text).replace("\r\n", "\n")
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def console(stream: TextIO) -> "Console":
    from rich.console import Console

    return Console(file=stream, markup=False, emoji=False, highlight=False)


def say(*parts: str, end: str = "\n", stream: TextIO | None = None) -> None:
    """Print the parts with nothing between them."""
    stream = stream or sys.stdout
    texts = [safe(part) for part in parts]
    if stream.isatty() and any(isinstance(part, Styled) for part in parts):
        from rich.text import Text

        styled = zip(texts, (getattr(part, "style", "") for part in parts), strict=True)
        terminal = console(stream)
        # Written to the stream, and not by the console, so that it goes above a progress bar.
        with terminal.capture() as rendered:
            terminal.print(Text.assemble(*styled), end="", soft_wrap=True)
        texts = [rendered.get()]
    encoding = stream.encoding or "utf-8"
    stream.write(("".join(texts) + end).encode(encoding, "backslashreplace").decode(encoding))


def note(*parts: str) -> None:
    """Tell the person something that is not the command's result."""
    sys.stdout.flush()
    say(*parts, stream=sys.stderr)
    sys.stderr.flush()


def warn(message: str) -> None:
    note(Styled("warning: ", "yellow"), message)


def complain(message: str) -> None:
    from headwater.model.names import without_tokens

    note(Styled("error: ", "bold red"), without_tokens(message))


def emit_json(value: object) -> None:
    import json

    import msgspec

    text = msgspec.json.format(msgspec.json.encode(value, enc_hook=str), indent=2).decode()
    sys.stdout.write(_BEYOND_ASCII.sub(lambda found: json.dumps(found[0])[1:-1], text) + "\n")


def table(headers: Sequence[str], rows: Iterable[Sequence[str]], *, as_given: bool = False) -> None:
    """Print rows under headers. Unless `as_given`, in capitals and without the empty columns."""
    rows = list(rows)
    kept = [
        at for at in range(len(headers)) if as_given or not rows or any(row[at] for row in rows)
    ]
    titles = [_one_line(headers[at] if as_given else headers[at].upper()) for at in kept]
    cells = [[_one_line(row[at], as_given) for at in kept] for row in rows]
    widths = [max(map(len, column)) for column in zip(titles, *cells, strict=True)]
    if sys.stdout.isatty() and len(cells) <= _MAX_FITTED_ROWS:
        _fitted(titles, cells, widths)
        return
    lines: list[Sequence[str]] = [titles, *cells]
    for line in lines:
        say("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


def fields(pairs: Iterable[tuple[str, str | None]]) -> None:
    """Print labelled values, but for the empty ones."""
    shown = [(label, value) for label, value in pairs if value]
    width = max((len(label) for label, _ in shown), default=0) + 2
    for label, value in shown:
        text = value.replace("\n", "\n" + " " * width)
        say(Styled(label.ljust(width), "dim"), Styled(text, getattr(value, "style", "")))


def can_ask() -> bool:
    return bool(sys.stdin) and sys.stdin.isatty() and sys.stderr.isatty()


def confirm(question: str) -> bool:
    """Ask on a terminal. Elsewhere nobody can answer, and the command itself is the answer."""
    if not can_ask():
        return True
    sys.stdout.flush()
    say(f"{question} [y/N] ", end="", stream=sys.stderr)
    sys.stderr.flush()
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _one_line(cell: str, keep_spaces: bool = False) -> Styled:
    words = re.split(r"[\n\t]", safe(cell)) if keep_spaces else safe(cell).split()
    return Styled(" ".join(words), getattr(cell, "style", ""))


def _fitted(titles: list[Styled], cells: list[list[Styled]], widths: list[int]) -> None:
    from rich.table import Table
    from rich.text import Text

    terminal = console(sys.stdout)
    grid = Table(box=None, pad_edge=False, header_style="bold")
    for title, width in zip(titles, widths, strict=True):
        short = width <= terminal.width // max(len(titles), 4)
        grid.add_column(Text(title), overflow="fold", no_wrap=short)
    for row in cells:
        grid.add_row(*(Text(cell, cell.style) for cell in row))
    terminal.print(grid)
