"""Reductions and scans."""

import functools
import math
from collections.abc import Collection

import torch

from heddle.torch._builder import Builder, Formula
from heddle.torch._scalars import Number, Scalar, widen
from heddle.torch._table import Op, lowers
from heddle.torch._tensors import Shape, Tensor, list_dims

Dims = Shape | int | None


def _list(x: Tensor, dims: Dims) -> list[int]:
    """No dimensions stand for all."""
    dims = [dims] if isinstance(dims, int) else dims
    return [dim % x.rank for dim in dims or range(x.rank) if x.rank]


def _accumulate(op: Op, kind: str, x: Tensor, dims: Dims) -> Tensor:
    dtype = op.out.dtype
    total = dtype if dtype == torch.bool else widen(dtype)
    return op.builder.reduce(x.shape, _list(x, dims), total, kind, lambda a: a.to(dtype), x)


for names, kind in {"sum.dim_IntList": "add", "prod.dim_int": "mul"}.items():
    lowers(names)(lambda op, x, dims, *_, kind=kind: _accumulate(op, kind, x, dims))
for names, kind in {"amax": "max", "amin": "min"}.items():
    lowers(names)(lambda op, x, dims, *_, kind=kind: _accumulate(op, kind, x, dims))
for names, kind in {"sum": "add", "prod": "mul", "max": "max", "min": "min"}.items():
    lowers(names)(lambda op, x, *_, kind=kind: _accumulate(op, kind, x, None))


@lowers("any any.dim any.dims")
def _any(op: Op, x: Tensor, dims: Dims = None, *_: object) -> Tensor:
    reduced = [] if dims == [] else _list(x, dims)
    return op.builder.reduce(x.shape, reduced, torch.bool, "max", lambda a: a, x)


def _divide(builder: Builder, total: Tensor, count: Number) -> Tensor:
    return builder.map(total.shape, total.dtype, lambda a: a / count, total)


def _average(op: Op, x: Tensor, dims: Dims) -> Tensor:
    count = math.prod(x.shape[dim] for dim in _list(x, dims))
    return _divide(op.builder, _accumulate(op, "add", x, dims), count)


lowers("mean")(lambda op, x, *_: _average(op, x, None))
lowers("mean.dim")(lambda op, x, dims, *_: _average(op, x, dims))


@lowers("var_mean.correction")
def _moments(op: Op, x: Tensor, dims: Dims, correction: Number | None, *_: object) -> list[Tensor]:
    """In two sweeps, since a sum of squares cancels."""
    reduced, mean = _list(x, dims), _average(op, x, dims)

    def square(a: Scalar, centre: Scalar) -> Scalar:
        gap = a.wide() - centre
        return gap * gap

    total = op.builder.reduce(x.shape, reduced, mean.dtype, "add", square, x, mean)
    count = math.prod(x.shape[dim] for dim in reduced) - (1 if correction is None else correction)
    return [_divide(op.builder, total, max(0, count)), mean]


lowers("var.correction")(lambda *arguments: _moments(*arguments)[0])
lowers("prims::var")(lambda op, x, dims, correction, *_: _moments(op, x, dims, correction)[0])


def find_best(builder: Builder, x: Tensor, dims: Collection[int], kind: str) -> Tensor:
    return builder.reduce(x.shape, dims, widen(x.dtype), kind, lambda a: a, x)


def is_best(a: Scalar, best: Scalar) -> Scalar:
    """A NaN beats everything."""
    return a.wide().equals(best) | a.is_nan()


def _select(kind: str, op: Op, x: Tensor, dim: int | None, *_: object) -> list[Tensor]:
    """The best element, and the first place that has it."""
    if dim is None or x.rank == 0:
        x, dim = op.builder.reshape(x, [x.size]), 0
    dim %= x.rank
    best, size = find_best(op.builder, x, [dim], kind), x.shape[dim]

    def formula(a: Scalar, winner: Scalar, index: Scalar) -> Scalar:
        return is_best(a, winner).select(index, size)

    # Narrow indices take half the shuffles.
    dtype, index = torch.int32 if size < 2**31 else torch.int64, list_dims(x.shape)[dim]
    return [best, op.builder.reduce(x.shape, [dim], dtype, "min", formula, x, best, index)]


for kind in "max", "min":
    lowers(f"{kind}.dim")(functools.partial(_select, kind))
    lowers(f"arg{kind}")(lambda *arguments, kind=kind: _select(kind, *arguments)[1])


def _scan(kind: str, op: Op, x: Tensor, dim: int, *_: object) -> Tensor:
    dtype = op.out.dtype
    convert: Formula = lambda a: a.to(dtype)  # noqa: E731
    total = dtype if dtype == torch.bool else widen(dtype)
    return op.builder.scan(x, dim % x.rank, kind, total, convert) if x.rank else x


lowers("cumsum")(functools.partial(_scan, "add"))
lowers("cumprod")(functools.partial(_scan, "mul"))
