"""Parse a command line. A command's module is imported only when it is called."""

from typing import Literal

from cyclopts import App, CycloptsError, Group, Parameter

from headwater.cli.commands import COMMANDS, PURPOSE
from headwater.model.errors import UsageError
from headwater.model.release import RELEASE
from headwater.project import environment


def build_app(called: str = "") -> App:
    """The command that is `called` gets its help from its docstring, and the rest a summary."""
    app = App(
        name="headwater",
        help=PURPOSE,
        version=RELEASE,
        help_format="plaintext",
        default_parameter=Parameter(negative=(), show_default=lambda value: value or None),
        result_action="return_value",
        exit_on_error=False,
        print_error=False,
        suppress_keyboard_interrupt=False,
    )
    for place, (title, commands) in enumerate(COMMANDS.items()):
        group = Group(title, sort_key=place)
        for order, (name, target, summary) in enumerate(commands):
            path = f"headwater.cli.{target}"
            text = None if name == called else summary
            app.command(path, name=name, help=text, group=group, sort_key=order)
    return app


def dispatch(arguments: list[str]) -> int:
    if arguments and arguments[0].partition("=")[0] in ("-f", "--file", "-m", "--module"):
        raise UsageError(
            f"{arguments[0]} goes after the command, as in `headwater status -f assets.py`."
        )
    try:
        with environment.temporary():  # `main` may be called by a program that goes on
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
