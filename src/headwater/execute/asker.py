"""A worker's end of the questions that its steps ask."""

import itertools
import os
import socket
import threading
from typing import BinaryIO

from headwater.execute.messages import Answered, Asked
from headwater.model.encoding import Decoder
from headwater.model.questions import Answer, Question
from headwater.processes.wire import exact_line

_ANSWERED = Decoder[Answered](Answered)


class Asker:
    """Uses the socket that the worker's own loop leaves alone while an attempt runs."""

    has_listener = True

    def __init__(self, connection: socket.socket, lines: BinaryIO) -> None:
        self._connection = connection
        self._lines = lines
        self._numbers = itertools.count(1)
        self._lock = threading.Lock()
        self._pid = os.getpid()
        self._open = False
        self._unanswered = False

    def begin(self) -> None:
        self._open = True

    def end(self) -> bool:
        """Return whether the socket is clear, so that the worker can take another attempt."""
        self._open = False
        with self._lock:
            return not self._unanswered

    def __call__(self, question: Question) -> Answer:
        if os.getpid() != self._pid:
            return Answer(error="Only the step's own process can ask the scheduler.")
        with self._lock:
            if self._open:
                number, self._unanswered = next(self._numbers), True
                self._connection.sendall(exact_line(Asked(number, question)))
                for text in self._lines:
                    # A signal may have interrupted an earlier question, whose answer comes first.
                    if (answered := _ANSWERED.one(text)).number == number:
                        self._unanswered = False
                        return answered.answer
        return Answer(error="The attempt is being stopped, so it cannot ask the scheduler.")
