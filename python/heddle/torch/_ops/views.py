"""Ops that share their argument's memory. Eager's results give their sizes."""

import itertools
from collections.abc import Sequence

from heddle._types import span
from heddle.torch._scalars import UnsupportedError
from heddle.torch._table import Op, lowers
from heddle.torch._tensors import Index, Shape, Tensor, is_dense, linearize, list_dims


def find_start(start: int | None, size: int) -> int:
    start = start or 0
    return min(size, max(0, start + size if start < 0 else start))


def locate_diagonal(
    at: list[Index], rank: int, offset: int, first: int, second: int
) -> list[Index]:
    own = {first % rank: at[-1] + max(0, -offset), second % rank: at[-1] + max(0, offset)}
    rest = iter(at)
    return [own[dim] if dim in own else next(rest) for dim in range(rank)]


@lowers(
    "alias detach lift_fresh view _unsafe_view unsqueeze squeeze squeeze.dim squeeze.dims", True
)
def _reshape(op: Op, x: Tensor, *_: object) -> Tensor:
    return op.builder.reshape(x, op.out.shape)


@lowers("expand", True)
def _expand(op: Op, x: Tensor, *_: object) -> Tensor:
    return x.broadcast(op.out.shape)


@lowers("prims::broadcast_in_dim", True)
def _broadcast(op: Op, x: Tensor, _shape: Shape, dims: Shape) -> Tensor:
    return x.within(op.out.shape, dims)


@lowers("permute", True)
def _permute(op: Op, x: Tensor, dims: Shape) -> Tensor:
    return x.permute([dim % x.rank for dim in dims])


@lowers("slice.Tensor", True)
def _slice(op: Op, x: Tensor, dim: int, start: int | None, _end: object, step: int) -> Tensor:
    return x.slice(dim % x.rank, find_start(start, x.shape[dim]), op.out.shape[dim], step)


@lowers("select.int", True)
def _select(op: Op, x: Tensor, dim: int, index: int) -> Tensor:
    return x.slice(dim % x.rank, index % x.shape[dim], 1)


@lowers("split_with_sizes", True)
def _split(op: Op, x: Tensor, sizes: Shape, dim: int) -> Sequence[Tensor]:
    starts = itertools.accumulate(sizes, initial=0)
    return [x.slice(dim % x.rank, *part) for part in zip(starts, sizes, strict=False)]


@lowers("diagonal", True)
def _diagonal(op: Op, x: Tensor, *place: int) -> Tensor:
    return x.view(op.out.shape, lambda at: locate_diagonal(at, x.rank, *place))


@lowers("unfold", True)
def _unfold(op: Op, x: Tensor, dim: int, _size: int, step: int) -> Tensor:
    if x.rank == 0:
        return x
    dim %= x.rank
    return x.view(op.out.shape, lambda at: [*at[:dim], at[dim] * step + at[-1], *at[dim + 1 : -1]])


def flatten(op: Op, x: Tensor, shape: Shape, strides: Shape, offset: int) -> tuple[Tensor, Index]:
    """The memory of the op's first argument, and where in that a strided view's elements are."""
    given = op.metas[0]
    start = offset - given.offset
    is_inside = 0 <= start <= x.size - span(shape, strides)[1]
    if not is_inside or not is_dense(given.shape, given.strides, given.order):
        raise UnsupportedError("it may reach memory outside its argument")
    place = linearize(list_dims(shape), strides) + start
    return op.builder.reshape(x.permute(given.order), [x.size]), place


@lowers("as_strided", True)
def _as_strided(op: Op, x: Tensor, *_: object) -> Tensor:
    flat, place = flatten(op, x, op.out.shape, op.out.strides, op.out.offset)
    return flat.view(op.out.shape, lambda _: [place])
