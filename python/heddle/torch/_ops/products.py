"""Matrix products. Their sums are kept in f32 until the bias has been added."""

import torch

from heddle.torch._builder import Formula
from heddle.torch._scalars import DType, Number, Scalar, widen
from heddle.torch._table import Op, lowers
from heddle.torch._tensors import Tensor


def multiply_for(op: Op, dtype: DType, precision: str) -> Formula:
    """A product's term in `dtype`, marked for tf32 where `precision` allows that."""
    allows = op.out.device.type == "cuda" and precision == "tf32"

    def multiply(a: Scalar, b: Scalar) -> Scalar:
        if allows and a.dtype == b.dtype == torch.float32:
            return a.apply("arith.mulf", b, marks=" {heddle.tf32}")
        return a.to(dtype) * b

    return multiply


@lowers("mm bmm mm.dtype bmm.dtype _int_mm")
def _product(op: Op, a: Tensor, b: Tensor, *_: object) -> Tensor:
    *batch, row, column, depth = range(a.rank + 1)
    shape, dtype = [*a.shape[:-1], b.shape[-1], a.shape[-1]], widen(op.out.dtype)
    a, b = a.within(shape, [*batch, row, depth]), b.within(shape, [*batch, depth, column])
    multiply, order = multiply_for(op, dtype, op.settings.product_precision), range(len(shape))
    sums = op.builder.reduce(shape, [depth], dtype, "add", multiply, a, b, order=order)
    return sums.split(shape[:-1])


@lowers("addmm baddbmm")
def _add_product(op: Op, bias: Tensor, a: Tensor, b: Tensor, beta: Number, alpha: Number) -> Tensor:
    """A NaN in a term that counts for nothing is ignored."""

    def formula(total: Scalar, start: Scalar) -> Scalar:
        total = total if alpha == 1 else total * alpha
        return total + (start if beta == 1 else start.wide() * beta) if beta else total

    sums = _product(op, a, b) if alpha else Tensor.splat(0, op.out.shape, widen(op.out.dtype))
    return op.builder.map(op.out.shape, op.out.dtype, formula, sums, bias)
