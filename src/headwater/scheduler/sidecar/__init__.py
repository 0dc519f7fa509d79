"""Watchers and alert handlers are user code, so they run in a process beside the scheduler."""

from headwater.scheduler.sidecar.supervisor import Sidecar

__all__ = ["Sidecar"]
