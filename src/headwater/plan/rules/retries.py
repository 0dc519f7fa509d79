"""When a step that has failed goes again."""

from headwater.model.graph import Step

LONGEST_RETRY_DELAY_SECONDS = 3600.0


def retry_delay(step: Step, failures: int, asked: float | None = None) -> float | None:
    """The seconds until a step that has failed so often goes again, or None if it does not."""
    if failures > step.retries:
        return None
    if asked is not None:
        return asked
    delay: float = step.retry_delay_seconds * 2 ** min(failures - 1, 40)
    return min(delay, max(LONGEST_RETRY_DELAY_SECONDS, step.retry_delay_seconds))
