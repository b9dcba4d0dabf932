"""A tensor of PyTorch's as an affine view of one of MLIR's, so that a view costs no op."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from heddle._types import dense_strides
from heddle.torch._scalars import ELEMENTS, DType, Number

Shape: TypeAlias = Sequence[int]


@dataclass(frozen=True)
class Index:
    """A constant plus multiples of dimensions, as sorted pairs of dimension and factor."""

    terms: tuple[tuple[int, int], ...] = ()
    offset: int = 0

    def __add__(self, other: Index | int) -> Index:
        if isinstance(other, int):
            return Index(self.terms, self.offset + other)
        factors = dict(self.terms)
        for dim, factor in other.terms:
            factors[dim] = factors.get(dim, 0) + factor
        terms = sorted(term for term in factors.items() if term[1])
        return Index(tuple(terms), self.offset + other.offset)

    def __mul__(self, scale: int) -> Index:
        terms = tuple((dim, factor * scale) for dim, factor in self.terms if scale)
        return Index(terms, self.offset * scale)

    def __str__(self) -> str:
        terms = [f"d{dim}" if factor == 1 else f"d{dim} * {factor}" for dim, factor in self.terms]
        return " + ".join(terms + [str(self.offset)] * (self.offset != 0 or not terms))

    @property
    def dim(self) -> int | None:
        """The dimension, if it is just that."""
        is_plain = len(self.terms) == 1 and self.terms[0][1] == 1 and not self.offset
        return self.terms[0][0] if is_plain else None

    def get_factor(self, dim: int) -> int:
        return dict(self.terms).get(dim, 0)

    def substitute(self, values: Sequence[Index]) -> Index:
        if (only := self.dim) is not None:
            return values[only]
        return sum((values[dim] * factor for dim, factor in self.terms), Index((), self.offset))


def list_dims(shape: Shape) -> list[Index]:
    return [Index() if size == 1 else Index(((dim, 1),)) for dim, size in enumerate(shape)]


def linearize(indices: Iterable[Index], strides: Shape) -> Index:
    return sum((index * stride for index, stride in zip(indices, strides, strict=True)), Index())


def sort_dims(strides: Shape) -> list[int]:
    """From the slowest to the fastest."""
    return sorted(range(len(strides)), key=lambda dim: -abs(strides[dim]))


def is_dense(shape: Shape, strides: Shape, order: Shape) -> bool:
    wanted = dense_strides([shape[dim] for dim in order])
    return all(shape[d] == 1 or strides[d] == s for d, s in zip(order, wanted, strict=True))


def format_type(shape: Shape, dtype: DType, kind: str = "tensor") -> str:
    return f"{kind}<{'x'.join([*map(str, shape), ELEMENTS[dtype]])}>"


@dataclass(frozen=True)
class Tensor:
    shape: tuple[int, ...]
    dtype: DType
    # An SSA value, or the number that all elements are.
    source: str | Number
    # That value's shape, and the indices in it of each element.
    stored: tuple[int, ...] = ()
    at: tuple[Index, ...] = ()

    @staticmethod
    def whole(source: str, shape: Shape, dtype: DType) -> Tensor:
        return Tensor(tuple(shape), dtype, source, tuple(shape), tuple(list_dims(shape)))

    @staticmethod
    def splat(value: Number, shape: Shape, dtype: DType) -> Tensor:
        return Tensor(tuple(shape), dtype, value)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_splat(self) -> bool:
        return not isinstance(self.source, str)

    @property
    def type(self) -> str:
        return format_type(self.stored, self.dtype)

    @property
    def strides(self) -> list[int]:
        place = linearize(self.at, dense_strides(self.stored))
        return [place.get_factor(dim) for dim in range(self.rank)]

    def is_whole(self) -> bool:
        """Whether it is all of its source, row by row."""
        is_all = not self.is_splat and self.size == math.prod(self.stored)
        return is_all and is_dense(self.shape, self.strides, range(self.rank))

    def view(self, shape: Shape, locate: Callable[[list[Index]], Iterable[Index]]) -> Tensor:
        """`locate` gives this tensor's indices for those of the view."""
        if 0 in shape:
            return Tensor.splat(0, shape, self.dtype)
        own = list(locate(list_dims(shape)))
        return replace(self, shape=tuple(shape), at=tuple(i.substitute(own) for i in self.at))

    def within(self, shape: Shape, dims: Iterable[int]) -> Tensor:
        """Broadcast to `shape`, of which `dims` are its own."""
        pairs = list(zip(dims, self.shape, strict=True))
        return self.view(shape, lambda at: [Index() if n == 1 else at[dim] for dim, n in pairs])

    def broadcast(self, shape: Shape) -> Tensor:
        is_same = self.shape == tuple(shape)
        return self if is_same else self.within(shape, range(len(shape) - self.rank, len(shape)))

    def permute(self, order: Shape) -> Tensor:
        return self.within([self.shape[dim] for dim in order], map(order.index, range(self.rank)))

    def unpermute(self, order: Shape) -> Tensor:
        return self.permute([order.index(dim) for dim in range(self.rank)])

    def slice(self, dim: int, start: int, size: int, step: int = 1) -> Tensor:
        shape = [*self.shape[:dim], size, *self.shape[dim + 1 :]]
        return self.view(shape, lambda at: [*at[:dim], at[dim] * step + start, *at[dim + 1 :]])

    def split(self, shape: Shape) -> Tensor:
        """Reshaped to `shape`, which at most splits dimensions, and adds or drops units."""

        def locate(at: list[Index]) -> Iterable[Index]:
            rest = iter(zip(at, shape, strict=True))
            for size in self.shape:
                index, covered = Index(), 1
                while covered < size:
                    part, count = next(rest)
                    index, covered = index * count + part, covered * count
                yield index

        return self.view(shape, locate)
