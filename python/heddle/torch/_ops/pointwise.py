"""Elementwise ops. As in eager, 16-bit floats are computed in f32, and each op rounds once."""

import functools
import math
import operator
from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch

from heddle.torch._builder import Formula
from heddle.torch._graph import Meta
from heddle.torch._scalars import DType, Number, Scalar, UnsupportedError, widen
from heddle.torch._table import Op, lowers
from heddle.torch._tensors import Tensor

Value = Tensor | Number


def apply(
    op: Op, formula: Formula, *values: Value, dtype: DType = None, exact: Collection[int] = ()
) -> Tensor:
    """Rounds the operands to `dtype`, by default the result's.

    Those at the places `exact` keep their precision, if they are single numbers on the host.
    """
    dtype = dtype or op.out.dtype
    inputs = [v if isinstance(v, Tensor) else Tensor.splat(v, (), widen(dtype)) for v in values]
    kept = [place for place in exact if _is_on_host(op.metas[place])]

    def convert(*elements: Scalar) -> Any:
        types = [widen(dtype) if place in kept else dtype for place in range(len(elements))]
        return formula(*(x.to(type).wide() for x, type in zip(elements, types, strict=True)))

    return op.builder.map(op.out.shape, op.out.dtype, convert, *inputs)


def _is_on_host(meta: Meta | Number) -> bool:
    return not isinstance(meta, Meta) or (not meta.shape and meta.device.type == "cpu")


def _list_exact(op: Op, on_cpu: Collection[int]) -> Collection[int]:
    """Eager's arithmetic passes a number to a GPU in f32. On the CPU, only some ops do."""
    return (0, 1) if op.out.device.type == "cuda" else on_cpu


def _promote(values: Sequence[Value]) -> DType:
    """Numbers count only by their kind, and tensors of rank 0 only if theirs is higher."""
    # These stand for the operands, and hold no memory.
    with torch._subclasses.fake_tensor.unset_fake_temporarily():
        forms = [
            torch.empty([1] * min(v.rank, 1), dtype=v.dtype, device="meta")
            if isinstance(v, Tensor)
            else v
            for v in values
        ]
        return torch.result_type(*forms)


def _math(name: str) -> Formula:
    return lambda x, *others: x.apply(f"math.{name}", *others)


def _rounding(name: str) -> Formula:
    return lambda x: x.apply(f"math.{name}") if x.is_float else x


def _divide_whole(a: Scalar, b: Scalar) -> tuple[Scalar, Scalar]:
    """The quotient, towards zero, and the remainder. No divisor makes the processor fault."""
    b.differs(0).require("an integer was divided by zero")
    negates = b.equals(-1) if b.dtype.is_signed else b.body.convert(False, torch.bool)
    b = (negates | b.equals(0)).select(1, b)
    return negates.select(-a, a / b), a % b


def _fmod(a: Scalar, b: Scalar) -> Scalar:
    return a % b if a.is_float else _divide_whole(a, b)[1]


def _is_past(rest: Scalar, b: Scalar) -> Scalar:
    """Whether rounding towards zero went up."""
    return rest.differs(0) & (rest < 0).differs(b < 0)


def _remainder(a: Scalar, b: Scalar) -> Scalar:
    rest = _fmod(a, b)
    return _is_past(rest, b).select(rest + b, rest)


def _floor_divide(a: Scalar, b: Scalar) -> Scalar:
    rest = _fmod(a, b)
    whole = (a - rest) / b if a.is_float else _divide_whole(a, b)[0]
    whole = _is_past(rest, b).select(whole - 1, whole)
    if not a.is_float:
        return whole
    below = whole.apply("math.floor")
    nearest = (whole - below > 0.5).select(below + 1, below)
    zero = a.like(0).apply("math.copysign", a / b)
    return b.equals(0).select(a / b, whole.equals(0).select(zero, nearest))


def _trunc_divide(a: Scalar, b: Scalar) -> Scalar:
    return (a / b).apply("math.trunc") if a.is_float else _divide_whole(a, b)[0]


def _power(x: Scalar, exponent: Scalar) -> Scalar:
    if x.is_float:
        return x.apply("math.powf", exponent)
    result, square = x.like(1), x
    for bit in range(8 * x.dtype.itemsize - x.dtype.is_signed):
        result = (exponent & 1 << bit).differs(0).select(result * square, result)
        square *= square
    return ((exponent < 0) & abs(x).differs(1)).select(0, result)


def _shift(x: Scalar, count: Scalar, shift: Callable[[Scalar, Scalar], Scalar]) -> Scalar:
    """A count outside the width moves all bits out."""
    last = x.like(8 * x.dtype.itemsize - 1)
    fits = (count >= 0) & (count <= last)
    return fits.select(shift(x, fits.select(count, 0)), shift(shift(x, last), x.like(1)))


_SAME_NAMES = """acos acosh asin asinh atan atan2 atanh cos cosh erf erfc exp exp2 expm1 log log10
    log1p log2 rsqrt sin sinh sqrt tan tanh"""
