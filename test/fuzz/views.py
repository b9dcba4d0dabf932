"""Statements that give later code another view of the same memory."""

from fuzz.choices import Choices
from fuzz.scope import Scope
from fuzz.spans import Memref, Span
from fuzz.writer import Index


def view(scope: Scope, node: Choices) -> None:
    out = scope.out
    reads = scope.readable and node.chance("readable", 3)
    spans = scope.readable if reads else scope.owned
    place = node.pick("span", range(len(spans)))
    how = node.pick("how", ["subview", "reinterpret", "expand", "expand", "cast"])
    span = spans[place]
    memref = span.reinterpret(out) if how == "reinterpret" else span.subview(out)
    if how == "expand":
        memref = memref.expand(out)
    elif how == "cast":
        memref = memref.forget_stride(out)
    spans[place] = Span.whole(memref)


def take_pair(scope: Scope) -> list[Memref]:
    """Removes the first two owned spans and gives them one type, if it can."""
    pair = scope.owned[:2]
    if len(pair) < 2 or pair[0].memref.space != pair[1].memref.space:
        return []
    del scope.owned[:2]
    size = min(span.size for span in pair)
    views = [span.slice(Index(), size).subview(scope.out) for span in pair]
    if views[0].type == views[1].type:
        return views
    return [view.forget_stride(scope.out) for view in views]


def give_pair(scope: Scope, like: Memref, values: list[str]) -> None:
    scope.owned[:0] = [
        Span.whole(Memref(value, like.size, like.space, like.strided, like.stride))
        for value in values
    ]


def select(scope: Scope, node: Choices) -> None:
    """Swaps two spans or not, as decided at run time."""
    if not (pair := take_pair(scope)):
        return
    scope.out.note("select")
    condition = scope.pick_condition(node)
    values = [
        scope.out.value(f"arith.select {condition}, {a.value}, {b.value} : {a.type}")
        for a, b in (pair, pair[::-1])
    ]
    give_pair(scope, pair[0], values)
