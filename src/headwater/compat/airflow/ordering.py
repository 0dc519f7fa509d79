"""`>>`, `<<` and Airflow's helpers for putting tasks in order."""

from itertools import pairwise
from typing import Any, Self, TypeVar

from headwater.define import arguments
from headwater.define.location import mistake
from headwater.define.registry import flatten

T = TypeVar("T")


class Orderable:
    """A task, or something that stands for some."""

    def _first_tasks(self) -> list["Task"]:
        raise NotImplementedError

    def _last_tasks(self) -> list["Task"]:
        return self._first_tasks()

    def set_downstream(self, other: object, edge_modifier: object = None) -> None:
        cross_downstream(self, other)

    def set_upstream(self, other: object, edge_modifier: object = None) -> None:
        cross_downstream(other, self)

    def __rshift__(self, other: T) -> T:
        self.set_downstream(other)
        return other

    def __lshift__(self, other: T) -> T:
        self.set_upstream(other)
        return other

    def __rrshift__(self, other: object) -> Self:
        self.set_upstream(other)
        return self

    def __rlshift__(self, other: object) -> Self:
        self.set_downstream(other)
        return self


class Task(Orderable):
    """As much of an operator as ordering and grouping need."""

    task_id: str
    _upstream: dict[Any, None]

    def _first_tasks(self) -> list["Task"]:
        return [self]

    def _follow(self, earlier: Any) -> None:
        raise NotImplementedError


class Label(Orderable):
    """Text on an arrow. It only passes the order through."""

    def __init__(self, label: str) -> None:
        self.before: list[Task] = []
        self.after: list[Task] = []

    def _first_tasks(self) -> list["Task"]:
        return self.after

    def _last_tasks(self) -> list["Task"]:
        return self.before


def cross_downstream(from_tasks: object, to_tasks: object) -> None:
    earlier, later = _orderables(from_tasks), _orderables(to_tasks)
    lasts = [task for each in earlier for task in each._last_tasks()]
    firsts = [task for each in later for task in each._first_tasks()]
    for each in earlier:
        if isinstance(each, Label):
            each.after += firsts
    for each in later:
        if isinstance(each, Label):
            each.before += lasts
    for second in firsts:
        for first in lasts:
            second._follow(first)


def chain(*tasks: Any) -> None:
    """Order each after the one before. Two lists in a row are joined pair by pair."""
    for earlier, later in pairwise(tasks):
        if not (isinstance(earlier, list | tuple) and isinstance(later, list | tuple)):
            cross_downstream(earlier, later)
        elif len(earlier) != len(later):
            raise mistake(
                f"chain joins neighbouring lists pair by pair, and these have {len(earlier)} and "
                f"{len(later)} tasks. Use chain_linear to put all of one before all of the other."
            )
        else:
            for pair in zip(earlier, later, strict=True):
                cross_downstream(*pair)


def chain_linear(*tasks: Any) -> None:
    for pair in pairwise(tasks):
        cross_downstream(*pair)


def _orderables(given: object) -> list[Orderable]:
    found: list[Any] = list(flatten([given]))
    for each in found:
        if not isinstance(each, Orderable):
            raise mistake(
                f">> orders tasks, and {arguments.shown(each)} is not one. "
                "A @task function becomes a task when it is called: first() >> second()."
            )
    return found
