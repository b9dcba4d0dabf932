"""Kernels: a mapped loop on the host, or a launch that the program already has."""

from math import prod

from fuzz.choices import Choices
from fuzz.loops import mapped_loop
from fuzz.schedule import Sizes
from fuzz.scope import Fill, Kernel, Scope
from fuzz.writer import Index


def kernel(scope: Scope, node: Choices, fill: Fill) -> None:
    schedule, inner = scope.schedule, scope.nested()
    scope.out.note("several kernels", "kernel" in scope.out.features)
    scope.out.note("kernel")
    inner.level, inner.siblings = "launch", node.part("roots")
    inner.kernel = Kernel(prod(schedule.block) if schedule.gives_block else None)
    if schedule.handle == "launch" or node.chance("in a launch", 4):
        launch(inner, node, fill)
    else:
        mapped_loop(inner, node.part("loop"), fill)


def pick_block(scope: Scope, node: Choices) -> Sizes:
    schedule = scope.schedule
    if not node.chance("several threads", 3):
        return (1, 1, 1)
    if schedule.gives_block and node.chance("resized", 4):
        return (5, 2, 1)
    return schedule.block


def update_in_each_thread(scope: Scope, ids: list[str]) -> None:
    """Hand-written code, which keeps its meaning and its own barrier."""
    out, span, number = scope.out, scope.owned[0], Index()
    if span.size < prod(scope.schedule.block):
        return
    out.note("code for each thread")
    for name, size in zip(ids[::-1], scope.schedule.block[::-1], strict=True):
        number = number * size + Index.of(name)
    span.update(out, number, out.constant(1, "i32"))
    out.line("gpu.barrier")


def launch(scope: Scope, node: Choices, fill: Fill) -> None:
    out, schedule, block = scope.out, scope.schedule, pick_block(scope, node)
    scope.per_thread, scope.kernel.in_launch = prod(block) > 1, True
    if scope.per_thread:
        scope.kernel.threads = prod(schedule.block)
    out.note("launch of several threads" if scope.per_thread else "launch of one thread")

    def declare(ids: list[str], sizes: Sizes) -> str:
        bindings = ", ".join(f"{out.name('n')} = {out.constant(n)}" for n in sizes)
        return f"({', '.join(ids)}) in ({bindings})"

    blocks, threads = ([out.name(stem) for _ in range(3)] for stem in "bt")
    head, token = "gpu.launch", ""
    if node.chance("async", 4):
        out.note("async launch")
        ready, token = out.value("gpu.wait async"), out.name()
        head = f"{token} = {head} async [{ready}]"
    with out.region(f"{head} blocks{declare(blocks, (1, 1, 1))} threads{declare(threads, block)}"):
        # With grid_dims, code that blocks would have to wait for is refused.
        if not schedule.grid and node.chance("more than a loop", 2):
            if scope.per_thread and block == schedule.block and node.chance("ids", 2):
                update_in_each_thread(scope, threads)
            fill(scope, node, "body")
        if not scope.kernel.roots:
            mapped_loop(scope, node.part("loop"), fill)
        out.line("gpu.terminator")
    if token:
        out.line(f"gpu.wait [{token}]")
