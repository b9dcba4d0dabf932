"""`heddle check`: faults that lowering or a lenient comparison could hide."""

import pytest
from checking import ATOMIC, VECTOR, function, launch, named, store
from running import THREADS

SQUARE = """%s = memref.expand_shape %a [[0, 1]] output_shape [16, 16]
    : !row into memref<16x16xi32>"""
MASK = "%mask = vector.constant_mask [4] : vector<4xi1>"


def at(index, *ops):
    """One thread runs `ops` with a %k that is not known to be `index`."""
    offset = f"%o = arith.constant {index} : index\n%k = arith.addi %tx, %o : index"
    return launch(offset, VECTOR, *ops, threads=1)


@pytest.mark.parametrize(
    ("ops", "outside", "inside"),
    named(
        unused_load=(["%v = memref.load %a[%k] : !row"], 256, 255),
        unused_affine_load=(["%v = affine.load %a[symbol(%o)] : !row"], 256, 255),
        unused_vector=(["%v = vector.load %a[%k] : !row, vector<4xi32>"], 253, 252),
        unused_masked_vector=(
            [
                MASK,
                "%v = vector.maskedload %a[%k], %mask, %x",
                ": !row, vector<4xi1>, vector<4xi32> into vector<4xi32>",
            ],
            253,
            252,
        ),
        unused_transfer=(
            ["%v = vector.transfer_read %a[%k], %seven {in_bounds = [true]} : !row, vector<4xi32>"],
            253,
            252,
        ),
        transfer_into_the_next_row=(
            [
                SQUARE,
                "vector.transfer_write %x, %s[%c0, %k] {in_bounds = [true]}",
                ": vector<4xi32>, memref<16x16xi32>",
            ],
            13,
            12,
        ),
        view_sticks_out_of_its_row=(
            [
                SQUARE,
                "%view = memref.subview %s[0, %k] [1, 4] [1, 2]",
                ": memref<16x16xi32> to memref<4xi32, strided<[2], offset: ?>>",
                "memref.store %seven, %view[%c2] : memref<4xi32, strided<[2], offset: ?>>",
            ],
            12,
            11,
        ),
        store_that_nothing_reads=(["%t = memref.alloc() : !row", store("%t[%k]")], 256, 255),
    ),
)
def test_bounds(check, ops, outside, inside):
    assert check.kinds(at(outside, *ops)) == {"out-of-bounds"}
    assert check.kinds(at(inside, *ops)) == set()


def test_vector_may_run_into_the_next_row(check):
    op = "vector.store %x, %s[%c0, %k] : memref<16x16xi32>, vector<4xi32>"
    assert check.kinds(at(13, SQUARE, op)) == set()


@pytest.mark.parametrize(
    "op", ["vector.store %x, %a[%k]", "%v = vector.load %a[%k]"], ids=["store", "load"]
)
def test_broken_promise_of_alignment(check, op):
    op += " {alignment = 16} : !row, vector<4xi32>"
    (finding,) = check.report(at(6, op))["findings"]
    assert "not aligned to 16 bytes" in finding["message"]
    assert check.kinds(at(8, op)) == set()


def test_race_of_a_copy_onto_itself(check):
    ops = ["%v = memref.load %a[%c0] : !row", store("%a[%c0]", "%v")]
    assert check.kinds(launch(*ops)) == {"race"}


def test_atomics_excuse_only_the_elements_that_depend_on_their_order(check):
    def program(value):
        return function(f"""%value = arith.constant {value} : i32
        scf.forall (%i) in (2) {{
          %ticket = {ATOMIC}
          {store("%b[%i]", "%ticket")}
        }} {THREADS}
        scf.forall (%i) = (100) to (200) step (1) {{
          {store("%b[%i]", "%value")}
        }} {THREADS}""")

    (finding,) = check.report(program(1), reference=program(2))["findings"]
    assert finding["kind"] == "mismatch" and "[100]" in finding["message"]


def test_result_left_partly_unwritten_is_no_mismatch(check):
    program = f"""func.func @main() -> memref<5000xindex> {{
      %r = memref.alloc() : memref<5000xindex>
      scf.forall (%i) in (64) {{
        memref.store %i, %r[%i] : memref<5000xindex>
      }} {THREADS}
      return %r : memref<5000xindex>
    }}"""
    assert check.kinds(program) == set()


def test_reference_accumulates_in_f64_through_scf_for(check):
    """Added in order, f16 ones stall at 2048."""
    original = """func.func @main() -> f16 {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %n = arith.constant 4096 : index
      %zero = arith.constant 0.0 : f16
      %one = arith.constant 1.0 : f16
      %sum = scf.for %i = %c0 to %n step %c1 iter_args(%acc = %zero) -> f16 {
        %next = arith.addf %acc, %one : f16
        scf.yield %next : f16
      }
      return %sum : f16
    }"""
    for value, kinds in [(4096, set()), (3000, {"mismatch"})]:
        program = (
            f"func.func @main() -> f16 {{ %r = arith.constant {value}.0 : f16 return %r : f16 }}"
        )
        assert check.kinds(program, reference=original) == kinds
