"""Statements without regions. Each one's result depends on how often it ran."""

from fuzz.choices import Choices
from fuzz.scope import Scope
from fuzz.spans import Memref, Span
from fuzz.writer import Index

BUMP = """
func.func private {name}(%buffer: {type}, %at: index, %by: i32) -> i32 {{
  %old = memref.load %buffer[%at] : {type}
  %new = func.call @mix(%old, %by) : (i32, i32) -> i32
  memref.store %new, %buffer[%at] : {type}
  return %old : i32
}}"""
MIX = """
func.func private @mix(%old: i32, %by: i32) -> i32 {
  %three = arith.constant 3 : i32
  %scaled = arith.muli %old, %three : i32
  %new = arith.addi %scaled, %by : i32
  return %new : i32
}"""

DIVISOR = """
func.func private @divisor(%value: i32) -> i32 {
  %one = arith.constant 1 : i32
  %bits = arith.constant 14 : i32
  %small = arith.andi %value, %bits : i32
  %odd = arith.ori %small, %one : i32
  return %odd : i32
}"""


def operand(scope: Scope, node: Choices) -> str:
    """A value to write, which takes in what the scope can read."""
    value = scope.pick_value(node)
    if scope.readable and not node.chance("reads nothing", 4):
        span = scope.readable[-node.pick("source", range(1, len(scope.readable) + 1))]
        loaded = span.load(scope.out, scope.pick_element(node, span, "source element"))
        value = scope.out.value(f"arith.addi {value}, {loaded} : i32")
    return value


def atomic_add(scope: Scope, node: Choices, span: Span, value: str) -> str:
    element, type_ = span.element(scope.out, scope.pick_element(node, span)).split(" : ")
    op = f"memref.atomic_rmw addi {value}, {element} : (i32, {type_}) -> i32"
    return scope.out.value(op)


def update(scope: Scope, node: Choices) -> None:
    span, value = scope.owned[scope.pick_owned(node)], operand(scope, node)
    scope.out.note(f"update in {scope.level}")
    span.update(scope.out, scope.pick_element(node, span), value)
    if scope.tallies and node.chance("tallies", 2):
        scope.out.note("contended atomic")
        atomic_add(scope, node.part("tally"), scope.tallies[-1], value)


def load(scope: Scope, node: Choices) -> None:
    """Reads an element that later code is free to overwrite."""
    span = scope.owned[scope.pick_owned(node)]
    scope.out.note(f"load in {scope.level}")
    scope.values.append(span.load(scope.out, scope.pick_element(node, span)))


def atomic(scope: Scope, node: Choices) -> None:
    span = scope.owned[scope.pick_owned(node)]
    scope.out.note("atomic result")
    scope.values.append(atomic_add(scope, node, span, operand(scope, node)))


def call(scope: Scope, node: Choices) -> None:
    out, value = scope.out, operand(scope, node)
    out.note("call")
    out.functions["@mix"] = MIX
    if node.chance("pure", 4):
        op = f"func.call @mix({value}, {value}) : (i32, i32) -> i32"
    else:
        span = scope.owned[scope.pick_owned(node)]
        view, at = span.subview(out), out.index(scope.pick_element(node, span))
        name = f"@bump{len(out.functions)}"
        out.functions[name] = BUMP.format(name=name, type=view.type)
        types = f"({view.type}, index, i32) -> i32"
        op = f"func.call {name}({view.value}, {at}, {value}) : {types}"
    scope.values.append(out.value(op))


def quotient(scope: Scope, node: Choices) -> None:
    """Divides by a value that only a thread which made the call knows to be no zero."""
    out, value = scope.out, operand(scope, node)
    out.note("division")
    out.functions["@divisor"] = DIVISOR
    divisor = out.value(f"func.call @divisor({value}) : (i32) -> i32")
    op = node.pick("op", ["remui", "remsi", "floordivsi", "divui", "ceildivsi"])
    scope.values.append(out.value(f"arith.{op} {scope.pick_value(node)}, {divisor} : i32"))


def pick_windows(scope: Scope, node: Choices) -> tuple[Memref | None, Memref]:
    """Short, disjoint views of one size: a source if there is any, and a target."""
    place = scope.pick_owned(node)
    others = scope.readable + scope.owned[:place] + scope.owned[place + 1 :]
    spans = [scope.owned[place]]
    spans += [others[node.pick("other", range(len(others)))]] if others else []
    size = min(node.pick("size", [1, 2, 3, 4, 8]), *(span.size for span in spans))
    at_end = node.chance("at the end", 3)
    views = [
        span.slice(Index((span.size - size) * at_end), size).subview(scope.out) for span in spans
    ]
    return views[1] if others else None, views[0]


def overwrite(scope: Scope, node: Choices) -> None:
    """Fills or copies, then mixes the old contents back in so that none is lost."""
    out = scope.out
    source, target = pick_windows(scope, node)
    span, old = Span.whole(target), out.constant(1, "i32")
    for index in range(target.size):
        old = out.value(f"arith.addi {old}, {span.load(out, Index(index))} : i32")
    op = node.pick("op", ["linalg.fill", "linalg.copy", "memref.copy"])
    outs = f"outs({target.value} : {target.type})"
    if op == "linalg.fill" or not source:
        op = "linalg.fill"
        out.line(f"{op} ins({operand(scope, node)} : i32) {outs}")
    elif op == "linalg.copy":
        out.line(f"{op} ins({source.value} : {source.type}) {outs}")
    else:
        types = f"{source.type} to {target.type}"
        out.line(f"{op} {source.value}, {target.value} : {types}")
    out.note(op)
    span.update(out, Index(), old)


def generic(scope: Scope, node: Choices) -> None:
    out, value = scope.out, operand(scope, node)
    out.note("linalg.generic")
    source, target = pick_windows(scope, node)
    maps = ", ".join(["affine_map<(d0) -> (d0)>"] * (2 if source else 1))
    ins = f"ins({source.value} : {source.type}) " if source else ""
    with out.region(
        f'linalg.generic {{indexing_maps = [{maps}], iterator_types = ["parallel"]}} '
        f"{ins}outs({target.value} : {target.type})"
    ):
        new, old = out.name(), out.name()
        out.line(f"^bb0({new}: i32, {old}: i32):" if source else f"^bb0({old}: i32):")
        result = out.mix(old, value)
        out.line(f"linalg.yield {out.mix(result, new) if source else result} : i32")


def vector(scope: Scope, node: Choices) -> None:
    out, value = scope.out, operand(scope, node)
    source, target = pick_windows(scope, node)
    source, zero = source or target, out.constant(0)
    plain = source.stride == target.stride == 1 and node.chance("plain", 2)
    out.note("vector.load" if plain else "vector.transfer")
    # A transfer may overhang its memref.
    type_ = f"vector<{target.size + (not plain and node.chance('overhangs', 3))}xi32>"

    def read(view: Memref) -> str:
        op, padding = ("load", "") if plain else ("transfer_read", f", {value}")
        operands = f"{view.value}[{zero}]{padding}"
        return out.value(f"vector.{op} {operands} : {view.type}, {type_}")

    new = read(source)
    splat = out.value(f"vector.broadcast {value} : i32 to {type_}")
    result = out.mix(out.mix(read(target), new, type_), splat, type_)
    operands = f"{result}, {target.value}[{zero}]"
    if plain:
        out.line(f"vector.store {operands} : {target.type}, {type_}")
    else:
        out.line(f"vector.transfer_write {operands} : {type_}, {target.type}")
    scope.values.append(out.value(f"vector.reduction <add>, {new} : {type_} into i32"))
