"""The form in which definitions travel to a server, for a diff."""

import zlib

from headwater.model.encoding import Decoder, encode
from headwater.model.errors import UsageError
from headwater.model.topology import Topology
from headwater.service.diffing import Proposal

MAX_PROPOSAL_BYTES = 64 << 20
_MAX_PACKED_BYTES = 760_000  # in base64, it must fit the limit on a request's body
_TOO_LARGE = (
    "The definitions are too large to send. Compare one project with --project, or run the "
    "command where the ledger is."
)


def packed(proposal: Proposal) -> bytes:
    if len(data := zlib.compress(encode(proposal).encode(), 9)) > _MAX_PACKED_BYTES:
        raise UsageError(_TOO_LARGE)
    return data


def unpacked(data: bytes) -> Proposal:
    stream = zlib.decompressobj()
    try:
        body = stream.decompress(data, MAX_PROPOSAL_BYTES)
        if not stream.unconsumed_tail:
            proposal = Decoder[Proposal](Proposal).one(body)
            for graph in proposal.graphs.values():
                Topology(graph)  # which a graph that no loader made may not have
            return proposal
    except (zlib.error, ValueError, LookupError, RecursionError) as error:
        raise UsageError(
            f"These are not definitions as `headwater diff` sends them ({error}).", "definitions"
        ) from None
    raise UsageError(_TOO_LARGE, "definitions")
