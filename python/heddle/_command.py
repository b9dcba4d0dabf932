"""Runs the package's own `heddle`. In a process apart, no fault of the compiler's is ours."""

import json
import os
import re
import subprocess
import tempfile
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from heddle import _cache, _toolkit
from heddle._errors import CompileError, CompileWarning

# MLIR text, text or bytecode as bytes, or a file.
Source = str | bytes | os.PathLike[str]


class Module:
    """MLIR as it was when given, and the name that diagnostics give it."""

    def __init__(self, source: Source, name: str) -> None:
        self.name = name
        if isinstance(source, os.PathLike):
            self.name = os.fspath(source)
            source = Path(source).read_bytes()
        elif isinstance(source, str) and re.fullmatch(r"\S+\.mlir(bc)?", source):
            raise CompileError(f"a str is MLIR text; for a file, pass Path({source!r})")
        self.contents = source.encode() if isinstance(source, str) else source
        if not isinstance(self.contents, bytes | bytearray | memoryview):
            raise TypeError(f"MLIR is given as a Path, a str or bytes, not {type(source).__name__}")


def warn(message: str) -> None:
    """At the line that called the package."""
    if message:
        stack = traceback.extract_stack()
        own = sum(Path(frame.filename).is_relative_to(Path(__file__).parent) for frame in stack)
        warnings.warn(message, CompileWarning, stacklevel=own + 1)


class Workspace:
    """A folder for the files of one command."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.names: dict[str, str] = {}

    def add(self, module: Module) -> str:
        # Messages that name a line give only the file's last part.
        path = self.folder / str(len(self.names)) / Path(module.name).name
        path.parent.mkdir()
        path.write_bytes(module.contents)
        self.names[str(path)] = module.name
        return str(path)

    def run(self, *arguments: str) -> tuple[dict[str, Any], str]:
        """The JSON that the command prints, and its warnings."""
        result = subprocess.run(
            [_toolkit.EXECUTABLE, *arguments],
            env=_toolkit.get_environment(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
        output, messages = result.stdout, result.stderr.strip()
        for path, name in self.names.items():
            output = output.replace(json.dumps(path)[1:-1], json.dumps(name)[1:-1])
            messages = messages.replace(path, name)
        if result.returncode not in (0, 1):
            raise CompileError(messages or f"heddle ended with status {result.returncode}")
        # What a schedule prints comes before the JSON.
        printed, _, members = f"\n{output}".rpartition("\n{")
        return json.loads("{" + members), f"{messages}{printed}".strip()


@contextmanager
def workspace() -> Iterator[Workspace]:
    with tempfile.TemporaryDirectory(prefix="heddle-") as folder:
        yield Workspace(Path(folder))


class Job:
    """A program, and the flags that every command takes for it."""

    def __init__(
        self,
        source: Source,
        entry: str | None,
        schedule: Source | None,
        target: str | None,
        fma: bool,
        tuning: str | os.PathLike[str] | None = None,
    ) -> None:
        self.program = Module(source, "<source>")
        self.schedule = None if schedule is None else Module(schedule, "<schedule>")
        self.tuning = None if tuning is None else Module(Path(tuning), "<tuning>")
        self.target = target
        self.flags = [f"--entry={entry or ''}", f"--target={target or ''}", f"--no-fma={not fma}"]

    def run(self, space: Workspace, command: str, *flags: str) -> dict[str, Any]:
        answer, messages = self._run(space, command, *flags)
        warn(messages)
        return answer

    def ask(self, *flags: str, card: str = "") -> _cache.Entry:
        """The bridge's answer and, given flags, its code for the GPU named `card`."""

        def make() -> _cache.Entry:
            with workspace() as space:
                output = space.folder / "program.o"
                wanted = ["-o", str(output), *flags] if flags else []
                answer, messages = self._run(space, "compile", "--bridge", *wanted)
                return answer | {"messages": messages}, output.read_bytes() if flags else b""

        files = [self.program, self.schedule, self.tuning]
        names = [file and file.name for file in files]
        settings = repr((_toolkit.identify(), card, names, self.flags, flags))
        key = [settings.encode(), *(file.contents for file in files if file)]
        answer, code = _cache.fetch(key, make)
        warn(answer["messages"])
        return answer, code

    def _run(self, space: Workspace, command: str, *flags: str) -> tuple[dict[str, Any], str]:
        given = {"schedule": self.schedule, "tuning": self.tuning}
        files = [f"--{name}={space.add(file)}" for name, file in given.items() if file]
        return space.run(command, space.add(self.program), *files, *self.flags, *flags)
