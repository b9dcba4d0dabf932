"""Finds and runs Heddle's binaries and the stock tools beside them."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD_DIR = Path(os.environ.get("HEDDLE_BUILD_DIR", ROOT / "build")).resolve()
LLVM_BIN = Path(os.environ.get("HEDDLE_LLVM_DIR", "/usr/lib/llvm-22")) / "bin"

HEDDLE = BUILD_DIR / "bin" / "heddle"
HEDDLE_OPT = BUILD_DIR / "bin" / "heddle-opt"
PLUGIN = BUILD_DIR / "lib" / "HeddlePlugin.so"
RUNTIME_LIBRARY = BUILD_DIR / "lib" / "libHeddleRuntime.a"
RUNTIME_INCLUDE = ROOT / "runtime" / "include"
TORCH_PYTHON = ROOT / ".venv-torch" / "bin" / "python"
MLIR_OPT = LLVM_BIN / "mlir-opt"

Argument = str | int | Path
Result = subprocess.CompletedProcess[str]


class ToolError(RuntimeError):
    """A command ended with another exit status than the expected one."""


def run(
    *command: Argument,
    status: int | None = 0,
    stdin: str | None = None,
    env: Mapping[str, str] | None = None,
    timeout: float = 600,
) -> Result:
    """Runs a command and captures its text. `status=None` accepts any exit status.

    `env` adds to this process's environment.
    """
    words = [str(word) for word in command]
    result = subprocess.run(
        words,
        input=stdin,
        capture_output=True,
        text=True,
        errors="replace",
        env={**os.environ, **(env or {})},
        timeout=timeout,
    )
    if status is not None and result.returncode != status:
        raise ToolError(
            f"{' '.join(words)}\nexited with {result.returncode}, expected {status}\n"
            f"{result.stdout[-4000:]}{result.stderr[-4000:]}"
        )
    return result


def heddle(
    *arguments: Argument,
    status: int | None = 0,
    env: Mapping[str, str] | None = None,
    timeout: float = 600,
) -> Result:
    """Runs the `heddle` command."""
    return run(HEDDLE, *arguments, status=status, env=env, timeout=timeout)


def input_flags(*values: Argument) -> list[str]:
    """One `--input` flag for each value."""
    return [f"--input={value}" for value in values]


def ptxas(ptx: Path, chip: str = "sm_80") -> Path:
    """Assembles a PTX file, and returns the cubin, which it writes beside it."""
    cubin = ptx.with_suffix(".cubin")
    run("ptxas", f"--gpu-name={chip}", ptx, "-o", cubin)
    return cubin
