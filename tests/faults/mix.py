"""Which features a seed has, and the harness that plays them together."""

from functools import cache
from random import Random

from tests.faults.batches import Batching
from tests.faults.checks import Checking
from tests.faults.flow import Flowing
from tests.faults.harness import Harness
from tests.faults.joins import Joining
from tests.faults.periods import Cascading, Freezing
from tests.faults.projects import Workspace
from tests.faults.reshaping import Reshaping
from tests.faults.retired import Retiring

# The first heals first, and prepares last.
FEATURES = {
    each.feature: each
    for each in (
        Reshaping,
        Workspace,
        Joining,
        Retiring,
        Freezing,
        Cascading,
        Batching,
        Checking,
        Flowing,
    )
}
_WITH_RESHAPING = ("reshaping", "flow")  # the other judges take each job's scheme to be fixed


@cache
def kind_of(names):
    """The harness for "plain", or for features such as "checks+batches"."""
    if unknown := set(names.split("+")) - {*FEATURES, Harness.feature}:
        raise SystemExit(
            f"There is no feature {unknown.pop()!r}. Choose from {', '.join(FEATURES)}."
        )
    chosen = tuple(each for name, each in FEATURES.items() if name in names.split("+"))
    return type("Mixed", chosen or (Harness,), {"feature": names})


def mix_of(seed):
    random = Random(f"mix {seed}")
    if random.random() < 0.1:
        return kind_of("+".join(_WITH_RESHAPING[: random.randint(1, len(_WITH_RESHAPING))]))
    share = random.choice([0.2, 0.4, 0.4, 0.7])
    names = [name for name in FEATURES if name != Reshaping.feature and random.random() < share]
    return kind_of("+".join(names) or Harness.feature)
