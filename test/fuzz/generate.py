"""Turns a seed, or a tree of choices, into a program."""

import random
from collections.abc import Callable
from dataclasses import dataclass

from fuzz import buffers, collectives, control, statements, views
from fuzz.choices import Choices
from fuzz.kernels import kernel
from fuzz.loops import is_coarse, mapped_loop
from fuzz.mappings import find_levels
from fuzz.schedule import choose_schedule
from fuzz.scope import Fill, Kernel, Scope
from fuzz.spans import Memref, Span
from fuzz.writer import Writer

LEAVES: dict[str, Callable[[Scope, Choices], None]] = {
    "update": statements.update,
    "load": statements.load,
    "atomic": statements.atomic,
    "call": statements.call,
    "quotient": statements.quotient,
    "overwrite": statements.overwrite,
    "generic": statements.generic,
    "vector": statements.vector,
    "view": views.view,
    "select": views.select,
    "tile": buffers.tile,
    "ragged": buffers.ragged,
    "large": buffers.large,
    "barrier": collectives.barrier,
    "async": collectives.async_copy,
    "matrix": collectives.matrix,
}
NESTS: dict[str, Callable[[Scope, Choices, Fill], None]] = {
    "kernel": kernel,
    "loop": mapped_loop,
    "for": control.for_loop,
    "if": control.branch,
    "while": control.while_loop,
    "scratch": buffers.scratch,
}
# Past either limit nothing more is nested, which keeps a check quick.
MAX_DEPTH = 7
MAX_LINES = 250


@dataclass(frozen=True)
class Program:
    text: str
    # What `heddle` takes beside the file.
    flags: tuple[str, ...]
    features: frozenset[str]
    # Arrays beside the source: argN, and the expected exactN, nearN or roughN.
    files: tuple[tuple[str, bytes], ...] = ()
    # Which of its candidate configurations each kernel gets.
    candidate: int = 0


def find_kinds(scope: Scope) -> list[str]:
    """The statements that may come next, repeated by weight."""
    kinds = ["view", "view", "select"]
    if not scope.per_thread:
        kinds = ["update", "update", "load", "load", "atomic", "call", "quotient", *kinds]
        kinds += ["overwrite", "overwrite", "generic", "vector"]
    if scope.depth >= MAX_DEPTH or len(scope.out.lines) >= MAX_LINES:
        return kinds
    kinds += ["for", "for", "if", "if", "while"]
    if scope.level == "host":
        return [*kinds, "scratch", *["kernel"] * 24]
    if not scope.per_thread:
        kinds += ["scratch", "scratch", "tile", "ragged"]
    if scope.level == "block":
        kinds += ["scratch", "large"]
        # With a free axis, the scope may span several blocks.
        if "warp" in find_levels(scope) and not scope.free_axes:
            kinds += ["barrier", "async", "matrix"] * 2
    if find_levels(scope):
        kinds += ["loop"] * (10 if scope.level == "thread" else 22)
    return kinds


def fill(scope: Scope, node: Choices, name: str) -> None:
    if len(scope.out.lines) >= MAX_LINES:
        counts = [0, 1]
    elif is_coarse(scope) or scope.level == "launch":
        counts = [1, 2, 2, 3, 3, 4] if scope.depth < 4 else [1, 1, 2, 2, 3]
    else:
        counts = [1, 1, 2, 3] if scope.level == "host" else [0, 0, 0, 1, 1, 2]
    for child in node.several(name, counts):
        kind = child.pick("kind", find_kinds(scope))
        if kind in LEAVES:
            LEAVES[kind](scope, child)
        else:
            NESTS[kind](scope, child, fill)


def build(root: Choices, without: str | None = None) -> Program:
    """The program for `root`, with the safeguard `without` turned off."""
    out = Writer(uses_affine=not root.chance("arith indices", 3))
    schedule = choose_schedule(out, root.part("schedule"), without)
    size = root.pick("elements", [64, 256, 512, 1024, 1536, 2048])
    promise = " {llvm.noalias}" if root.chance("noalias", 2) else ""
    type_ = Memref("", size).type + promise
    owned = [
        Span.whole(Memref(out.argument(type_, f"{size}xi32"), size))
        for _ in range(root.pick("buffers", [1, 2, 2, 3, 3]))
    ]
    scope = Scope(out, schedule, Kernel(None), owned)
    fill(scope, root, "body")
    if "kernel" not in out.features:
        kernel(scope, root.part("kernel"), fill)
    flags = [f"--input={given}" for given in out.inputs]
    if root.chance("general", 4):
        out.note("--no-specialize")
        flags.append("--no-specialize")
    return Program(out.text() + schedule.text(), tuple(flags), frozenset(out.features))


def draw(seed: int, make: Callable[[Choices], Program]) -> Choices:
    root = Choices(random.Random(seed))
    make(root)
    root.freeze()
    return root


def generate(seed: int, without: str | None = None) -> Program:
    return build(draw(seed, lambda root: build(root, without)), without)
