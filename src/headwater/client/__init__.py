"""The commands as methods, on this machine's ledger or on a server."""

from headwater.client.client import Client, load

__all__ = ["Client", "load"]
