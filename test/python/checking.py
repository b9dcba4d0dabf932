"""Builds small kernels, and runs `heddle check` on them."""

import json

import pytest

from scripts import tools

TYPES = """!row = memref<256xi32>
!tile = memref<2048xi32, #gpu.address_space<workgroup>>
"""
CONSTANTS = "\n".join(f"  %c{n} = arith.constant {n} : index" for n in (0, 1, 2, 4, 32, 63, 64))
VECTOR = "%x = vector.broadcast %seven : i32 to vector<4xi32>"
ATOMIC = "memref.atomic_rmw addi %seven, %a[%c0] : (i32, !row) -> i32"
WARP_SYNC = "nvvm.bar.warp.sync %all : i32"


def function(body):
    return f"""{TYPES}func.func @main(%a: !row, %b: !row) {{
{CONSTANTS}
  %seven = arith.constant 7 : i32
  {body}
  return
}}"""


def launch(*ops, blocks=1, threads=64):
    """A hand-written kernel, with one op on each line."""
    body = "\n    ".join(ops)
    return function(f"""%blocks = arith.constant {blocks} : index
  %threads = arith.constant {threads} : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %blocks, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %threads, %sy = %c1, %sz = %c1)
             workgroup(%tile : !tile) {{
    %reversed = arith.subi %c63, %tx : index
    %partner = arith.xori %tx, %c1 : index
    %quad = arith.muli %tx, %c4 : index
    %first = arith.cmpi eq, %tx, %c0 : index
    %last = arith.cmpi eq, %tx, %c63 : index
    %all = arith.constant -1 : i32
    {body}
    gpu.terminator
  }}""")


def store(place, value="%seven"):
    return f"memref.store {value}, {place} : {'!tile' if 'tile' in place else '!row'}"


def load(place, name="%v"):
    return f"{name} = memref.load {place} : {'!tile' if 'tile' in place else '!row'}"


def copy(source, target="%b[%tx]"):
    return f"{load(source)}\n    {store(target, '%v')}"


def only(condition, ops):
    return f"scf.if {condition} {{\n    {ops}\n    }}"


def line_of(program, text):
    return program[: program.index(text)].count("\n") + 1


class Checker:
    def __init__(self, folder):
        self.source, self.original = folder / "program.mlir", folder / "original.mlir"

    def start(self, program, *flags, reference=None, status=None):
        self.source.write_text(program)
        if reference:
            self.original.write_text(reference)
            flags += ("--reference", self.original)
        return tools.heddle("check", self.source, *flags, status=status, timeout=120)

    def report(self, program, *flags, reference=None):
        result = self.start(program, "--json", *flags, reference=reference)
        assert result.returncode in (0, 1), result.stderr
        report = json.loads(result.stdout)
        assert result.returncode == bool(report["findings"])
        return report

    def kinds(self, program, *flags, reference=None):
        findings = self.report(program, *flags, reference=reference)["findings"]
        return {finding["kind"] for finding in findings}


def named(**cases):
    return [pytest.param(*case, id=name) for name, case in cases.items()]
