"""The kit's files, and Heddle's runtime as Python calls it."""

from __future__ import annotations

import ctypes
import os
from ctypes import byref, c_char_p, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

from bench.kit.workers import ERROR, fail

KIT = Path(__file__).resolve().parents[2]
MANIFEST = "manifest.json"
RUNTIME = "libHeddleRuntime.so"
SYMBOL = "heddle_case"
SPEED_FOLDER = "speed"
CUDA_VERSIONS = "cuda_versions.so"

DEVICES = {"cuda": 0, "cpu": 1}
TOOLKIT = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))


class Device:
    def __init__(self, kind: str) -> None:
        self.kind = DEVICES[kind]
        self.api = ctypes.CDLL(str(KIT / RUNTIME))
        self.api.heddleGetLastError.restype = c_char_p
        self.api.heddleGetDeviceName.restype = c_char_p
        name = self.api.heddleGetDeviceName(self.kind)
        self.check(name is None)
        self.name: str = name.decode()

    def check(self, status: int) -> None:
        if status:
            fail(ERROR, self.api.heddleGetLastError().decode(errors="replace"))

    def upload(self, data: bytes) -> c_void_p:
        pointer, size = c_void_p(), c_size_t(len(data))
        self.check(self.api.heddleAllocate(self.kind, size, byref(pointer)))
        self.check(self.api.heddleCopyToDevice(self.kind, pointer, data, size, None))
        return pointer

    def download(self, pointer: c_void_p, size: int) -> bytes:
        data = ctypes.create_string_buffer(size)
        self.check(self.api.heddleCopyToHost(self.kind, data, pointer, c_size_t(size), None))
        return data.raw

    def synchronize(self) -> None:
        self.check(self.api.heddleSynchronize(self.kind, None))

    def free(self, pointer: c_void_p) -> None:
        self.check(self.api.heddleFree(self.kind, pointer))

    def free_in_order(self, pointer: c_void_p) -> None:
        self.check(self.api.heddleFreeAsync(self.kind, pointer, None))


def new_result(rank: int) -> Any:
    """The struct that a compiled function fills for a buffer that it returns."""
    extents = [("sizes", c_int64 * rank), ("strides", c_int64 * rank)]
    fields = [("data", c_void_p), *extents, ("allocation", c_void_p)]
    return type("Result", (ctypes.Structure,), {"_fields_": fields})()
