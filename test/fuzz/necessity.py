"""Finds out which barriers are needed, by checking the mapped program without each."""

import re
from collections.abc import Sequence

from fuzz.judge import judge, run
from scripts.tools import ToolError

BARRIER = re.compile(r"^\s*(gpu\.barrier|nvvm\.bar\.warp\.sync)\b")


def try_without_each_barrier(text: str, flags: Sequence[str]) -> list[bool]:
    """For each barrier that `heddle map` leaves, whether its removal gives a race."""
    mapped = run("map", text, flags, status=0).stdout
    if failure := judge(mapped, flags):
        raise ToolError(f"the mapped program fails with all of its barriers: {failure}")
    lines = mapped.splitlines(keepends=True)
    failures = [
        judge("".join(lines[:place] + lines[place + 1 :]), flags)
        for place, line in enumerate(lines)
        if BARRIER.match(line)
    ]
    return [failure is not None and "race" in failure.kinds for failure in failures]
