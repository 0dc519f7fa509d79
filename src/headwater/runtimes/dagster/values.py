"""What is stored for a value that one of Dagster's I/O managers keeps.

Any project of a workspace may open such a value, so this module does not import Dagster.
"""

from collections.abc import Callable
from typing import Any

from headwater.define.outputs import Elsewhere
from headwater.model.errors import HeadwaterError

Loader = Callable[[list[str], str | None, type | None], object]

# A stored `Managed` is read by this module's name alone, and so must find the project here.
_loaders: list[Loader] = []


def serve(loader: Loader) -> None:
    _loaders[:] = [loader]


class Managed(Elsewhere):
    """Stored in place of a value that the project's own I/O manager keeps."""

    def __init__(self, key: Any, partition: str | None, kind: type) -> None:
        importable = "<locals>" not in kind.__qualname__
        spelled = partition and str(partition)
        super().__init__(fetch, list(key.path), spelled, kind if importable else None)


def fetch(path: list[str], partition: str | None, kind: type | None) -> object:
    """Stored values name this function, so its name and its arguments must stay."""
    if not _loaders:
        raise out_of_reach(path)
    return _loaders[0](path, partition, kind)


def out_of_reach(path: list[str]) -> HeadwaterError:
    asset = ".".join(path)
    return HeadwaterError(
        f"An I/O manager of Dagster's keeps the value of {asset}, and only the project that has "
        f'that manager can load it. In another project, declare reads=["{asset}"] with no '
        "parameter for it, and read the data from where the manager writes it. Or move the reader "
        "into the asset's project, or take the manager off the asset so that Headwater stores it."
    )
