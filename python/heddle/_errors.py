from typing import Any


class Error(Exception):
    """The base of all that Heddle raises."""


class CompileError(Error):
    """The program was refused. The message holds the diagnostics."""


class ArgumentError(Error, ValueError):
    """An argument does not suit the program. Nothing has run."""


class RunError(Error):
    """The device or the program failed."""


class CheckError(Error):
    """`check` found faults, which `report["findings"]` lists."""

    def __init__(self, message: str, report: dict[str, Any]) -> None:
        super().__init__(message, report)
        self.report = report

    def __str__(self) -> str:
        return str(self.args[0])


class CompileWarning(UserWarning):
    """The compiler's warnings and remarks."""
