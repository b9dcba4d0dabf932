"""What the code at one place in a program may use."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from fuzz.choices import Choices
from fuzz.schedule import Schedule
from fuzz.spans import Span
from fuzz.writer import Index, Writer

AXES = ("x", "y", "z")
MAX_THREADS = 1024


@dataclass
class Kernel:
    # None where Heddle infers the block.
    threads: int | None
    in_launch: bool = False
    # Workgroup bytes left for small buffers, beside one set of large ones.
    spare_bytes: int = 40 * 1024
    has_large_buffers: bool = False
    # The levels of its outermost loops so far.
    roots: list[str] = field(default_factory=list)


@dataclass
class Scope:
    """Programs are race-free because of how a loop divides up its spans.

    No other iteration touches `owned`, whose spans are disjoint. Nobody writes
    `readable`. Everyone may add to `tallies` atomically, and nobody reads them.
    """

    out: Writer
    schedule: Schedule
    kernel: Kernel
    owned: list[Span]
    readable: list[Span] = field(default_factory=list)
    tallies: list[Span] = field(default_factory=list)
    # Values of type i32, and indices that are not negative. Innermost last.
    values: list[str] = field(default_factory=list)
    indices: list[Index] = field(default_factory=list)
    # "host", "launch", or the level of the mapped loop around.
    level: str = "host"
    free_axes: tuple[str, ...] = ()
    # The most copies of this scope that one block runs at a time.
    groups: int = 1
    # In a launch of several threads, outside its loops.
    per_thread: bool = False
    depth: int = 0
    # Choices that sibling loops may share, so that their iterations line up.
    siblings: Choices = field(default_factory=Choices)

    def nested(self) -> Scope:
        """A copy for a region, whose values must not be used after it."""
        return replace(
            self,
            owned=list(self.owned),
            readable=list(self.readable),
            values=list(self.values),
            indices=list(self.indices),
            depth=self.depth + 1,
        )

    def pick_owned(self, node: Choices, name: str = "span") -> int:
        return node.pick(name, [0, *range(len(self.owned))])

    def pick_value(self, node: Choices) -> str:
        """Mostly the latest value, so that few results go unused."""
        if not self.values:
            return self.out.constant(1, "i32")
        return self.values[-node.pick("value", [1, 1, *range(1, len(self.values) + 1)])]

    def pick_element(self, node: Choices, span: Span, name: str = "element") -> Index:
        how = node.pick(name, ["first", "first", "last", "middle", "varying"])
        if how == "varying" and self.indices and span.size > 1:
            return self.out.apply("mod", self.indices[-1], span.size)
        return Index({"last": span.size - 1, "middle": span.size // 2}.get(how, 0))

    def pick_below(self, node: Choices, limit: int) -> Index:
        """An index that is known only at run time, and is less than `limit`."""
        if self.indices and not node.chance("from data", 2):
            return self.out.apply("mod", self.indices[-1], limit)
        cast = f"arith.index_castui {self.pick_value(node)} : i32 to index"
        return self.out.apply("mod", Index.of(self.out.value(cast)), limit)

    def pick_condition(self, node: Choices) -> str:
        number = self.out.index(self.pick_below(node, 3))
        return self.out.value(f"arith.cmpi ne, {number}, {self.out.constant(1)} : index")


# Emits statements into a scope, from the list of the given name in a node.
Fill = Callable[[Scope, Choices, str], None]
