"""Traversals for graphs whose edges are read from the store as they are reached, and that may have loops."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeVar

Node = TypeVar("Node", bound=Hashable)
Value = TypeVar("Value")


def levels(starts: Iterable[Node], following: Callable[[Node], Iterable[Node]]) -> Iterator[list[Node]]:
    """The starts, then what is one step from them, and so on. A level is worked out only when asked for."""
    level = list(dict.fromkeys(starts))
    seen = set(level)
    while level:
        yield level
        level = list(dict.fromkeys(other for node in level for other in following(node) if other not in seen))
        seen.update(level)


def reachable(starts: Iterable[Node], following: Callable[[Node], Iterable[Node]]) -> list[Node]:
    """The starts and all that they lead to, each once, the nearest first."""
    return [node for level in levels(starts, following) for node in level]


def fold(
    start: Node,
    following: Callable[[Node], Iterable[Node]],
    combine: Callable[[Node], Value],
    known: dict[Node, Value],
) -> Value:
    """Fills `known` for the start, after all that it leads to. An edge that closes a loop is left out."""
    stack = {} if start in known else {start: iter(following(start))}
    while stack:
        node = next(reversed(stack))
        waiting = next((other for other in stack[node] if other not in known and other not in stack), None)
        if waiting is None:
            known[node] = combine(node)
            stack.popitem()
        else:
            stack[waiting] = iter(following(waiting))
    return known[start]
