"""Stable sorts of short rows, in which each element counts those that go before it."""

import torch

from heddle.torch._builder import Input
from heddle.torch._ops.scatters import scatter
from heddle.torch._scalars import Scalar, UnsupportedError
from heddle.torch._table import Op, lowers
from heddle.torch._tensors import Tensor, list_dims

# The work is quadratic.
_LONGEST_ROW = 1024


def _sort(op: Op, x: Tensor, dim: int, descends: bool) -> list[Tensor]:
    x = x.split(x.shape or [1])
    dim, last = dim % x.rank, x.rank
    if x.shape[dim] > _LONGEST_ROW:
        raise UnsupportedError(f"its rows are longer than {_LONGEST_ROW}")
    shape = [*x.shape, x.shape[dim]]
    rivals = x.within(shape, [last if one == dim else one for one in range(last)])

    def is_less(a: Scalar, b: Scalar) -> Scalar:
        return (a.wide() < b) | (b.is_nan() & ~a.is_nan())

    def precedes(own: Scalar, rival: Scalar, place: Scalar, other: Scalar) -> Scalar:
        a, b = (own, rival) if descends else (rival, own)
        return is_less(a, b) | (~is_less(b, a) & (other < place))

    builder, at = op.builder, list_dims(shape)
    inputs = x.within(shape, range(last)), rivals, at[dim], at[last]
    ranks = builder.reduce(shape, [last], torch.int64, "add", precedes, *inputs)
    places: list[Input] = [*at[:dim], ranks.split(x.shape), *at[dim + 1 : last]]
    results = [
        scatter(op, Tensor.splat(0, x.shape, one.dtype), x.shape, places, one, "")
        for one in (x, builder.map(x.shape, torch.int64, lambda index: index, at[dim]))
    ]
    return [one.slice(dim, 0, (op.out.shape or [1])[dim]) for one in results]


lowers("sort")(_sort)
lowers("sort.stable")(lambda op, x, _stable, dim, descends: _sort(op, x, dim, descends))
lowers("topk")(lambda op, x, _count, dim, largest, _sorted: _sort(op, x, dim, largest))
