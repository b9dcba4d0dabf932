"""Counts SASS instructions per element in a kernel's main loop, by one rule for all compilers.

Work. Each program has one measure, in elements: 4 bytes stored to global memory, 4 bytes loaded
from it (a load narrowed to part of an element counts as one), one float multiplication (FFMA or
FMUL), or one matrix instruction.

Path. The main path through a piece of code follows branches forward only. Of all such paths it is
the one that does the most work, and among those the shortest. So it skips what a branch can skip
without losing work, such as the slow path of a division, and never enters a subroutine. An
instruction with a predicate counts like any other, since it takes an issue slot.

Loop. The main loop is the loop whose main path does the most work, among those that hold no other
loop that does work. If no loop does work, the whole kernel stands for it, with its prologue.

The figure is the length of that path over its work. It is a static count of one loop. Where a loop
beside that one also loads from global memory, the kernel may make several passes over its data,
and the figure is marked as a lower bound.
"""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

ELEMENT_BYTES = 4

_SECTION = re.compile(r"^\.text\.(\S+):$", re.MULTILINE)
_LABEL = re.compile(r"(\S+):")
_INSTRUCTION = re.compile(r"\s*/\*[0-9a-f]+\*/\s+(@\S+\s+)?([A-Z][\w.]*)\s*(.*?)\s*;")
_BRANCH_OPERANDS = re.compile(r"(.*?)`\((\S+)\)")


@dataclass(frozen=True)
class Instruction:
    opcode: str
    modifiers: Sequence[str]
    falls_through: bool
    # The index of the instruction that it may branch to.
    target: int | None

    def bytes_moved_by(self, *opcodes: str) -> int:
        if self.opcode not in opcodes:
            return 0
        widths = (re.fullmatch(r"[US]?(8|16|64|128|256)", word) for word in self.modifiers)
        return next((int(width[1]) for width in widths if width), 32) // 8


Code = Sequence[Instruction]
Measure = Callable[[Instruction], float]


def _bytes_loaded(instruction: Instruction) -> int:
    # LD and ST take generic addresses; LDGSTS copies from global to shared memory.
    return instruction.bytes_moved_by("LDG", "LD", "LDGSTS")


def loads(instruction: Instruction) -> float:
    return math.ceil(_bytes_loaded(instruction) / ELEMENT_BYTES)


def stores(instruction: Instruction) -> float:
    return instruction.bytes_moved_by("STG", "ST") / ELEMENT_BYTES


def products(instruction: Instruction) -> float:
    return instruction.opcode in ("FFMA", "FMUL")


def matrices(instruction: Instruction) -> float:
    return instruction.opcode in ("HMMA", "IMMA", "HGMMA", "IGMMA")


@dataclass(frozen=True)
class MainPath:
    instructions: int
    elements: float
    is_loop: bool
    is_lower_bound: bool

    @property
    def per_element(self) -> float:
        return self.instructions / self.elements


def _parse_kernel(text: str) -> Iterator[Instruction]:
    labels: dict[str, int] = {}
    matches: list[re.Match[str]] = []
    for line in text.splitlines():
        if label := _LABEL.fullmatch(line):
            labels[label[1]] = len(matches)
        elif instruction := _INSTRUCTION.match(line):
            matches.append(instruction)
    for match in matches:
        predicate, (opcode, *modifiers) = match[1], match[2].split(".")
        branch = _BRANCH_OPERANDS.fullmatch(match[3]) if opcode == "BRA" else None
        # An operand before the label, as in BRA.DIV, is a condition too.
        is_conditional = bool(predicate or (branch and branch[1]))
        falls_through = is_conditional or opcode not in ("BRA", "EXIT", "RET")
        yield Instruction(opcode, modifiers, falls_through, labels[branch[2]] if branch else None)


def parse(listing: str) -> dict[str, Code]:
    """The kernels that `nvdisasm --print-code` printed, by name."""
    _, *parts = _SECTION.split(listing)
    return {
        name: list(_parse_kernel(text)) for name, text in zip(parts[::2], parts[1::2], strict=True)
    }


def widest_load_bits(code: Code) -> int:
    return 8 * max(map(_bytes_loaded, code))


def _best_paths(code: Code, first: int, measure: Measure) -> dict[int, tuple[float, int]]:
    """The work and the negated length of the main path to each instruction that has one."""
    arriving = {first: (0.0, 0)}
    paths = {}
    for index, instruction in enumerate(code[first:], first):
        if index not in arriving:
            continue
        work, brevity = arriving[index]
        path = paths[index] = (work + measure(instruction), brevity - 1)
        for successor in (index + 1 if instruction.falls_through else None, instruction.target):
            if successor is not None and successor > index:
                arriving[successor] = max(path, arriving.get(successor, path))
    return paths


def _working_loops(code: Code, measure: Measure) -> dict[tuple[int, int], tuple[float, int]]:
    """The main path of each innermost loop that does work, by its first and last instruction."""
    loops = {}
    for last, instruction in enumerate(code):
        if instruction.target is not None and instruction.target <= last:
            # Code out of line also branches back, but its target does not lead to it.
            path = _best_paths(code, instruction.target, measure).get(last)
            if path and path[0]:
                loops[instruction.target, last] = path
    return {
        (first, last): path
        for (first, last), path in loops.items()
        if not any(first < inner <= end < last for inner, end in loops)
    }


def main_path(code: Code, measure: Measure) -> MainPath:
    loops = _working_loops(code, measure)
    if loops:
        first, last = max(loops, key=lambda span: loops[span])
        work, brevity = loops[first, last]
        others = [(a, b) for a, b in _working_loops(code, loads) if not a <= first <= last <= b]
        return MainPath(-brevity, work, is_loop=True, is_lower_bound=bool(others))
    paths = _best_paths(code, 0, measure)
    work, brevity = max(path for index, path in paths.items() if code[index].opcode == "EXIT")
    if not work:
        raise ValueError(f"the kernel has no {measure.__name__}")
    return MainPath(-brevity, work, is_loop=False, is_lower_bound=bool(_working_loops(code, loads)))
