"""Which releases of Dagster the runtime has been tested with."""

from importlib.metadata import version

from headwater.define.remarks import Remark
from headwater.model.errors import DefinitionError

TESTED = "1.13.27"
_SERIES = TESTED.rpartition(".")[0]
_FIX = f"Install the tested one with `pip install 'dagster=={_SERIES}.*'`."


def check_usable() -> None:
    """Refuse a release that lacks the parts that we call, and remark on any other series."""
    installed = version("dagster")
    try:
        from headwater.runtimes.dagster import instance, internals  # noqa: F401
    except ImportError as error:
        raise DefinitionError(
            f"The runtime cannot use Dagster {installed} ({error}). It is tested with {TESTED}. "
            + _FIX
        ) from None
    if not installed.startswith(f"{_SERIES}."):
        Remark("differs", f"Dagster {installed} is untested: the tests use {TESTED}. {_FIX}")
