"""Times work on a device, and gives the copy that memory-bound kernels are held against."""

from __future__ import annotations

import ctypes
import time
from ctypes import byref, c_float, c_size_t, c_void_p
from statistics import median
from typing import Any, Callable

Work = Callable[[], object]


def call(library: ctypes.CDLL, function: str, *arguments: Any) -> None:
    """Calls a function of NVIDIA's, all of which return 0 on success."""
    status = library[function](*arguments)
    if status:
        raise RuntimeError(f"{function} failed with error {status}")


class CudaClock:
    """Uses events on the null stream, where every contender puts its work."""

    WARM_UP, RUNS = 5, 30

    def __init__(self) -> None:
        self.driver = ctypes.CDLL("libcuda.so.1")
        self.events = [c_void_p() for _ in range(self.RUNS + 1)]
        for event in self.events:
            call(self.driver, "cuEventCreate", byref(event), 0)

    def copy(self, to: c_void_p, source: c_void_p, size: int) -> None:
        call(self.driver, "cuMemcpyDtoDAsync_v2", to, source, c_size_t(size), None)

    def median_seconds(self, work: Work) -> float:
        # Nothing here waits between runs, so the host gets ahead and its launches are not timed.
        for _ in range(self.WARM_UP - 1):
            work()
        for event in self.events:
            work()
            call(self.driver, "cuEventRecord", event, None)
        call(self.driver, "cuEventSynchronize", self.events[-1])
        milliseconds = [c_float() for _ in range(self.RUNS)]
        for elapsed, start, end in zip(milliseconds, self.events, self.events[1:]):
            call(self.driver, "cuEventElapsedTime", byref(elapsed), start, end)
        return median(elapsed.value for elapsed in milliseconds) / 1000


class CpuClock:
    """For a rehearsal, where the run that was verified is warm-up enough."""

    RUNS = 1

    def copy(self, to: c_void_p, source: c_void_p, size: int) -> None:
        ctypes.memmove(to, source, size)

    def median_seconds(self, work: Work) -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start


CLOCKS: dict[str, type[CudaClock | CpuClock]] = {"cuda": CudaClock, "cpu": CpuClock}
