"""What dbt's events say of each node, gathered until the node ends."""

import textwrap
from collections.abc import Callable
from dataclasses import dataclass, field

from headwater.dbt.command import Event
from headwater.dbt.outline import Test
from headwater.define.examining import CheckResult, Warned

_MAX_MESSAGE_LENGTH = 1_000
MAX_SQL_LENGTH = 100_000
# The second names a file in the invocation's folder, which is removed.
_UNSHOWN = ("MainStackTrace", "SQLCompiledPath")


@dataclass
class Ending:
    """How a node, or one period of a microbatch model, ended."""

    status: str
    message: str
    seconds: float
    rows: int | None = None
    failures: int = 0
    periods: dict[int, "Ending"] = field(default_factory=dict)  # by place in the range, from 0

    @property
    def succeeded(self) -> bool:
        return self.status == "success"

    def verdict(self, test: Test) -> CheckResult:
        extra = {"failures": self.failures} if self.status != "error" else None
        message = textwrap.shorten(self.message, _MAX_MESSAGE_LENGTH)  # the log has all of it
        if self.status == "warn" and test.blocks:  # over `warn_if`, and short of `error_if`
            return Warned(False, message, extra)
        return CheckResult(self.status == "pass", message, extra)


class Listener:
    """Turns events into calls. Those of log lines have the id "" if they are about no node."""

    def __init__(
        self,
        clean: Callable[[object], str],
        on_line: Callable[[str, str], None],
        on_end: Callable[[str, Ending], None],
        on_start: Callable[[str], None] = lambda id: None,
    ) -> None:
        self._clean = clean
        self._on_line = on_line
        self._on_end = on_end
        self._on_start = on_start
        self._periods: dict[str, dict[int, Ending]] = {}
        # By thread, as the periods of one model may run side by side.
        self._period: dict[str, int] = {}
        self._sql: dict[str, str] = {}
        self._error: dict[str, str] = {}
        #: The last error of each node that has not ended, as one does not if its thread breaks.
        self.unfinished: dict[str, str] = {}
        #: What dbt says of each `on-run-start` or `on-run-end` hook that failed.
        self.failed_hooks: list[str] = []

    def __call__(self, event: Event) -> None:
        name, thread, data = event.info.name, event.info.thread, event.data
        if name == "NodeStart":
            self._sql.pop(thread, None)
            self._on_start(event.node)
        elif name == "SQLQuery":
            self._sql[thread] = str(data.get("sql", ""))
        elif name == "LogBatchResult":
            self._period[thread] = int(data.get("batch_index", 1)) - 1
        elif name == "GenericExceptionOnRun":
            error = self._clean(data.get("exc", "")).removeprefix("Exception on worker thread. ")
            self._error[thread] = self.unfinished[event.node] = error
        elif name == "NodeFinished":
            self._finished(event)
        elif name == "RunResultError" and event.node.startswith("operation."):
            self.failed_hooks.append(self._clean(event.info.msg))
        if event.info.level != "debug" and event.info.msg and name not in _UNSHOWN:
            self._on_line(event.node, self._clean(event.info.msg))

    def _finished(self, event: Event) -> None:
        id, thread, result = event.node, event.info.thread, event.data.get("run_result", {})
        rows = (result.get("adapter_response") or {}).get("rows_affected")
        ending = Ending(
            str(result.get("status")),
            self._error.pop(thread, "") or self._clean(result.get("message") or ""),
            float(result.get("execution_time") or 0),
            int(rows) if isinstance(rows, int | float) and rows >= 0 else None,
            int(result.get("num_failures") or 0),
        )
        if ending.status in ("error", "fail") and ending.message != "ERROR":
            self._on_line(id, ending.message)
            if sql := self._sql.pop(thread, ""):
                self._on_line(id, f"The last statement:\n{self._clean(sql[:MAX_SQL_LENGTH])}")
        if (place := self._period.pop(thread, None)) is not None:
            self._periods.setdefault(id, {})[place] = ending
            return
        ending.periods = self._periods.pop(id, {})
        if errors := [each.message for each in ending.periods.values() if each.status == "error"]:
            ending.message = errors[0]
        self.unfinished.pop(id, None)
        self._on_end(id, ending)
