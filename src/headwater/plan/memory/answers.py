"""Answers about slots that follow from those of their parents, kept until something changes.

A change to a job forgets the answers of that job and of those below it, and no others. Asking
again therefore costs as much as the change reached, however large the graph is.
"""

from collections.abc import Callable
from typing import Generic, TypeVar

from headwater.model.topology import JobNode
from headwater.plan.memory.state import Ref, State
from headwater.plan.memory.walks import derive

Answer = TypeVar("Answer")


class Answers(Generic[Answer]):
    def __init__(
        self,
        state: State,
        parents_of: Callable[[Ref], list[Ref]],
        answer: Callable[[Ref, list[Answer]], Answer],
    ) -> None:
        self.known: dict[Ref, Answer] = {}
        self._state = state
        self._parents_of = parents_of
        self._answer = answer
        self._changed: set[str] | None = None
        # The jobs that have answers or are upstream of one that has, with the slots answered.
        self._slots: dict[str, list[Ref]] = {}
        self._readers: dict[str, set[str]] = {}  # among those, by the name of a job or an asset

    def of(self, ref: Ref) -> Answer:
        self._expire()
        return derive(ref, self.known, self._parents_of, self._work_out)

    def afresh(self) -> Callable[[Ref], Answer]:
        """Return a way to ask that takes nothing as known, to check what is."""
        self._expire()
        known: dict[Ref, Answer] = {}
        return lambda ref: derive(ref, known, self._parents_of, self._answer)

    def follow_again(self) -> None:
        """Keep the answers, although the state has dropped its followers."""
        if self._changed is not None:
            unheeded, self._changed = self._changed, self._state.follow_changes()
            self._changed |= unheeded

    def _expire(self) -> None:
        """Forget what the changes since the last question have put in doubt."""
        if self._changed is None:
            self._changed = self._state.follow_changes()
        while self._changed:
            name = self._changed.pop()
            for ref in self._slots.pop(name, ()):
                del self.known[ref]
            self._changed.update(self._readers.pop(name, ()))

    def _work_out(self, ref: Ref, inherited: list[Answer]) -> Answer:
        if ref[0].name not in self._slots:
            self._follow(ref[0])
        self._slots[ref[0].name].append(ref)
        return self._answer(ref, inherited)

    def _follow(self, node: JobNode) -> None:
        self._slots[node.name] = []
        frontier = [node]
        while frontier:
            node = frontier.pop()
            for arrow in node.latest:
                if self._state.lost_writer(arrow.asset):
                    self._readers.setdefault(arrow.asset.name, set()).add(node.name)
            for arrow in node.inputs:
                self._readers.setdefault(arrow.asset.name, set()).add(node.name)
                for writer in arrow.asset.writers:
                    self._readers.setdefault(writer.name, set()).add(node.name)
                    if writer.name not in self._slots:
                        self._slots[writer.name] = []
                        frontier.append(writer)
