"""Compiles MLIR's parallel loops and linalg to GPU kernels, and calls, checks and explains them."""

import importlib
from types import ModuleType

from heddle._cuda import DeviceArray
from heddle._errors import (
    ArgumentError,
    CheckError,
    CompileError,
    CompileWarning,
    Error,
    RunError,
)
from heddle._kernel import Kernel, compile
from heddle._reports import check, explain

__all__ = [
    "ArgumentError",
    "CheckError",
    "CompileError",
    "CompileWarning",
    "DeviceArray",
    "Error",
    "Kernel",
    "RunError",
    "check",
    "compile",
    "explain",
]


def __getattr__(name: str) -> ModuleType:
    """`heddle.torch` is imported on first use, since PyTorch may be absent."""
    if name != "torch":
        raise AttributeError(f"module 'heddle' has no attribute {name!r}")
    return importlib.import_module("heddle.torch")
