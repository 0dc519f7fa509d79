"""The queries and commands that every front end shares."""

from headwater.scheduler.sending import NoReplyError
from headwater.service.service import Service

__all__ = ["NoReplyError", "Service"]
