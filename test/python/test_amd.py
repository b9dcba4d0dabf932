"""gfx942: its limits, its warps of 64 lanes, and assembly that LLVM's assembler takes."""

import json
import re
from itertools import pairwise

import pytest
from running import BLOCKS, DOUBLE, THREADS, elementwise, floats, same

from scripts import tools
from scripts.cases import CASES_DIR, load_cases, read_case

AMD = "--target=gfx942"
# Where Debian's rocm-device-libs has amdgcn/bitcode.
ROCM = {"ROCM_PATH": "/usr/lib/x86_64-linux-gnu"}
SPREAD = load_cases("auto") + [
    read_case(CASES_DIR / f"{name}.mlir")
    for name in [
        "core/global_ids_ragged",
        "edges/block_inferred_from_warps",
        "edges/buffer_per_thread_row",
        "effects/block_level_atomic",
        "effects/exchange_in_some_warps",
        "effects/tiled_linalg_matmul",
        "effects/warp_level_update",
        "loops/dynamic_sizes",
        "loops/masked_warps",
        "loops/two_kernels",
        "loops/warps_and_lanes",
        "sync/ping_pong",
        "sync/warp_local",
    ]
]


def assemble(source, folder, *flags):
    """Returns the assembly, which must make a code object with nothing left to link."""
    isa = tools.heddle("compile", source, AMD, *flags, env=ROCM).stdout
    code, target = folder / "kernel.o", ["-triple=amdgcn-amd-amdhsa", "-mcpu=gfx942"]
    tools.run(tools.LLVM_BIN / "llvm-mc", *target, "-filetype=obj", "-o", code, stdin=isa)
    assert tools.run(tools.LLVM_BIN / "llvm-nm", "--undefined-only", code).stdout == ""
    assert ".amdhsa_kernel" in isa
    assert re.search(r"\.wavefront_size: +64", isa)
    return isa


def increment(*loops):
    """Adds 1 to each element, under one loop for each pair of a count and a mapping."""
    matrix = f"memref<{'x'.join(str(count) for count, _ in loops)}xf32>"
    place = f"%a[{', '.join(f'%i{depth}' for depth in range(len(loops)))}] : {matrix}"
    body = f"""%one = arith.constant 1.0 : f32
      %v = memref.load {place}
      %r = arith.addf %v, %one : f32
      memref.store %r, {place}"""
    for depth, (count, mapping) in reversed(list(enumerate(loops))):
        body = f"scf.forall (%i{depth}) in ({count}) {{\n{body}\n}} {mapping}"
    return f"func.func @main(%a: {matrix}) {{\n{body}\nreturn\n}}"


def reverse_through_tile(size):
    row = f"memref<{size}xf32>"
    return f"""func.func @main(%a: {row}) {{
      scf.forall (%b) in (1) {{
        %tile = memref.alloc() : {row}
        scf.forall (%i) in ({size}) {{
          %v = memref.load %a[%i] : {row}
          memref.store %v, %tile[%i] : {row}
        }} {THREADS}
        scf.forall (%i) in ({size}) {{
          %j = affine.apply affine_map<(i) -> ({size - 1} - i)>(%i)
          %v = memref.load %tile[%j] : {row}
          memref.store %v, %a[%i] : {row}
        }} {THREADS}
      }} {BLOCKS}
      return
    }}"""


@pytest.mark.parametrize("case", SPREAD)
def test_case_assembles(case, tmp_path):
    assemble(case.path, tmp_path, *case.input_flags)


@pytest.mark.parametrize("case", SPREAD)
def test_case_passes_the_check(case):
    report = json.loads(tools.heddle("check", case.path, AMD, *case.input_flags, "--json").stdout)
    assert report["findings"] == []
    assert report["launches"] > 0


