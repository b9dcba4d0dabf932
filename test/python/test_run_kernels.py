"""`heddle run`: what kernels and host code compute, with expected values from NumPy."""

import numpy as np
import pytest
from running import GLOBAL, by_hand, elementwise, floats, same

from scripts import tools


def test_host_code_between_kernels_and_globals(run):
    program = f"""memref.global "private" constant @table : memref<4xi32> = dense<[1, 2, 3, 4]>
    memref.global "private" @carry : memref<i32> = dense<5>
    func.func @main(%a: memref<4xi32>) {{
      %table = memref.get_global @table : memref<4xi32>
      affine.for %t = 0 to 3 {{
        scf.forall (%i) in (4) {{
          %own = memref.get_global @carry : memref<i32>
          %c = memref.load %own[] : memref<i32>
          %v = memref.load %a[%i] : memref<4xi32>
          %w = memref.load %table[%i] : memref<4xi32>
          %p = arith.muli %w, %c : i32
          %r = arith.addi %v, %p : i32
          memref.store %r, %a[%i] : memref<4xi32>
        }} {GLOBAL}
        %carry = memref.get_global @carry : memref<i32>
        %last = affine.load %a[3] : memref<4xi32>
        affine.store %last, %carry[] : memref<i32>
        affine.store %last, %a[%t] : memref<4xi32>
      }}
      return
    }}"""
    a, carry = np.array([9, 8, 7, 6], np.int32), 5
    actual = run(program, a)["arg0"]
    for step in range(3):
        a += carry * np.arange(1, 5, dtype=np.int32)
        a[step] = carry = a[3]
    same(actual, a)


LANE = np.arange(32)


def shuffle(mode):
    return f"""%w, %valid = gpu.shuffle {mode} %v, %three, %width : i32
    %r = arith.select %valid, %w, %three : i32"""


@pytest.mark.parametrize(
    ("ops", "of_warps"),
    [
        (shuffle("xor"), lambda w: w[:, LANE ^ 3]),
        (shuffle("idx"), lambda w: w[:, [3]]),
        (shuffle("up"), lambda w: np.where(LANE >= 3, np.roll(w, 3, 1), 3)),
        (shuffle("down"), lambda w: np.where(LANE < 29, np.roll(w, -3, 1), 3)),
        ("%r = gpu.subgroup_reduce add %v : (i32) -> i32", lambda w: w.sum(1)[:, None]),
        (
            "%r = gpu.subgroup_reduce maxsi %v cluster(size = 4) : (i32) -> i32",
            lambda w: w.reshape(4, 8, 4).max(2).repeat(4, 1),
        ),
        (
            "%r = gpu.all_reduce add %v uniform {} : (i32) -> i32",
            lambda w: w.reshape(2, 64).sum(1).repeat(2)[:, None],
        ),
        ("%l = gpu.lane_id\n%r = arith.index_cast %l : index to i32", lambda w: LANE),
    ],
    ids=["xor", "idx", "up", "down", "subgroup", "cluster", "block", "lane_id"],
)
@pytest.mark.parametrize("outlined", [False, True], ids=["launch", "launch_func"])
def test_collectives(run, ops, of_warps, outlined):
    program = by_hand(ops)
    if outlined:
        program = tools.run(tools.MLIR_OPT, "--gpu-kernel-outlining", stdin=program).stdout
    a = (1000 * floats(2, 64)).astype(np.int32)
    expected = np.broadcast_to(of_warps(a.reshape(4, 32)), (4, 32))
    same(run(program, a)["arg0"], expected.reshape(2, 64).astype(np.int32))


@pytest.mark.parametrize("name", ["exp", "log", "sqrt", "sin", "tanh", "floor", "expm1"])
@pytest.mark.parametrize(("element", "dtype"), [("f32", np.float32), ("f64", np.float64)])
def test_math(run, name, element, dtype):
    a = floats(2, 64, dtype=dtype) + 2
    actual = run(by_hand(f"%r = math.{name} %v : {element}", element), a)["arg0"]
    np.testing.assert_allclose(actual, getattr(np, name)(a), rtol=8 * np.finfo(dtype).eps)


def test_no_fma_rounds_the_product(run):
    program = elementwise(ops="%p = arith.mulf %v, %v : f32\n%r = arith.subf %p, %v : f32")
    a = floats(500)
    same(run(program, a, flags=["--no-fma"])["arg0"], a * a - a)


def test_device_allocations_and_copies(run):
    program = f"""!row = memref<8xf32>
    func.func @main(%a: !row, %b: !row) {{
      %t0 = gpu.wait async
      %d, %t1 = gpu.alloc async [%t0] () : !row
      %t2 = gpu.memcpy async [%t1] %d, %a : !row, !row
      gpu.wait [%t2]
      scf.forall (%i) in (8) {{
        %v = memref.load %d[%i] : !row
        %r = arith.negf %v : f32
        memref.store %r, %d[%i] : !row
      }} {GLOBAL}
      gpu.memcpy %b, %d : !row, !row
      gpu.dealloc %d : !row
      return
    }}"""
    outputs = run(program, floats(8), "8xf32")
    same(outputs["arg0"], floats(8))
    same(outputs["arg1"], -floats(8))


def test_linalg_views_vectors_and_copies_in_a_kernel(run):
    program = """!tile = memref<4x4xi32>
    !view = memref<4x4xi32, strided<[4, 1], offset: ?>>
    func.func @main(%a: memref<3x4x4xi32>) {
      %c0 = arith.constant 0 : index
      %zero = arith.constant 0 : i32
      scf.forall (%i) in (3) {
        %s = memref.subview %a[%i, 0, 0] [1, 4, 4] [1, 1, 1] : memref<3x4x4xi32> to !view
        %t = memref.alloc() : !tile
        linalg.fill ins(%zero : i32) outs(%t : !tile)
        linalg.matmul ins(%s, %s : !view, !view) outs(%t : !tile)
        %v = vector.transfer_read %t[%c0, %c0], %zero
            {permutation_map = affine_map<(i, j) -> (j, i)>} : !tile, vector<4x4xi32>
        vector.transfer_write %v, %t[%c0, %c0] : vector<4x4xi32>, !tile
        memref.copy %t, %s : !tile to !view
      } {mapping = [#gpu.thread<x>]}
      return
    }"""
    a = (100 * floats(3, 4, 4)).astype(np.int32)
    same(run(program, a)["arg0"], (a @ a).transpose(0, 2, 1))


@pytest.mark.parametrize("mapping", ["#gpu.block<x>", "#heddle.global<x>", "#gpu.thread<x>"])
def test_indices_and_trip_counts_past_32_bits(run, tmp_path, mapping):
    def program(bounds):
        return f"""func.func @main(%a: memref<8xindex>) {{
          scf.forall (%i) {bounds} {{
            %k = affine.apply affine_map<(i) -> (i floordiv {2**31})>(%i)
            memref.store %i, %a[%k] : memref<8xindex>
          }} {{mapping = [{mapping}]}}
          return
        }}"""

    same(run(program(f"= (1) to ({2**34}) step ({2**31})"))["arg0"], 1 + np.arange(8) * 2**31)
    # Too many iterations to run here; the count must reach the PTX whole.
    run.source.write_text(program(f"in ({2**40 + 12345})"))
    tools.heddle("compile", run.source, "--emit=ptx", "-o", tmp_path / "long.ptx")
    tools.ptxas(tmp_path / "long.ptx")
    assert str(2**40 + 12345) in tools.heddle("map", run.source).stdout
