"""Arrays on the GPU, and the rare steps of a call with them, for native/Caller.cpp."""

import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from heddle import _native, _types
from heddle._binary import Binary, View
from heddle._errors import ArgumentError
from heddle._types import DLPACK_CODES, LENDING_ERRORS, Type, lend

# From dlpack.h. Managed memory is the GPU's too.
_CUDA, _MANAGED = 2, 13
# DLPack, like the driver, calls the default stream 1.
_DEFAULT_STREAM, _NO_STREAM = 1, -1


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
        view, dtype = self._view, self._type.dlpack_dtype
        return _native.export(view.address, view.shape, view.strides, dtype, self._ordinal, self)


def is_freed_in_order(value: Any) -> bool:
    """Whether it is a result in memory of ours, which outlasts the work of all who had it."""
    ours = _native.Memory, Binary
    return isinstance(value, DeviceArray) and all(isinstance(one, ours) for one in value._owners)


def is_on_gpu(value: Any) -> bool:
    find = getattr(value, "__dlpack_device__", None)
    return find is not None and find()[0] in (_CUDA, _MANAGED)


def find_stream(values: Sequence[Any], stream: Any) -> tuple[int | None, object]:
    """`stream`, or else the current one of the arrays' library if known, after its handle."""
    kinds = set(map(type, values)) if stream is None else ()
    libraries = {base.__module__ for kind in kinds for base in kind.__mro__}
    if stream is None and "torch" in libraries:
        stream = sys.modules["torch"].cuda.current_stream()
    if stream is None and "cupy" in libraries:
        stream = sys.modules["cupy"].cuda.get_current_stream()
    handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if handle is not None and not (isinstance(handle, int) and 0 <= handle < 1 << 64):
        raise ArgumentError(f"the stream must be a CUDA stream or its handle, not {stream!r}")
    return handle, stream


def refuse_gpu_arrays() -> NoReturn:
    raise ArgumentError("the arrays are on a GPU, and this kernel is for the CPU device")


def encode(index: int, type: Type, value: Any) -> int:
    return type.to_slot(type.to_scalar(index, value))


def borrow(index: int, type: Type, value: Any, ordinal: int, stream: int) -> _native.Array:
    if not is_on_gpu(value):
        raise type.refuse(index, "an array on the host, while others are on the GPU; move it")
    if (home := value.__dlpack_device__()[1]) != ordinal:
        raise type.refuse(index, f"an array on GPU {home}, while GPU {ordinal} is the current one")
    try:
        return lend(value, stream=stream or _DEFAULT_STREAM)
    except LENDING_ERRORS as error:
        raise type.refuse(index, f"an array that cannot be lent: {error}") from error


def fit(index: int, type: Type, array: _native.Array) -> list[int]:
    """The strides to pass for `array`, if it suits."""
    code, bits = array.dtype
    kind = next((kind for kind, number in DLPACK_CODES.items() if number == code), f"code {code}, ")
    suits = array.dtype == type.dlpack_dtype or (kind in "iu" and type.holds(kind, bits // 8))
    if not suits or not type.has_shape(array.shape):
        raise type.refuse(index, f"{kind}{bits} of shape {tuple(array.shape)}")
    strides = type.fit_strides(array.shape, array.strides)
    if strides is None:
        raise type.refuse(index, f"strides {tuple(array.strides)}; make it contiguous")
    return strides


def check_writable(index: int, array: _native.Array) -> None:
    _types.check_writable(index, array.is_read_only, array.shape, array.strides)


def take_results(
    binary: Binary,
    slots: Sequence[int],
    owners: Sequence[object],
    ordinal: int,
    stream: int,
    stream_owner: object,
) -> list[Any]:
    results = [result.read(slots) for result in binary.results]
    arrays = [result for result in results if isinstance(result, tuple)]
    new = [_native.Memory(_native.CUDA, allocation) for _, allocation in arrays if allocation]
    for memory in new:
        memory.stream, memory.stream_owner = stream, stream_owner
    # A result may lie in an argument, in another result or, if captured, in the program.
    others = [*new, *owners, binary]
    return [
        DeviceArray(parameter.type, result[0], ordinal, stream, new if result[1] else others)
        if isinstance(result, tuple)
        else result
        for parameter, result in zip(binary.results, results, strict=True)
    ]
