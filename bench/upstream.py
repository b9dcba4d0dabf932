"""The best simple schedule of each program that stock mlir-opt takes to PTX on its own.

Simple means tiling for blocks and threads, with upstream's fusion, vectorization and hoisting,
and no workgroup memory or shuffles placed by hand. Upstream's mapping has no reduction across
threads, so a thread takes a whole row or column, and the dot product has no schedule.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.suite import shape_of
from scripts.cases import Case
from scripts.tools import MLIR_OPT, Argument, run

_CLEAN = ["--canonicalize", "--cse", "--canonicalize"]

# Steps that follow tiling. They see the function, a thread's %piece and the two loops.
_DECOMPOSE = "%parts = transform.structured.decompose_interface %piece : (!op) -> !op"

_FUSE_PRODUCERS = """
    %all = transform.structured.match interface{LinalgOp} in %function : (!op) -> !op
    %fill, %sum, %last = transform.split_handle %all : (!op) -> (!op, !op, !op)
    %producers = transform.merge_handles %sum, %fill : !op
    %in_block:2 = transform.structured.fuse_into_containing_op %producers into %blocks
      : (!op, !op) -> (!op, !op)
    %in_thread:2 = transform.structured.fuse_into_containing_op %in_block#0 into %threads
      : (!op, !op) -> (!op, !op)"""

_VECTORIZE = """
    %vectors = transform.structured.vectorize_children_and_apply_patterns %function
      : (!op) -> !op
    transform.apply_patterns to %vectors {
      transform.apply_patterns.vector.cast_away_vector_leading_one_dim
    } : !op"""


def _accumulate_in_registers(tile: Sequence[int], *, along_vectors: bool) -> str:
    """`along_vectors` says that the elements of a vector are added to one another."""
    contraction, reduction = ("dot", "reduction") if along_vectors else ("outerproduct", "parallel")
    return f"""
    %step:2 = transform.structured.tile_using_for %piece tile_sizes {list(tile)}
      : (!op) -> (!op, !op) {_VECTORIZE}
    %loop = transform.structured.match ops{{["scf.for"]}} in %vectors : (!op) -> !op
    transform.apply_cse to %vectors : !op
    transform.apply_licm to %loop : !op
    transform.loop.hoist_loop_invariant_subsets %loop : !op
    transform.apply_patterns to %vectors {{
      transform.apply_patterns.vector.lower_contraction lowering_strategy = {contraction}
      transform.apply_patterns.vector.lower_multi_reduction lowering_strategy = inner{reduction}
    }} : !op"""


def _mapping(level: str, tile: Sequence[int]) -> str:
    axes = "yx"[-sum(size > 0 for size in tile) :]
    return f"(mapping = [{', '.join(f'#gpu.{level}<{axis}>' for axis in axes)}])"


@dataclass(frozen=True)
class Tiling:
    """Tiles the op that gives the result. The last tiled dimension goes along x."""

    block: Sequence[int]
    thread: Sequence[int]
    then: str = ""

    def schedule(self) -> str:
        threads = [
            outer // inner for outer, inner in zip(self.block, self.thread, strict=True) if inner
        ]
        return f"""
