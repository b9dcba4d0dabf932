"""Runs `heddle` under caps, and judges its refusals."""

import os
import subprocess
import sys

from scripts import tools

MIB = 2**20
SANITIZED = os.environ.get("HEDDLE_SANITIZED") == "1"
CRASH_SIGNS = ("internal fault", "Stack dump", "LLVM ERROR", "terminate called", "Sanitizer:")


def capped(*arguments, memory=2048 * MIB, file_bytes=None, status=2):
    """Runs with caps on address space and CPU time and, as a full disk would, on file size."""
    caps = ["--core=0", f"--cpu={300 if SANITIZED else 30}"]
    # ASan reserves terabytes of address space.
    caps += [] if SANITIZED else [f"--as={memory}"]
    caps += [] if file_bytes is None else [f"--fsize={file_bytes}"]
    # Each thread reserves address space, so the need would grow with the number of cores.
    one_core = ["taskset", "--cpu-list", max(os.sched_getaffinity(0))]
    return tools.run(*one_core, "prlimit", *caps, tools.HEDDLE, *arguments, status=status)


def message_of(result):
    """The errors of a refusal, which must be clean."""
    assert result.returncode == 2, result.stderr[-2000:]
    for sign in CRASH_SIGNS:
        assert sign not in result.stderr
    errors = [line for line in result.stderr.splitlines() if "error: " in line]
    assert errors, result.stderr[-2000:]
    return "\n".join(errors)


def files_in(folder):
    return {path.name: path.is_file() and path.read_bytes() for path in folder.iterdir()}


def peak_bytes(*arguments):
    """The command's peak memory. A child starts at its parent's peak, so a small one runs it."""
    script = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""
    command = [sys.executable, "-c", script, tools.HEDDLE, *arguments]
    return 1024 * int(subprocess.check_output([str(word) for word in command]))
