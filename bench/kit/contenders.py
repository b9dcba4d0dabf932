"""The implementations that the speed table compares, each behind the same two calls."""

from __future__ import annotations

import ctypes
import importlib
import importlib.util
import sys
from contextlib import ExitStack
from ctypes import byref, c_float, c_uint16, c_void_p
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Callable

import numpy as np

from bench.kit.clocks import CpuClock, CudaClock, call
from bench.kit.device import CUDA_VERSIONS, KIT, SPEED_FOLDER, SYMBOL, TOOLKIT, Device, new_result
from bench.kit.formulas import Array, decode, encode, split_row


@dataclass
class Problem:
    name: str
    inputs: list[Array]
    expected: Array
    has_result: bool
    device_kind: str
    device: Device
    clock: CudaClock | CpuClock
    # Frees what a contender allocated, once it has been timed.
    cleanup: ExitStack

    @property
    def program(self) -> str:
        return split_row(self.name)[0]

    @property
    def element(self) -> str:
        return split_row(self.name)[1]

    def upload(self, value: Array) -> Any:
        if isinstance(value, float):
            if self.element == "f32":
                return c_float(value)
            return c_uint16(int(encode(np.array([value]), self.element).view(np.uint16)[0]))
        pointer = self.device.upload(encode(value, self.element).tobytes())
        self.cleanup.callback(self.device.free, pointer)
        return pointer

    def download(self, pointer: c_void_p, like: Array) -> Array:
        shape, kind = like.shape, np.int32 if like.dtype.kind == "i" else np.float32
        dtype = encode(np.empty(0, kind), self.element).dtype
        data = self.device.download(pointer, int(np.prod(shape)) * dtype.itemsize)
        return decode(np.frombuffer(data, dtype)).reshape(shape)


@dataclass
class Contender:
    """`run` queues the work once. `read`, after the first run, should give `expected`."""

    run: Callable[[], object]
    read: Callable[[], Array]
    expected: Array


def copy(problem: Problem) -> Contender:
    array = max(problem.inputs, key=np.size)
    source, to = problem.upload(array), problem.upload(np.zeros_like(array))
    run = partial(problem.clock.copy, to, source, encode(array, problem.element).nbytes)
    return Contender(run, partial(problem.download, to, array), array)


def _launcher(problem: Problem, function: Any, check: Callable[[int], None]) -> Contender:
    arguments = [problem.upload(value) for value in problem.inputs]
    shape = problem.expected.shape
    result = new_result(len(shape))
    pointers = [*arguments, byref(result)] if problem.has_result else arguments

    def run() -> None:
        # As with PyTorch, each result goes before the next is made, and nothing waits.
        release()
        check(function(*pointers, None))

    def release() -> None:
        if result.allocation:
            problem.device.free_in_order(c_void_p(result.allocation))
            result.allocation = None

    def read() -> Array:
        output = c_void_p(result.data) if problem.has_result else arguments[-1]
        return problem.download(output, problem.expected)

    problem.cleanup.callback(release)
    return Contender(run, read, problem.expected)


def heddle(problem: Problem) -> Contender:
    library = ctypes.CDLL(str(KIT / SPEED_FOLDER / f"{problem.name}.so"))
    return _launcher(problem, library[SYMBOL], problem.device.check)


def cuda(problem: Problem) -> Contender | None:
    if problem.element != "f32":
        return None

    def check(status: int) -> None:
        if status:
            raise RuntimeError(f"the CUDA runtime gave error {status}")

    library = ctypes.CDLL(str(KIT / SPEED_FOLDER / CUDA_VERSIONS))
    return _launcher(problem, library[f"cuda_{problem.name}"], check)


def _open_cublas() -> ctypes.CDLL | None:
    """From the loader's path, the toolkit, or the wheels that PyTorch brings."""
    folders = [
        TOOLKIT / "lib64",
        *(lib for top in sys.path for lib in Path(top).glob("nvidia/*/lib")),
    ]
    names = ["libcublas.so.13", "libcublas.so.12"]
    for path in [*names, *(str(folder / name) for folder in folders for name in names)]:
        try:
            return ctypes.CDLL(path)
        except OSError:
            continue
    return None


