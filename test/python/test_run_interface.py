"""`heddle run`: its inputs, outputs, options and errors."""

import numpy as np
import pytest
from running import DOUBLE, GLOBAL, by_hand, elementwise, floats, same

from scripts import tools

TRANSPOSE = """func.func @main(%a: memref<3x5xf32>, %b: memref<5x3xf32>) {
  scf.forall (%i, %j) in (3, 5) {
    %v = memref.load %a[%i, %j] : memref<3x5xf32>
    memref.store %v, %b[%j, %i] : memref<5x3xf32>
  } {mapping = [#gpu.thread<y>, #gpu.thread<x>]}
  return
}"""


@pytest.mark.parametrize("flags", [[], ["--no-specialize"], ["--in-order"]], ids=str)
@pytest.mark.parametrize("size", [0, 1, 1000])
def test_sizes(run, size, flags):
    a = floats(size)
    same(run(DOUBLE, a, flags=flags)["arg0"], a + a)
    assert ("launch:" in run.result.stdout) == (size > 0 and flags != ["--in-order"])


def test_prints_the_device_the_launch_and_each_output(run):
    run(DOUBLE, "1000xf32")
    device, launch, output = run.result.stdout.splitlines()
    assert device.lower().startswith("device: cpu")
    assert launch == "launch: grid 4 x 1 x 1, block 256 x 1 x 1"
    assert output.startswith("arg0")


@pytest.mark.parametrize(
    ("element", "op", "dtype", "scalar"),
    [
        ("f16", "addf", np.float16, 0.375),
        ("f32", "addf", np.float32, -1e-3),
        ("f64", "addf", np.float64, 0.1),
        ("i8", "addi", np.int8, -128),
        ("i16", "addi", np.int16, 32767),
        ("i32", "addi", np.int32, -7),
        ("i64", "addi", np.int64, 2**53 + 1),
        ("index", "addi", np.int64, 2**40),
        ("i1", "ori", np.bool_, 0),
        ("i1", "ori", np.bool_, 1),
    ],
)
def test_element_and_scalar_types(run, element, op, dtype, scalar):
    a = (100 * floats(70, dtype=np.float64)).astype(dtype) if element != "i1" else floats(70) > 0
    program = elementwise(element, f"%r = arith.{op} %v, %s : {element}", f", %s: {element}")
    outputs = run(program, a, scalar)
    assert set(outputs) == {"arg0"}
    same(outputs["arg0"], a + dtype(scalar))


def test_bf16_travels_as_f32_and_rounds_to_even(run):
    a = floats(70)
    bits = a.view(np.uint32)
    rounded = ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(np.float32)
    same(run(elementwise("bf16", "%r = arith.addf %v, %v : bf16"), a)["arg0"], 2 * rounded)


def test_generated_inputs_follow_the_seed(run):
    program = "func.func @main(%a: memref<900xf32>, %b: memref<900xf32>, %c: memref<900xi32>) {"
    program += "\nreturn }"
    first, again, other = (run(program, flags=["--seed", seed]) for seed in (1, 1, 2))
    same(first["arg0"], again["arg0"])
    assert (first["arg0"] != other["arg0"]).any() and (first["arg0"] != first["arg1"]).any()
    assert -1 <= first["arg0"].min() < -0.9 and 0.9 < first["arg0"].max() < 1
    assert 0 <= first["arg2"].min() < 5 and 95 < first["arg2"].max() < 100


def test_results_keep_their_order(run):
    program = f"""func.func @main(%a: memref<6xf32>)
        -> (f32, memref<6xf32>, index, memref<3xf32, strided<[2], offset: 1>>) {{
      %c5 = arith.constant 5 : index
      %b = memref.alloc() : memref<6xf32>
      scf.forall (%i) in (6) {{
        %v = memref.load %a[%i] : memref<6xf32>
        %r = arith.negf %v : f32
        memref.store %r, %b[%i] : memref<6xf32>
      }} {GLOBAL}
      %last = memref.load %b[%c5] : memref<6xf32>
      %odd = memref.subview %a[1] [3] [2] : memref<6xf32> to memref<3xf32, strided<[2], offset: 1>>
      return %last, %b, %c5, %odd
          : f32, memref<6xf32>, index, memref<3xf32, strided<[2], offset: 1>>
    }}"""
    a = floats(6)
    outputs = run(program, a)
    for index, expected in enumerate([-a[5], -a, np.int64(5), a[1::2]]):
        same(outputs[f"result{index}"], expected)


def test_tensors(run):
    program = f"""func.func @main(%a: tensor<8xf32>) -> tensor<8xf32> {{
      %empty = tensor.empty() : tensor<8xf32>
      %r = scf.forall (%i) in (8) shared_outs(%out = %empty) -> tensor<8xf32> {{
        %k = affine.apply affine_map<(i) -> (7 - i)>(%i)
        %v = tensor.extract_slice %a[%k] [1] [1] : tensor<8xf32> to tensor<1xf32>
        scf.forall.in_parallel {{
          tensor.parallel_insert_slice %v into %out[%i] [1] [1] : tensor<1xf32> into tensor<8xf32>
        }}
      }} {GLOBAL}
      return %r : tensor<8xf32>
    }}"""
    outputs = run(program, floats(8))
    assert set(outputs) == {"result0"}
    same(outputs["result0"], floats(8)[::-1])


