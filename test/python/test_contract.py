"""Mapping knows what each op of the GPU dialects needs, or refuses it; a verifier follows."""

import re

import numpy as np
import pytest
from running import BLOCKS, THREADS, floats, same

from scripts import tools

OPAQUE = """%r = llvm.inline_asm has_side_effects "mov.u32 $0, 7;", "=r" : () -> i32"""
SHUFFLE = "%r, %ok = gpu.shuffle xor %v, %one, %width : i32"


def kernel(trips, op, width=32, beside=""):
    """A block of 64 threads, with `op` in a loop of `trips`."""
    return f"""func.func @main(%a: memref<128xi32>, %b: memref<64xi32>, %n: index) {{
      %one = arith.constant 1 : i32
      %width = arith.constant {width} : i32
      scf.forall (%block) in (1) {{
        scf.forall (%t) in (64) {{
          memref.store %one, %b[%t] : memref<64xi32>
        }} {THREADS}
        {beside}
        scf.forall (%t) in ({trips}) {{
          %v = memref.load %a[%t] : memref<128xi32>
          {op}
          memref.store %r, %a[%t] : memref<128xi32>
        }} {THREADS}
      }} {BLOCKS}
      return
    }}"""


def mapped(tmp_path, program, status):
    (tmp_path / "program.mlir").write_text(program)
    return tools.heddle("map", tmp_path / "program.mlir", status=status)


def test_every_op_has_a_model_or_is_refused():
    lines = tools.run(tools.HEDDLE.with_name("heddle-list-contracts")).stdout.splitlines()
    teams = dict(line.split() for line in lines)
    assert len(teams) > 500
    together = (
        "barrier|sync|mma|mfma|matrix|shuffle|ballot|fence|wait|commit|reduce|cluster.arr|dpp"
    )
    alone = {name for name, team in teams.items() if team == "any" and re.search(together, name)}
    assert alone == {"gpu.wait", "nvgpu.device_async_copy", "nvvm.cp.async.shared.global"}
    for name, team in {
        "nvvm.barrier": "block",
        "nvvm.stmatrix": "warp",
        "nvvm.match.sync": "warp",
        "amdgpu.mfma": "warp",
        "nvvm.wgmma.fence.aligned": "warpgroup",
        "nvgpu.device_async_wait": "own",
        "nvvm.tcgen05.mma": "refused",
    }.items():
        assert teams[name] == team


def test_an_unknown_op_stays_where_each_thread_runs_it_once(tmp_path):
    assert "llvm.inline_asm" in mapped(tmp_path, kernel(64, OPAQUE), 0).stdout


@pytest.mark.parametrize(
    "program",
    [
        kernel(40, OPAQUE),
        kernel(64, SHUFFLE, beside=OPAQUE.replace("%r", "%s")),
        kernel(64, SHUFFLE, beside="nvvm.barrier id = %one number_of_threads = %width"),
        kernel(64, SHUFFLE, beside="nvvm.cluster.arrive"),
    ],
)
def test_an_unknown_op_is_refused_where_mapping_would_choose_its_threads(tmp_path, program):
    assert "does not know which threads must run" in mapped(tmp_path, program, 2).stderr


@pytest.mark.parametrize(
    "op",
    [
        "nvvm.wgmma.fence.aligned",
        "nvvm.memory.barrier #nvvm.mem_scope<cta>",
        "%m = nvvm.match.sync any %width, %one : i32 -> i32",
        "amdgpu.lds_barrier",
    ],
)
def test_ops_for_several_threads_get_no_guard(tmp_path, op):
    assert "scf.if" not in mapped(tmp_path, kernel(64, SHUFFLE, beside=op), 0).stdout


@pytest.mark.parametrize("trips", [40, 16, "%n"])
def test_a_guard_that_splits_a_warp_is_refused(tmp_path, trips):
    assert (
        "'gpu.shuffle' needs its whole warp" in mapped(tmp_path, kernel(trips, SHUFFLE), 2).stderr
    )


