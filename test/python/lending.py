"""Arrays in the mock driver's memory, lent through DLPack as a GPU library would lend them."""

import ctypes
import os
from ctypes import POINTER, byref, c_int32, c_int64, c_size_t, c_uint8, c_uint16, c_uint64, c_void_p
from pathlib import Path

import numpy as np

CODES = {"i": 0, "u": 1, "f": 2, "b": 6}


class Managed(ctypes.Structure):
    """DLManagedTensor, from dlpack.h."""

    _fields_ = (
        ("data", c_uint64),
        ("device", c_int32 * 2),
        ("rank", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
        ("context", c_void_p),
        ("deleter", c_void_p),
    )


class Versioned(ctypes.Structure):
    """DLManagedTensorVersioned. Its tensor is the start of a `Managed`."""

    _fields_ = (
        ("version", c_int32 * 2),
        ("context", c_void_p),
        ("deleter", c_void_p),
        ("flags", c_uint64),
        ("tensor", Managed),
    )


make_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, ctypes.c_char_p, c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)
open_capsule = ctypes.PYFUNCTYPE(POINTER(Managed), ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
NAME, VERSIONED_NAME = b"dltensor", b"dltensor_versioned"


class Gpu:
    """The driver, as a library that has made its own context sees it."""

    def __init__(self):
        self.driver, self.log = ctypes.CDLL("libcuda.so.1"), Path(os.environ["MOCK_CUDA_LOG"])
        # A borrower may hold a loan for as long as it likes.
        self.loans = []
        context = c_void_p()
        self.call("cuInit", 0)
        self.call("cuDevicePrimaryCtxRetain", byref(context), 0)
        self.call("cuCtxSetCurrent", context)

    def call(self, name, *arguments):
        assert getattr(self.driver, name)(*arguments) == 0, name

    def array(self, values):
        address, size = c_uint64(), c_size_t(values.nbytes)
        self.call("cuMemAlloc_v2", byref(address), size)
        self.call("cuMemcpyHtoDAsync_v2", address, values.tobytes(), size, None)
        return Array(self, address.value, values, values)

    def inspect(self, array, stream=None):
        """The address of a dense array of f32, and its values."""
        capsule = array.__dlpack__(stream=stream)
        tensor = open_capsule(capsule, NAME).contents
        values = np.empty(tensor.shape[: tensor.rank], np.float32)
        assert (list(tensor.device), tensor.code, tensor.bits) == ([2, 0], CODES["f"], 32)
        assert [4 * stride for stride in tensor.strides[: tensor.rank]] == list(values.strides)
        address, to = tensor.data + tensor.byte_offset, c_void_p(values.ctypes.data)
        self.call("cuMemcpyDtoHAsync_v2", to, c_uint64(address), c_size_t(values.nbytes), None)
        return address, values

    def trace(self, function, *arguments, **options):
        """What the function returns, and the driver's calls that queue work or wait for it.

        An event is no work: it only tells when an array may go.
        """
        self.log.write_text("")
        result = function(*arguments, **options)
        calls = [call for call in self.log.read_text().splitlines() if "cuEvent" not in call]
        return result, [call for call in calls if "stream=" in call or "Synchronize" in call]

    @property
    def ptx(self):
        return Path(os.environ["MOCK_CUDA_PTX"]).read_text()


class Array:
    """Lies in its allocation as `view` does in `whole`."""

    def __init__(self, gpu, base, whole, view):
        self.gpu, self.base, self.whole, self.view = gpu, base, whole, view
        self.address = base + view.ctypes.data - whole.ctypes.data
        self.ordinal, self.streams = 0, []

    def __getitem__(self, index):
        return Array(self.gpu, self.base, self.whole, self.view[index])

    def __dlpack_device__(self):
        return 2, self.ordinal

    def __dlpack__(self, *, stream=None):
        self.streams.append(stream)
        view, sizes = self.view, c_int64 * self.view.ndim
        shape, strides = sizes(*view.shape), sizes(*(s // view.itemsize for s in view.strides))
        dtype = CODES[view.dtype.kind], 8 * view.itemsize, 1
        offset = self.address - self.base
        loan = Managed(self.base, (2, self.ordinal), view.ndim, *dtype, shape, strides, offset)
        self.gpu.loans.append(loan)
        return make_capsule(ctypes.addressof(loan), NAME, None)


class ReadOnlyArray(Array):
    def __dlpack__(self, *, stream=None, max_version):
        tensor = open_capsule(super().__dlpack__(stream=stream), NAME).contents
        self.gpu.loans.append(loan := Versioned((1, 0), flags=1, tensor=tensor))
        return make_capsule(ctypes.addressof(loan), VERSIONED_NAME, None)