@pytest.mark.parametrize(
    ("version", "order", "dtype"),
    [(1, "C", "<f4"), (2, "C", "<f4"), (3, "C", "<f4"), (1, "F", "<f4"), (1, "C", ">f4")],
)
def test_npy_forms(run, tmp_path, version, order, dtype):
    path = tmp_path / "with space.npy"
    with path.open("wb") as file:
        np.lib.format.write_array(file, floats(3, 5).astype(dtype, order), (version, 0))
    same(run(TRANSPOSE, path, "5x3xf32")["arg1"], floats(3, 5).T)


def test_rank_zero(run):
    program = f"""func.func @main(%count: memref<i32>) {{
      %one = arith.constant 1 : i32
      scf.forall (%i) in (5000) {{
        memref.atomic_rmw addi %one, %count[] : (i32, memref<i32>) -> i32
      }} {GLOBAL}
      return
    }}"""
    same(run(program, np.array(7, np.int32))["arg0"], np.int32(5007))


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ([floats(3, 5, dtype=np.float64), "5x3xf32"], ["float64", "f32"]),
        ([floats(5, 3), "5x3xf32"], ["[5, 3]", "3x5"]),
        ([floats(15), "5x3xf32"], ["15", "3x5"]),
        ([np.zeros((3, 5), "U1"), "5x3xf32"], ["input0.npy"]),
        (["3x5xf32"], ["2", "1"]),
        (["3x5xf32", "5x3xf32", "1"], ["2", "3"]),
        (["3x5xf32", "1.5"], ["1.5"]),
        (["3x5xf32", "missing.npy"], ["missing.npy"]),
    ],
)
def test_wrong_buffers_are_refused(run, inputs, words):
    message = run.refusal(TRANSPOSE, *inputs).split("error:", 1)[1].splitlines()[0]
    assert all(word in message for word in words), message
    assert not run.out.exists() or not any(run.out.iterdir())


@pytest.mark.parametrize("scalar", ["1.5", "256", "-129", "seven", "4xi8"])
def test_wrong_scalars_are_refused(run, scalar):
    program = elementwise("i8", "%r = arith.addi %v, %s : i8", ", %s: i8")
    assert scalar in run.refusal(program, "4xi8", scalar)


def test_dynamic_shape_needs_an_input(run):
    assert "--input" in run.refusal(DOUBLE)


@pytest.mark.parametrize("kept", [0, 5, 9, 40, -1])
def test_truncated_npy_is_refused(run, tmp_path, kept):
    path = tmp_path / "cut.npy"
    np.save(path, floats(8))
    path.write_bytes(path.read_bytes()[:kept])
    assert "cut.npy" in run.refusal(DOUBLE, path)


@pytest.mark.parametrize("text", [DOUBLE.replace("\n", "\r\n"), "\ufeff" + DOUBLE], ids=len)
def test_crlf_and_byte_order_mark(run, text):
    same(run(text, floats(9))["arg0"], 2 * floats(9))


def test_bytecode(run):
    tools.run(tools.HEDDLE_OPT, "--emit-bytecode", "-o", run.source, stdin=DOUBLE)
    same(run(None, floats(9))["arg0"], 2 * floats(9))


def test_standard_input(run, tmp_path):
    np.save(tmp_path / "a.npy", floats(9))
    flags = ["--device=cpu", "--output-dir", run.out, "-i", tmp_path / "a.npy"]
    tools.run(tools.HEDDLE, "run", "-", *flags, stdin=DOUBLE)
    same(np.load(run.out / "arg0.npy"), 2 * floats(9))


def test_schedule_in_its_own_file(run, tmp_path):
    schedule = tmp_path / "schedule.mlir"
    schedule.write_text("""!op = !transform.any_op
    module attributes {transform.with_named_sequence} {
      transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
        %f = transform.structured.match ops{["func.func"]} in %root : (!op) -> !op
        transform.heddle.map_forall %f generate_gpu_launch block_dims = [7] : (!op) -> !op
        transform.yield
      }
    }""")
    same(run(DOUBLE, floats(20), flags=["--schedule", schedule])["arg0"], 2 * floats(20))
    assert "launch: grid 3 x 1 x 1, block 7 x 1 x 1" in run.result.stdout


def test_entry(run):
    program = elementwise(name="twice") + elementwise(ops="%r = arith.negf %v : f32", name="minus")
    assert "--entry" in run.refusal(program, "4xf32")
    assert "absent" in run.refusal(program, "4xf32", flags=["--entry=absent"])
    same(run(program, floats(4), flags=["--entry=minus"])["arg0"], -floats(4))


ENDLESS = by_hand("""%r = scf.while (%x = %v) : (i32) -> i32 {
      %old = memref.atomic_rmw andi %three, %a[%bx, %tx] : (i32, memref<2x64xi32>) -> i32
      %more = arith.cmpi ne, %old, %width : i32
      scf.condition(%more) %old : i32
    } do {
    ^bb0(%x: i32):
      scf.yield %x : i32
    }""")


@pytest.mark.parametrize(
    ("program", "inputs", "flags"),
    [
        (DOUBLE, ["4xf64"], []),
        ("func.func @main(", [], []),
        (ENDLESS, [np.ones((2, 64), np.int32)], ["--timeout=1"]),
        (
            by_hand('%no = arith.constant false\ncf.assert %no, "no"\n%r = arith.constant 0 : i32'),
            [],
            [],
        ),
    ],
    ids=["input", "syntax", "timeout", "assertion"],
)
def test_failed_run_leaves_earlier_output(run, program, inputs, flags):
    before = run(DOUBLE, floats(4))
    result = run.start(program, *inputs, flags=flags, status=None)
    assert result.returncode in (1, 2) and "error" in result.stderr
    assert [path.name for path in run.out.iterdir()] == ["arg0.npy"]
    same(np.load(run.out / "arg0.npy"), before["arg0"])
