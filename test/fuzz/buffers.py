"""Buffers. Each is written in full before it is read, and ends up in an output."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from fuzz.choices import Choices
from fuzz.loops import permute, sweep
from fuzz.scope import Fill, Scope
from fuzz.spans import WORKGROUP, Memref, Span
from fuzz.statements import update
from fuzz.writer import Index

# Three of these fit in workgroup memory only if they share bytes.
LARGE = 15000


def reserve(scope: Scope, elements: int) -> bool:
    """Takes room for a buffer in each group, allowing for alignment."""
    if scope.level == "host":
        return True
    needed = (4 * elements + 16) * scope.groups
    if needed > scope.kernel.spare_bytes:
        return False
    scope.kernel.spare_bytes -= needed
    return True


def pick_space(scope: Scope, node: Choices) -> str:
    in_workgroup = scope.level != "host" and node.chance("workgroup", 2)
    scope.out.note("workgroup space" if in_workgroup else "default space")
    return WORKGROUP if in_workgroup else ""


@contextmanager
def allocate(
    scope: Scope, node: Choices, type_: str, size: str = "", large: bool = False
) -> Iterator[str]:
    out = scope.out
    # Large buffers on the stack would overflow it when the loops run in order.
    op = "alloc" if large else node.pick("op", ["alloc", "alloc", "alloca"])
    out.note(op)
    out.note(f"buffer in {scope.level}")
    value = out.value(f"memref.{op}({size}) : {type_}", "buffer")
    yield value
    if op == "alloc" and node.chance("freed", 2):
        out.note("dealloc")
        out.line(f"memref.dealloc {value} : {type_}")


def stage(scope: Scope, node: Choices, source: Span, target: Span) -> None:
    """Writes all of `target`, which is no larger than `source`."""
    with sweep(scope, node, [Index(target.size)]) as (number,):
        target.store(scope.out, number, source.load(scope.out, number))


def drain(scope: Scope, node: Choices, source: Span, target: Span) -> None:
    out = scope.out
    with sweep(scope, node, [Index(source.size)]) as (number,):
        other = permute(out, node.part("exchange"), number, source.size, read=True)
        target.update(out, number, source.load(out, other))


def scratch(scope: Scope, node: Choices, fill: Fill) -> None:
    """A buffer that the statements inside may use like any other span."""
    out, home = scope.out, scope.owned[scope.pick_owned(node)]
    size = min(home.size, node.pick("size", [1, 4, 32, 64, 64, 100, 128]))
    if not reserve(scope, size):
        return update(scope, node)
    space = pick_space(scope, node)
    type_ = Memref("", size, space).type
    with allocate(scope, node, type_) as value:
        span = Span.whole(Memref(value, size, space))
        if node.chance("filled", 4):
            out.line(f"linalg.fill ins({scope.pick_value(node)} : i32) outs({value} : {type_})")
        else:
            stage(scope, node.part("first"), home, span)
        inner = scope.nested()
        inner.owned.insert(0, span)
        fill(inner, node, "body")
        last = node.part("first" if node.chance("same loops", 2) else "last")
        drain(scope, last, span, home)


def tile(scope: Scope, node: Choices) -> None:
    """A buffer of rank 2 that is written by rows and read by columns."""
    out, home = scope.out, scope.owned[scope.pick_owned(node)]
    shapes = [(1, 1), (2, 2), (3, 5), (8, 8), (4, 32), (16, 16), (32, 8), (32, 32)]
    rows, columns = node.pick("shape", [s for s in shapes if s[0] * s[1] <= home.size])
    if not reserve(scope, rows * columns):
        return update(scope, node)
    out.note("transposed tile", rows > 1)
    type_ = f"memref<{rows}x{columns}xi32{pick_space(scope, node)}>"
    with allocate(scope, node, type_) as buffer:
        with sweep(scope, node.part("first"), [Index(rows), Index(columns)]) as (i, j):
            value = home.load(out, i * columns + j)
            element = f"{buffer}[{out.index(i)}, {out.index(j)}] : {type_}"
            out.line(f"memref.store {value}, {element}")
        last = node.part("first" if node.chance("same loops", 2) else "last")
        with sweep(scope, last, [Index(columns), Index(rows)]) as (j, i):
            element = f"{buffer}[{out.index(i)}, {out.index(j)}] : {type_}"
            home.update(out, j * rows + i, out.value(f"memref.load {element}"))


def ragged(scope: Scope, node: Choices) -> None:
    """A buffer whose size is dynamic but bounded, read in reverse."""
    out, home = scope.out, scope.owned[scope.pick_owned(node)]
    most = min(home.size, node.pick("size", [1, 5, 32, 70]))
    if not reserve(scope, most):
        return update(scope, node)
    out.note("dynamic buffer")
    size = Index.of(out.affine_min(scope.pick_below(node, 2 * most) + 1, most))
    type_ = f"memref<?xi32{pick_space(scope, node)}>"
    with allocate(scope, node, type_, out.index(size)) as buffer:
        with sweep(scope, node.part("first"), [size]) as (i,):
            value = home.load(out, i)
            out.line(f"memref.store {value}, {buffer}[{out.index(i)}] : {type_}")
        with sweep(scope, node.part("last"), [size]) as (i,):
            element = f"{buffer}[{out.index(size + i * -1 + -1)}] : {type_}"
            home.update(out, i, out.value(f"memref.load {element}"))


def large(scope: Scope, node: Choices) -> None:
    """Buffers of over 48 KiB, used one after another and only here and there."""
    if scope.kernel.has_large_buffers:
        return update(scope, node)
    scope.kernel.has_large_buffers = True
    home = scope.owned[scope.pick_owned(node)]
    size, count = min(home.size, 64), node.pick("count", [1, 2, 3, 3])
    scope.out.note("over 48 KiB")
    scope.out.note("buffers that must share bytes", count == 3)
    parts = [node.part(f"buffer {place}") for place in range(count)]
    with ExitStack() as stack:
        spans = []
        for part in parts:
            space = pick_space(scope, part)
            type_ = Memref("", LARGE, space).type
            value = stack.enter_context(allocate(scope, part, type_, large=True))
            start, step = part.pick("start", [0, 1, 32]), part.pick("step", [1, 1, 230])
            spans.append(Span(Memref(value, LARGE, space), size, Index(start), step))
        for part, span in zip(parts, spans, strict=True):
            stage(scope, part.part("first"), home, span)
            drain(scope, part.part("last"), span, home)
