"""Every decision. Nothing here does I/O, reads a clock or starts a thread."""

from headwater.plan.checks import warnings
from headwater.plan.outlook import Outlook
from headwater.plan.planner import Planner

__all__ = ["Outlook", "Planner", "warnings"]
