"""Pooling, and its gradients."""

import functools
import math
from typing import Any

import torch

from heddle.torch._builder import Input, get_neutral
from heddle.torch._ops.reductions import find_best, is_best
from heddle.torch._ops.scatters import scatter_along
from heddle.torch._ops.windows import Windows
from heddle.torch._scalars import Scalar, widen
from heddle.torch._table import Op, lowers
from heddle.torch._tensors import Shape, Tensor, list_dims


def _make_windows(rank: int, kernel: Shape, *sizes: Shape) -> Windows:
    return Windows(list(kernel) * (rank // len(kernel)), *sizes)


def _max_pool(rank: int, op: Op, x: Tensor, *settings: Any) -> list[Tensor]:
    windows, sizes = _make_windows(rank, *settings[:4]), x.shape[-rank:]
    patches = windows.gather(op.builder, x, op.out.shape[-rank:], get_neutral("max", x.dtype))
    taps, at = range(x.rank, patches.rank), list_dims(patches.shape)
    best, count = find_best(op.builder, patches, taps, "max"), math.prod(sizes)
    steps = zip(at[-2 * rank :], windows.strides, at[-rank:], windows.dilation, strict=False)
    places = [index * stride + tap * gap for index, stride, tap, gap in steps]
    places = [place + -pad for place, pad in zip(places, windows.padding, strict=True)]

    def rank_place(a: Scalar, winner: Scalar, *indices: Scalar) -> Scalar:
        """Least for the last NaN, or else for the first maximum."""
        wins, flat = is_best(a, winner), indices[0].like(0)
        for index, size in zip(indices, sizes, strict=True):
            wins, flat = wins & (index >= 0) & (index < size), flat * size + index
        return wins.select(a.is_nan().select(~flat, flat), count)

    inputs: list[Input] = [patches, best, *places]
    least = op.builder.reduce(patches.shape, taps, torch.int64, "min", rank_place, *inputs)
    return [best, op.builder.map(least.shape, torch.int64, lambda a: a.maximum(~a), least)]


def _max_pool_backward(rank: int, op: Op, dy: Tensor, x: Tensor, *rest: Any) -> Tensor:
    dy, indices, zeros = (
        op.builder.reshape(one, [*one.shape[:-rank], math.prod(one.shape[-rank:])])
        for one in (dy, rest[-1], Tensor.splat(0, x.shape, x.dtype))
    )
    return scatter_along(op, zeros, -1, indices, dy, "add")


def _divide_by_area(op: Op, y: Tensor, sizes: Shape, windows: Windows, *settings: Any) -> Tensor:
    _, counts_padding, divisor = settings

    def formula(total: Scalar, *at: Scalar) -> Scalar:
        area = at[0].like(1)
        parts = zip(at, sizes, windows.kernel, windows.strides, windows.padding, strict=True)
        for index, size, length, stride, pad in parts:
            start, margin = index * stride - pad, pad if counts_padding else 0
            area *= (start + length).minimum(size + margin) - start.maximum(-margin)
        return total.wide() / (divisor or area)

    return op.builder.map(y.shape, widen(y.dtype), formula, y, *list_dims(y.shape)[-len(sizes) :])


def _add_taps(op: Op, patches: Tensor, rank: int) -> Tensor:
    taps, dtype = range(patches.rank - rank, patches.rank), widen(patches.dtype)
    sums = op.builder.reduce(patches.shape, taps, dtype, "add", lambda a: a, patches)
    return sums.split(patches.shape[:-rank])


def _average_pool(rank: int, op: Op, x: Tensor, *settings: Any) -> Tensor:
    windows = _make_windows(rank, *settings[:3])
    sums = _add_taps(op, windows.gather(op.builder, x, op.out.shape[-rank:]), rank)
    return _divide_by_area(op, sums, x.shape[-rank:], windows, *settings[3:])


def _average_pool_backward(rank: int, op: Op, dy: Tensor, x: Tensor, *settings: Any) -> Tensor:
    windows, sizes = _make_windows(rank, *settings[:3]), x.shape[-rank:]
    shares = _divide_by_area(op, dy, sizes, windows, *settings[3:])
    return _add_taps(op, windows.gather_back(op.builder, shares, sizes), rank)


def _adapt_along(op: Op, x: Tensor, dim: int, is_back: bool) -> Tensor:
    shape = [*x.shape[:dim], op.out.shape[dim], *x.shape[dim + 1 :], x.shape[dim]]
    outer, inner = (x.rank, dim) if is_back else (dim, x.rank)
    count, size, at = shape[outer], shape[inner], list_dims(shape)

    def share(a: Scalar, window: Scalar, index: Scalar) -> Scalar:
        start, end = window * size / count, (window * size + (size + count - 1)) / count
        return ((start <= index) & (index < end)).select(a.wide() / (end - start), 0)

    spread = x.within(shape, [x.rank if one == dim else one for one in range(x.rank)])
    inputs = spread, at[outer], at[inner]
    return op.builder.reduce(shape, [x.rank], widen(x.dtype), "add", share, *inputs).split(
        shape[:-1]
    )


def _adapt(rank: int, is_back: bool, op: Op, x: Tensor, *_: object) -> Tensor:
    for dim in reversed(range(x.rank - rank, x.rank)):
        x = _adapt_along(op, x, dim, is_back)
    return x


for rank in 2, 3:
    lowers(f"max_pool{rank}d_with_indices")(functools.partial(_max_pool, rank))
    backward = f"max_pool{rank}d_with_indices_backward adaptive_max_pool{rank}d_backward"
    lowers(backward)(functools.partial(_max_pool_backward, rank))
    lowers(f"avg_pool{rank}d")(functools.partial(_average_pool, rank))
    lowers(f"avg_pool{rank}d_backward")(functools.partial(_average_pool_backward, rank))
    lowers(f"_adaptive_avg_pool{rank}d")(functools.partial(_adapt, rank, False))
    lowers(f"_adaptive_avg_pool{rank}d_backward")(functools.partial(_adapt, rank, True))
