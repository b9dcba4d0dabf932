"""Buffers in kernels that need more care than an allocation inside the loop does."""

import numpy as np
import pytest
from running import BLOCKS, THREADS, floats, same, schedule

from scripts import tools

WORKGROUP, PRIVATE = "#gpu.address_space<workgroup>", "#gpu.address_space<private>"
A = floats(6, 64)
TWO_BLOCKS = schedule("transform.heddle.map_forall %f generate_gpu_launch grid_dims = [2]")


def function(body, tile="memref<64xf32>", top=""):
    return f"""!a = memref<6x64xf32>
    !t = {tile}
    {top}
    func.func @main(%a: !a {{llvm.noalias}}) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c63 = arith.constant 63 : index
      %c64 = arith.constant 64 : index
      {body}
      return
    }}"""


def launch(body, attribution=""):
    return f"""gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
        threads(%tx, %ty, %tz) in (%sx = %c1, %sy = %c1, %sz = %c1) {attribution} {{
      {body}
      gpu.terminator
    }}"""


def reverse_rows(start=""):
    """Reverses each row of %a through %t."""
    return f"""scf.forall (%b) in (6) {{
      {start}
      scf.forall (%i) in (64) {{
        %v = memref.load %a[%b, %i] : !a
        memref.store %v, %t[%i] : !t
      }} {THREADS}
      scf.forall (%i) in (64) {{
        %k = arith.subi %c63, %i : index
        %v = memref.load %t[%k] : !t
        memref.store %v, %a[%b, %i] : !a
      }} {THREADS}
    }} {BLOCKS}"""


DOUBLE_THROUGH_SCRATCH = """scf.forall (%b, %i) in (6, 64) {
  %k = arith.remui %b, %c64 : index
  %v = memref.load %a[%b, %i] : !a
  memref.store %v, %t[%k] : !t
  %w = memref.load %t[%k] : !t
  %r = arith.addf %v, %w : f32
  memref.store %r, %a[%b, %i] : !a
} {mapping = [#gpu.thread<y>, #gpu.thread<x>]}"""


@pytest.fixture
def expect(run, check):
    """The CPU device hides a missing barrier, so the checker must pass the program too."""

    def judge(program, expected):
        same(run(program, A)["arg0"], expected)
        assert "launch:" in run.result.stdout
        assert check.kinds(program) == set()

    return judge


@pytest.mark.parametrize("space", [WORKGROUP, "3"])
def test_workgroup_buffer_allocated_before_the_loop(expect, space):
    body = f"%t = memref.alloc() : !t\n{reverse_rows()}\nmemref.dealloc %t : !t"
    expect(function(body, f"memref<64xf32, {space}>") + TWO_BLOCKS, A[:, ::-1])


def test_workgroup_buffer_allocated_before_a_launch_mapped_in_two_steps(expect):
    steps = schedule(
        "%launch = transform.heddle.map_forall_to_blocks %f generate_gpu_launch",
        "transform.heddle.map_nested_forall_to_threads %launch",
    )
    body = f"%t = memref.alloc() : !t\n{reverse_rows()}"
    expect(function(body, f"memref<64xf32, {WORKGROUP}>") + steps, A[:, ::-1])


def test_private_buffer_allocated_before_the_loop(expect):
    body = f"%t = memref.alloca() : !t\n{DOUBLE_THROUGH_SCRATCH}"
    expect(function(body, f"memref<64xf32, {PRIVATE}>"), 2 * A)


def test_private_attribution_that_one_thread_loop_uses_stays_private(expect):
    body = launch(DOUBLE_THROUGH_SCRATCH, "private(%t : !t)")
    expect(function(body, f"memref<64xf32, {PRIVATE}>"), 2 * A)


@pytest.mark.parametrize(
    "use", ["%v = memref.load %t[%c0] : !t", reverse_rows()], ids=["host", "second kernel"]
)
def test_workgroup_buffer_that_outlives_its_kernel_is_refused(run, use):
    body = f"%t = memref.alloc() : !t\n{reverse_rows()}\n{use}"
    program = function(body, f"memref<64xf32, {WORKGROUP}>") + TWO_BLOCKS
    assert "only while one kernel runs" in run.refusal(program)


@pytest.mark.parametrize(
    ("body", "top"),
    [
        pytest.param(launch(reverse_rows(), "workgroup(%t : !t)"), "", id="attribution"),
        pytest.param(
            reverse_rows("%t = memref.get_global @tile : !t"),
            'memref.global "private" @tile : !t',
            id="global",
        ),
    ],
)
def test_striding_block_reuses_the_programs_own_workgroup_memory(expect, body, top):
    expect(function(body, f"memref<64xf32, {WORKGROUP}>", top) + TWO_BLOCKS, A[:, ::-1])


