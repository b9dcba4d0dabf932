"""`heddle check`: how results are compared with those of the original."""

import numpy as np
import pytest
from checking import ATOMIC, function, launch, store


def writes(value, element):
    return f"""func.func @main(%a: memref<2xf32>, %b: memref<3x4x{element}>) {{
      %v = arith.constant {value} : {element}
      affine.store %v, %b[2, 1] : memref<3x4x{element}>
      return
    }}"""


def test_mismatch_gives_the_output_the_index_and_both_values(check):
    report = check.report(writes(2**60 + 1, "i64"), "--rtol=1", reference=writes(2**60, "i64"))
    (finding,) = report["findings"]
    assert finding["kind"] == "mismatch"
    for part in ("argument 1", "[2, 1]", str(2**60 + 1), str(2**60)):
        assert part in finding["message"]


@pytest.mark.parametrize(
    ("value", "expected", "flags", "differs"),
    [
        ("100.00001", "100.0", [], False),
        ("100.00001", "100.0", ["--rtol=0", "--atol=0"], True),
        ("101.0", "100.0", [], True),
        ("101.0", "100.0", ["--rtol=0.02"], False),
        ("101.0", "100.0", ["--rtol=0", "--atol=2"], False),
        ("101.0", "100.0", ["--rtol=0", "--atol=0.5"], True),
        ("0x7FC00000", "100.0", ["--rtol=1"], True),
        ("0x7FC00000", "0x7FC00000", [], False),
        ("100.0", "0x7F800000", [], True),
    ],
)
def test_tolerance(check, value, expected, flags, differs):
    kinds = check.kinds(writes(value, "f32"), *flags, reference=writes(expected, "f32"))
    assert kinds == ({"mismatch"} if differs else set())


def test_order_of_atomics_is_noted_and_no_mismatch(check):
    def tickets(place):
        return function(f"""scf.forall (%i) in (64) {{
          %reversed = arith.subi %c63, %i : index
          %ticket = {ATOMIC}
          {store(f"%b[{place}]", "%ticket")}
        }} {{mapping = [#gpu.thread<x>]}}""")

    report = check.report(tickets("%i"), reference=tickets("%reversed"))
    assert report["findings"] == []
    assert any("order of atomics" in note for note in report["notes"])


def test_atomics_do_not_excuse_a_wrong_sum(check):
    assert check.kinds(launch(ATOMIC), reference=launch(ATOMIC, threads=63)) == {"mismatch"}


def test_reference_accumulates_in_f64(check, tmp_path):
    """Added in order, f16 ones stall at 2048. A reference that did so would blame this."""
    program = """func.func @main(%a: memref<4096xf16>) -> f16 {
      %zero = arith.constant 0.0 : f16
      %sum = affine.for %i = 0 to 4096 iter_args(%acc = %zero) -> f16 {
        %v = affine.load %a[%i] : memref<4096xf16>
        %next = arith.addf %acc, %v : f16
        affine.yield %next : f16
      }
      return %sum : f16
    }"""
    exact = (
        "func.func @main(%a: memref<4096xf16>) -> f16 {\n"
        "%sum = arith.constant 4096.0 : f16\nreturn %sum : f16 }"
    )
    np.save(tmp_path / "ones.npy", np.ones(4096, np.float16))
    assert check.kinds(exact, "-i", tmp_path / "ones.npy", reference=program) == set()
    # Rounding just as the original does is right too, but nothing in between is.
    for total, kinds in (("2048.0", set()), ("3072.0", {"mismatch"})):
        other = exact.replace("4096.0", total)
        assert check.kinds(other, "-i", tmp_path / "ones.npy", reference=program) == kinds
