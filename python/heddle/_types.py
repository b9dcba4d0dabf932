"""The types of a program's arguments and results, and the values that suit them."""

import functools
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from heddle import _native
from heddle._errors import ArgumentError

Array = NDArray[Any]

# NumPy has no bf16, so float32 stands for it, as in .npy files.
_DTYPES = {"i1": "?", "index": "i8", "f16": "f2", "bf16": "f4", "f32": "f4", "f64": "f8"} | {
    f"{prefix}{8 * size}": f"{kind}{size}"
    for prefix, kind in (("i", "i"), ("si", "i"), ("ui", "u"))
    for size in (1, 2, 4, 8)
}
# From dlpack.h.
DLPACK_CODES = {"i": 0, "u": 1, "f": 2, "bf": 4, "b": 6}
_DLPACK_VERSION, _HOST, _PINNED = (1, 1), 1, 3
LENDING_ERRORS = AttributeError, BufferError, RuntimeError, TypeError, ValueError


def detach(value: Any) -> Any:
    """PyTorch lends no tensor that needs a gradient, as a parameter does."""
    if getattr(value, "is_neg", bool)():
        raise BufferError("DLPack would drop its pending negation; call resolve_neg() first")
    return value.detach() if getattr(value, "requires_grad", False) else value


def lend(value: Any, **options: int) -> _native.Array:
    try:
        capsule = detach(value).__dlpack__(**options, max_version=_DLPACK_VERSION)
    except TypeError:
        # As DLPack prescribes, for libraries from before its first version.
        capsule = detach(value).__dlpack__(**options)
    return _native.Array(capsule)


def dense_strides(shape: Sequence[int]) -> list[int]:
    strides = [1] * len(shape)
    for dim in reversed(range(1, len(shape))):
        strides[dim - 1] = strides[dim] * shape[dim]
    return strides


def span(shape: Sequence[int], strides: Sequence[int]) -> tuple[int, int]:
    """The lowest offset of an element, and the one past the highest."""
    if 0 in shape:
        return 0, 0
    reaches = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]
    return sum(min(0, reach) for reach in reaches), sum(max(0, reach) for reach in reaches) + 1


def may_repeat(shape: Sequence[int], strides: Sequence[int]) -> bool:
    """Whether two indices may name one element."""
    reach = 0
    for stride, size in sorted(zip(map(abs, strides), shape, strict=True)):
        if size > 1 and stride <= reach:
            return 0 not in shape
        reach += (size - 1) * stride
    return False


def check_writable(
    index: int, is_read_only: bool, shape: Sequence[int], strides: Sequence[int]
) -> None:
    if is_read_only or may_repeat(shape, strides):
        raise ArgumentError(
            f"argument {index} is written, and is read-only or overlaps itself; pass a copy"
        )