def cublas(problem: Problem) -> Contender | None:
    is_wanted = problem.program == "matmul" and problem.device_kind == "cuda"
    library = _open_cublas() if is_wanted else None
    if library is None:
        return None
    handle, one = c_void_p(), byref(c_float(1))
    call(library, "cublasCreate_v2", byref(handle))
    problem.cleanup.callback(call, library, "cublasDestroy_v2", handle)
    # CUBLAS_DEFAULT_MATH, which leaves TF32 off.
    call(library, "cublasSetMathMode", handle, 0)
    a, b, c = map(problem.upload, problem.inputs)
    (m, k), n = problem.inputs[0].shape, problem.inputs[1].shape[1]
    # cuBLAS reads matrices by column, so it is asked for the transpose: C' += B' A'.
    # The numbers are those of cudaDataType, then CUBLAS_COMPUTE_32F and CUBLAS_GEMM_DEFAULT.
    type = {"f32": 0, "f16": 2, "bf16": 14}[problem.element]
    operands = [n, m, k, one, b, type, n, a, type, k, one, c, type, n, 68, -1]
    run = partial(call, library, "cublasGemmEx", handle, 0, 0, *operands)
    return Contender(run, partial(problem.download, c, problem.expected), problem.expected)


def _torch_formula(torch: Any, name: str) -> Callable[..., Any]:
    def stencil(a: Any, b: Any) -> Any:
        b[1:-1, 1:-1] = a[:-2, 1:-1] + a[2:, 1:-1] + (a[1:-1, :-2] + a[1:-1, 2:]) + a[1:-1, 1:-1]
        return b

    # torch.bincount would also find the largest value, and wait for it.
    def histogram(values: Any, bins: Any) -> Any:
        return bins.index_add_(0, values & 255, bins.new_ones(1).expand_as(values))

    formulas: dict[str, Callable[..., Any]] = {
        "argmax": lambda x, _out: x.argmax(1),
        "bias_relu": lambda x, bias, _out: (x + bias).relu_(),
        "column_sum": lambda x, out: out.add_(x.sum(0)),
        "dot": lambda x, y: torch.dot(x, y),
        "histogram": histogram,
        "layer_norm": lambda x, w, bias, _out: torch.layer_norm(x, w.shape, w, bias, 1e-5),
        "matmul": lambda a, b, c: c.addmm_(a, b),
        "matvec": lambda a, x, y: y.addmv_(a, x),
        "rms_norm": lambda x, weight, _out: torch.rms_norm(x, weight.shape, weight, 1e-6),
        "row_sum": lambda x, out: out.add_(x.sum(1)),
        "saxpy": lambda alpha, x, y: y.add_(x, alpha=alpha),
        "scan": lambda x, _out: x.cumsum(1, dtype=torch.float32).to(x.dtype),
        "softmax": lambda x, _out: torch.softmax(x, 1),
        "stencil": stencil,
        "transpose": lambda x, _out: x.t().contiguous(),
    }
    return formulas[name]


def pytorch(problem: Problem, compiled: bool) -> Contender | None:
    if importlib.util.find_spec("torch") is None:
        return None
    torch = importlib.import_module("torch")
    if problem.device_kind == "cuda" and not torch.cuda.is_available():
        return None
    torch.set_float32_matmul_precision("highest")
    function = _torch_formula(torch, problem.program)
    if compiled:
        # Each row is a program of its own, and must not count as a recompilation.
        torch.compiler.reset()
        function = torch.compile(function, dynamic=False)
    dtype = {"f16": torch.float16, "bf16": torch.bfloat16}.get(problem.element)
    arguments = [
        value
        if isinstance(value, float)
        else torch.tensor(
            value, device=problem.device_kind, dtype=dtype if value.dtype.kind == "f" else None
        )
        for value in problem.inputs
    ]
    latest: list[Any] = []

    def run() -> None:
        # Dropping the last output first lets PyTorch's allocator hand it out again.
        latest.clear()
        latest.append(function(*arguments))

    return Contender(
        run, lambda: (latest[0].float() if dtype else latest[0]).cpu().numpy(), problem.expected
    )


# None stands for a contender that is not installed, or has no version of the program.
CONTENDERS: dict[str, Callable[[Problem], Contender | None]] = {
    "copy": copy,
    "heddle": heddle,
    "CUDA": cuda,
    "cuBLAS": cublas,
    "torch": partial(pytorch, compiled=False),
    "torch.compile": partial(pytorch, compiled=True),
}
