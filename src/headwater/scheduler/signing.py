"""Who is acting, and why."""

import os
import pwd

from headwater.model.access import Actor, Signature
from headwater.model.errors import UsageError
from headwater.model.names import redact_prose

MAX_REASON_CHARACTERS = 1000


def signature(actor: Actor, reason: str | None) -> Signature:
    if reason and len(reason) > MAX_REASON_CHARACTERS:
        raise UsageError(f"Give the reason in {MAX_REASON_CHARACTERS:,} characters.", "reason")
    return Signature(actor, redact_prose(reason.strip()) if reason else "")


def system_user() -> Actor:
    """Whoever can open the ledger can do anything to it, and so is an admin.

    The name is the account's. `getpass` would take it from a variable that anyone can set.
    """
    try:
        name = pwd.getpwuid(os.getuid()).pw_name
    except KeyError:  # as in a container that is run with a number
        name = f"uid {os.getuid()}"
    return Actor(name, "local", "admin")
