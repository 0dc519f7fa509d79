"""What a writer leaves for its successor, in case it does not live to commit."""

from msgspec import Struct


class Docket(Struct, frozen=True, omit_defaults=True):
    """Commands, by names that the scheduler gives them."""

    applying: list[str] = []  # those of the pass under way
    alone: bool = False  # that pass holds one command and nothing else
    doubted: list[str] = []  # they shared a pass that was lost
    guilty: list[str] = []  # each was alone in a pass that was lost
    revision: int = 0  # of the ledger as the pass began; any later one shows that it ended
