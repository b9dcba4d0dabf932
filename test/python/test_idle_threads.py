"""Threads with no iteration go to the barriers too, and must do nothing undefined on the way."""

import numpy as np
import pytest
from running import THREADS, same, schedule

from scripts import tools

# Each makes %r from the row's own %d, which an idle thread has not loaded.
OPS = {
    "remui": ("%r = arith.remui %k23, %d : i32", lambda d: 23 % d),
    "remsi": ("%r = arith.remsi %k23, %d : i32", lambda d: 23 % d),
    "floordivsi": ("%r = arith.floordivsi %k23, %d : i32", lambda d: 23 // d),
    "llvm.udiv": ("%r = llvm.udiv %k23, %d : i32", lambda d: 23 // d),
    "ipowi": (
        "%m = arith.subi %d, %k1 : i32\n%r = math.ipowi %d, %m : i32",
        lambda d: d ** (d - 1),
    ),
    "shift": ("%m = arith.subi %d, %k1 : i32\n%r = arith.shli %k1, %m : i32", lambda d: 1 << d - 1),
}


@pytest.mark.parametrize("name", OPS)
def test_a_row_past_the_last_stays_idle(run, name):
    ops, formula = OPS[name]
    program = f"""!a = memref<5x24xi32>
    func.func @main(%a: !a, %b: !a, %sizes: memref<5xi32>) {{
      %k1 = arith.constant 1 : i32
      %k23 = arith.constant 23 : i32
      scf.forall (%i) in (5) {{
        %d = memref.load %sizes[%i] : memref<5xi32>
        {ops}
        %r0 = arith.index_cast %r : i32 to index
        %n = affine.min affine_map<(r) -> (r, 24)>(%r0)
        scf.forall (%j) in (%n) {{
          memref.store %r, %a[%i, %j] : !a
        }} {THREADS}
        scf.forall (%j) in (24) {{
          %k = affine.apply affine_map<(j) -> (23 - j)>(%j)
          %v = memref.load %a[%i, %k] : !a
          memref.store %v, %b[%i, %j] : !a
        }} {THREADS}
      }} {{mapping = [#gpu.thread<y>]}}
      return
    }}"""
    steps = schedule("transform.heddle.map_forall %f generate_gpu_launch block_dims = [24, 3]")
    zeros, sizes = np.zeros((5, 24), np.int32), np.arange(1, 6, dtype=np.int32)
    values = formula(sizes)[:, None]
    expected = np.where(np.arange(24) < values, values, zeros)
    same(run(program + steps, zeros, zeros, sizes)["arg1"], expected[:, ::-1])
    inputs = tools.input_flags(*(run.folder / f"input{index}.npy" for index in range(3)))
    assert "results match" in tools.heddle("check", run.source, *inputs).stdout
    # LLVM would take the undefined op as proof that no thread is idle.
    assert "@%p" in tools.heddle("compile", run.source).stdout
