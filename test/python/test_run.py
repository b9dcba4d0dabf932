"""`heddle run` on the CPU device, with expected values from NumPy."""

import numpy as np
import pytest

from scripts import tools

GLOBAL = "{mapping = [#heddle.global<x>]}"


def floats(*shape, dtype=np.float32):
    return np.random.default_rng(shape).uniform(-1, 1, shape).astype(dtype)


def elementwise(element="f32", ops="%r = arith.addf %v, %v : f32", scalar="", name="main"):
    """A program that replaces each element %v of a vector by %r."""
    return f"""func.func @{name}(%a: memref<?x{element}>{scalar}) {{
  %c0 = arith.constant 0 : index
  %n = memref.dim %a, %c0 : memref<?x{element}>
  scf.forall (%i) in (%n) {{
    %v = memref.load %a[%i] : memref<?x{element}>
    {ops}
    memref.store %r, %a[%i] : memref<?x{element}>
  }} {GLOBAL}
  return
}}
"""


def by_hand(ops, element="i32"):
    """The same as a launch of two blocks of 64 threads."""
    return f"""func.func @main(%a: memref<2x64x{element}>) {{
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c64 = arith.constant 64 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c2, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c64, %sy = %c1, %sz = %c1) {{
    %three = arith.constant 3 : i32
    %width = arith.constant 32 : i32
    %v = memref.load %a[%bx, %tx] : memref<2x64x{element}>
    {ops}
    memref.store %r, %a[%bx, %tx] : memref<2x64x{element}>
    gpu.terminator
  }}
  return
}}
"""


DOUBLE = elementwise()
TRANSPOSE = """func.func @main(%a: memref<3x5xf32>, %b: memref<5x3xf32>) {
  scf.forall (%i, %j) in (3, 5) {
    %v = memref.load %a[%i, %j] : memref<3x5xf32>
    memref.store %v, %b[%j, %i] : memref<5x3xf32>
  } {mapping = [#gpu.thread<y>, #gpu.thread<x>]}
  return
}"""


class Runner:
    def __init__(self, folder):
        self.folder, self.source, self.out = folder, folder / "program.mlir", folder / "out"

    def start(self, program, *inputs, flags=(), status=0):
        if program is not None:
            self.source.write_bytes(program.encode())
        values = list(inputs)
        for index, value in enumerate(inputs):
            if isinstance(value, np.ndarray):
                values[index] = self.folder / f"input{index}.npy"
                np.save(values[index], value)
        flags = ["--device=cpu", "--output-dir", self.out, *tools.input_flags(*values), *flags]
        self.result = tools.heddle("run", self.source, *flags, status=status)
        return self.result

    def __call__(self, program, *inputs, flags=()):
        """The arrays that the run wrote, by name."""
        self.start(program, *inputs, flags=flags)
        return {path.stem: np.load(path) for path in self.out.iterdir()}

    def refusal(self, program, *inputs, flags=()):
        return self.start(program, *inputs, flags=flags, status=2).stderr


@pytest.fixture
def run(tmp_path):
    return Runner(tmp_path)


def same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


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
        ([floats(3, 5, dtype=np.float64), "5x3xf32"], ["f64", "f32"]),
        ([floats(5, 3), "5x3xf32"], ["5x3", "3x5"]),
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
