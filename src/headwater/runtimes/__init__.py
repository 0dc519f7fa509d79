"""The real Airflow or Dagster, used as a library to load and execute a project.

Each module named here has `find(origin, importer)`, a `define.loading.Finder`. It is imported only
when a project asks for it, since its library is the user's to install. None of them may import
`headwater.project` or `headwater.execute`, which call them; import-linter holds that.
"""

from headwater.model.errors import UsageError, suggest

RUNTIMES = ("airflow", "dagster")


def runtime_named(text: str, where: str) -> str:
    """Return the runtime that a user has named, in any letter case."""
    if (name := text.strip().lower()) not in RUNTIMES:
        raise UsageError(
            f"{where} is {text!r}, and the runtimes are {' and '.join(RUNTIMES)}."
            f"{suggest(name, RUNTIMES)} Leave it out for Headwater's own definitions.",
            "runtime",
        )
    return name
