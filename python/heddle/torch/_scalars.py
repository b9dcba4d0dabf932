"""One element, as an SSA value whose operators write `arith` and `math` ops."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import torch

DType: TypeAlias = Any
Number: TypeAlias = bool | int | float

ELEMENTS = {
    torch.bool: "i1",
    torch.uint8: "i8",
    torch.int8: "i8",
    torch.int16: "i16",
    torch.int32: "i32",
    torch.int64: "i64",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
    torch.float64: "f64",
}
_HALVES = torch.float16, torch.bfloat16
_UNSIGNED = torch.bool, torch.uint8


class UnsupportedError(Exception):
    """Says why an op must run in eager."""


def widen(dtype: DType) -> DType:
    """The type in which eager computes and accumulates."""
    return torch.float32 if dtype in _HALVES else torch.uint8 if dtype == torch.bool else dtype


def get_limits(dtype: DType) -> tuple[Number, Number]:
    if dtype.is_floating_point:
        return -math.inf, math.inf
    return (0, 1) if dtype == torch.bool else (torch.iinfo(dtype).min, torch.iinfo(dtype).max)


def quote(text: str) -> str:
    plain = (chr(b) if 32 <= b < 127 and b not in b'"\\%' else f"\\{b:02X}" for b in text.encode())
    return f'"{"".join(plain)}"'


class Body:
    """The lines of a block."""

    def __init__(self, prefix: str = "%s") -> None:
        self.prefix = prefix
        self.lines: list[str] = []

    def define(self, text: str) -> str:
        name = f"{self.prefix}{len(self.lines)}"
        self.lines.append(f"{name} = {text}")
        return name

    def emit(self, text: str, dtype: DType) -> Scalar:
        return Scalar(self, self.define(text), dtype)

    def convert(self, value: Scalar | Number, dtype: DType) -> Scalar:
        if isinstance(value, Scalar):
            return value.to(dtype)
        if dtype in _HALVES:
            return self.convert(value, torch.float32).to(dtype)
        if dtype == torch.bool:
            return self.emit(f"arith.constant {'true' if value else 'false'}", dtype)
        if dtype.is_floating_point:
            with np.errstate(over="ignore"):
                bits = np.array(float(value), f">f{dtype.itemsize}").tobytes().hex().upper()
            return self.emit(f"arith.constant 0x{bits} : {ELEMENTS[dtype]}", dtype)
        low, high = get_limits(dtype)
        if not low <= value <= high:
            raise UnsupportedError(f"{value} does not fit {dtype}")
        return self.emit(f"arith.constant {int(value)} : {ELEMENTS[dtype]}", dtype)


def _operator(real: str, signed: str, unsigned: str = "") -> Callable[[Scalar, Operand], Scalar]:
    def apply(self: Scalar, other: Operand) -> Scalar:
        return self.apply(f"arith.{self.choose(real, signed, unsigned or signed)}", other)

    return apply


def _comparison(real: str, signed: str, unsigned: str) -> Callable[[Scalar, Operand], Scalar]:
    def apply(self: Scalar, other: Operand) -> Scalar:
        test = self.choose(f"cmpf {real}", f"cmpi {signed}", f"cmpi {unsigned}")
        return self.apply(f"arith.{test},", other, result=torch.bool)

    return apply


class Scalar:
    """The second operand of each operator is converted to the type of the first."""

    def __init__(self, body: Body, name: str, dtype: DType) -> None:
        self.body, self.name, self.dtype = body, name, dtype
        self.is_float: bool = dtype.is_floating_point

    def __bool__(self) -> bool:
        raise TypeError("an element has no value yet; use `select`")

    def choose(self, real: str, signed: str, unsigned: str) -> str:
        return real if self.is_float else unsigned if self.dtype in _UNSIGNED else signed

    def like(self, value: Operand) -> Scalar:
        return self.body.convert(value, self.dtype)

    def apply(self, op: str, *others: Operand, result: DType = None, marks: str = "") -> Scalar:
        names = ", ".join([self.name, *(self.like(other).name for other in others)])
        return self.body.emit(f"{op} {names}{marks} : {ELEMENTS[self.dtype]}", result or self.dtype)

    def to(self, dtype: DType) -> Scalar:
        source = self.dtype
        if dtype == torch.bool and source != dtype:
            return self.differs(0)
        if ELEMENTS[source] == ELEMENTS[dtype]:
            return Scalar(self.body, self.name, dtype)
        # These steps are eager's own.
        if (source in _HALVES or dtype in _HALVES) and torch.float32 not in (source, dtype):
            return self.to(torch.float32).to(dtype)
        if self.is_float and not dtype.is_floating_point and dtype.itemsize < 4:
            return self.to(torch.int64).to(dtype)
        grows = dtype.itemsize >= source.itemsize
        if dtype.is_floating_point:
            op = self.choose("extf" if grows else "truncf", "sitofp", "uitofp")
        else:
            op = self.choose("fptosi", *(("extsi", "extui") if grows else ("trunci", "trunci")))
        types = f"{ELEMENTS[source]} to {ELEMENTS[dtype]}"
        return self.body.emit(f"arith.{op} {self.name} : {types}", dtype)

    def wide(self) -> Scalar:
        return self.to(widen(self.dtype))

    def select(self, chosen: Operand, other: Operand) -> Scalar:
        """The result has the type of the first choice that is no number."""
        dtype = next(one.dtype for one in (chosen, other) if isinstance(one, Scalar))
        names = ", ".join(self.body.convert(one, dtype).name for one in (chosen, other))
        return self.body.emit(f"arith.select {self.name}, {names} : {ELEMENTS[dtype]}", dtype)

    def require(self, message: str) -> None:
        self.body.lines.append(f"cf.assert {self.name}, {quote(message)}")

    def is_nan(self) -> Scalar:
        return self.differs(self)

    def __neg__(self) -> Scalar:
        return self.apply("arith.negf") if self.is_float else self.like(0) - self

    def __invert__(self) -> Scalar:
        return self ^ (get_limits(self.dtype)[1] if self.dtype in _UNSIGNED else -1)

    def __abs__(self) -> Scalar:
        return self.apply("math.absf") if self.is_float else (self < 0).select(-self, self)

    __add__ = _operator("addf", "addi")
    __sub__ = _operator("subf", "subi")
    __mul__ = _operator("mulf", "muli")
    # For integers these two round towards zero, as in C.
    __truediv__ = _operator("divf", "divsi", "divui")
    __mod__ = _operator("remf", "remsi", "remui")
    __and__ = _operator("", "andi")
    __or__ = _operator("", "ori")
    __xor__ = _operator("", "xori")
    __lshift__ = _operator("", "shli")
    __rshift__ = _operator("", "shrsi", "shrui")
    maximum = _operator("maximumf", "maxsi", "maxui")
    minimum = _operator("minimumf", "minsi", "minui")
    __lt__ = _comparison("olt", "slt", "ult")
    __le__ = _comparison("ole", "sle", "ule")
    __gt__ = _comparison("ogt", "sgt", "ugt")
    __ge__ = _comparison("oge", "sge", "uge")
    equals = _comparison("oeq", "eq", "eq")
    differs = _comparison("une", "ne", "ne")


Operand: TypeAlias = Scalar | Number
