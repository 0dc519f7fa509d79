"""A walk over a graph that does not recurse, since chains can be deeper than Python's stack."""

from collections.abc import Callable, Container, Hashable, Iterable, Iterator
from typing import TypeVar

Node = TypeVar("Node", bound=Hashable)
Answer = TypeVar("Answer")


def parents_first(
    roots: Iterable[Node], parents_of: Callable[[Node], list[Node]], skip: Container[Node] = ()
) -> Iterator[tuple[Node, list[Node]]]:
    """Yield each root and ancestor once with its parents, after them. `skip` ends a path."""
    seen: set[Node] = set()
    for root in roots:
        stack: list[tuple[Node, list[Node] | None]] = [(root, None)]
        while stack:
            node, parents = stack.pop()
            if parents is not None:
                yield node, parents
            elif node not in seen and node not in skip:
                seen.add(node)
                parents = parents_of(node)
                stack.append((node, parents))
                for parent in parents:
                    stack.append((parent, None))


def derive(
    node: Node,
    known: dict[Node, Answer],
    parents_of: Callable[[Node], list[Node]],
    answer: Callable[[Node, list[Answer]], Answer],
) -> Answer:
    """Work out a node's answer from those of its parents, and keep all of them in `known`."""
    if (found := known.get(node)) is not None:
        return found
    inherited = []
    for parent in parents_of(node):
        if parent not in known:
            for each, parents in parents_first([parent], parents_of, known):
                known[each] = answer(each, [known[above] for above in parents])
        inherited.append(known[parent])
    found = known[node] = answer(node, inherited)
    return found
