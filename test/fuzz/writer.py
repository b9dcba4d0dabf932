"""The text of a program in the making, and its index arithmetic."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Index:
    """A constant plus multiples of SSA values."""

    constant: int = 0
    terms: tuple[tuple[str, int], ...] = ()

    @staticmethod
    def of(value: str) -> Index:
        return Index(0, ((value, 1),))

    def __add__(self, other: Index | int) -> Index:
        other = Index(other) if isinstance(other, int) else other
        return Index(self.constant + other.constant, self.terms + other.terms)

    def __mul__(self, factor: int) -> Index:
        terms = tuple((value, scale * factor) for value, scale in self.terms)
        return Index(self.constant * factor, terms)


ARITH_OPS = {"mod": "remui", "floordiv": "divui", "min": "minsi"}


@dataclass
class Writer:
    uses_affine: bool
    lines: list[str] = field(default_factory=list)
    arguments: list[str] = field(default_factory=list)
    inputs: list[str] = field(default_factory=list)
    constants: dict[str, str] = field(default_factory=dict)
    functions: dict[str, str] = field(default_factory=dict)
    features: set[str] = field(default_factory=set)
    depth: int = 1
    names: int = 0

    def note(self, feature: str, present: object = True) -> None:
        if present:
            self.features.add(feature)

    def name(self, stem: str = "v") -> str:
        self.names += 1
        return f"%{stem}{self.names}"

    def line(self, text: str) -> None:
        self.lines.append("  " * self.depth + text)

    def value(self, text: str, stem: str = "v") -> str:
        name = self.name(stem)
        self.line(f"{name} = {text}")
        return name

    @contextmanager
    def region(self, head: str, tail: str = "") -> Iterator[None]:
        self.line(f"{head} {{")
        self.depth += 1
        yield
        self.depth -= 1
        self.line(f"}} {tail}".rstrip())

    def argument(self, type_: str, given: object) -> str:
        name = self.name("arg")
        self.arguments.append(f"{name}: {type_}")
        self.inputs.append(str(given))
        return name

    def constant(self, number: int, type_: str = "index") -> str:
        name = f"%c{number}" + ("" if type_ == "index" else f"_{type_}")
        self.constants[name] = f"arith.constant {number} : {type_}"
        return name

    def mix(self, old: str, new: str, type_: str = "i32") -> str:
        """3 * old + new, which shows how often and in what order it was applied."""
        twice = self.value(f"arith.addi {old}, {old} : {type_}")
        more = self.value(f"arith.addi {old}, {new} : {type_}")
        return self.value(f"arith.addi {twice}, {more} : {type_}")

    def index(self, index: Index) -> str:
        """An SSA value that holds `index`."""
        if not index.terms:
            return self.constant(index.constant)
        if index == Index.of(index.terms[0][0]):
            return index.terms[0][0]
        if self.uses_affine:
            return self._affine("apply", index, "{}")
        total = self.constant(index.constant) if index.constant else ""
        for term, scale in index.terms:
            if scale != 1:
                term = self.value(f"arith.muli {term}, {self.constant(scale)} : index")
            total = self.value(f"arith.addi {total}, {term} : index") if total else term
        return total

    def apply(self, op: str, index: Index, number: int) -> Index:
        """`index`, which is not negative, under mod, floordiv or min."""
        if op == "floordiv" and number == 1:
            return index
        if not self.uses_affine:
            operands = f"{self.index(index)}, {self.constant(number)}"
            return Index.of(self.value(f"arith.{ARITH_OPS[op]} {operands} : index"))
        if op == "min":
            return Index.of(self.affine_min(index, number))
        return Index.of(self._affine("apply", index, f"({{}}) {op} {number}"))

    def affine_min(self, index: Index, number: int) -> str:
        return self._affine("min", index, f"{{}}, {number}")

    def _affine(self, op: str, index: Index, template: str) -> str:
        dims = [f"d{place}" for place in range(len(index.terms))]
        terms = [
            dim if scale == 1 else f"{dim} * {scale}"
            for dim, (_, scale) in zip(dims, index.terms, strict=True)
        ]
        if index.constant or not terms:
            terms.append(str(index.constant))
        results = template.format(" + ".join(terms))
        operands = ", ".join(value for value, _ in index.terms)
        return self.value(f"affine.{op} affine_map<({', '.join(dims)}) -> ({results})>({operands})")

    def text(self) -> str:
        arguments = ",\n                ".join(self.arguments)
        constants = [f"  {name} = {op}" for name, op in self.constants.items()]
        main = [f"func.func @main({arguments}) {{", *constants, *self.lines]
        return "\n".join([*main, "  return", "}", *self.functions.values(), ""])
