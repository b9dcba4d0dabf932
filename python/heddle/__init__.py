"""Compiles MLIR's parallel loops and linalg to GPU kernels, and calls, checks and explains them."""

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
