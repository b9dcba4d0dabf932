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


def exchange_in_warpgroups(before, loop, extra):
    """Each of %m warpgroups reverses its row, once for each iteration of `loop`."""
    return f"""!a = memref<3x64xi32>
    func.func @main(%a: !a, %n: index) {{
      %c0 = arith.constant 0 : index
      %c2 = arith.constant 2 : index
      %m = arith.minsi %n, %c2 : index
      scf.forall (%w) in (%m) {{
        {before}
        {loop} {{
          %t = memref.alloc() : memref<64xi32>
          scf.forall (%j) in (64) {{
            %v = memref.load %a[%w, %j] : !a
            memref.store %v, %t[%j] : memref<64xi32>
          }} {THREADS}
          scf.forall (%j) in (64) {{
            %k = affine.apply affine_map<(j) -> (63 - j)>(%j)
            %v = memref.load %t[%k] : memref<64xi32>
            {extra}
            memref.store %v, %a[%w, %j] : !a
          }} {THREADS}
        }}
      }} {{mapping = [#gpu.warpgroup<x>]}}
      return
    }}""" + schedule(
        "transform.heddle.map_forall %f generate_gpu_launch grid_dims = [1] block_dims = [256]"
    )


ROWS = np.arange(192, dtype=np.int32).reshape(3, 64)


@pytest.mark.parametrize("rows", [0, 2])
def test_step_that_is_zero_only_where_all_are_idle(run, rows):
    program = exchange_in_warpgroups("", "scf.for %s = %c0 to %c2 step %m", "")
    output = run(program, ROWS, rows, flags=["--timeout=60"])["arg0"]
    same(output, np.concatenate([ROWS[:rows, ::-1], ROWS[rows:]]))


def test_guarded_value_that_was_an_affine_symbol(run):
    program = exchange_in_warpgroups(
        "%q = arith.remui %c2, %n : index",
        "scf.for %s = %c0 to %c2 step %c2",
        "%unused = affine.load %a[symbol(%q), 0] : !a",
    )
    same(run(program, ROWS, 3)["arg0"], np.concatenate([ROWS[:2, ::-1], ROWS[2:]]))


def test_call_with_a_barrier_and_a_store_is_refused_where_threads_idle():
    def mapped(threads, status):
        program = f"""func.func private @mark(%a: memref<64xindex>, %i: index) {{
          gpu.barrier
          memref.store %i, %a[%i] : memref<64xindex>
          return
        }}
        func.func @main(%a: memref<64xindex>) {{
          scf.forall (%j) in (40) {{
            func.call @mark(%a, %j) : (memref<64xindex>, index) -> ()
          }} {THREADS}
          return
        }}"""
        steps = schedule(
            f"transform.heddle.map_forall %f generate_gpu_launch block_dims = [{threads}]"
        )
        flags = ["--transform-interpreter"]
        return tools.run(tools.HEDDLE_OPT, *flags, stdin=program + steps, status=status)

    assert "inline the call" in mapped(64, status=1).stderr
    assert "gpu.launch" in mapped(40, status=0).stdout
