"""A loop runs as many iterations as its bounds say, at the ends of the index type too."""

import numpy as np
import pytest
from running import BLOCKS, GLOBAL, THREADS

MAX = 2**63 - 1
either_level = pytest.mark.parametrize(
    "mapping", [THREADS, BLOCKS, GLOBAL], ids=["threads", "blocks", "global"]
)


def count(run, mapping, bounds, low, high, before=""):
    program = f"""func.func @main(%a: memref<i32>, %low: index, %high: index) {{
      %one = arith.constant 1 : i32
      %max = arith.constant {MAX} : index
      {before}
      scf.forall (%i) = {bounds} {{
        memref.atomic_rmw addi %one, %a[] : (i32, memref<i32>) -> i32
      }} {mapping}
      return
    }}"""
    return run(program, np.zeros((), np.int32), low, high)["arg0"]


@either_level
@pytest.mark.parametrize(
    ("low", "high", "step"), [(MAX, -MAX, 1), (-(2**62), 2**62 + 1, 2**61), (-7, 8, 3)]
)
def test_span_does_not_wrap(run, mapping, low, high, step):
    bounds = f"(%low) to (%high) step ({step})"
    assert count(run, mapping, bounds, low, high) == len(range(low, high, step))


@either_level
@pytest.mark.parametrize("op", ["andi", "minsi"])
def test_bound_on_the_span_does_not_wrap(run, mapping, op):
    before = f"%end = arith.{op} %high, %max : index"
    assert count(run, mapping, "(-1) to (%end) step (1)", 0, 9, before) == 10


@either_level
def test_bound_from_a_loop_that_never_runs(run, mapping):
    before = """%c1 = arith.constant 1 : index
      %c4 = arith.constant 4 : index
      %c8 = arith.constant 8 : index
      %end = scf.for %k = %c8 to %c4 step %c1 iter_args(%x = %c4) -> index {
        %y = arith.addi %x, %c1 : index
        scf.yield %y : index
      }"""
    assert count(run, mapping, "(0) to (%end) step (1)", 0, 0, before) == 4
