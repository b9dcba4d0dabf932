"""New tensors, and copies. A copy is the same value: only a result is laid out anew."""

import torch

from heddle.torch._scalars import Body, Number, Scalar
from heddle.torch._table import Op, lowers
from heddle.torch._tensors import Shape, Tensor, list_dims


def make_splat(op: Op, value: Number) -> Tensor:
    # This refuses a number that the type cannot hold.
    Body().convert(value, op.out.dtype)
    return Tensor.splat(value, op.out.shape, op.out.dtype)


lowers("empty.memory_format empty_strided empty_permuted new_empty_strided")(
    lambda op, *_: make_splat(op, 0)
)
lowers("scalar_tensor")(lambda op, value, *_: make_splat(op, value))
lowers("full full_like")(lambda op, _like, value, *_: make_splat(op, value))
lowers("clone lift_fresh_copy _to_copy prims::convert_element_type")(lambda op, x, *_: x)
lowers("copy")(lambda op, _old, x, *_: x.broadcast(op.out.shape))


def _count(op: Op, start: Number, step: Number) -> Tensor:
    dtype = torch.float64 if op.out.dtype.is_floating_point else torch.int64

    def formula(index: Scalar) -> Scalar:
        return index.to(dtype) * step + start

    return op.builder.map(op.out.shape, op.out.dtype, formula, *list_dims(op.out.shape))


lowers("arange.start_step")(lambda op, start, _end, step, *_: _count(op, start, step))
lowers("prims::iota")(lambda op, _length, start, step, *_: _count(op, start, step))


@lowers("flip")
def _flip(op: Op, x: Tensor, dims: Shape) -> Tensor:
    for dim in dims if x.rank else []:
        x = x.slice(dim % x.rank, x.shape[dim] - 1, x.shape[dim], -1)
    return x


@lowers("repeat")
def _repeat(op: Op, x: Tensor, counts: Shape) -> Tensor:
    sizes = [1] * (len(counts) - x.rank) + list(x.shape)
    shape = [size for pair in zip(counts, sizes, strict=True) for size in pair]
    return x.split(sizes).within(shape, range(1, len(shape), 2))
