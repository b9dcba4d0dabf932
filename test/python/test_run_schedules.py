"""How schedules meet launches that exist already, and automatic schedules as input."""

import numpy as np
import pytest
from running import BLOCKS, THREADS, floats, same, schedule

from scripts import tools
from scripts.cases import CASES_DIR


def in_launch(body, after="", threads=1):
    return f"""!a = memref<4x64xindex>
    func.func @main(%a: !a {{llvm.noalias}}, %b: memref<64xindex> {{llvm.noalias}}) {{
      %c1 = arith.constant 1 : index
      %threads = arith.constant {threads} : index
      gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
                 threads(%tx, %ty, %tz) in (%sx = %threads, %sy = %c1, %sz = %c1) {{
        {body}
        gpu.terminator
      }}
      {after}
      return
    }}"""


NUMBER_ROWS = f"""scf.forall (%row) in (4) {{
  scf.forall (%i) in (64) {{
    memref.store %i, %a[%row, %i] : !a
  }} {THREADS}
}} {BLOCKS}"""
NUMBERED = np.tile(np.arange(64), (4, 1))


def test_function_stands_for_its_launches(run):
    steps = schedule("transform.heddle.map_forall %f block_dims = [16]")
    same(run(in_launch(NUMBER_ROWS) + steps)["arg0"], NUMBERED)
    assert "launch: grid 4 x 1 x 1, block 16 x 1 x 1" in run.result.stdout


def test_a_launch_of_one_thread_keeps_its_lane_and_its_warps(run):
    program = in_launch(f"""%lane = gpu.lane_id
      %warp = gpu.subgroup_id : index
      %warps = gpu.num_subgroups : index
      %code = affine.apply affine_map<(a, b, c) -> (a + 100 * b + 1000 * c)>(%lane, %warp, %warps)
      scf.forall (%i) in (64) {{
        memref.store %code, %b[%i] : memref<64xindex>
      }} {THREADS}""")
    same(run(program)["arg1"], np.full(64, 1000))
    assert "block 64 x 1 x 1" in run.result.stdout
    assert "results match" in tools.heddle("check", run.source).stdout


def test_global_id_in_a_loop_of_serial_code_stays_zero(run):
    program = in_launch(f"""scf.forall (%i) in (64) {{
        %id = gpu.global_id x
        %sum = arith.addi %id, %i : index
        memref.store %sum, %b[%i] : memref<64xindex>
      }} {THREADS}""")
    same(run(program)["arg1"], np.arange(64))


@pytest.mark.parametrize(
    "loop",
    [
        """%r:2 = scf.while (%n = %c0, %x = %tx) : (index, index) -> (index, index) {
          %more = arith.cmpi ule, %n, %c1 : index
          scf.condition(%more) %n, %x : index, index
        } do {
        ^bb0(%n: index, %x: index):
          BODY
          scf.yield %next, %sum : index, index
        }""",
        """%r:2 = affine.for %k = 0 to 2 iter_args(%n = %c0, %x = %tx) -> (index, index) {
          BODY
          affine.yield %next, %sum : index, index
        }""",
    ],
    ids=["scf.while", "affine.for"],
)
def test_loop_around_a_mapped_one_carries_each_threads_value(run, loop):
    body = f"""{NUMBER_ROWS.replace(BLOCKS, "{mapping = [#gpu.thread<y>]}")}
      %next = arith.addi %n, %c1 : index
      %sum = arith.addi %x, %tx : index"""
    program = in_launch(
        f"""%c0 = arith.constant 0 : index
        {loop.replace("BODY", body)}
        memref.store %r#1, %b[%tx] : memref<64xindex>""",
        threads=64,
    )
    outputs = run(program + schedule("transform.heddle.map_forall %f block_dims = [64]"))
    same(outputs["arg0"], NUMBERED)
    same(outputs["arg1"], 3 * np.arange(64))