@dataclass(frozen=True)
class Type:
    name: str
    element: str
    is_tensor: bool
    # None for a scalar. A size or stride of None is dynamic.
    shape: list[int | None] | None
    # None for the dense, row-major layout.
    strides: list[int | None] | None

    @property
    def is_passable(self) -> bool:
        return self.element in _DTYPES and (self.shape is not None or self.name == self.element)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(_DTYPES[self.element])

    @property
    def stored_dtype(self) -> np.dtype[Any]:
        """An element as it lies in the device's memory."""
        return np.dtype(np.uint16) if self.element == "bf16" else self.dtype

    @functools.cached_property
    def dlpack_dtype(self) -> tuple[int, int]:
        kind = "bf" if self.element == "bf16" else self.dtype.kind
        return DLPACK_CODES[kind], 8 * self.stored_dtype.itemsize

    def to_slot(self, scalar: Array) -> int:
        return int.from_bytes(self.encode(scalar).tobytes(), "little", signed=True)

    def encode(self, values: Array) -> Array:
        if self.element != "bf16" or values.dtype == self.stored_dtype:
            return values
        bits = values.astype(np.float32).view(np.uint32).astype(np.uint64)
        nearest = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
        return np.where(np.isnan(values), 0x7FC0, nearest).astype(np.uint16)

    def decode(self, stored: Array) -> Array:
        if self.element != "bf16" or stored.dtype != self.stored_dtype:
            return stored
        return np.asarray(stored.astype(np.uint32) << 16, np.uint32).view(np.float32)

    def refuse(self, index: int, got: str) -> ArgumentError:
        return ArgumentError(f"argument {index} needs {self.name}, and got {got}")

    def holds(self, kind: str, size: int) -> bool:
        """Whether NumPy's kind and size of element suit. Signless integers take either sign."""
        is_signless = self.element[0] == "i" and self.dtype.kind == "i"
        return size == self.dtype.itemsize and kind in ("iu" if is_signless else self.dtype.kind)

    def has_shape(self, shape: Sequence[int]) -> bool:
        wanted = self.shape or []
        return len(shape) == len(wanted) and all(
            size in (None, got) for size, got in zip(wanted, shape, strict=True)
        )

    def choose_strides(self, shape: Sequence[int]) -> list[int]:
        """Strides that the type allows; the dynamic ones leave no gaps."""
        if self.strides is None:
            return dense_strides(shape)
        extent = max([1] + [n * (s or 0) for n, s in zip(shape, self.strides, strict=True)])
        strides = []
        for size, stride in zip(reversed(shape), reversed(self.strides), strict=True):
            if stride is None:
                stride, extent = extent, extent * size
            strides.append(stride)
        return strides[::-1]

    def fit_strides(self, shape: Sequence[int], strides: Sequence[int]) -> list[int] | None:
        """Strides that the type allows and that name the same elements, if there are any."""
        chosen = self.choose_strides(shape)
        if 0 in shape:
            return chosen
        for dim, stride in enumerate(strides):
            if shape[dim] > 1 and stride != chosen[dim]:
                if stride < 0 or self.strides is None or self.strides[dim] is not None:
                    return None
                chosen[dim] = stride
        return chosen

    def _view_bits(self, value: Any) -> Array | None:
        """Another library's array of bf16 on the host, if it suits, as `uint16`."""
        if self.element != "bf16" or value.__dlpack_device__()[0] not in (_HOST, _PINNED):
            return None
        array = lend(value)
        if array.dtype != self.dlpack_dtype:
            return None
        if not self.has_shape(array.shape):
            raise ValueError(f"its shape is {tuple(array.shape)}")
        if 0 in array.shape:
            return np.empty(array.shape, np.uint16)
        layout = {"shape": tuple(array.shape), "strides": tuple(2 * s for s in array.strides)}
        data = {"typestr": "<u2", "data": (array.address, array.is_read_only), "version": 3}
        return np.asarray(SimpleNamespace(__array_interface__=layout | data, owner=array))

    def to_array(self, index: int, value: Any) -> Array:
        """A view of the host's array `value`."""
        if np.isscalar(value):
            # Read-only, since the caller would not see a write.
            value = np.broadcast_to(value, ())
        elif not isinstance(value, np.ndarray):
            try:
                if (bits := self._view_bits(value)) is not None:
                    return bits
                value = np.from_dlpack(detach(value))
            except LENDING_ERRORS as error:
                raise self.refuse(index, f"a {type(value).__name__}: {error}") from error
        if np.ma.isMaskedArray(value):
            raise self.refuse(index, "a masked array; fill it first")
        if not self.holds(value.dtype.kind, value.itemsize) or not self.has_shape(value.shape):
            raise self.refuse(index, f"{value.dtype.name} of shape {value.shape}")
        return np.asarray(value)

    def to_scalar(self, index: int, value: Any) -> Array:
        """`value` as an array of no dimensions."""
        try:
            if self.dtype.kind == "f" and not isinstance(value, str | bytes | np.complexfloating):
                with np.errstate(over="raise"):
                    return np.array(float(value), self.dtype)
            number = operator.index(bool(value) if isinstance(value, np.bool_) else value)
        except ArithmeticError as error:
            raise self.refuse(index, "a number too large for it") from error
        except (TypeError, ValueError) as error:
            raise self.refuse(index, f"a {type(value).__name__}") from error
        size = self.dtype.itemsize
        half = 1 << 8 * size - 1
        low = -half if self.holds("i", size) else 0
        end = 2 if self.element == "i1" else 2 * half if self.holds("u", size) else half
        if not low <= number < end:
            raise self.refuse(index, str(number))
        return np.array(number % (2 * half), f"u{size}").view(self.dtype)

    def describe(self, shape: Sequence[int]) -> str:
        """The command's `--input` for a value of this shape."""
        return "0" if self.shape is None else "x".join([*map(str, shape), self.element])


def check_count(entry: str, types: Sequence[Type], values: Sequence[object]) -> None:
    if len(values) != len(types):
        names = ", ".join(type.name for type in types)
        raise ArgumentError(f"@{entry} takes ({names}), and got {len(values)} arguments")
