"""The wire format: each message is one line of JSON, on a socket that only two processes have."""

import socket
from typing import Generic, TypeVar

from msgspec import Struct, json

from headwater.model.encoding import Decoder, encode

T = TypeVar("T")

CHUNK_BYTES = 64 << 10


def line(message: Struct) -> bytes:
    """Encode a message. Text that is not valid Unicode raises `UnicodeError`."""
    return json.encode(message) + b"\n"


def exact_line(message: Struct) -> bytes:
    """Encode a message that may hold NaN, or the name of any file. It is slower than `line`."""
    return encode(message).encode() + b"\n"


class Reader(Generic[T]):
    """Turns the bytes of one socket into messages. One that is garbled raises `ValueError`."""

    def __init__(self, decoder: Decoder[T]) -> None:
        self._decode = decoder.one
        self._partial = bytearray()

    def feed(self, data: bytes) -> list[T]:
        """Return the messages that these bytes complete."""
        self._partial += data
        if b"\n" not in data:
            return []
        *lines, self._partial = self._partial.split(b"\n")
        return [self._decode(text) for text in lines]

    def receive(self, connection: socket.socket) -> list[T] | None:
        """Read once, and return the messages that came whole, or None if no more can come."""
        try:
            data = connection.recv(CHUNK_BYTES)
        except (BlockingIOError, TimeoutError):
            return []
        except OSError:
            return None
        return self.feed(data) if data else None
