"""How a run's log holds the SQL that was compiled for it.

The log is the one place that a worker writes, that secrets are removed from, and that a web server
on another machine can read.
"""

_START = "Compiled SQL:\n"
_END = "\nEnd of the compiled SQL.\n"


def logged(sql: str) -> str:
    return f"{_START}{sql}{_END}"


def found_in(log: str) -> str | None:
    _, started, rest = f"\n{log}".partition(f"\n{_START}")
    sql, ended, _ = rest.rpartition(_END)
    return sql if started and ended else None