!op = !transform.any_op
module attributes {{transform.with_named_sequence}} {{
  transform.named_sequence @tile(%root: !op {{transform.readonly}}) {{
    %function = transform.structured.match ops{{["func.func"]}} in %root : (!op) -> !op
    %return = transform.structured.match ops{{["func.return"]}} in %root : (!op) -> !op
    %whole = transform.get_producer_of_operand %return[0] : (!op) -> !op
    %tile, %blocks = transform.structured.tile_using_forall %whole tile_sizes {list(self.block)}
      {_mapping("block", self.block)} : (!op) -> (!op, !op)
    %piece, %threads = transform.structured.tile_using_forall %tile tile_sizes {list(self.thread)}
      {_mapping("thread", self.thread)} : (!op) -> (!op, !op)
    {self.then}
    transform.yield
  }}
  transform.named_sequence @map(%root: !op {{transform.readonly}}) {{
    %function = transform.structured.match ops{{["func.func"]}} in %root : (!op) -> !op
    %launch = transform.gpu.map_forall_to_blocks %function generate_gpu_launch : (!op) -> !op
    transform.gpu.map_nested_forall_to_threads %launch block_dims = {[*threads[::-1], 1, 1][:3]}
      sync_after_distribute = false : (!op) -> !op
    transform.yield
  }}
}}
"""

    def passes(self, library: Path) -> list[str]:
        library.write_text(self.schedule())
        return [
            "--linalg-generalize-named-ops",
            "--linalg-fuse-elementwise-ops",
            *_CLEAN,
            f"--transform-preload-library=transform-library-paths={library}",
            "--transform-interpreter=entry-point=tile",
            *_CLEAN,
            "--one-shot-bufferize=bufferize-function-boundaries"
            " function-boundary-type-conversion=identity-layout-map",
            *_CLEAN,
            "--promote-buffers-to-stack",
            "--transform-interpreter=entry-point=map",
            "--convert-linalg-to-loops",
            "--convert-vector-to-scf=full-unroll",
        ]


@dataclass(frozen=True)
class ParallelLoops:
    """Maps loops over buffers, which have no tiling interface. The first goes along x."""

    block: Sequence[int]

    def passes(self, _library: Path) -> list[str]:
        sizes = ",".join(map(str, self.block))
        return [
            "--scf-forall-to-parallel",
            f"--scf-parallel-loop-tiling=parallel-loop-tile-sizes={sizes} no-min-max-bounds",
            "--gpu-map-parallel-loops",
            "--convert-parallel-loops-to-gpu",
        ]


SCHEDULES: dict[str, Tiling | ParallelLoops] = {
    "bias_relu": Tiling([1, 1024], [0, 4], _VECTORIZE),
    "column_sum": Tiling([0, 128], [0, 4], _accumulate_in_registers([8, 0], along_vectors=False)),
    "histogram": ParallelLoops([256]),
    "matmul": Tiling([128, 128], [8, 8], _accumulate_in_registers([0, 0, 4], along_vectors=False)),
    "matvec": Tiling([32], [1], _accumulate_in_registers([0, 8], along_vectors=True)),
    "rms_norm": Tiling([32], [1], _FUSE_PRODUCERS),
    "row_sum": Tiling([32], [1], _accumulate_in_registers([0, 8], along_vectors=True)),
    "saxpy": Tiling([1024], [4], _VECTORIZE),
    "softmax": Tiling([32], [1], _DECOMPOSE),
    "stencil": ParallelLoops([128, 2]),
    "transpose": Tiling([32, 32], [4, 4], _VECTORIZE),
}


def _with_static_shapes(case: Case, inputs: Sequence[str]) -> str:
    """Calls the case from a function of static shapes, which upstream's mapping needs."""
    text = run(MLIR_OPT, case.path).stdout
    signature = re.search(r"@main\((.*)\)( -> .*)? \{", text)
    assert signature
    dynamic = re.findall(r"%arg\d+: ([^\s,]+)", signature[1])
    static = [
        re.sub("<.*>", f"<{value}>", type_) for type_, value in zip(dynamic, inputs, strict=True)
    ]
    parameters, operands, casts = [], [], []
    for index, (type_, wider) in enumerate(zip(static, dynamic, strict=True)):
        parameters.append(f"%a{index}: {type_}")
        operands.append(f"%c{index}" if shape_of(inputs[index]) else f"%a{index}")
        if shape_of(inputs[index]):
            casts.append(f"%c{index} = {type_[:6]}.cast %a{index} : {type_} to {wider}")
    call = f"func.call @general({', '.join(operands)}) : ({', '.join(dynamic)})"
    head, body = f"func.func @main({', '.join(parameters)})", [*casts, f"{call} -> ()", "return"]
    if signature[2]:
        # A program on tensors returns its last argument, updated.
        head += f" -> {static[-1]}"
        body[-2:] = [
            f"%r = {call}{signature[2]}",
            f"%s = tensor.cast %r : {dynamic[-1]} to {static[-1]}",
            f"return %s : {static[-1]}",
        ]
    lines = [f"{head} {{", *body, "}", "func.func private @general"]
    return text.replace("func.func @main", "\n".join(lines))


def map_command(case: Case, inputs: Sequence[str], stem: Path) -> list[Argument]:
    """Prints the mapped program. The files that it reads are written beside `stem`."""
    source = stem.with_suffix(".static.mlir")
    source.write_text(_with_static_shapes(case, inputs))
    passes = SCHEDULES[case.path.stem].passes(stem.with_suffix(".schedule.mlir"))
    return [MLIR_OPT, source, "--inline", *_CLEAN, *passes, *_CLEAN]


def lowering_passes(chip: str) -> list[str]:
    options = f"cubin-chip={chip} cubin-features=+ptx80 cubin-format=isa opt-level=3"
    return [
        "--fold-memref-alias-ops",
        "--lower-affine",
        "--gpu-launch-sink-index-computations",
        "--gpu-kernel-outlining",
        "--convert-vector-to-llvm=use-vector-alignment",
        f"--gpu-lower-to-nvvm-pipeline={options} kernel-bare-ptr-calling-convention",
    ]


def extract_ptx(lowered: str) -> str:
    (escaped,) = re.findall(r'assembly = "([^"]*)"', lowered)
    return re.sub(r"\\([0-9A-F]{2})", lambda match: chr(int(match[1], 16)), escaped).rstrip("\0")
