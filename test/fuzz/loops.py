"""Mapped loops, and how their iterations divide up memory."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from math import prod

from fuzz.bounds import Bounds, choose_bounds, choose_trips
from fuzz.choices import Choices
from fuzz.mappings import Mapping, choose_mapping, find_levels
from fuzz.scope import MAX_THREADS, Fill, Scope
from fuzz.spans import Span
from fuzz.statements import update
from fuzz.writer import Index, Writer

FEW = [1, 2, 2, 3, 3, 4, 5]
MANY = [1, 2, 3, 4, 7, 8, 16, 31, 32, 32, 33, 48, 64, 64, 100, 128, 300]


@contextmanager
def forall(scope: Scope, mapping: Mapping, bounds: Sequence[Bounds]) -> Iterator[list[Index]]:
    """Opens a mapped loop, and gives the iteration's number in each dimension."""
    out = scope.out

    def join(indices: Sequence[Index]) -> str:
        return ", ".join(out.index(i) if i.terms else str(i.constant) for i in indices)

    variables = [out.name("i") for _ in bounds]
    head = (
        f"scf.forall ({', '.join(variables)}) = ({join([b.lower for b in bounds])}) to "
        f"({join([b.upper for b in bounds])}) step ({join([b.step for b in bounds])})"
    )
    attributes = mapping.text()
    if scope.level == "launch":
        out.note("sibling block loops", mapping.level == "block" in scope.kernel.roots)
        scope.kernel.roots.append(mapping.level)
        attributes += ", outermost" if scope.schedule.handle == "loop" else ""
    with out.region(head, f"{{{attributes}}}"):
        yield [b.count(out, v) for b, v in zip(bounds, variables, strict=True)]


@contextmanager
def sweep(scope: Scope, node: Choices, trips: Sequence[Index]) -> Iterator[list[Index]]:
    """Opens a loop with just these trip counts, mapped if it can be."""
    out = scope.out
    if find_levels(scope):
        mapping = choose_mapping(scope, node, len(trips))
        bounds = [Bounds(Index(), count, Index(1)) for count in trips]
        with forall(scope, mapping, bounds) as numbers:
            yield numbers
        return
    with ExitStack() as stack:
        variables = [out.name("i") for _ in trips]
        for variable, count in zip(variables, trips, strict=True):
            limits = f"{out.constant(0)} to {out.index(count)} step {out.constant(1)}"
            stack.enter_context(out.region(f"scf.for {variable} = {limits}"))
        yield [Index.of(variable) for variable in variables]


def permute(out: Writer, node: Choices, number: Index, count: int, read: bool) -> Index:
    """Whose share iteration `number` takes. Only reads may take the same one."""
    orders = ["same owner"] * 4 + ["reverse", "reverse", "rotate"]
    order = node.pick("order", orders + ["neighbour"] * read)
    out.note(order, count > 1)
    if order == "reverse":
        return number * -1 + (count - 1)
    if order == "rotate":
        return out.apply("mod", number + node.pick("by", [1, 2, 16, 32]), count)
    if order == "neighbour":
        return out.apply("min", number + 1, count - 1)
    return number


def share(out: Writer, node: Choices, span: Span, number: Index, count: int, read: bool) -> Span:
    """The part of `span` for one of `count` iterations."""
    size = span.size // count
    if size == 0:
        return span
    number = permute(out, node, number, count, read)
    if node.chance("interleaved", 5):
        return span.slice(number, size, count)
    return span.slice(number * size, size)


def divide(inner: Scope, node: Choices, main: int, number: Index, count: int) -> None:
    """Narrows the spans of `inner` to those of one iteration."""
    out, spans = inner.out, inner.owned
    readable, inner.owned, inner.tallies = inner.readable, [], list(inner.tallies)
    roles = ["read", "read", "tally"] + ["write"] * (1 if count > 6 else 6)
    for place in sorted(range(len(spans)), key=lambda place: place != main):
        span, part = spans[place], node.part(f"owned {place}")
        role = "write" if place == main else part.pick("role", roles)
        if role == "tally":
            inner.tallies.append(span)
        elif role == "write" and span.size >= count:
            inner.owned.append(share(out, part, span, number, count, read=False))
        else:
            readable.append(span)
    inner.readable = [
        share(out, node.part(f"readable {place}"), span, number, count, read=True)
        for place, span in enumerate(readable[-2:])
    ]


def choose_counts(scope: Scope, node: Choices, mapping: Mapping, room: int) -> list[int]:
    """The most iterations in each dimension, with a product of at most `room`."""
    fine = mapping.level in ("thread", "lane", "global")
    room = room if fine else min(room, 12)
    counts = []
    for dim, place in enumerate(mapping.places):
        options = MANY if fine and len(mapping.places) < 3 else FEW
        if mapping.level == "thread" and place in ("x", "y", "z"):
            options = options + [scope.schedule.block["xyz".index(place)]] * 6
        counts.append(node.pick(f"count {dim}", [n for n in options if n <= room]))
        room //= counts[-1]
    return counts


def mapped_loop(scope: Scope, node: Choices, fill: Fill) -> None:
    out, main = scope.out, scope.pick_owned(node)
    shape = scope.siblings if node.chance("like its siblings", 2) else node.part("shape")
    mapping = choose_mapping(scope, shape)
    counts = choose_counts(scope, shape, mapping, scope.owned[main].size)
    bounds = []
    for dim, count in enumerate(counts):
        part = shape.part(f"dimension {dim}")
        bounds.append(choose_bounds(scope, part, choose_trips(scope, part, count)))
    static = all(b.is_static() and b.upper.constant > b.lower.constant for b in bounds)
    threads = scope.kernel.threads
    if static and threads and (scope.level, mapping.level) == ("block", "thread"):
        out.note("more iterations than workers", prod(counts) > threads)
        out.note("fewer iterations than workers", prod(counts) < threads)

    with forall(scope, mapping, bounds) as numbers:
        number = Index()
        for digit, count in zip(numbers, counts, strict=True):
            number = number * count + digit
        inner = scope.nested()
        inner.level, inner.free_axes = mapping.level, mapping.free_axes
        inner.per_thread, inner.siblings = False, node.part("children")
        inner.indices.append(number)
        if mapping.level != "block":
            known = static and not mapping.mask and mapping.level != "global"
            groups = scope.groups * prod(counts) if known else MAX_THREADS
            inner.groups = min(groups, threads or MAX_THREADS)
        divide(inner, node, main, number, prod(counts))
        before = len(out.lines)
        fill(inner, node, "body")
        if len(out.lines) == before or not is_coarse(inner):
            update(inner, node.part("last"))


def is_coarse(scope: Scope) -> bool:
    return scope.level in ("block", "warpgroup", "warp")
