"""Loops over tensors, as `linalg.generic`. Each op gets its own: the compiler fuses them."""

import itertools
import math
import operator
from collections.abc import Callable, Collection, Sequence
from typing import TypeAlias

import torch

from heddle.torch._function import SELF, Function, are_joined, join
from heddle.torch._scalars import ELEMENTS, Body, DType, Number, Operand, Scalar, get_limits
from heddle.torch._tensors import Index, Shape, Tensor, format_type, list_dims, sort_dims

# An `Index` gives its value at each point of the loops, as an int64.
Input: TypeAlias = Tensor | Index
Formula: TypeAlias = Callable[..., Operand]


def get_neutral(kind: str, dtype: DType) -> Number:
    low, high = get_limits(dtype)
    return {"add": 0, "mul": 1, "max": low, "min": high}[kind]


def combine(kind: str, total: Scalar, term: Scalar) -> Scalar:
    if total.dtype == torch.bool:
        return total | term if kind in ("add", "max") else total & term
    ops = {"add": total.__add__, "mul": total.__mul__, "max": total.maximum, "min": total.minimum}
    return ops[kind](term)


def evaluate(body: Body, index: Index, get: Callable[[int], Scalar]) -> Scalar:
    terms = [get(dim) if factor == 1 else get(dim) * factor for dim, factor in index.terms]
    if index.offset or not terms:
        terms.append(body.convert(index.offset, torch.int64))
    return sum(terms[1:], terms[0])


def subscript(body: Body, at: Sequence[Index], indices: Sequence[Scalar]) -> str:
    values = [evaluate(body, index, indices.__getitem__).name for index in at]
    return join(body.define(f"arith.index_cast {value} : i64 to index") for value in values)


def load(x: Tensor, indices: Sequence[Scalar]) -> Scalar:
    """An element, from within a formula. The indices, of which there is one at least, must fit."""
    body = indices[0].body
    if not isinstance(x.source, str):
        return body.convert(x.source, x.dtype)
    place = subscript(body, x.at, indices)
    return body.emit(f"tensor.extract {x.source}[{place}] : {x.type}", x.dtype)


def _as_view(shape: Shape, value: Input) -> Tensor:
    """An index becomes a view too, of a source that has no name."""
    if isinstance(value, Tensor):
        return value.broadcast(shape)
    return Tensor(tuple(shape), torch.int64, "", (1,), (value,))


