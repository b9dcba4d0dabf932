"""The text of one `func.func`, and the ops on tensors that need no body."""

import itertools
import math
import operator
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from heddle._types import dense_strides
from heddle.torch._scalars import ELEMENTS, Body, DType, Number
from heddle.torch._tensors import Index, Shape, Tensor, format_type, linearize

_VALUE = re.compile(r"%(?:arg)?\d+")
# Stands for the name of the value that is being defined.
SELF = "%self"


def join(parts: Iterable[object]) -> str:
    return ", ".join(map(str, parts))


def are_joined(at: Iterable[Index], dim: int, inner: int) -> bool:
    """Whether `at` steps through `dim` and the next, of size `inner`, as through one."""
    return all(index.get_factor(dim) == inner * index.get_factor(dim + 1) for index in at)


class Function:
    def __init__(self) -> None:
        # The type and attributes of each, by name.
        self.arguments: dict[str, str] = {}
        # The values of the ops that must run although nothing uses them.
        self.kept: list[str] = []
        # What the next ops stand for.
        self.remark = ""
        # The name and remark of each op. Equal ops are written once.
        self._ops: dict[str, tuple[str, str]] = {}

    def add_argument(self, shape: Shape, dtype: DType, attributes: str = "") -> Tensor:
        name = f"%arg{len(self.arguments)}"
        self.arguments[name] = f"{format_type(shape, dtype)}{attributes}"
        return Tensor.whole(name, shape, dtype)

    def add_number(self, dtype: DType) -> Tensor:
        """A scalar argument, as a tensor."""
        name, type = f"%arg{len(self.arguments)}", format_type((), dtype)
        self.arguments[name] = ELEMENTS[dtype]
        operands = f"ins({name} : {ELEMENTS[dtype]}) outs({self.empty((), dtype)} : {type})"
        return Tensor.whole(self.define(f"linalg.fill {operands} -> {type}"), (), dtype)

    def define(self, op: str, before: Sequence[str] = ()) -> str:
        """The value of `op`. The lines `before` it name their values by adding to `SELF`."""
        text = "\n".join([*before, f"{SELF} = {op}"])
        return self._ops.setdefault(text, (f"%{len(self._ops)}", self.remark))[0]

    def write(
        self, results: Sequence[Tensor], keeps_arguments: bool, replaced: Sequence[str] = ()
    ) -> tuple[str, list[str]]:
        """The text of what the sources of `results` need, and the arguments that it has.

        The first results are the new values of the arguments `replaced`.
        """
        live, ops = {*self.kept, *replaced, *(str(result.source) for result in results)}, []
        for text, (name, remark) in reversed(self._ops.items()):
            if name in live:
                live.update(_VALUE.findall(text))
                ops.append((remark, text.replace(f"{SELF}_", f"%v{name[1:]}_").replace(SELF, name)))
        lines = []
        for remark, group in itertools.groupby(reversed(ops), operator.itemgetter(0)):
            lines += [f"// {remark}", *(text for _, text in group)]
        types = join(result.type for result in results)
        lines.append(f"return {join(r.source for r in results)} : {types}" if results else "return")
        names = [name for name in self.arguments if keeps_arguments or name in live]
        arguments = ",".join(f"\n    {name}: {self.arguments[name]}" for name in names)
        body = "\n".join(lines).replace("\n", "\n  ")
        places = {name: place for place, name in enumerate(names)}
        marks = [f" {{heddle.replaces = {places[name]}}}" for name in replaced]
        marks += [""] * (len(results) - len(marks))
        types = join(result.type + mark for result, mark in zip(results, marks, strict=True))
        return f"func.func @main({arguments}) -> ({types}) {{\n  {body}\n}}\n", names

    def empty(self, shape: Shape, dtype: DType) -> str:
        return self.define(f"tensor.empty() : {format_type(shape, dtype)}")

    def fill(self, value: Number, shape: Shape, dtype: DType) -> str:
        body, type = Body(f"{SELF}_"), format_type(shape, dtype)
        number = f"{body.convert(value, dtype).name} : {ELEMENTS[dtype]}"
        start = f"{self.empty(shape, dtype)} : {type}"
        return self.define(f"linalg.fill ins({number}) outs({start}) -> {type}", body.lines)

    def crop(self, x: Tensor, sizes: Shape) -> Tensor:
        """`x`, with only the first `sizes` of its source."""
        if tuple(sizes) == x.stored:
            return x
        part = f"{[0] * len(sizes)} {list(sizes)} {[1] * len(sizes)}"
        types = f"{x.type} to {format_type(sizes, x.dtype)}"
        name = self.define(f"tensor.extract_slice {x.source}{part} : {types}")
        return replace(x, source=name, stored=tuple(sizes))

    def collapse(self, x: Tensor, first: int, end: int) -> Tensor:
        """`x`, with those dimensions of its source as one."""
        if end - first < 2:
            return x
        sizes, dims = x.stored[first:end], [[dim] for dim in range(len(x.stored))]
        stored = (*x.stored[:first], math.prod(sizes), *x.stored[end:])
        groups = [*dims[:first], list(range(first, end)), *dims[end:]]
        types = f"{x.type} into {format_type(stored, x.dtype)}"
        name = self.define(f"tensor.collapse_shape {x.source} {groups} : {types}")
        at = (*x.at[:first], linearize(x.at[first:end], dense_strides(sizes)), *x.at[end:])
        return Tensor(x.shape, x.dtype, name, stored, at)

    def restate(self, x: Tensor) -> Tensor:
        """`x`, which is whole, with a source of its own shape."""
        if x.stored == x.shape:
            return x
        x = self.collapse(x, 0, len(x.stored))
        name, type = str(x.source), format_type(x.shape, x.dtype)
        if not x.shape:
            name = self.define(f"tensor.collapse_shape {name} [] : {x.type} into {type}")
        elif x.stored != x.shape:
            groups = [list(range(x.rank))] if x.stored else []
            sizes = f"{groups} output_shape {list(x.shape)}"
            name = self.define(f"tensor.expand_shape {name} {sizes} : {x.type} into {type}")
        return Tensor.whole(name, x.shape, x.dtype)

    def merge(self, x: Tensor, dim: int) -> Tensor | None:
        """A view of `x` in which `dim` and the next, both longer than 1, are one."""
        inner = x.shape[dim + 1]
        if not are_joined(x.at, dim, inner):
            if x.strides[dim] != inner * x.strides[dim + 1]:
                return None
            used = [n for n, i in enumerate(x.at) if i.get_factor(dim) or i.get_factor(dim + 1)]
            x = self.collapse(x, used[0], used[-1] + 1)
        shape = [*x.shape[:dim], x.shape[dim] * inner, *x.shape[dim + 2 :]]
        return x.view(shape, lambda at: [*at[:dim], Index(), *at[dim:]])
