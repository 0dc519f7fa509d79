"""Every decision. Nothing here reads a clock, starts a thread or writes outside memory.

Its only I/O is to fetch rows, when first needed, through the `Archive` that it is given.
"""

from headwater.plan.planner import Planner
from headwater.plan.reading.outlook import Outlook

__all__ = ["Outlook", "Planner"]