@pytest.mark.parametrize("element", ["f16", "f32", "f64"])
@pytest.mark.parametrize(
    "names", ["exp log sqrt rsqrt sin cos erf cbrt floor", "tanh tan asin acos atan sinh cosh"]
)
def test_math_is_linked_in(run, tmp_path, names, element):
    chain = ["v", *names.split()]
    ops = [f"%{name} = math.{name} %{last} : {element}" for last, name in pairwise(chain)]
    ops.append(f"%r = arith.addf %{chain[-1]}, %v : {element}")
    run.source.write_text(elementwise(element, "\n".join(ops)))
    assemble(run.source, tmp_path)


def test_only_harder_math_needs_the_device_library(run, tmp_path):
    env = {"ROCM_PATH": str(tmp_path)}
    run.source.write_text(elementwise(ops="%r = math.exp %v : f32"))
    assert "v_exp_f32" in tools.heddle("compile", run.source, AMD, env=env).stdout
    run.source.write_text(elementwise(ops="%r = math.erf %v : f32"))
    messages = tools.heddle("compile", run.source, AMD, env=env, status=2).stderr
    assert re.search("error: .*erf.*set ROCM_PATH", messages)


@pytest.mark.parametrize(("target", "threads"), [("sm_80", 3 * 32), ("gfx942", 3 * 64)])
def test_a_warp_loop_gets_whole_warps(run, target, threads):
    warps, lanes = "{mapping = [#gpu.warp<x>]}", "{mapping = [#gpu.lane<linear_dim_0>]}"
    array = floats(2, 3, 50)
    program = increment((2, BLOCKS), (3, warps), (50, lanes))
    same(run(program, array, flags=["--target", target])["arg0"], array + 1)
    assert f"block {threads} x 1 x 1" in run.result.stdout


def test_schedule_that_counts_on_32_lanes_is_refused():
    program = CASES_DIR / "core" / "threads_warps_linear.mlir"
    assert (
        "4 whole warps, and the block has 2" in tools.heddle("map", program, AMD, status=2).stderr
    )


@pytest.mark.parametrize(("target", "widths"), [("sm_80", {"32"}), ("gfx942", {"64"})])
def test_reductions_shuffle_across_the_whole_warp(target, widths):
    program = CASES_DIR / "auto" / "row_sum.mlir"
    flags = [*read_case(program).input_flags, "--target", target]
    mapped = tools.heddle("map", program, *flags).stdout
    assert set(re.findall(r"gpu\.shuffle .*, %c(\d+)_i32\w* :", mapped)) == widths


@pytest.mark.parametrize(("target", "threads"), [("sm_80", 64), ("gfx942", 200)])
def test_block_may_be_deep(run, target, threads):
    array = floats(2, 200)
    program = increment((2, BLOCKS), (200, "{mapping = [#gpu.thread<z>]}"))
    same(run(program, array, flags=["--target", target])["arg0"], array + 1)
    assert f"block 1 x 1 x {threads}\n" in run.result.stdout


@pytest.mark.parametrize(("target", "blocks"), [("sm_80", 5_000_000), ("gfx942", 2**22 - 1)])
def test_grid_is_capped(run, target, blocks):
    run.source.write_text(increment((5_000_000, BLOCKS)))
    mapped = tools.heddle("map", run.source, "--target", target).stdout
    assert re.search(rf"gpu\.launch blocks\(.*?\) in \(%\w+ = %c{blocks}\b", mapped)


def test_workgroup_memory_ends_at_64_kib(run, tmp_path):
    array = floats(16384)
    same(run(reverse_through_tile(16384), array, flags=[AMD])["arg0"], array[::-1])
    isa = assemble(run.source, tmp_path)
    assert ".amdhsa_group_segment_fixed_size 65536" in isa
    assert "s_barrier" in isa

    assert "workgroup memory" in run.refusal(reverse_through_tile(16385), flags=[AMD])
    tools.heddle("map", run.source, "--target=sm_80")


@pytest.mark.parametrize("kind", ["ptx", "cubin", "object"])
def test_outputs_for_nvidia_are_refused(run, tmp_path, kind):
    run.source.write_text(DOUBLE)
    result = tools.heddle("compile", run.source, AMD, "--emit", kind, "-o", run.out, status=2)
    assert re.search("error: .*gfx942", result.stderr)
    assert list(tmp_path.iterdir()) == [run.source]
