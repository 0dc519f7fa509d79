"""What the clock alone will bring a job, with no news from outside."""

from headwater.model.times import NEVER
from headwater.model.topology import JobNode, reach


def awaits_news(node: JobNode) -> bool:
    """Whether its later runs wait for updates, which no look ahead can foresee."""
    upstream = reach([node], upstream=True)
    return any(each.job.condition is not None for each in upstream) or any(
        arrow.asset.scheme and not arrow.asset.writers for each in upstream for arrow in each.inputs
    )


def next_tick(node: JobNode, now: float) -> float:
    """The next tick of a job or its upstream, if what follows from that can be foreseen."""
    crons = {cron for each in reach([node], upstream=True) for cron in each.crons}
    return min(cron.after(now) for cron in crons) if crons and not awaits_news(node) else NEVER
