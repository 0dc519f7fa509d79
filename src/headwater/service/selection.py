"""Selections, under the name by which the service imports them."""

from headwater.model.selection import Selection

__all__ = ["Selection"]
