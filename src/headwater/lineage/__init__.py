"""What a step really read and wrote, set against what it declares."""

from headwater.lineage.observer import Observer, Watching, default_mode, install

__all__ = ["Observer", "Watching", "default_mode", "install"]
