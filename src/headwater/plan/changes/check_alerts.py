"""What people are told when a check begins or ceases to fail."""

from collections.abc import Iterable

from headwater.model.facts import Review
from headwater.model.reasons import label, sentence
from headwater.model.records import Verdict
from headwater.plan.memory import incidents
from headwater.plan.memory.state import State

REFUSAL = "Check "  # begins the error of a run or a slot that a check has failed
_NAMED = 5


def describe(name: str, key: str, failed: Iterable[Verdict]) -> str:
    verdicts = sorted(failed, key=lambda each: not each.blocks)
    told = [
        sentence(
            f"{REFUSAL}{each.check} {'refused' if each.blocks else 'warns about'} "
            + label(name, key)
            + (f": {each.message}" if each.message else "")
        )
        for each in verdicts[:_NAMED]
    ]
    more = len(verdicts) - _NAMED
    return " ".join(told) + (f" {more:,} more failed." if more > 0 else "")


def report(state: State, before: Review, after: Review, run: int | None, words: str) -> None:
    """Alert once for each check that begins to fail. `words` say why the trouble is over."""
    name, key = after.asset, after.key
    known = {(each.check, each.severity) for each in before.failed}
    is_news = any((each.check, each.severity) not in known for each in after.failed)
    if not after.failed:
        incidents.end(state, "check", name, key, words)
        return
    if before.blocks and not after.blocks:
        incidents.end(state, "check", name, key, "is no longer held back by a check")
    message = describe(name, key, after.failed)
    if after.blocks:
        message += " All that is downstream is held back."
    if not incidents.is_open(state, "check", name, key):
        incidents.begin(state, "check", name, key, message, run)
    elif is_news:
        incidents.alert(state, "check", name, key, message, run)
