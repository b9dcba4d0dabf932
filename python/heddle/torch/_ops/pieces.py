"""Tensors that are put together from others."""

from collections.abc import Sequence

from heddle.torch._builder import load
from heddle.torch._ops.creation import make_splat
from heddle.torch._ops.views import find_start
from heddle.torch._scalars import Number, Scalar
from heddle.torch._table import Op, lowers
from heddle.torch._tensors import Shape, Tensor, list_dims


@lowers("cat")
def _cat(op: Op, tensors: Sequence[Tensor], dim: int) -> Tensor:
    parts, out = [op.builder.convert(x, op.out.dtype) for x in tensors if x.size], op.out
    if len(parts) == 1:
        return parts[0]
    return op.builder.concatenate(parts, dim % len(out.shape), out.shape, out.order)


@lowers("constant_pad_nd")
def _pad(op: Op, x: Tensor, pads: Shape, value: Number) -> Tensor:
    offsets = [*pads[::2], *[0] * (x.rank - len(pads) // 2)][::-1]
    return op.builder.insert(make_splat(op, value), x, offsets, [1] * x.rank)


@lowers("slice_scatter")
def _slice_scatter(
    op: Op, x: Tensor, part: Tensor, dim: int, start: int | None, _end: object, step: int
) -> Tensor:
    offsets, steps = [0] * x.rank, [1] * x.rank
    offsets[dim], steps[dim] = find_start(start, x.shape[dim]), step
    return op.builder.insert(x, op.builder.convert(part, x.dtype), offsets, steps)


@lowers("select_scatter")
def _select_scatter(op: Op, x: Tensor, part: Tensor, dim: int, index: int) -> Tensor:
    shape = list(x.shape)
    shape[dim] = 1
    return _slice_scatter(op, x, part.split(shape), dim, index, None, 1)


@lowers("diagonal_scatter")
def _diagonal_scatter(op: Op, x: Tensor, part: Tensor, offset: int, *dims: int) -> Tensor:
    first, second = (dim % x.rank for dim in dims)

    def formula(old: Scalar, *at: Scalar) -> Scalar:
        place = at[first].minimum(at[second]).minimum(part.shape[-1] - 1)
        rest = [index for dim, index in enumerate(at) if dim not in (first, second)]
        return (
            (at[second] - at[first])
            .equals(offset)
            .select(old.like(load(part, [*rest, place])), old)
        )

    return op.builder.map(x.shape, x.dtype, formula, x, *list_dims(x.shape)) if part.size else x
