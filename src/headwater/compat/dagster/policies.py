"""What a Dagster asset says about when it should run."""

from datetime import timedelta
from enum import Enum
from typing import Any, NoReturn

from headwater.compat.crons import cron_of
from headwater.compat.dagster.advice import unsupported
from headwater.compat.dagster_terms import freshness_options
from headwater.compat.refusing import screen
from headwater.define.arguments import checked
from headwater.define.conditions import Cron
from headwater.model.errors import UsageError

_NATIVE_CONDITIONS = (
    "Use AutomationCondition.eager() or .on_cron(...), or a native asset with max_lag= or "
    "schedule=a & (b | c)."
)


class FreshnessPolicy:
    @checked
    def __init__(
        self,
        maximum_lag_minutes: float,
        cron_schedule: str | None = None,
        cron_schedule_timezone: str | None = None,
    ) -> None:
        if not isinstance(maximum_lag_minutes, int | float) or not 0 <= maximum_lag_minutes < 1e7:
            raise UsageError("maximum_lag_minutes is a number of minutes, such as 30.")
        self.maximum_lag_minutes = maximum_lag_minutes
        self.options = freshness_options(maximum_lag_minutes, cron_schedule, cron_schedule_timezone)

    @staticmethod
    def time_window(*_: object, **__: object) -> NoReturn:
        raise unsupported(
            "This FreshnessPolicy only reports, which is not supported. Use "
            "FreshnessPolicy(maximum_lag_minutes=...), or max_lag= on a native asset."
        )

    cron = time_window


class _OtherConditions(type):
    def __getattr__(cls, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        raise unsupported(f"{cls.__name__}.{name} is not supported. {_NATIVE_CONDITIONS}")


class AutomationCondition(metaclass=_OtherConditions):
    def __init__(self, cron: Cron | None = None, *, lazy: bool = False) -> None:
        self.cron = cron
        self.is_lazy = lazy

    @staticmethod
    def eager(**others: object) -> "AutomationCondition":
        screen("eager", others)
        return AutomationCondition()

    @staticmethod
    def on_cron(cron_schedule: str, cron_timezone: str = "UTC") -> "AutomationCondition":
        return AutomationCondition(cron_of(cron_schedule, cron_timezone))

    def with_label(self, label: str) -> "AutomationCondition":
        return self

    def _combined(self, *_: object, **__: object) -> NoReturn:
        raise unsupported(f"Combined automation conditions are not supported. {_NATIVE_CONDITIONS}")

    __and__ = __or__ = __invert__ = without = replace = allow = ignore = since = _combined
    with_rules = without_rules = _combined


class AutoMaterializePolicy(AutomationCondition):
    @staticmethod
    def lazy() -> AutomationCondition:
        return AutomationCondition(lazy=True)


class Backoff(Enum):
    LINEAR = "LINEAR"
    EXPONENTIAL = "EXPONENTIAL"


class Jitter(Enum):
    FULL = "FULL"
    PLUS_MINUS = "PLUS_MINUS"


class RetryPolicy:
    @checked
    def __init__(
        self,
        max_retries: int = 1,
        delay: float | None = None,
        backoff: Backoff | None = None,
        jitter: Jitter | None = None,
    ) -> None:
        pause = timedelta(seconds=delay or 0)
        self.options: dict[str, Any] = {"retries": max_retries, "retry_delay": pause}
