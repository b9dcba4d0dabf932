"""Serial control flow around other statements."""

from fuzz.choices import Choices
from fuzz.scope import Fill, Scope
from fuzz.views import give_pair, take_pair
from fuzz.writer import Index


def pick_rounds(scope: Scope, node: Choices) -> str:
    if node.chance("varying", 3):
        return scope.out.index(scope.pick_below(node, 4))
    return scope.out.constant(node.pick("rounds", [1, 2, 2, 3]))


def fill_region(inner: Scope, node: Choices, fill: Fill, op: str, name: str) -> None:
    out, start = inner.out, len(inner.out.lines)
    fill(inner, node, name)
    holds_loop = any("scf.forall" in line for line in out.lines[start:])
    place = inner.level if inner.level in ("host", "launch") else "kernel"
    out.note(f"{op} around a loop in {place}", holds_loop)


def for_loop(scope: Scope, node: Choices, fill: Fill) -> None:
    """Carries a value, and perhaps two buffers that swap roles in each round."""
    out = scope.out
    rounds, first = pick_rounds(scope, node), scope.pick_value(node)
    pair = take_pair(scope) if node.chance("swaps", 3) else []
    out.note("ping-pong", pair)
    starts = [first, *(view.value for view in pair)]
    types = ", ".join(["i32", *(view.type for view in pair)])
    result, variable = out.name(), out.name("i")
    carried = [out.name() for _ in starts]
    bindings = ", ".join(f"{a} = {b}" for a, b in zip(carried, starts, strict=True))
    with out.region(
        f"{result}:{len(starts)} = scf.for {variable} = {out.constant(0)} to {rounds} "
        f"step {out.constant(1)} iter_args({bindings}) -> ({types})"
    ):
        inner = scope.nested()
        inner.values.append(carried[0])
        inner.indices.append(Index.of(variable))
        if pair:
            give_pair(inner, pair[0], carried[1:])
        fill_region(inner, node, fill, "scf.for", "body")
        value = out.mix(carried[0], inner.values[-1])
        out.line(f"scf.yield {', '.join([value, *carried[:0:-1]])} : {types}")
    scope.values.append(f"{result}#0")
    if pair:
        give_pair(scope, pair[0], [f"{result}#1", f"{result}#2"])


def branch(scope: Scope, node: Choices, fill: Fill) -> None:
    out, condition = scope.out, scope.pick_condition(node)
    if not node.chance("has else", 2):
        with out.region(f"scf.if {condition}"):
            fill_region(scope.nested(), node, fill, "scf.if", "body")
        return
    result = out.name()
    for head, name in ((f"{result} = scf.if {condition} -> i32", "body"), ("else",) * 2):
        with out.region(head):
            inner = scope.nested()
            fill_region(inner, node, fill, "scf.if", name)
            out.line(f"scf.yield {inner.pick_value(node)} : i32")
    scope.values.append(result)


def while_loop(scope: Scope, node: Choices, fill: Fill) -> None:
    out, rounds = scope.out, pick_rounds(scope, node)
    before, after = out.name("i"), out.name("i")
    head = f"{out.name()} = scf.while ({before} = {out.constant(0)}) : (index) -> index"
    with out.region(head):
        if node.chance("works before the test", 3):
            fill_region(scope.nested(), node, fill, "scf.while", "before")
        more = out.value(f"arith.cmpi slt, {before}, {rounds} : index")
        out.line(f"scf.condition({more}) {before} : index")
    with out.region("do"):
        out.line(f"^bb0({after}: index):")
        inner = scope.nested()
        inner.indices.append(Index.of(after))
        fill_region(inner, node, fill, "scf.while", "body")
        out.line(f"scf.yield {out.index(Index.of(after) + 1)} : index")