def test_printing_and_prefetching_need_no_barrier(run):
    program = f"""func.func @main(%a: memref<4x64xindex>) {{
      %c0 = arith.constant 0 : index
      scf.forall (%row) in (4) {{
        gpu.printf "row %ld\\n", %row : index
        memref.prefetch %a[%row, %c0], read, locality<3>, data : memref<4x64xindex>
        scf.forall (%i) in (64) {{
          memref.store %i, %a[%row, %i] : memref<4x64xindex>
        }} {THREADS}
      }} {BLOCKS}
      return
    }}"""
    for flags in ([], ["--in-order"]):
        same(run(program, flags=flags)["arg0"], NUMBERED)
        assert [run.result.stdout.count(f"row {row}\n") for row in range(4)] == [1] * 4
    assert "results match" in tools.heddle("check", run.source).stdout
    assert "barrier" not in tools.heddle("map", run.source).stdout


@pytest.mark.parametrize(
    ("op", "value"),
    [("gpu.all_reduce add %one uniform {} : (i32) -> i32", 64), ("gpu.num_subgroups : index", 2)],
    ids=["all_reduce", "num_subgroups"],
)
def test_block_whose_threads_are_counted_keeps_its_size(run, op, value):
    cast = "arith.index_cast %n : i32 to index" if "i32" in op else "arith.muli %n, %c1 : index"
    body = f"""%one = arith.constant 1 : i32
      %n = {op}
      %count = {cast}
      scf.forall (%i) in (64) {{
        memref.store %count, %b[%i] : memref<64xindex>
      }} {THREADS}"""
    program = in_launch(body, threads=64)
    kept, resized = (
        schedule(f"transform.heddle.map_forall %f block_dims = [{n}]") for n in (64, 32)
    )
    same(run(program + kept)["arg1"], np.full(64, value))
    assert "number of threads" in run.refusal(program + resized)


def test_callee_with_affine_ops_and_the_linear_id_is_inlined(run):
    program = f"""func.func private @mark(%a: memref<64xindex>, %i: index) {{
      %id = heddle.linear_id
      affine.store %id, %a[%i] : memref<64xindex>
      return
    }}
    func.func @main(%a: memref<64xindex>) {{
      scf.forall (%j) in (64) {{
        func.call @mark(%a, %j) : (memref<64xindex>, index) -> ()
      }} {THREADS}
      return
    }}"""
    steps = schedule("transform.heddle.map_forall %f generate_gpu_launch block_dims = [32]")
    same(run(program + steps)["arg0"], np.arange(64) % 32)


def test_a_mapped_loop_reads_the_real_lane(run):
    program = in_launch(f"""scf.forall (%i) in (64) {{
        %lane = gpu.lane_id
        memref.store %lane, %b[%i] : memref<64xindex>
      }} {THREADS}""")
    same(run(program)["arg1"], np.arange(64) % 32)


def test_barrier_within_an_alloca_scope(run):
    program = in_launch(f"""scf.forall (%row) in (4) {{
      memref.alloca_scope {{
        %t = memref.alloca() : memref<64xindex>
        scf.forall (%i) in (64) {{
          memref.store %i, %t[%i] : memref<64xindex>
        }} {THREADS}
        scf.forall (%i) in (64) {{
          %k = affine.apply affine_map<(i) -> (63 - i)>(%i)
          %v = memref.load %t[%k] : memref<64xindex>
          memref.store %v, %a[%row, %i] : !a
        }} {THREADS}
      }}
    }} {BLOCKS}""")
    same(run(program)["arg0"], 63 - NUMBERED)
    assert "results match" in tools.heddle("check", run.source).stdout


COUNT = f"""scf.forall (%i) in (64) {{
  %old = memref.load %b[%i] : memref<64xindex>
  %new = arith.addi %old, %c1 : index
  memref.store %new, %b[%i] : memref<64xindex>
}} {THREADS}"""


