"""A graph in the making. Each tensor carries its value.

Values are small whole numbers, NaNs and infinities, and an op is drawn only if every order of
evaluation is exact in its type. So results must be equal, with no tolerance to hide a fault.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from fuzz.choices import Choices
from fuzz.writer import Writer

Array = NDArray[np.float64]
Shape = tuple[int, ...]
# Up to these magnitudes, whole numbers are exact.
LIMITS = {"f32": 2**24, "f16": 2048, "bf16": 256, "f64": 2**50}
LIMITS |= {"i32": 2**31 - 1, "i8": 127, "i16": 2**15 - 1, "i64": 2**50}
SIZES = [1, 2, 3, 4, 5, 8, 8, 16, 17, 32, 33, 64, 100, 128, 257, 1024, 5000, 40000]
MAX_ELEMENTS = 90000


class UnfitError(Exception):
    """The op that was drawn does not suit its operands."""


def require(condition: object) -> None:
    if not condition:
        raise UnfitError


def magnitude(data: Array) -> float:
    return float(np.abs(data[np.isfinite(data)]).max(initial=0))


@dataclass(frozen=True)
class Tensor:
    name: str
    type: str
    element: str
    data: Array

    @property
    def shape(self) -> Shape:
        return self.data.shape

    @property
    def is_float(self) -> bool:
        return "f" in self.element

    def arith(self, floating: str, integer: str) -> str:
        return f"arith.{floating if self.is_float else integer}"


@dataclass
class Graph:
    is_dynamic: bool
    has_specials: bool
    allows_tf32: bool = False
    # The most elements of a tensor.
    limit: int = MAX_ELEMENTS
    out: Writer = field(default_factory=lambda: Writer(uses_affine=False))
    tensors: list[Tensor] = field(default_factory=list)
    # One for each argument: a tensor or a size.
    inputs: list[Tensor | int] = field(default_factory=list)
    sizes: dict[int, str] = field(default_factory=dict)
    # Results that are rounded, and so feed nothing; each with its kind of tolerance.
    inexact: list[tuple[str, Tensor]] = field(default_factory=list)

    def type(self, shape: Shape, element: str) -> str:
        # Sizes of 1 stay static, as front ends leave them.
        dims = ["?" if self.is_dynamic and size > 1 else str(size) for size in shape]
        return f"tensor<{'x'.join([*dims, element])}>"

    def size(self, size: int) -> str:
        """A size as an op's operand or attribute."""
        if not self.is_dynamic or size <= 1:
            return str(size)
        if size not in self.sizes:
            self.sizes[size] = self.out.argument("index", size)
            self.inputs.append(size)
        return self.sizes[size]

    def join(self, shape: Sequence[int]) -> str:
        return ", ".join(self.size(size) for size in shape)

    def given(self, data: Array, element: str) -> Tensor:
        type_ = self.type(data.shape, element)
        tensor = Tensor(self.out.argument(type_, ""), type_, element, data)
        self.inputs.append(tensor)
        return tensor

    def argument(self, shape: Shape, element: str) -> Tensor:
        require(np.prod(shape) <= self.limit)
        rng = np.random.default_rng(len(self.inputs))
        most = 1 if np.prod(shape) > 4000 and LIMITS[element] < 2**20 else 3
        data = np.array(rng.integers(-most, most + 1, shape), np.float64)
        if self.has_specials and "f" in element:
            data.flat[rng.integers(0, data.size, 2)] = rng.choice([np.nan, np.inf, -np.inf], 2)
        return self.given(data, element)

    def scalar(self, value: float, element: str) -> str:
        text = f"{value:.1f}" if "f" in element else f"{int(value)}"
        return self.out.value(f"arith.constant {text} : {element}")

    def empty(self, shape: Shape, element: str) -> Tensor:
        require(np.prod(shape) <= self.limit)
        sizes = ", ".join(size for size in map(self.size, shape) if size.startswith("%"))
        return self.define(f"tensor.empty({sizes}) : {{}}", np.zeros(shape), element)

    def fill(self, shape: Shape, element: str, value: float) -> Tensor:
        scalar, empty = self.scalar(value, element), self.empty(shape, element)
        op = f"linalg.fill ins({scalar} : {element}) outs({empty.name} : {{0}}) -> {{0}}"
        return self.define(op, np.full(shape, float(value)), element)

    def define(self, op: str, data: Array, element: str) -> Tensor:
        """`op` has `{}` for its result's type."""
        require(0 < data.size <= self.limit and magnitude(data) <= LIMITS[element])
        type_ = self.type(data.shape, element)
        text = op.replace("{}", type_).replace("{0}", type_)
        return Tensor(self.out.value(text), type_, element, np.asarray(data))

    def pick(self, node: Choices, name: str = "operand") -> Tensor:
        """Mostly the latest, so that few go unused."""
        return self.tensors[-node.pick(name, [1, 1, 1, *range(1, len(self.tensors) + 1)])]

    def like(self, node: Choices, name: str, shape: Shape, element: str) -> Tensor:
        """An earlier tensor of this type, or a new one."""
        known = [t for t in self.tensors if (t.shape, t.element) == (shape, element)]
        choice = node.pick(name, ["argument", "argument", "fill", *range(len(known))])
        if isinstance(choice, int):
            return known[choice]
        return self.fill(shape, element, 2) if choice == "fill" else self.argument(shape, element)

    def generic(
        self,
        iterators: str,
        ins: Sequence[tuple[Tensor, str]],
        outs: Sequence[tuple[Tensor, str]],
        body: str,
        results: Sequence[Array],
    ) -> list[Tensor]:
        """Loops are d0, d1 and so on, each `p` or `r`; the body has %x0... and %o0..."""
        for data, (init, _) in zip(results, outs, strict=True):
            require(magnitude(data) <= LIMITS[init.element])
        dims = ", ".join(f"d{dim}" for dim in range(len(iterators)))
        maps = ", ".join(f"affine_map<({dims}) -> ({map})>" for _, map in [*ins, *outs])
        kinds = ", ".join('"parallel"' if kind == "p" else '"reduction"' for kind in iterators)
        operands = " ".join(
            f"{word}({', '.join(t.name for t, _ in some)} : {', '.join(t.type for t, _ in some)})"
            for word, some in (("ins", ins), ("outs", outs))
            if some
        )
        arguments = [f"%x{n}: {t.element}" for n, (t, _) in enumerate(ins)]
        arguments += [f"%o{n}: {t.element}" for n, (t, _) in enumerate(outs)]
        names = [self.out.name() for _ in outs]
        head = f"linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}} {operands}"
        types = ", ".join(t.type for t, _ in outs)
        with self.out.region(f"{', '.join(names)} = {head}", f"-> ({types})"):
            for line in [f"^bb0({', '.join(arguments)}):", *body.split(";")]:
                self.out.line(line.strip())
        return [
            Tensor(name, t.type, t.element, np.asarray(data))
            for name, (t, _), data in zip(names, outs, results, strict=True)
        ]


def dims(numbers: Sequence[int]) -> str:
    return ", ".join(f"d{number}" for number in numbers)
