"""Asking a server for a diff, and the form in which the definitions travel."""

import base64
import http.client
import json
import zlib
from urllib.parse import urlsplit

import msgspec

from headwater.model.encoding import Decoder, encode
from headwater.model.errors import HeadwaterError, UsageError
from headwater.model.names import redact
from headwater.model.topology import Topology
from headwater.service.diffing import DiffView, Proposal

MAX_PROPOSAL_BYTES = 64 << 20
_MAX_PACKED_BYTES = 760_000  # in base64, it must fit the limit on a request's body
_PATIENCE_SECONDS = 180
_TOO_LARGE = (
    "The definitions are too large to send. Compare one project with --project, or run the "
    "command where the ledger is."
)


class Server:
    def __init__(self, url: str, token: str) -> None:
        self._shown = f"HEADWATER_URL ({redact(url)})"
        self._token = token
        try:
            self._url = parts = urlsplit(url)
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            usable = False
        if not usable:
            raise UsageError(f"{self._shown} is not a URL. Write it like http://localhost:8000.")
        if not token.isprintable():
            raise UsageError("HEADWATER_TOKEN holds a line break or the like. Set it again.")

    def diff(self, proposal: Proposal) -> DiffView:
        packed = zlib.compress(encode(proposal).encode(), 9)
        if len(packed) > _MAX_PACKED_BYTES:
            raise UsageError(_TOO_LARGE)
        status, answer = self._post("diff", {"definitions": base64.b64encode(packed).decode()})
        if status == 401:
            raise UsageError(f"{self._shown} wants its token. Set HEADWATER_TOKEN to it.")
        try:
            if status == 200:
                return msgspec.json.decode(answer, type=DiffView)
            if status not in (404, 405):
                raise UsageError(str(msgspec.json.decode(answer)["error"]))
        except (msgspec.DecodeError, KeyError, TypeError):
            pass
        raise HeadwaterError(
            f"{self._shown} answered with status {status}, and no diff. It must be the final "
            "address of a Headwater server that is recent enough to have `diff`."
        )

    def _post(self, path: str, body: object) -> tuple[int, bytes]:
        """It follows no redirect, which would take the token elsewhere."""
        url = self._url
        kind = http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection
        headers = {"Content-Type": b"application/json"}
        if self._token:
            headers["Authorization"] = b"Bearer " + self._token.encode()
        base = url.path.rstrip("/").removesuffix("/api/v1")
        try:
            connection = kind(url.netloc.rpartition("@")[2], timeout=_PATIENCE_SECONDS)
            connection.request("POST", f"{base}/api/v1/{path}", json.dumps(body), headers)
            with connection.getresponse() as response:
                return response.status, response.read()
        except (OSError, UnicodeError, http.client.HTTPException) as error:
            raise HeadwaterError(
                f"Cannot reach {self._shown}: {error}. Start that server, correct the URL, or "
                "unset it to compare with the ledger here."
            ) from None


def unpacked(packed: bytes) -> Proposal:
    stream = zlib.decompressobj()
    try:
        body = stream.decompress(packed, MAX_PROPOSAL_BYTES)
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