@pytest.mark.parametrize("threads", [1, 64])
def test_thread_loop_beside_a_block_loop_runs_once_when_mapped_later(run, check, threads):
    steps = schedule(
        "%launch = transform.heddle.map_forall_to_blocks %f",
        "transform.heddle.map_nested_forall_to_threads %launch",
    )
    program = in_launch(f"{COUNT}\n{NUMBER_ROWS}", threads=threads) + steps
    outputs = run(program, "4x64xindex", np.arange(64))
    same(outputs["arg0"], NUMBERED)
    same(outputs["arg1"], np.arange(64) + 1)
    assert check.kinds(program) == set()


def test_schedule_applies_beside_a_kernel_written_by_hand(run):
    by_hand = "%id = gpu.thread_id x\nmemref.store %id, %b[%id] : memref<64xindex>"
    fill = "linalg.fill ins(%threads : index) outs(%a : !a)"
    steps = schedule(
        '%fill = transform.structured.match ops{["linalg.fill"]} in %f',
        "TILE",
        "transform.heddle.map_forall %f generate_gpu_launch",
    ).replace(
        "TILE : (!transform.any_op) -> !transform.any_op",
        """transform.structured.tile_using_forall %fill num_threads [4] (mapping = [#gpu.block<x>])
            : (!transform.any_op) -> (!transform.any_op, !transform.any_op)""",
    )
    outputs = run(in_launch(by_hand, fill, threads=64) + steps)
    same(outputs["arg0"], np.full((4, 64), 64))
    same(outputs["arg1"], np.arange(64))
    assert "launch: grid 4 x 1 x 1" in run.result.stdout


def whole(*shape):
    """Small whole floats, which add exactly in any order."""
    return np.round(8 * floats(*shape))


@pytest.mark.parametrize("flags", [[], ["--no-specialize"]], ids=["special", "general"])
@pytest.mark.parametrize(
    ("name", "arrays", "formula"),
    [
        ("row_sum", [whole(7, 300), whole(7)], lambda x, out: out + x.sum(1)),
        ("matmul", [whole(33, 20), whole(20, 45), whole(33, 45)], lambda a, b, c: c + a @ b),
    ],
    ids=["row_sum", "matmul"],
)
def test_printed_schedule_runs(run, name, arrays, formula, flags):
    shapes = ["x".join([*map(str, array.shape), "f32"]) for array in arrays]
    command = ["map", CASES_DIR / "auto" / f"{name}.mlir", *tools.input_flags(*shapes), *flags]
    scheduled = tools.heddle(*command, "--stop-after=schedule").stdout
    assert "gpu.launch" not in scheduled
    same(run(scheduled, *arrays, flags=flags)["result0"], formula(*arrays))
    assert "launch:" in run.result.stdout


def test_schedule_is_not_printed_for_a_program_with_its_own(run):
    run.source.write_text(in_launch(NUMBER_ROWS) + schedule())
    result = tools.heddle("map", run.source, "--stop-after=schedule", status=2)
    assert "one of its own" in result.stderr


def test_transform_op_schedules_a_module(run):
    program = (CASES_DIR / "auto" / "row_sum.mlir").read_text()
    steps = schedule(
        "%scheduled = transform.heddle.schedule %root",
        "transform.heddle.map_forall %scheduled generate_gpu_launch",
    ).replace("transform.readonly", "transform.consumed")
    x, out = whole(7, 300), whole(7)
    same(run(program + steps, x, out)["result0"], out + x.sum(1))
    assert "launch:" in run.result.stdout


def test_inputs_do_not_take_an_idle_loop_from_its_schedule(run):
    program = """func.func @main(%a: memref<?xf32>) {
      scf.forall (%i) in (4) {} {mapping = [#gpu.block<x>]}
      return
    }""" + schedule("transform.heddle.map_forall %f generate_gpu_launch")
    same(run(program, floats(5))["arg0"], floats(5))
