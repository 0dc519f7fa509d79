"""The command line. Exit 0 is success, 1 is failed work or findings, 2 is bad usage."""

import gc
import os
import sys
from collections.abc import Sequence

from headwater.cli.commands import overview
from headwater.cli.output import INTERRUPTED, complain, note
from headwater.model.errors import HeadwaterError

_PIPE_CLOSED = 141
_OBJECTS_BETWEEN_COLLECTIONS = 200_000


def program() -> int:
    """Be the whole process for one command.

    Imports make many objects and no garbage. By Python's default, collecting while they load and
    again at the exit would take a quarter of a short command's time.
    """
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        return main()
    finally:
        gc.freeze()


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit code."""
    try:
        code = _dispatch(list(sys.argv[1:] if arguments is None else arguments))
        sys.stdout.flush()
        return code
    except HeadwaterError as error:
        complain(str(error))
        return 2
    except KeyboardInterrupt as interrupt:
        note(" ".join(("Interrupted.", *getattr(interrupt, "__notes__", ()))))
        return INTERRUPTED
    except BrokenPipeError:
        # The interpreter flushes once more as it exits, and must find somewhere to write.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    except Exception as error:
        if os.environ.get("HEADWATER_DEBUG"):
            raise
        if isinstance(error, OSError):
            complain(str(error))
        else:
            complain(
                f"Headwater met a fault of its own: {type(error).__name__}: {error}\n"
                "Set HEADWATER_DEBUG=1 and run the command again to see where."
            )
        return 1


def _dispatch(arguments: list[str]) -> int:
    if arguments in ([], ["--help"], ["-h"], ["help"]):
        print(overview())
        return 0
    from headwater.cli.app import dispatch

    return dispatch(arguments)
