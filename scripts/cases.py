"""Lists the programs in test/cases and reads their `// key: value` header lines."""

import re
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from scripts.tools import ROOT, input_flags

CASES_DIR = ROOT / "test" / "cases"
# The folders whose programs are valid and carry their own mapping.
MAPPED_FOLDERS = ("core", "loops", "effects", "edges", "sync")

_HEADER_LINE = re.compile(r"// (inputs|bench|grid|block|barriers|launches|finding|error): (.*)")


@dataclass(frozen=True)
class Case:
    path: Path
    header: dict[str, str]

    @property
    def name(self) -> str:
        """Such as `core/one_op`."""
        return f"{self.path.parent.name}/{self.path.stem}"

    @property
    def inputs(self) -> list[str]:
        return self.header.get("inputs", "").split()

    @property
    def input_flags(self) -> list[str]:
        return input_flags(*self.inputs)

    def numbers(self, key: str) -> list[int]:
        """The integers of a header line, such as `grid`."""
        return [int(word) for word in self.header[key].split()]

    def __str__(self) -> str:
        return self.name


def read_case(path: Path) -> Case:
    comments = takewhile(lambda line: line.startswith("//"), path.read_text().splitlines())
    matches = (_HEADER_LINE.fullmatch(line.rstrip()) for line in comments)
    return Case(path, {match[1]: match[2] for match in matches if match})


def load_cases(*folders: str) -> list[Case]:
    """The cases in the named folders of test/cases, each folder sorted by name."""
    return [
        read_case(path)
        for folder in folders
        for path in sorted((CASES_DIR / folder).iterdir())
        if path.suffix == ".mlir"
    ]
