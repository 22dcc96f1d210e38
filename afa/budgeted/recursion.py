"""Memoised expectimax without Python's call stack, whose depth a long budget would exceed."""

from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar

State = TypeVar("State", bound=Hashable)
Chances = list[tuple[float, State]]  # where a move can lead, and how probably


def expectimax(
    start: State,
    moves: Callable[[State], list[Chances[State]]],
    final_value: Callable[[State], float],
    combine: Callable[[Sequence[float]], float],
) -> dict[State, float]:
    """The value of every state: `combine` of its moves' expectations, or final if it has none."""
    values: dict[State, float] = {}
    stack: list[tuple[State, list[Chances[State]] | None]] = [(start, None)]
    while stack:
        state, options = stack.pop()
        if options is not None:
            values[state] = combine([expectation(chances, values) for chances in options])
        elif state not in values:
            if options := moves(state):
                stack.append((state, options))
                stack += [(s, None) for chances in options for _, s in chances if s not in values]
            else:
                values[state] = final_value(state)
    return values


def expectation(chances: Chances[State], values: dict[State, float]) -> float:
    return sum(chance * values[state] for chance, state in chances)
