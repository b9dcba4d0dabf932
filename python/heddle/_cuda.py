"""Calls with arrays that are on the GPU already, which DLPack lends without a copy."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

from heddle import _native
from heddle._binary import Binary, Parameter, View
from heddle._errors import ArgumentError
from heddle._types import Array, Type, may_repeat, span

# From dlpack.h. Managed memory is the GPU's too.
_CUDA, _MANAGED = 2, 13
_CODES = {"i": 0, "u": 1, "f": 2, "bf": 4, "b": 6}
# DLPack, like the driver, calls the default stream 1.
_DEFAULT_STREAM, _NO_STREAM = 1, -1
# What specialised code assumes.
_ALIGNMENT = 16


def _get_dtype(type: Type) -> tuple[int, int]:
    kind = "bf" if type.element == "bf16" else type.dtype.kind
    return _CODES[kind], 8 * type.stored_dtype.itemsize


class DeviceArray:
    """A result on the GPU, for `torch.from_dlpack`, its like, or another kernel."""

    def __init__(
        self, type: Type, view: View, ordinal: int, stream: int, owners: Sequence[object]
    ) -> None:
        self.shape = tuple(view.shape)
        self._type, self._view, self._ordinal = type, view, ordinal
        self._stream, self._owners = stream or _DEFAULT_STREAM, owners

    def __repr__(self) -> str:
        return f"<heddle.DeviceArray {self._type.describe(self.shape)} on GPU {self._ordinal}>"

    def __array__(self, dtype: object = None, copy: bool | None = None) -> NoReturn:
        # NumPy would otherwise wrap this object, in silence.
        raise TypeError("a heddle.DeviceArray is on the GPU; take it with torch.from_dlpack, say")

    def __dlpack_device__(self) -> tuple[int, int]:
        return _CUDA, self._ordinal

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("a heddle.DeviceArray is only lent, on its own GPU")
        if (stream or _DEFAULT_STREAM) != self._stream:
            # Freeing must then wait for more than our own stream.
            for owner in self._owners:
                if isinstance(owner, _native.Memory):
                    owner.stream = None
            if stream != _NO_STREAM:
                _native.synchronize(_native.CUDA, self._stream)
        view, dtype = self._view, _get_dtype(self._type)
        return _native.export(view.address, view.shape, view.strides, dtype, self._ordinal, self)


def is_on_gpu(value: Any) -> bool:
    find = getattr(value, "__dlpack_device__", None)
    return find is not None and find()[0] in (_CUDA, _MANAGED)


def find_stream(values: Sequence[Any], stream: Any) -> tuple[int | None, object]:
    """`stream`, or else the current one of the arrays' library if known, after its handle."""
    libraries = {base.__module__ for value in values for base in type(value).__mro__}
    if stream is None and "torch" in libraries:
        stream = sys.modules["torch"].cuda.current_stream()
    if stream is None and "cupy" in libraries:
        stream = sys.modules["cupy"].cuda.get_current_stream()
    handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if handle is not None and not (isinstance(handle, int) and 0 <= handle < 1 << 64):
        raise ArgumentError(f"the stream must be a CUDA stream or its handle, not {stream!r}")
    return handle, stream


@dataclass(frozen=True)
class Tensor:
    view: View
    size: int
    owner: object

    @property
    def end(self) -> int:
        return self.view.address + self.size

    def replace(self, stream: int, keeps_elements: bool) -> "Tensor":
        memory = _native.allocate_on_gpu(self.size, stream)
        if keeps_elements:
            _native.copy_on_gpu(memory.address, self.view.address, self.size, stream)
        return Tensor(replace(self.view, address=memory.address), self.size, memory)


def borrow(index: int, type: Type, value: Any, ordinal: int, stream: int) -> Tensor:
    if not is_on_gpu(value):
        raise type.refuse(index, "an array on the host, while others are on the GPU; move it")
    if (home := value.__dlpack_device__()[1]) != ordinal:
        raise type.refuse(index, f"an array on GPU {home}, while GPU {ordinal} is the current one")
    try:
        array = _native.Imported(value.__dlpack__(stream=stream or _DEFAULT_STREAM))
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise type.refuse(index, f"an array that cannot be lent: {error}") from error
    code, bits = array.dtype
    kind = next((kind for kind, number in _CODES.items() if number == code), f"code {code}, ")
    suits = array.dtype == _get_dtype(type) or (kind in "iu" and type.holds(kind, bits // 8))
    if not suits or not type.has_shape(array.shape):
        raise type.refuse(index, f"{kind}{bits} of shape {tuple(array.shape)}")
    strides = type.fit_strides(array.shape, array.strides)
    if strides is None:
        raise type.refuse(index, f"strides {tuple(array.strides)}; make it contiguous")
    size = span(array.shape, strides)[1] * bits // 8
    return Tensor(View(array.address, array.shape, strides), size, array)


def find_overlaps(values: Sequence[Tensor | Array], written: Sequence[bool]) -> list[list[int]]:
    """The pairs of arrays whose extents overlap, and of which one is written."""
    tensors = [(index, value) for index, value in enumerate(values) if isinstance(value, Tensor)]
    return sorted(
        sorted([i, j])
        for i, a in tensors
        if written[i]
        for j, b in tensors
        if (i < j or not written[j]) and a.view.address < b.end and b.view.address < a.end
    )


def protect(
    types: Sequence[Type],
    values: Sequence[Tensor | Array],
    parameters: Sequence[Parameter],
    in_place: bool,
    stream: int,
) -> list[Tensor | Array]:
    """Copies the tensors whose value the program would otherwise change."""
    passed, written = list(values), [parameter.is_written for parameter in parameters]
    overlaps = find_overlaps(values, written)
    for index, (type, value) in enumerate(zip(types, values, strict=True)):
        if not isinstance(value, Tensor):
            continue
        if written[index] and may_repeat(value.view.shape, value.view.strides):
            raise ArgumentError(f"argument {index} is written, and overlaps itself; pass a copy")
        is_shared = any(index in pair for pair in overlaps)
        if type.is_tensor and (is_shared or (written[index] and not in_place)):
            passed[index] = value.replace(stream, not parameters[index].is_overwritten)
            overlaps = [pair for pair in overlaps if index not in pair]
    return passed


def are_aligned(values: Sequence[Tensor | Array]) -> bool:
    return all(v.view.address % _ALIGNMENT == 0 for v in values if isinstance(v, Tensor))


def call(
    binary: Binary,
    values: Sequence[Tensor | Array],
    ordinal: int,
    stream: int,
    stream_owner: object,
) -> list[Any]:
    results = binary.invoke([v.view if isinstance(v, Tensor) else v for v in values], stream)
    arrays = [result for result in results if isinstance(result, tuple)]
    # A result may lie in an argument, or in another result.
    owners = [value.owner for value in values if isinstance(value, Tensor)]
    new = [_native.Memory(_native.CUDA, allocation) for _, allocation in arrays if allocation]
    for memory in [*new, *(owner for owner in owners if isinstance(owner, _native.Memory))]:
        memory.stream, memory.stream_owner = stream, stream_owner
    # The results of a captured call belong to the program.
    others = [*new, *owners, binary]
    return [
        DeviceArray(parameter.type, result[0], ordinal, stream, new if result[1] else others)
        if isinstance(result, tuple)
        else result
        for parameter, result in zip(binary.results, results, strict=True)
    ]
