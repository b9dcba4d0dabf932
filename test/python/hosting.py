"""Calls the object of programs/layers.mlir as a C program would."""

import ctypes
import os
import sys
from ctypes import byref, c_size_t, c_void_p
from pathlib import Path

import numpy as np

from bench.kit.device import DEVICES, new_result
from scripts import tools

LAYERS = Path(__file__).with_name("programs") / "layers.mlir"


def layers(x):
    for _ in range(3):
        x = 2 * x[::-1] + np.arange(1, 9, dtype=np.float32)
    return x


def build_library(folder, device):
    code, library = folder / "layers.o", folder / "layers.so"
    tools.heddle("compile", LAYERS, "-i", "8xf32", "--emit=object", "--device", device, "-o", code)
    runtime = ["-Wl,--whole-archive", tools.RUNTIME_LIBRARY, "-Wl,--no-whole-archive"]
    tools.run("g++", "-shared", code, *runtime, "-pthread", "-ldl", "-o", library)
    return library


def run_hosted(start, body, library, device, env):
    """Runs `body(Host)` in a new interpreter, since a process loads its driver once."""
    env["PYTHONPATH"] = os.pathsep.join([str(tools.ROOT), str(Path(__file__).parent)])
    host = f"hosting.Host({str(library)!r}, {device!r})"
    call = f"{body.__module__}.{body.__name__}.body({host})"
    start(sys.executable, "-c", f"import hosting, {body.__module__}; {call}")


class Host:
    def __init__(self, library, device):
        self.api, self.device = ctypes.CDLL(library), DEVICES[device]
        self.api.heddleGetLastError.restype = self.api.heddleGetDeviceName.restype = ctypes.c_char_p
        assert self.api.heddleGetDeviceName(self.device), self.api.heddleGetLastError()
        self.driver = ctypes.CDLL("libcuda.so.1") if device == "cuda" else None

    def call(self, name, *arguments):
        assert self.api[name](*arguments) == 0, self.api.heddleGetLastError()

    def cuda(self, name, *arguments):
        assert self.driver[name](*arguments) == 0, name

    def write(self, pointer, values):
        size = c_size_t(values.nbytes)
        self.call("heddleCopyToDevice", self.device, pointer, values.tobytes(), size, None)

    def upload(self, values):
        pointer = c_void_p()
        self.call("heddleAllocate", self.device, c_size_t(values.nbytes), byref(pointer))
        self.write(pointer, values)
        return pointer

    def read(self, result, stream=None):
        values = np.empty(8, np.float32)
        to, source = c_void_p(values.ctypes.data), c_void_p(result.data)
        self.call("heddleCopyToHost", self.device, to, source, c_size_t(32), c_void_p(stream))
        return values

    def run(self, pointer, stream=None):
        result = new_result(1)
        self.call("heddle_layers", pointer, byref(result), c_void_p(stream))
        return result

    def trace(self, function, *arguments):
        """The mock driver's calls, without those that only ask."""
        log = Path(os.environ["MOCK_CUDA_LOG"])
        log.write_text("")
        function(*arguments)
        calls = log.read_text().splitlines()
        return [call for call in calls if "Get" not in call and "IsCapturing" not in call]