@pytest.mark.on_device
@pytest.mark.parametrize(("trips", "width"), [(32, 32), (16, 16), (48, 16), (96, 32)])
def test_a_guard_that_keeps_the_lanes_together_is_proved(run, trips, width):
    values = np.arange(128, dtype=np.int32)
    op = (
        SHUFFLE
        if width == 32
        else f"""%lane = gpu.lane_id
      %c16 = arith.constant 16 : index
      %low = arith.cmpi ult, %lane, %c16 : index
      %r = scf.if %low -> i32 {{
        {SHUFFLE.replace("%r", "%s")}
        scf.yield %s : i32
      }} else {{
        scf.yield %v : i32
      }}"""
    )
    moved = (values < trips) & (values % 32 < width)
    same(
        run(kernel(trips, op, width), values, "64xi32", 0)["arg0"],
        np.where(moved, values ^ 1, values),
    )


def scratch(write, read):
    """Private memory from outside the loop, which runs twice."""
    return f"""!p = memref<4xf32, #gpu.address_space<private>>
    func.func @main(%a: memref<64xf32>) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c2 = arith.constant 2 : index
      %c3 = arith.constant 3 : index
      %c4 = arith.constant 4 : index
      %p = memref.alloca() : !p
      scf.forall (%b) in (1) {{
        scf.for %s = %c0 to %c2 step %c1 {{
          scf.forall (%t) in (64) {{
            %v = memref.load %a[%t] : memref<64xf32>
            {write}
            %w = memref.load %p[{read}] : !p
            %r = arith.addf %v, %w : f32
            memref.store %r, %a[%t] : memref<64xf32>
          }} {THREADS}
        }}
      }} {BLOCKS}
      return
    }}"""


def fill_to(end):
    return f"scf.for %k = %c0 to {end} step %c1 {{ memref.store %v, %p[%k] : !p }}"


@pytest.mark.parametrize(
    ("write", "read"),
    [
        ("memref.store %v, %p[%s] : !p", "%s"),
        ("linalg.fill ins(%v : f32) outs(%p : !p)", "%s"),
        (fill_to("%c4"), "%s"),
        (fill_to("%c3"), "%c2"),
    ],
)
def test_scratch_that_is_proved_written(run, write, read):
    same(run(scratch(write, read), floats(64))["arg0"], 4 * floats(64))


@pytest.mark.parametrize(
    ("write", "read"),
    [("memref.store %v, %p[%s] : !p", "%c0"), (fill_to("%c3"), "%c3"), (fill_to("%s"), "%c0")],
)
def test_scratch_that_is_not(run, write, read):
    assert "what another iteration wrote" in run.refusal(scratch(write, read), floats(64))


def test_inline_assembly_is_held_to_ptxas(tmp_path):
    mapped(tmp_path, kernel(64, OPAQUE.replace("mov.u32", "move.it")), 0)
    assert (
        "not valid for sm_80" in tools.heddle("compile", tmp_path / "program.mlir", status=2).stderr
    )


def test_an_asynchronous_copy_from_the_kernels_own_buffer_is_refused(tmp_path):
    shared = "memref<64xi32, #gpu.address_space<workgroup>>"
    ops = f"""%own = memref.alloc() : memref<64xi32>
    %tile = memref.alloc() : {shared}
    %copy = nvgpu.device_async_copy %own[%block], %tile[%block], 1 : memref<64xi32> to {shared}"""
    assert "reads global memory" in mapped(tmp_path, kernel(64, SHUFFLE, beside=ops), 2).stderr


def test_a_hand_written_tile_gets_the_alignment_of_its_users(tmp_path):
    matrix = '!gpu.mma_matrix<16x16xf16, "COp">'
    (tmp_path / "tile.mlir").write_text(f"""func.func @main(%a: memref<256xf16>) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c32 = arith.constant 32 : index
      gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
                 threads(%tx, %ty, %tz) in (%sx = %c32, %sy = %c1, %sz = %c1)
                 workgroup(%tile : memref<256xf16, #gpu.address_space<workgroup>>) {{
        %m = gpu.subgroup_mma_load_matrix %a[%c0] {{leadDimension = 16 : index}}
            : memref<256xf16> -> {matrix}
        gpu.subgroup_mma_store_matrix %m, %tile[%c0] {{leadDimension = 16 : index}}
            : {matrix}, memref<256xf16, #gpu.address_space<workgroup>>
        gpu.terminator
      }}
      return
    }}""")
    assert ".shared .align 32" in tools.heddle("compile", tmp_path / "tile.mlir").stdout
