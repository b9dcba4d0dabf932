"""Mapping with barrier placement, against upstream's mapping and barrier elimination."""

from collections.abc import Iterator
from pathlib import Path

from bench.measure import LINEAR_AT_TEN_TIMES, Figure, measure, time_ratio
from scripts.tools import HEDDLE_OPT, MLIR_OPT, Argument

PERIOD = 5

OWN_ELEMENTS = """
    scf.forall (%j) in (64) {
      %v = memref.load %a[%i, %j] : !rows
      %w = arith.addf %v, %v : f32
      memref.store %w, %a[%i, %j] : !rows
    } {mapping = [#gpu.thread<x>]}"""

REVERSED = """
    scf.forall (%j) in (64) {
      %k = affine.apply affine_map<(j) -> (63 - j)>(%j)
      %v = memref.load %a[%i, %k] : !rows
      memref.store %v, %b[%i, %j] : !rows
    } {mapping = [#gpu.thread<x>]}"""

SCHEDULE = """
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %functions = transform.structured.match ops{["func.func"]} in %root : (!op) -> !op
    %launches = transform.gpu.map_forall_to_blocks %functions generate_gpu_launch : (!op) -> !op
    transform.gpu.map_nested_forall_to_threads %launches block_dims = [64, 1, 1] : (!op) -> !op
    transform.yield
  }
}
"""


def _write_program(folder: Path, kernels: int, loops: int) -> Path:
    body = (OWN_ELEMENTS * (PERIOD - 1) + REVERSED) * (loops // PERIOD)
    functions = "".join(
        f"func.func @kernel{number}(%a: !rows {{llvm.noalias}}, %b: !rows {{llvm.noalias}}) {{\n"
        f"  scf.forall (%i) in (4) {{{body}\n"
        "  } {mapping = [#gpu.block<x>]}\n  return\n}\n"
        for number in range(kernels)
    )
    path = folder / f"{kernels}x{loops}.mlir"
    path.write_text(f"!rows = memref<4x64xf32>\n!op = !transform.any_op\n{functions}{SCHEDULE}")
    return path


def _map(program: Path) -> list[Argument]:
    return [HEDDLE_OPT, program, "--transform-interpreter", "-o", program.with_suffix(".ours")]


def _count_barriers(program: Path) -> Figure:
    barriers = program.with_suffix(".ours").read_text().count("gpu.barrier")
    loops = program.read_text().count(REVERSED)
    # Fewer than one would be a race.
    name = f"{program.stem} barriers for each reversed loop"
    return Figure(name, barriers / loops, f"{barriers} / {loops}", least=1, most=2)


def _compare(program: Path, larger: Path, runs: int) -> Iterator[Figure]:
    passes = ["--transform-interpreter", "--gpu-eliminate-barriers"]
    stock: list[Argument] = [MLIR_OPT, program, *passes, "-o", program.with_suffix(".stock")]
    ours, peer, grown = measure(_map(program), stock, _map(larger), runs=runs)
    yield time_ratio(f"{program.stem} heddle-opt / mlir-opt", ours, peer, most=1.5)
    yield time_ratio(f"{larger.stem} / {program.stem}", grown, ours, most=LINEAR_AT_TEN_TIMES)
    yield _count_barriers(program)
    yield _count_barriers(larger)


def run(folder: Path, runs: int) -> Iterator[Figure]:
    """Programs are named KERNELSxLOOPS."""
    yield from _compare(_write_program(folder, 1000, 5), _write_program(folder, 10000, 5), runs)
    yield from _compare(_write_program(folder, 1, 1000), _write_program(folder, 1, 10000), runs)