_FORMULAS: dict[str, Formula] = {name: _math(name) for name in _SAME_NAMES.split()} | {
    "abs": abs,
    "neg": operator.neg,
    "ceil": _rounding("ceil"),
    "floor": _rounding("floor"),
    "round": _rounding("roundeven"),
    "trunc": _rounding("trunc"),
    "reciprocal": lambda x: x.like(1) / x,
    "relu": lambda x: x.maximum(0),
    "sigmoid": lambda x: x.like(1) / ((-x).apply("math.exp") + 1),
    "sign": lambda x: (x > 0).to(x.dtype) - (x < 0),
    "prims::fma": _math("fma"),
    "fmod.Tensor fmod.Scalar": _fmod,
    "remainder.Tensor remainder.Scalar remainder.Scalar_Tensor": _remainder,
    "maximum": Scalar.maximum,
    "minimum": Scalar.minimum,
    "fmax": lambda a, b: a.is_nan().select(b, b.is_nan().select(a, a.maximum(b))),
    "fmin": lambda a, b: a.is_nan().select(b, b.is_nan().select(a, a.minimum(b))),
    "copysign.Tensor copysign.Scalar": _math("copysign"),
    "bitwise_and.Tensor bitwise_and.Scalar": operator.and_,
    "bitwise_or.Tensor bitwise_or.Scalar": operator.or_,
    "bitwise_xor.Tensor bitwise_xor.Scalar": operator.xor,
}
for side, shift in ("left", operator.lshift), ("right", operator.rshift):
    word, sign = f"bitwise_{side}_shift", f"__{side[0]}shift__"
    names = f"{word}.Tensor {word}.Tensor_Scalar {word}.Scalar_Tensor {sign}.Tensor {sign}.Scalar"
    _FORMULAS[names] = functools.partial(_shift, shift=shift)
_COMPARISONS: dict[str, Formula] = {
    "eq": Scalar.equals,
    "ne": Scalar.differs,
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
}
# These take their operands in whatever types they have.
_TESTS: dict[str, Formula] = {
    "isnan": Scalar.is_nan,
    "isinf": lambda x: x.is_float and abs(x.wide()).equals(math.inf),
    "signbit": lambda x: (x.wide().like(1).apply("math.copysign", x) if x.is_float else x) < 0,
    "bitwise_not": operator.invert,
    "logical_not": lambda x: ~x.to(torch.bool),
    "logical_and": lambda a, b: a.to(torch.bool) & b,
    "logical_or": lambda a, b: a.to(torch.bool) | b,
    "logical_xor": lambda a, b: a.to(torch.bool) ^ b,
}
# Eager takes these without `pow`, which differs at zeros and infinities.
_POWERS: dict[Number, Formula] = {
    0: lambda x: 1,
    1: lambda x: x,
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    0.5: _math("sqrt"),
    -0.5: _math("rsqrt"),
    -1: lambda x: x.like(1) / x,
    -2: lambda x: x.like(1) / (x * x),
}


def _compute(formula: Formula, op: Op, *values: Value) -> Tensor:
    return apply(op, formula, *values)


def _compare(formula: Formula, op: Op, *values: Value) -> Tensor:
    return apply(op, formula, *values, dtype=_promote(values))


def _test(formula: Formula, op: Op, *tensors: Tensor) -> Tensor:
    return op.builder.map(op.out.shape, op.out.dtype, formula, *tensors)


for names, formula in _FORMULAS.items():
    lowers(names)(functools.partial(_compute, formula))
for name, formula in _COMPARISONS.items():
    lowers(f"{name}.Tensor {name}.Scalar")(functools.partial(_compare, formula))
for name, formula in _TESTS.items():
    lowers(name)(functools.partial(_test, formula))


def _add(formula: Formula, op: Op, a: Value, b: Value, alpha: Number) -> Tensor:
    scaled = formula if alpha == 1 else lambda x, y: formula(x, y * alpha)
    return apply(op, scaled, a, b, exact=_list_exact(op, []))


def _scale(formula: Formula, op: Op, a: Value, b: Value) -> Tensor:
    return apply(op, formula, a, b, exact=_list_exact(op, [1]))


lowers("add.Tensor add.Scalar")(functools.partial(_add, operator.add))
lowers("sub.Tensor sub.Scalar")(functools.partial(_add, operator.sub))
lowers("mul.Tensor mul.Scalar")(functools.partial(_scale, operator.mul))
lowers("div.Tensor div.Scalar true_divide.Tensor true_divide.Scalar")(
    functools.partial(_scale, operator.truediv)
)
lowers("pow.Tensor_Tensor pow.Scalar")(functools.partial(_scale, _power))


@lowers("div.Tensor_mode div.Scalar_mode")
def _divide(op: Op, a: Value, b: Value, mode: str | None) -> Tensor:
    if mode and widen(op.out.dtype) != op.out.dtype:
        raise UnsupportedError("eager's own rounding of 16-bit quotients differs between devices")
    formulas: dict[Any, Formula] = {"floor": _floor_divide, "trunc": _trunc_divide}
    return _scale(formulas.get(mode, operator.truediv), op, a, b)


@lowers("pow.Tensor_Scalar")
def _pow(op: Op, x: Tensor, exponent: Number) -> Tensor:
    if exponent < 0 and not op.out.dtype.is_floating_point:
        raise UnsupportedError("integers have no negative powers")
    if exponent in _POWERS:
        return apply(op, _POWERS[exponent], x)
    return _scale(_power, op, x, exponent)


@lowers("clamp clamp.Tensor")
def _clamp(op: Op, x: Tensor, low: Value | None, high: Value | None) -> Tensor:
    if low is None or high is None:
        bound = high if low is None else low
        assert bound is not None
        return apply(op, Scalar.minimum if low is None else Scalar.maximum, x, bound)
    return apply(op, lambda a, b, c: a.maximum(b).minimum(c), x, low, high)


@lowers("where.self")
def _where(op: Op, *tensors: Tensor) -> Tensor:
    dtype = op.out.dtype

    def formula(test: Scalar, a: Scalar, b: Scalar) -> Scalar:
        return test.to(torch.bool).select(a.to(dtype), b)

    return _test(formula, op, *tensors)
