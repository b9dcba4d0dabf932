"""One compiled version of a program, and the 8-byte slots through which it is called."""

import functools
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from heddle import _native
from heddle._command import Job
from heddle._errors import CompileError
from heddle._types import Array, Type


@dataclass(frozen=True)
class View:
    """An array in a device's memory. Strides count elements."""

    address: int
    shape: Sequence[int]
    strides: Sequence[int]


@dataclass(frozen=True)
class Parameter:
    type: Type
    # A result's counts from the first result's.
    slot: int
    is_written: bool
    # A tensor whose elements do not matter to the program.
    is_overwritten: bool

    def read(self, slots: Sequence[int]) -> Any:
        """A Python number, or else a view and the allocation that is ours to free, or 0."""
        if self.type.shape is None:
            bits = np.array([slots[self.slot]], np.int64)
            if self.type.element == "i1":
                bits &= 1
            return self.type.decode(bits.view(self.type.stored_dtype)[:1]).item()
        rank = len(self.type.shape)
        address, *rest, allocation = slots[self.slot : self.slot + 2 * rank + 2]
        return View(address, rest[:rank], rest[rank:]), allocation

    def write(self, slots: list[int], value: View | Array) -> None:
        if isinstance(value, View):
            words = [value.address, *value.shape, *value.strides]
        else:
            words = [self.type.to_slot(value)]
        slots[self.slot : self.slot + len(words)] = words


@dataclass(frozen=True)
class Binary:
    code: bytes
    device: int
    arguments: list[Parameter]
    results: list[Parameter]
    first_result: int
    num_slots: int
    workspace_bytes: int
    # The numbers of the source's results that are left in the arguments that they replace.
    in_place: list[int]
    # Names it in another process. The code cannot: programs of different types may share that.
    key: uuid.UUID = field(default_factory=uuid.uuid4)

    @functools.cached_property
    def program(self) -> _native.Program:
        return _native.Program(self.code)

    def unload(self) -> None:
        if "program" in vars(self):
            self.program.unload()

    def invoke(self, values: Sequence[View | Array], stream: int) -> list[Any]:
        """Runs the program, and returns what `Parameter.read` does for each result."""
        slots = [0] * self.num_slots
        for parameter, value in zip(self.arguments, values, strict=True):
            parameter.write(slots, value)
        slots = self.program.invoke(slots, stream)[self.first_result :]
        return [result.read(slots) for result in self.results]


def read_signature(job: Job) -> tuple[str, list[Type]]:
    """The entry's name, and the types of its arguments as the source has them."""
    answer, _ = job.ask()
    types = [Type(**fields) for fields in answer["arguments"]]
    for index, type in enumerate(types):
        if not type.is_passable:
            raise CompileError(
                f"argument {index} has type {type.name}, which cannot be passed; use scalars, "
                "or ranked arrays, of index, i1, i8 to i64, f16, bf16, f32 or f64"
            )
    return answer["entry"], types


def build(job: Job, gpu: tuple[str, str] | None, inputs: Sequence[str], *options: str) -> Binary:
    """Compiles for `gpu`, an architecture and a card's name, or else for the CPU device.

    With `inputs`, the code assumes their shapes, and distinct, aligned buffers.
    """
    flags = [f"--device={'cuda' if gpu else 'cpu'}", *(f"--input={text}" for text in inputs)]
    if gpu and not job.target:
        flags.append(f"--bridge-gpu={gpu[0]}")
    answer, code = job.ask(*flags, *options, card=gpu[1] if gpu else "")
    first = min((entry["slot"] for entry in answer["results"]), default=answer["slots"])
    arguments, results = (
        [
            Parameter(**entry | {"type": Type(**entry["type"]), "slot": entry["slot"] - start})
            for entry in entries
        ]
        for entries, start in ((answer["arguments"], 0), (answer["results"], first))
    )
    device = _native.CUDA if gpu else _native.CPU
    rest = answer["slots"], answer["workspace_bytes"], answer["in_place"]
    return Binary(code, device, arguments, results, first, *rest)
