"""Workers, executors and the value store."""

import contextlib
from collections.abc import Callable
from typing import TYPE_CHECKING

from headwater.model.questions import Desk, unattended

if TYPE_CHECKING:
    from headwater.execute.dask import DaskExecutor
    from headwater.execute.local import LocalExecutor
    from headwater.model.work import Report


def open_executor(
    url: str | None,
    store_url: str,
    report: "Callable[[Report], None]",
    workers: int,
    desk: Desk = unattended,
) -> "LocalExecutor | DaskExecutor":
    """Return the executor that `--executor` names. It has no code until its first `reload`."""
    from headwater.execute.store import Store, StoreUnavailable

    with contextlib.suppress(StoreUnavailable):  # it may be back before a step needs it
        Store(store_url).check()
    if url is None or url.strip().lower() in ("", "local"):
        from headwater.execute.local import LocalExecutor

        return LocalExecutor(store_url, report, workers, desk)
    from headwater.execute.dask import DaskExecutor

    return DaskExecutor(url, store_url, report, desk)
