"""The tree of choices that a program is made from.

A seed fills the tree as the generator asks. Once filled, it answers from its
record, and with the first option where the record has none that applies. So any
edit of the tree still gives a valid program, and shrinking needs no rules.
"""

from __future__ import annotations

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

T = TypeVar("T")


@dataclass
class Choices:
    rng: random.Random | None = None
    picks: dict[str, object] = field(default_factory=dict)
    parts: dict[str, Choices] = field(default_factory=dict)
    lists: dict[str, list[Choices]] = field(default_factory=dict)

    def pick(self, name: str, options: Sequence[T]) -> T:
        """One of `options`: the simplest comes first, and repeats add weight."""
        if self.rng and name not in self.picks:
            self.picks[name] = self.rng.choice(options)
        recorded = self.picks.get(name)
        return next((option for option in options if option == recorded), options[0])

    def chance(self, name: str, one_in: int) -> bool:
        return self.pick(name, [False] * (one_in - 1) + [True])

    def part(self, name: str) -> Choices:
        return self.parts.setdefault(name, Choices(self.rng))

    def several(self, name: str, counts: Sequence[int]) -> list[Choices]:
        if name not in self.lists:
            count = self.rng.choice(counts) if self.rng else 0
            self.lists[name] = [Choices(self.rng) for _ in range(count)]
        return self.lists[name]

    def walk(self) -> Iterator[Choices]:
        """Parents first. A node may be edited before its children are visited."""
        yield self
        for part in list(self.parts.values()):
            yield from part.walk()
        for items in list(self.lists.values()):
            for item in list(items):
                yield from item.walk()

    def freeze(self) -> None:
        for node in self.walk():
            node.rng = None
