"""Diagnostics and faults reach Python as exceptions, and the interpreter goes on."""

import os
import signal
import sys

import numpy as np
import pytest
from calling import EXCHANGE, SCATTER, add, identity, random
from numpy.testing import assert_array_equal

from scripts import tools

pytestmark = pytest.mark.links


def run_python(code, env=None, status=0):
    """In an interpreter of its own, with the package and the tests' helpers at hand."""
    path = os.pathsep.join(map(str, [tools.BUILD_DIR / "python", tools.ROOT]))
    env = {"PYTHONPATH": path, **(env or {})}
    return tools.run(sys.executable, "-c", code, env=env, status=status, timeout=120).stdout


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("func.func @f() {\n  no.such_op\n}", "<source>:2:3: error"),
        (b"ML\xefR\xff\xff\xff", "error"),
        ("", "no public func.func"),
        ("kernel.mlir", r"pass Path\('kernel.mlir'\)"),
        (identity("tensor<*xf32>"), r"argument 0 has type tensor<\*xf32>"),
        (identity("complex<f32>"), "argument 0 has type complex<f32>"),
        (SCATTER.replace("thread<x>", "thread<x>, #gpu.thread<y>"), "map"),
    ],
    ids=["syntax", "bytecode", "empty", "name", "unranked", "complex", "mapping"],
)
def test_refused_programs_raise_their_diagnostics(heddle, source, message):
    with pytest.raises(heddle.CompileError, match=message):
        heddle.compile(source)


def test_bad_options_raise(heddle):
    with pytest.raises(heddle.CompileError, match="sm_1"):
        heddle.compile(add(), target="sm_1")
    with pytest.raises(heddle.ArgumentError, match="'tpu'"):
        heddle.compile(add(), device="tpu")
    with pytest.raises(heddle.ArgumentError, match="gfx942"):
        heddle.compile(add(), device="cuda", target="gfx942")
    with pytest.raises(heddle.CompileError, match="rtol"):
        heddle.check(SCATTER, random(64), 1, rtol="tight")


def test_what_a_schedule_says_is_a_warning(heddle):
    schedule = """
    module attributes {transform.with_named_sequence} {
      transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
        transform.debug.emit_remark_at %root, "look here" : !transform.any_op
        transform.print %root {name = "printed"} : !transform.any_op
        transform.yield
      }
    }"""
    with pytest.warns(heddle.CompileWarning, match="(?s)look here.*printed") as caught:
        kernel = heddle.compile(identity("i32"), schedule=schedule, device="cpu")
    assert kernel(7) == 7
    assert {warning.filename for warning in caught} == {__file__}


def test_check_raises_its_findings(heddle):
    a = random(64)
    assert heddle.check(SCATTER, a, 1)["findings"] == []
    for step, kind in ((0, "race"), (2, "out-of-bounds")):
        with pytest.raises(heddle.CheckError, match=f"<source>:6: {kind}") as caught:
            heddle.check(SCATTER, a, step)
        assert caught.value.report["findings"][0]["kind"] == kind
    assert_array_equal(a, random(64))


def test_messages_name_the_callers_file(heddle, tmp_path):
    path = tmp_path / "mine.mlir"
    path.write_text('func.func @f(%ok: i1) {\ncf.assert %ok, "no"\nreturn\n}')
    with pytest.raises(heddle.RunError, match=r"^mine\.mlir:2: no"):
        heddle.compile(path, device="cpu")(False)


def test_check_compares_with_a_reference(heddle):
    with pytest.raises(heddle.CheckError, match="mismatch"):
        heddle.check(add(), "8xf32", "8xf32", reference=add(op="arith.subf"))


def test_a_kernel_that_faults_changes_nothing_and_can_run_again(heddle):
    kernel, a = heddle.compile(SCATTER, device="cpu"), random(64)
    with pytest.raises(heddle.RunError, match="out of bounds"):
        kernel(a, 2**44)
    assert_array_equal(a, random(64))
    kernel(a, 1)
    assert_array_equal(a, np.ones(64))


def test_host_code_that_faults(heddle):
    with pytest.raises(heddle.RunError, match="out of bounds"):
        heddle.compile(EXCHANGE, device="cpu")(random(4), 2**50, 1)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("%r = arith.divsi %n, %zero : index", "by zero"),
        ("%r = call @missing(%n) : (index) -> index", "missing"),
        (
            '%ok = arith.cmpi eq, %n, %zero : index\ncf.assert %ok, "not equal"\n'
            "%r = arith.addi %n, %n : index",
            "not equal",
        ),
    ],
    ids=["division", "no body", "assertion"],
)
def test_programs_that_fail_say_why(heddle, body, message):
    source = f"""
    func.func private @missing(index) -> index
    func.func @f(%n: index, %zero: index) -> index {{
      {body}
      return %r : index
    }}"""
    with pytest.raises(heddle.Error, match=message):
        heddle.compile(source, device="cpu")(5, 0)


def test_out_of_memory(heddle):
    source = """
    func.func @f(%n: index) -> memref<?xf32> {
      %new = memref.alloc(%n) : memref<?xf32>
      return %new : memref<?xf32>
    }"""
    with pytest.raises(heddle.RunError, match="out of memory"):
        heddle.compile(source, device="cpu")(2**55)


ENDLESS = """
    func.func @f(%a: memref<i32>, %again: i1) {
      scf.while : () -> () {
        %one = arith.constant 1 : i32
        memref.atomic_rmw addi %one, %a[] : (i32, memref<i32>) -> i32
        scf.condition(%again)
      } do {
        scf.yield
      }
      return
    }"""


def test_an_interrupt_ends_an_endless_program(heddle):
    kernel, count = heddle.compile(ENDLESS, device="cpu"), np.zeros((), np.int32)
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        signal.setitimer(signal.ITIMER_REAL, 0.5)
        kernel(count, True)
    signal.signal(signal.SIGALRM, previous)
    kernel(count, False)
    assert count == 1


def test_an_endless_program_ends_with_the_interpreter():
    code = f"""
import signal, heddle, numpy as np
kernel, count = heddle.compile({ENDLESS!r}, device="cpu"), np.zeros((), np.int32)
kernel(count, False)
signal.setitimer(signal.ITIMER_REAL, 0.5)
kernel(count, True)
"""
    # This returns only once the device's process, too, has let go of standard output.
    run_python(code, status=-signal.SIGALRM)


def test_a_device_that_was_killed_while_idle_starts_again():
    code = f"""
import heddle
kernel = heddle.compile({identity("i64")!r}, device="cpu")
kernel(1)
child = heddle._worker.run.__self__.process.child
child.kill(), child.wait()
print(kernel(2))
"""
    assert run_python(code) == "2\n"


def test_forked_processes_call_a_kernel_at_once():
    code = f"""
import multiprocessing, heddle
kernel = heddle.compile({identity("i64")!r}, device="cpu")
def call(n): return kernel(n)
first = call(-1)
with multiprocessing.get_context("fork").Pool(2) as pool:
    print([first, *pool.map(call, range(20), 1), call(20)])
"""
    assert run_python(code) == f"{list(range(-1, 21))}\n"


def test_without_a_driver_auto_is_the_cpu_and_cuda_raises(without_driver):
    code = f"""
import heddle
print(heddle.compile({add()!r}).device)
try:
    heddle.compile({add()!r}, device="cuda")
except heddle.RunError as error:
    print(error)
"""
    assert run_python(code, without_driver).startswith("cpu\nno CUDA driver was found")
