"""The bounds and step of one dimension of a loop."""

from dataclasses import dataclass

from fuzz.choices import Choices
from fuzz.scope import Scope
from fuzz.writer import Index, Writer

FORMS = ["static"] * 24 + ["argument", "dim", "triangular", "varying"] * 2 + ["empty"]


@dataclass(frozen=True)
class Bounds:
    lower: Index
    upper: Index
    step: Index

    def is_static(self) -> bool:
        return not (self.lower.terms or self.upper.terms or self.step.terms)

    def count(self, out: Writer, variable: str) -> Index:
        """How many iterations come before the one at `variable`."""
        distance = Index.of(variable) + self.lower * -1
        if not self.step.terms:
            return out.apply("floordiv", distance, self.step.constant)
        operands = f"{out.index(distance)}, {out.index(self.step)}"
        return Index.of(out.value(f"arith.divui {operands} : index"))


def choose_trips(scope: Scope, node: Choices, most: int) -> Index:
    """A trip count of at most `most`. A negative one gives an empty loop."""
    out, form = scope.out, node.pick("form", FORMS)
    if form in ("argument", "dim"):
        trips = node.pick("actual", [most] * 5 + [most - 1, (most + 1) // 2, 0])
        out.note(f"trips from {form}")
        out.note("empty at run time", trips == 0)
        if form == "argument":
            return Index.of(out.argument("index", trips))
        sized = out.argument("memref<?xi32>", f"{trips}xi32")
        dim = f"memref.dim {sized}, {out.constant(0)} : memref<?xi32>"
        return Index.of(out.value(dim))
    if form == "triangular" and scope.indices:
        out.note(f"trips depend on {scope.level}")
        return out.apply("min", scope.indices[-1] * (most // 4 + 1) + 1, most)
    if form == "varying":
        return scope.pick_below(node, most + 1)
    if form == "empty":
        out.note("empty loop")
        return Index(node.pick("actual", [0, -2]))
    return Index(most)


def choose_bounds(scope: Scope, node: Choices, trips: Index) -> Bounds:
    out = scope.out
    if not node.chance("shifted", 4):
        return Bounds(Index(), trips, Index(1))
    first, stride = node.pick("lower", [0, 1, 5, -3]), node.pick("step", [1, 2, 3])
    lower, step = Index(first), Index(stride)
    if node.chance("dynamic lower", 4):
        lower = Index.of(out.argument("index", first))
    elif scope.indices and node.chance("outer lower", 4):
        lower += scope.indices[-1]
    if node.chance("dynamic step", 4):
        step = Index.of(out.argument("index", stride))
    out.note("negative lower bound", first < 0)
    out.note("dynamic lower bound", lower.terms)
    out.note("step", stride > 1)
    out.note("dynamic step", step.terms)
    slack = node.pick("slack", range(stride))
    return Bounds(lower, lower + trips * stride + -slack, step)
