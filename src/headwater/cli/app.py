"""The table of commands. A command's module is imported only when it is called."""

from typing import Literal

from cyclopts import App, CycloptsError, Group, Parameter

from headwater import __version__
from headwater.model.errors import UsageError

_COMMANDS = {
    "Run": (
        ("dev", "serving:dev", "Keep assets fresh, and reload on edits."),
        ("serve", "serving:serve", "Keep assets fresh: scheduler, workers, watchers and web."),
        ("run", "building:run", "Build what is missing, stale, failed or late, then exit."),
        ("trigger", "building:trigger", "Run one job now."),
        ("backfill", "backfills:backfill", "Make a range of partitions complete."),
    ),
    "See": (
        ("status", "status:status", "Show the state of every asset."),
        ("why", "status:why", "Explain a state, what it waits for and when it runs next."),
        ("partitions", "partitions:partitions", "Show the completeness grid, or adopt data."),
        ("assets", "assets:app", "Inspect assets, or record an update by hand."),
        ("alerts", "operating:alerts", "List alerts."),
        ("health", "operating:health", "Show the scheduler, workers, watchers and next runs."),
        ("lineage", "lineage:lineage", "Set declared reads and writes against those observed."),
    ),
    "Operate": (
        ("runs", "runs:app", "List, inspect, cancel and retry runs."),
        ("backfills", "backfills:app", "List, inspect, pause, resume and cancel backfills."),
        ("pause", "operating:pause", "Start no more runs, of some jobs or of all."),
        ("resume", "operating:resume", "Undo a pause."),
        ("gc", "upkeep:gc", "Remove old values, logs and runs."),
        ("db", "upkeep:app", "Upgrade, back up or copy the ledger."),
    ),
    "Develop": (
        ("init", "starter:init", "Write a small working project with a test."),
        ("check", "checking:check", "Validate the definitions, and warn of likely mistakes."),
        ("simulate", "checking:simulate", "Forecast runs, work and lateness."),
        ("completion", "app:completion", "Print the completion script for a shell."),
    ),
}


def build_app(called: str = "") -> App:
    """The command that is `called` gets its help from its docstring, and the rest a summary."""
    app = App(
        name="headwater",
        help="Declare the data that should exist and how fresh it must be.",
        version=__version__,
        help_format="plaintext",
        default_parameter=Parameter(negative=(), show_default=lambda value: value or None),
        result_action="return_value",
        exit_on_error=False,
        print_error=False,
        suppress_keyboard_interrupt=False,
    )
    for place, (title, commands) in enumerate(_COMMANDS.items()):
        group = Group(title, sort_key=place)
        for order, (name, target, summary) in enumerate(commands):
            path = f"headwater.cli.{target}"
            text = None if name == called else summary
            app.command(path, name=name, help=text, group=group, sort_key=order)
    app["--help"].group = app["--version"].group = Group("Options", sort_key=len(_COMMANDS))
    return app


def dispatch(arguments: list[str]) -> int:
    if arguments and arguments[0].partition("=")[0] in ("-f", "--file", "-m", "--module"):
        raise UsageError(
            f"{arguments[0]} goes after the command, as in `headwater status -f assets.py`."
        )
    try:
        return int(build_app(*arguments[:1])(arguments) or 0)
    except CycloptsError as error:
        error.verbose = False
        command = " ".join(("headwater", *(error.command_chain or ())))
        raise UsageError(f"{error}\nSee `{command} --help`.") from None


def completion(shell: Literal["bash", "zsh", "fish"], /) -> None:
    """Print the completion script for a shell.

    For bash, add this to ~/.bashrc: eval "$(headwater completion bash)"
    """
    print(build_app().generate_completion(shell=shell))
