import functools
import os
import threading
from collections.abc import Sequence
from typing import Any, Literal

from heddle import _cuda, _host, _native, _worker
from heddle._binary import Binary, build, read_signature
from heddle._command import Job, Source
from heddle._errors import ArgumentError, RunError
from heddle._types import check_count

Device = Literal["auto", "cuda", "cpu"]


class Kernel:
    """A program that compiles itself once for each set of shapes. `compile` makes one."""

    def __init__(self, job: Job, device: Device, in_place: bool, may_overlap: bool) -> None:
        if device not in ("auto", "cuda", "cpu"):
            raise ArgumentError(f"the device must be 'auto', 'cuda' or 'cpu', not {device!r}")
        self._job, self._may_overlap = job, may_overlap
        self.entry, self._types = read_signature(job)
        self._binaries: dict[tuple[str, ...], Binary] = {}
        self._lock = threading.Lock()
        self._gpu: tuple[str, str] | None = None
        is_nvidia = (job.target or "sm_").startswith("sm_")
        if device == "cuda" and not is_nvidia:
            raise ArgumentError(f"code for {job.target} cannot run on a CUDA device")
        if device != "cpu" and is_nvidia:
            try:
                self._gpu = _native.find_gpu()
            except RunError:
                if device == "cuda":
                    raise
        self._caller = _native.Caller(self._types, in_place, self._gpu is not None)
        shapes = [[size for size in type.shape or [] if size is not None] for type in self._types]
        if all(type.has_shape(shape) for type, shape in zip(self._types, shapes, strict=True)):
            self._get_binary(shapes)

    @property
    def device(self) -> Literal["cuda", "cpu"]:
        return "cuda" if self._gpu else "cpu"

    @property
    def compilations(self) -> int:
        """The versions compiled so far."""
        return len(self._binaries)

    def __call__(self, *arguments: Any, stream: Any = None) -> Any:
        """Runs the program, and returns None, its result, or a tuple of its results.

        Arrays given for memrefs are updated in place.
        """
        results = self._caller.call(self, arguments, stream)
        if results is None:
            check_count(self.entry, self._types, arguments)
            results = self._call_from_host(arguments, _cuda.find_stream([], stream)[0] or 0)
        return tuple(results) if len(results) > 1 else results[0] if results else None

    def unload(self) -> None:
        """Frees the GPU's copies of the kernels and constants, and the workspaces.

        No call may be under way; a later one loads them again.
        """
        with self._lock:
            for binary in self._binaries.values():
                binary.unload()

    def _get_binary(self, shapes: Sequence[Sequence[int]] | None) -> Binary:
        """Without shapes, the version that assumes nothing of its arguments."""
        key = tuple(type.describe(s) for type, s in zip(self._types, shapes or [], strict=False))
        with self._lock:
            if key not in self._binaries:
                self._binaries[key] = build(self._job, self._gpu, key)
            return self._binaries[key]

    def _permit_overlaps(self, pairs: Sequence[Sequence[int]]) -> None:
        # Even general code takes the iterations of a parallel loop to be independent, and only
        # the caller knows whether these arrays leave them so.
        if pairs and not self._may_overlap:
            raise ArgumentError(
                f"argument {pairs[0][1]} overlaps argument {pairs[0][0]}, and one is written; "
                "pass a copy or, if the iterations of each parallel loop stay independent, "
                "compile with may_overlap=True"
            )

    def _call_from_host(self, arguments: Sequence[Any], stream: int) -> list[Any]:
        arrays = [
            (type.to_scalar if type.shape is None else type.to_array)(index, value)
            for index, (type, value) in enumerate(zip(self._types, arguments, strict=True))
        ]
        binary = self._get_binary([array.shape for array in arrays])
        written = [
            parameter.is_written and not type.is_tensor
            for parameter, type in zip(binary.arguments, self._types, strict=True)
        ]
        overlaps = _host.find_overlaps(self._types, arrays, written)
        self._permit_overlaps(overlaps)
        groups = _host.group_overlaps(overlaps)
        if groups:
            binary = self._get_binary(None)
        run = functools.partial(_host.execute, stream=stream) if self._gpu else _worker.run
        return _host.call(self._types, arrays, written, groups, lambda call: run(binary, call))


def compile(
    source: Source,
    *,
    entry: str | None = None,
    schedule: Source | None = None,
    target: str | None = None,
    device: Device = "auto",
    fma: bool = True,
    in_place: bool = False,
    may_overlap: bool = False,
    tuning: str | os.PathLike[str] | None = None,
) -> Kernel:
    """Makes a callable of MLIR text, bytecode, or the file at a `Path`.

    With `in_place`, the program may overwrite the GPU arrays that it is given for tensors.
    With `may_overlap`, arrays for memrefs may share memory that is written; the caller ensures
    that the iterations of each parallel loop and linalg op stay independent.
    `tuning` is the path of a file from `heddle tune`.
    """
    return Kernel(Job(source, entry, schedule, target, fma, tuning), device, in_place, may_overlap)