class Builder(Function):
    def map(
        self, shape: Shape, dtype: DType, formula: Formula, *inputs: Input, order: Shape = ()
    ) -> Tensor:
        """`formula` of the inputs' elements, which are broadcast to `shape`.

        The result lies in `order`, or else as the first input that is not broadcast does.
        """
        return self._loop(shape, (), dtype, "add", formula, inputs, order)

    def reduce(
        self,
        shape: Shape,
        dims: Collection[int],
        dtype: DType,
        kind: str,
        formula: Formula,
        *inputs: Input,
        order: Shape = (),
    ) -> Tensor:
        """Like `map`, with `dims` reduced to 1 by "add", "mul", "max" or "min"."""
        return self._loop(shape, dims, dtype, kind, formula, inputs, order)

    def scan(self, x: Tensor, dim: int, kind: str, dtype: DType, formula: Formula) -> Tensor:
        return self._loop(x.shape, [dim], dtype, kind, formula, [x], (), is_scan=True)

    def convert(self, x: Tensor, dtype: DType) -> Tensor:
        return x if x.dtype == dtype else self.map(x.shape, dtype, lambda a: a, x)

    def compact(self, x: Tensor) -> Tensor:
        """`x`, as all of a source that lies row by row."""
        if x.is_whole():
            return x
        return self.map(x.shape, x.dtype, lambda a: a, x, order=range(x.rank))

    def store(self, x: Tensor) -> Tensor:
        """`x`, as a source of just that shape."""
        if x.size == 0:
            return Tensor.whole(self.empty(x.shape, x.dtype), x.shape, x.dtype)
        return self.restate(self.compact(x))

    def reshape(self, x: Tensor, shape: Shape) -> Tensor:
        if x.is_splat:
            return Tensor(tuple(shape), x.dtype, x.source)
        x = x.split([size for size in x.shape if size != 1])
        ends = set(itertools.accumulate(shape, operator.mul))
        for dim in reversed(range(x.rank - 1)):
            if math.prod(x.shape[: dim + 1]) not in ends:
                merged = self.merge(x, dim) or self.merge(self.compact(x), dim)
                assert merged
                x = merged
        return x.split(shape)

    def _merge_loops(
        self, sizes: list[int], reduced: list[bool], views: list[Tensor]
    ) -> list[Tensor]:
        """Loops as a producer did, before a view split its rows, so that the two can fuse."""
        for dim in reversed(range(len(sizes) - 1)):
            inner = sizes[dim + 1]
            if reduced[dim] == reduced[dim + 1] and any(
                x.source and any(i.get_factor(dim) for i in x.at) and are_joined(x.at, dim, inner)
                for x in views
            ):
                merged = [view for x in views if (view := self.merge(x, dim))]
                if len(merged) == len(views):
                    views = merged
                    sizes[dim] *= sizes.pop(dim + 1)
                    del reduced[dim]
        return views

    def _loop(
        self,
        shape: Shape,
        dims: Collection[int],
        dtype: DType,
        kind: str,
        formula: Formula,
        inputs: Sequence[Input],
        order: Shape,
        is_scan: bool = False,
    ) -> Tensor:
        kept = [1 if dim in dims and not is_scan else size for dim, size in enumerate(shape)]
        if 0 in shape:
            return Tensor.splat(get_neutral(kind, dtype), kept, dtype)
        views = [_as_view(shape, value) for value in inputs]
        if not order:
            layouts = (x.strides for x in views if x.source and not x.is_splat)
            full = (s for s in layouts if all(a or n == 1 for a, n in zip(s, shape, strict=True)))
            order = sort_dims(next(full, [0] * len(shape)))
        sizes = [shape[dim] for dim in order if shape[dim] != 1]
        reduced = [dim in dims for dim in order if shape[dim] != 1]
        views = self._merge_loops(sizes, reduced, [x.permute(order).split(sizes) for x in views])
        result = self._write_generic(sizes, reduced, dtype, kind, formula, views, is_scan)
        return result.split([kept[dim] for dim in order]).unpermute(order)

    def _write_generic(
        self,
        sizes: Shape,
        reduced: Sequence[bool],
        dtype: DType,
        kind: str,
        formula: Formula,
        views: Sequence[Tensor],
        is_scan: bool,
    ) -> Tensor:
        body, loops = Body(), list_dims(sizes)
        ins: list[Tensor] = []

        def count(dim: int) -> Scalar:
            index = body.define(f"linalg.index {dim} : index")
            return body.emit(f"arith.index_cast {index} : index to i64", torch.int64)

        def read(x: Tensor) -> Scalar:
            if not isinstance(x.source, str):
                return body.convert(x.source, x.dtype)
            if not x.source:
                return evaluate(body, x.at[0], count)
            # A dimension that a loop indexes plainly must be as long as that.
            pairs = zip(x.at, x.stored, strict=True)
            ins.append(self.crop(x, [n if i.dim is None else sizes[i.dim] for i, n in pairs]))
            return Scalar(body, f"%a{len(ins) - 1}", x.dtype)

        value = body.convert(formula(*map(read, views)), dtype)
        kept = [size for size, gone in zip(sizes, reduced, strict=True) if not gone]
        at = tuple(index for index, gone in zip(loops, reduced, strict=True) if not gone)
        start = self.empty(kept, dtype)
        if any(reduced):
            start = self.fill(get_neutral(kind, dtype), kept, dtype)
        outs = [Tensor((), dtype, start, tuple(kept), at)]
        if is_scan and any(reduced):
            outs.append(Tensor.whole(self.empty(sizes, dtype), sizes, dtype))
        # Each loop takes its length from some operand.
        plain = {index.dim for x in ins + outs for index in x.at}
        if lacking := [dim for dim in range(len(sizes)) if dim not in plain]:
            window = [sizes[dim] for dim in lacking]
            holder = Tensor.whole(self.empty(window, dtype), window, dtype)
            ins.append(holder.within(sizes, lacking))
        if any(reduced):
            value = combine(kind, Scalar(body, f"%a{len(ins)}", dtype), value)

        def list_operands(keyword: str, group: Sequence[Tensor]) -> list[str]:
            names, types = join(x.source for x in group), join(x.type for x in group)
            return [f"{keyword}({names} : {types})"] if group else []

        maps = join(f"affine_map<({join(loops)}) -> ({join(x.at)})>" for x in ins + outs)
        kinds = join('"reduction"' if gone else '"parallel"' for gone in reduced)
        elements = join(f"%a{n}: {ELEMENTS[x.dtype]}" for n, x in enumerate(ins + outs))
        yielded = f"{join([value.name] * len(outs))} : {join([ELEMENTS[dtype]] * len(outs))}"
        lines = [
            f"linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}",
            f"    {' '.join(list_operands('ins', ins) + list_operands('outs', outs))} {{",
            f"^bb0({elements}):",
            *(f"  {line}" for line in body.lines),
            f"  linalg.yield {yielded}",
            f"}} -> ({join(x.type for x in outs)})",
        ]
        op, type = "\n".join(lines), outs[-1].type
        if len(outs) == 1:
            return Tensor.whole(self.define(op), kept, dtype)
        last = f"tensor.cast {SELF}_both#1 : {type} to {type}"
        return Tensor.whole(self.define(last, [f"{SELF}_both:2 = {op}"]), sizes, dtype)

    def insert(self, base: Tensor, x: Tensor, offsets: Shape, steps: Shape) -> Tensor:
        """`base` with `x` at those places, less what falls outside."""
        offsets = list(offsets)
        for dim, (offset, step) in enumerate(zip(offsets, steps, strict=True)):
            first = max(0, -(offset // step))
            end = min(x.shape[dim], (base.shape[dim] - 1 - offset) // step + 1)
            x, offsets[dim] = x.slice(dim, first, max(0, end - first)), offset + first * step
        if x.size == 0 or x.shape == base.shape:
            return x if x.size else base
        order = sort_dims((x if base.is_splat else base).strides)
        base, x = base.permute(order), self.store(x.permute(order))
        if isinstance(base.source, str):
            base = self.store(base)
        else:
            base = Tensor.whole(self.fill(base.source, base.shape, x.dtype), base.shape, x.dtype)
        part = f"{[offsets[d] for d in order]} {list(x.shape)} {[steps[d] for d in order]}"
        types = f"{x.type} into {base.type}"
        name = self.define(f"tensor.insert_slice {x.source} into {base.source}{part} : {types}")
        return Tensor.whole(name, base.shape, x.dtype).unpermute(order)

    def concatenate(self, parts: Sequence[Tensor], dim: int, shape: Shape, order: Shape) -> Tensor:
        parts = [self.store(part.permute(order)) for part in parts]
        sizes, dtype = [shape[d] for d in order], parts[0].dtype
        types = f"({join(part.type for part in parts)}) -> {format_type(sizes, dtype)}"
        op = f"tensor.concat dim({order.index(dim)}) {join(p.source for p in parts)} : {types}"
        return Tensor.whole(self.define(op), sizes, dtype).unpermute(order)
