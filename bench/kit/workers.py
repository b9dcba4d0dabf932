"""Only workers touch the device, so any case may bring one down. A supervisor keeps the time."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NoReturn

WRONG, ERROR, FLAGGED = 3, 4, 5
# The compiler exits with 2 on what it cannot do.
VERDICTS = {
    0: "ok",
    2: "error",
    WRONG: "wrong",
    ERROR: "error",
    FLAGGED: "flagged",
    -signal.SIGALRM: "hung",
}


def fail(status: int, message: str) -> NoReturn:
    print(message)
    sys.exit(status)


def start_worker(
    command: list[str], deadline: float, folder: Path | None = None
) -> tuple[str, str]:
    """Runs a worker until the deadline at the latest. Returns a verdict and its output."""
    if time.monotonic() >= deadline:
        return "no time", ""
    # A file, unlike a pipe, cannot keep us waiting for a process that will not die.
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        worker = subprocess.Popen(
            command, stdout=log, stderr=log, cwd=folder, start_new_session=True
        )
        try:
            verdict = VERDICTS.get(worker.wait(deadline - time.monotonic()), "crashed")
        except subprocess.TimeoutExpired:
            verdict = "no time"
        finally:
            if worker.poll() is None:
                os.killpg(worker.pid, signal.SIGKILL)
        log.seek(0)
        return verdict, log.read()


def print_rows(rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows)]
    for row in rows:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip())