def test_buffer_made_again_with_other_strides(expect):
    """Thread i owns element [1, i] in every round, but that lies elsewhere each time."""
    body = f"""scf.forall (%b) in (6) {{
      %width = affine.apply affine_map<(b) -> (64 + b)>(%b)
      %t = memref.alloc(%width) : !t
      scf.forall (%i) in (64) {{
        %v = memref.load %a[%b, %i] : !a
        memref.store %v, %t[%c1, %i] : !t
      }} {THREADS}
      scf.forall (%i) in (64) {{
        %v = memref.load %t[%c1, %i] : !t
        %r = arith.negf %v : f32
        memref.store %r, %a[%b, %i] : !a
      }} {THREADS}
    }} {BLOCKS}"""
    expect(function(body, "memref<2x?xf32>") + TWO_BLOCKS, -A)


def test_rows_of_an_argument_overlap(run, check):
    """Element [1, i] is element [0, i + 1], which another thread writes."""
    program = f"""!w = memref<2x64xf32, strided<[1, 1]>>
    func.func @main(%w: !w {{llvm.noalias}}, %a: memref<64xf32> {{llvm.noalias}}) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      scf.forall (%b) in (1) {{
        scf.forall (%i) in (64) {{
          %v = memref.load %a[%i] : memref<64xf32>
          memref.store %v, %w[%c0, %i] : !w
        }} {THREADS}
        scf.forall (%i) in (63) {{
          %v = memref.load %w[%c1, %i] : !w
          memref.store %v, %a[%i] : memref<64xf32>
        }} {THREADS}
      }} {BLOCKS}
      return
    }}"""
    same(run(program, np.zeros((2, 64), np.float32), A[0])["arg1"], np.append(A[0, 1:], A[0, -1]))
    assert check.kinds(program) == set()


@pytest.mark.parametrize(
    ("op", "limit"), [("minsi", 64), ("minui", 64), ("remui", 65), ("remsi", 65), ("andi", 64)]
)
def test_size_bounded_by_arith(run, op, limit):
    size = f"""%limit = arith.constant {limit} : index
      %size = arith.{op} %n, %limit : index
      %t = memref.alloc(%size) : !t"""
    program = function(reverse_rows(size), "memref<?xf32>").replace(
        "noalias}", "noalias}, %n: index"
    )
    same(run(program, A, 64 + 65 * 128)["arg0"], A[:, ::-1])


def test_empty_buffer(expect):
    start = f"""%t = memref.alloc() : !t
      %none = memref.alloc() : memref<32x0xf32>
      scf.forall (%i) in (32) {{
        affine.for %k = 0 to 0 {{
          %v = memref.load %none[%c0, %k] : memref<32x0xf32>
          memref.store %v, %none[%i, %k] : memref<32x0xf32>
        }}
      }} {THREADS}"""
    expect(function(reverse_rows(start)), A[:, ::-1])


def test_buffer_stays_live_through_a_use_nested_in_a_thread_loop(expect):
    """Three buffers of 40 KiB are packed, and the first is still in use beside the others."""
    ops = "\n".join(
        f"""%{name} = memref.alloc() : !t
        scf.forall (%i) in (64) {{
          %k = arith.subi %c63, %i : index
          %v = memref.load {source}
          memref.store %v, %{name}[%k] : !t
        }} {THREADS}"""
        for name, source in [("t", "%a[%b, %i] : !a"), ("u", "%t[%i] : !t"), ("w", "%u[%i] : !t")]
    )
    body = f"""scf.forall (%b) in (6) {{
      {ops}
      scf.forall (%i) in (64) {{
        %x = memref.load %t[%i] : !t
        %y = memref.load %w[%c0] : !t
        %r = arith.addf %x, %y : f32
        memref.store %r, %a[%b, %i] : !a
      }} {THREADS}
    }} {BLOCKS}"""
    expect(function(body, "memref<10240xf32>"), A[:, ::-1] + A[:, -1:])


def test_copy_in_a_kernel_leaves_as_linalg(run):
    body = f"""scf.forall (%b) in (3) {{
      %k = affine.apply affine_map<(b) -> (b + 3)>(%b)
      %from = memref.subview %a[%b, 0] [1, 64] [1, 1] : !a to !t
      %to = memref.subview %a[%k, 0] [1, 64] [1, 1] : !a to !t
      scf.forall (%t) in (1) {{
        memref.copy %from, %to : !t to !t
      }} {THREADS}
    }} {BLOCKS}"""
    program = function(body, "memref<64xf32, strided<[1], offset: ?>>") + TWO_BLOCKS
    same(run(program, A)["arg0"], np.tile(A[:3], (2, 1)))
    mapped = tools.heddle("map", run.source).stdout
    assert "linalg.copy" in mapped and "memref.copy" not in mapped
