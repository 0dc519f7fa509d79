"""A walk over a graph that does not recurse, since chains can be deeper than Python's stack."""

from collections.abc import Callable, Container, Hashable, Iterable, Iterator
from typing import TypeVar

Node = TypeVar("Node", bound=Hashable)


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
