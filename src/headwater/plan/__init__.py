"""Every decision. Nothing here does I/O, reads a clock or starts a thread."""

from headwater.plan.planner import Planner
from headwater.plan.reading.outlook import Outlook
from headwater.plan.reading.warnings import warnings

__all__ = ["Outlook", "Planner", "warnings"]
