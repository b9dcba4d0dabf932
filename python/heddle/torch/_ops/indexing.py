"""Reads at indices that are data. As in eager, one that is out of range is an error."""

from collections.abc import Sequence

import torch

from heddle.torch._builder import Builder, Input, load
from heddle.torch._scalars import Scalar, UnsupportedError
from heddle.torch._table import Op, lowers
from heddle.torch._tensors import Shape, Tensor, list_dims

Indices = Sequence[Tensor | None]


def check(builder: Builder, index: Tensor, size: int, wraps: bool = False) -> Tensor:
    """In an op of its own, since one that can fail is never fused into its readers."""
    if index.dtype in (torch.bool, torch.uint8):
        raise UnsupportedError("it is indexed by a mask")
    if size == 0 and index.size:
        raise UnsupportedError("it indexes an empty dimension")

    def formula(given: Scalar) -> Scalar:
        place = given.to(torch.int64)
        if wraps:
            place = (place < 0).select(place + size, place)
        fits = (place >= 0) & (place < size)
        fits.require(f"an index is out of range for a dimension of size {size}")
        return fits.select(place, 0)

    return builder.map(index.shape, torch.int64, formula, index)


def locate(builder: Builder, x: Tensor, indices: Indices) -> tuple[Shape, list[Input]]:
    """The shape of `x[indices]`, and each index into `x` for the elements of that."""
    given = {dim: index for dim, index in enumerate(indices) if index is not None}
    common = list(torch.broadcast_shapes(*(index.shape for index in given.values())))
    # Indices that are side by side keep their place, and others come first.
    first = min(given) if max(given) - min(given) < len(given) else 0
    others = [size for dim, size in enumerate(x.shape) if dim not in given]
    shape, end = [*others[:first], *common, *others[first:]], first + len(common)
    rest = iter(list_dims(shape)[:first] + list_dims(shape)[end:])
    places: dict[int, Input] = {
        dim: check(builder, index, x.shape[dim], True).within(shape, range(end - index.rank, end))
        for dim, index in given.items()
    }
    return shape, [places[dim] if dim in places else next(rest) for dim in range(x.rank)]


def _read(op: Op, x: Tensor, shape: Shape, places: Sequence[Input]) -> Tensor:
    return op.builder.map(shape, x.dtype, lambda *at: load(x, at), *places, order=range(len(shape)))


@lowers("index.Tensor _unsafe_index.Tensor")
def _index(op: Op, x: Tensor, indices: Indices) -> Tensor:
    return _read(op, x, *locate(op.builder, x, indices))


@lowers("index_select")
def _index_select(op: Op, x: Tensor, dim: int, index: Tensor) -> Tensor:
    x = x.split(x.shape or [1])
    shape = list(x.shape)
    shape[dim] = index.size
    places: list[Input] = [*list_dims(shape)]
    index = check(op.builder, op.builder.reshape(index, [index.size]), x.shape[dim])
    places[dim] = index.within(shape, [dim % x.rank])
    return _read(op, x, shape, places)


@lowers("embedding")
def _embedding(op: Op, table: Tensor, index: Tensor, *_: object) -> Tensor:
    return _index_select(op, table, 0, index)


@lowers("gather")
def _gather(op: Op, x: Tensor, dim: int, index: Tensor, *_: object) -> Tensor:
    x, index = (one.split(one.shape or [1]) for one in (x, index))
    places: list[Input] = [*list_dims(index.shape)]
    places[dim] = check(op.builder, index, x.shape[dim])
    return _read(op, x, index.shape, places)


@lowers("_assert_async _assert_async.msg")
def _assert(op: Op, x: Tensor, message: str = "an assertion failed") -> Tensor:
    def formula(element: Scalar) -> Scalar:
        element.to(torch.bool).require(message)
        return element

    result = op.builder.map(x.shape, x.dtype, formula, x)
    op.builder.kept.append(str(result.source))
    return result
