"""`heddle check` and `heddle explain`, with their JSON as dictionaries."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from heddle._binary import read_signature
from heddle._command import Job, Module, Source, Workspace, workspace
from heddle._errors import CheckError
from heddle._types import check_count


def _save_inputs(job: Job, space: Workspace, inputs: Sequence[Any]) -> list[str]:
    if not inputs:
        return []
    entry, types = read_signature(job)
    check_count(entry, types, inputs)
    flags = []
    for index, (type, value) in enumerate(zip(types, inputs, strict=True)):
        if not isinstance(value, str | os.PathLike):
            path = space.folder / f"arg{index}.npy"
            array = (type.to_scalar if type.shape is None else type.to_array)(index, value)
            np.save(path, type.decode(array))
            value = path
        flags.append(f"--input={value}")
    return flags


def _to_flags(**options: float | None) -> list[str]:
    return [f"--{name}={value}" for name, value in options.items() if value is not None]


def _describe(finding: dict[str, Any]) -> str:
    return f"{finding['file']}:{finding['line']}: {finding['kind']}: {finding['message']}"


def check(
    source: Source,
    *inputs: Any,
    entry: str | None = None,
    schedule: Source | None = None,
    reference: Source | None = None,
    target: str | None = None,
    fma: bool = True,
    specialize: bool = True,
    rtol: float | None = None,
    atol: float | None = None,
    timeout: float | None = None,
    tuning: str | os.PathLike[str] | None = None,
) -> dict[str, Any]:
    """Returns the report if there are no findings, and else raises `CheckError`.

    An input is an array, a number, a .npy file, or text such as "4x8xf32" for random data. None
    is changed.
    """
    job = Job(source, entry, schedule, target, fma, tuning)
    with workspace() as space:
        flags = _save_inputs(job, space, inputs) + _to_flags(rtol=rtol, atol=atol, timeout=timeout)
        if reference is not None:
            flags.append(f"--reference={space.add(Module(reference, '<reference>'))}")
        report = job.run(space, "check", "--json", f"--no-specialize={not specialize}", *flags)
    if report["findings"]:
        raise CheckError("\n".join(map(_describe, report["findings"])), report)
    return report


def explain(
    source: Source,
    *inputs: Any,
    entry: str | None = None,
    schedule: Source | None = None,
    target: str | None = None,
    fma: bool = True,
    specialize: bool = True,
    timeout: float | None = None,
    tuning: str | os.PathLike[str] | None = None,
) -> dict[str, Any]:
    """What mapping did, and why. With inputs, as for `check`, it holds the counters too."""
    job = Job(source, entry, schedule, target, fma, tuning)
    with workspace() as space:
        flags = _save_inputs(job, space, inputs) + _to_flags(timeout=timeout)
        return job.run(space, "explain", "--json", f"--no-specialize={not specialize}", *flags)
