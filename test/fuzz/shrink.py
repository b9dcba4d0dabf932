"""Makes a failing program smaller by editing its tree of choices."""

from collections.abc import Callable, Iterator
from typing import TypeVar

from fuzz.choices import Choices
from fuzz.generate import Program
from fuzz.judge import Failure
from fuzz.running import judge_on

T = TypeVar("T")


class Shrinker:
    def __init__(
        self, root: Choices, make: Callable[[], Program], failure: Failure, device: str
    ) -> None:
        self.device = device
        self.root, self.make, self.original = root, make, failure
        self.program, self.failure = make(), failure
        self.rejected: set[Program] = set()

    def accepts(self) -> bool:
        """Whether the tree as it is now is no larger, and fails in the same way."""
        program = self.make()
        if program == self.program:
            return True
        if len(program.text) > len(self.program.text) or program in self.rejected:
            return False
        failure = judge_on(program, self.device)
        if not failure or not failure.is_like(self.original):
            self.rejected.add(program)
            return False
        self.program, self.failure = program, failure
        return True

    def cut_statements(self, items: list[Choices]) -> None:
        for place in reversed(range(len(items))):
            item = items[place]
            for replacement in [[], *descendants(item)]:
                items[place : place + 1] = replacement
                if self.accepts():
                    break
                items[place : place + len(replacement)] = [item]

    def forget(self, records: dict[str, T]) -> None:
        """What is not on record takes its simplest form."""
        for name in list(records):
            kept = records.pop(name)
            if not self.accepts():
                records[name] = kept

    def run(self) -> None:
        # Whole statements go first, since each one takes many choices with it.
        before = None
        while before != self.program:
            before = self.program
            for node in self.root.walk():
                for items in list(node.lists.values()):
                    self.cut_statements(items)
            for node in self.root.walk():
                self.forget(node.parts)
                self.forget(node.picks)


def descendants(statement: Choices) -> Iterator[list[Choices]]:
    """The bodies that might take the place of `statement`."""
    return (body for body in statement.lists.values() if body)


def shrink(
    root: Choices, make: Callable[[Choices], Program], failure: Failure, device: str
) -> tuple[Program, Failure]:
    """Edits `root`, whose program has `failure`, until no single edit keeps it."""
    shrinker = Shrinker(root, lambda: make(root), failure, device)
    shrinker.run()
    return shrinker.program, shrinker.failure
