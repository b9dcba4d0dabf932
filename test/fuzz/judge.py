"""Runs `heddle` on a program's text, and names what went wrong."""

import json
import re
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from scripts import tools

TIMEOUT_SECONDS = 120
# Remarks, notes, and the indented source lines under them.
ASIDE = re.compile(r"remark: |note: |^\s|^$")


@dataclass(frozen=True)
class Failure:
    # The kinds of finding, or one of "refused", "crash" and "timeout".
    kinds: frozenset[str]
    message: str

    def is_like(self, other: "Failure") -> bool:
        """Whether this shows all that `other` does, for the same stated reason."""
        return other.kinds <= self.kinds and self._reason() == other._reason()

    def _reason(self) -> str:
        if "refused" not in self.kinds:
            return ""
        return re.sub(r"\d+", "", self.message.rpartition("error: ")[2])[:40]

    def __str__(self) -> str:
        return f"{', '.join(sorted(self.kinds))}: {self.message}"


def run(command: str, text: str, flags: Sequence[str], status: int | None) -> tools.Result:
    with tempfile.NamedTemporaryFile("w", prefix="fuzz-", suffix=".mlir") as file:
        Path(file.name).write_text(text)
        return tools.heddle(command, file.name, *flags, status=status, timeout=TIMEOUT_SECONDS)


def judge(text: str, flags: Sequence[str]) -> Failure | None:
    """Every generated program is valid, so anything but a clean check is a failure."""
    try:
        result = run("check", text, [*flags, "--json"], status=None)
    except subprocess.TimeoutExpired:
        return Failure(frozenset({"timeout"}), f"no answer in {TIMEOUT_SECONDS} seconds")
    if result.returncode == 0:
        return None
    if result.returncode == 1 and result.stdout:
        findings = json.loads(result.stdout)["findings"]
        return Failure(frozenset(finding["kind"] for finding in findings), findings[0]["message"])
    return describe(result)


def describe(result: tools.Result) -> Failure:
    lines = [line for line in result.stderr.splitlines() if not ASIDE.search(line)]
    errors = [line for line in lines if "error: " in line]
    message = [*errors, *lines, f"exit status {result.returncode}"][0]
    return Failure(frozenset({"refused" if result.returncode == 2 else "crash"}), message)
