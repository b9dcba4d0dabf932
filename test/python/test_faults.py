"""Each program of test/cases/faults does what its `want` line says."""

import json
import re

import numpy as np
import pytest
from running import close, floats, same, schedule

from scripts import tools
from scripts.cases import load_cases

CASES = {case.path.stem: case for case in load_cases("faults")}
MATCH = "the results match the original"
# These run on the device, and `check` finds them equal to their run in order.
COMPARED = [
    "arith_on_tensors",
    "async_copy_wait",
    "barrier_in_short_loop",
    "clampf",
    "complex_tensor",
    "concat_only",
    "cp_async_wait",
    "diagonal_on_constant",
    "dynamic_broadcast",
    "dynamic_map",
    "dynamic_reduce",
    "dynamic_transpose",
    "expand_two_dynamic",
    "expm1_log1p",
    "f8_argument",
    "f8_tensor",
    "fpowi_i64",
    "nvvm_barrier",
    "padded_softmax",
    "schedule_beside_launch",
    "sincos",
    "softmax_scaled_check",
    "sum_with_if",
    "update_then_broadcast",
    "wmma_tile_alignment",
]
REFUSED = {
    "launch_in_callee": "a kernel cannot launch another",
    "scratch_partly_written": "may read from one what another iteration wrote",
    "static_plus_dynamic": r"needs 245760 bytes .* sm_90 has 232448",
    "wmma_after_mapping": "'gpu.subgroup_mma_load_matrix' needs its whole warp",
}


def heddle(command, name, *flags, status=0):
    case = CASES[name]
    return tools.heddle(command, case.path, *case.input_flags, *flags, status=status)


def text_of(name):
    return CASES[name].path.read_text()


def ptx_of(name, folder):
    path = folder / "kernel.ptx"
    tools.heddle("compile", CASES[name].path, "--emit=ptx", "--target=sm_90", "-o", path)
    tools.ptxas(path, "sm_90")
    return path.read_text()


@pytest.mark.parametrize("flags", [[], ["--no-specialize"]], ids=["special", "general"])
@pytest.mark.parametrize("name", COMPARED)
def test_check_compares(name, flags):
    assert MATCH in heddle("check", name, *flags).stdout


@pytest.mark.on_device
@pytest.mark.parametrize("name", COMPARED)
def test_the_device_gives_what_the_run_in_order_does(run, name):
    expected = run(text_of(name), *CASES[name].inputs, flags=["--in-order"])
    actual = run(None, *CASES[name].inputs)
    assert "launch:" in run.result.stdout and "warning" not in run.result.stderr
    for key, array in expected.items():
        assert np.isfinite(array).all()
        close(actual[key].view(array.real.dtype), array.view(array.real.dtype), 1e-5)


@pytest.mark.parametrize("name", sorted(CASES.keys() - REFUSED.keys()))
def test_ptxas_accepts(name, tmp_path):
    assert ".entry" in ptx_of(name, tmp_path) or name == "schedule_maps_nothing"


@pytest.mark.parametrize(("name", "reason"), REFUSED.items())
def test_refused(name, reason):
    assert re.search(
        reason, heddle("compile", name, "--emit=ptx", "--target=sm_90", status=2).stderr
    )


@pytest.mark.parametrize(
    ("name", "ops"),
    [
        (
            "async_copy_wait",
            r"%\w+ = nvgpu.device_async_create_group.*\n"
            r"(.*gpu.barrier\n)? *nvgpu.device_async_wait.*\n *gpu.barrier",
        ),
        (
            "cp_async_wait",
            r"nvvm.cp.async.commit.group\n"
            r"(.*gpu.barrier\n)? *nvvm.cp.async.wait.group 0\n *gpu.barrier",
        ),
        ("nvvm_barrier", "nvvm.barrier"),
        ("barrier_in_short_loop", "nvvm.barrier"),
        ("stmatrix", "nvvm.stmatrix"),
    ],
)
def test_all_threads_reach(name, ops):
    mapped = heddle("map", name, "--target=sm_90").stdout
    indent = re.search(r"^( *)gpu.terminator", mapped, re.M)[1]
    assert re.search(f"^{indent}{ops}", mapped, re.M)


@pytest.mark.on_device
@pytest.mark.parametrize("flags", [[], ["--in-order"]])
def test_a_partial_output_keeps_the_rest(run, flags):
    result = run(text_of("diagonal_on_constant"), floats(4), flags=flags)["result0"]
    same(result, np.where(np.eye(4), floats(4), np.float32(7)))


def test_a_partial_output_keeps_the_rest_under_a_schedule(run):
    result = run(text_of("diagonal_on_constant") + schedule(), floats(4))["result0"]
    same(result, np.where(np.eye(4), floats(4), np.float32(7)))


def test_a_barrier_before_the_wait_does_not_stand_for_the_one_after(check):
    commit = "%group = nvgpu"
    assert (
        check.kinds(text_of("async_copy_wait").replace(commit, "gpu.barrier\n" + commit)) == set()
    )


@pytest.mark.on_device
def test_an_update_happens_once(run):
    a, b = floats(4), floats(4) ** 2
    same(run(text_of("update_then_broadcast"), a, b)["result0"], np.stack([a + b] * 3, 1))


@pytest.mark.on_device
@pytest.mark.parametrize("length", [16, 1000, 4096, 20000])
def test_a_masked_row_is_uniform(run, length):
    close(
        run(text_of("padded_softmax"), floats(4, length))["result0"][3], np.full(length, 1 / length)
    )


@pytest.mark.on_device
def test_a_buffer_has_the_alignment_that_it_asks_for(run, tmp_path):
    assert run(text_of("explicit_alignment"), "64xf32", "1xindex")["arg1"][0] % 1024 == 0
    assert ".shared .align 1024" in ptx_of("explicit_alignment", tmp_path)


def test_a_tile_has_the_alignment_that_its_users_need(tmp_path):
    assert set(re.findall(r"\.shared \.align (\d+)", ptx_of("wmma_tile_alignment", tmp_path))) == {
        "32"
    }


def test_an_order_dependent_element_excuses_only_itself(check):
    original = text_of("last_writer_original")
    assert check.kinds(original) == set()
    report = check.report(text_of("last_writer_wrong"), reference=original)
    assert [(f["kind"], f["count"]) for f in report["findings"]] == [("mismatch", 4)]


@pytest.mark.on_device
@pytest.mark.parametrize("name", ["mma_sync", "subgroup_mma"])
def test_matrix_products(run, name):
    columns = 8 if name == "mma_sync" else 16
    a, b = floats(16, 16, dtype=np.float16), floats(columns, 16, dtype=np.float16) / 2
    product = a.astype(np.float32) @ (b.T if name == "mma_sync" else b).astype(np.float32)
    close(run(text_of(name), a, b, f"16x{columns}xf32")["arg2"], product, 1e-6)
    assert "were not compared" in heddle("check", name).stdout


def test_printing():
    assert "[42,  42,  42,  42]\n" in heddle("run", "print_memref").stdout
    assert "42" in heddle("run", "vector_print").stdout.splitlines()
    for name, line in [("printf", "value "), ("print_memref", "[42"), ("vector_print", "42\n")]:
        assert heddle("check", name).stdout.count(line) == 1
        result = heddle("check", name, "--json")
        assert json.loads(result.stdout)["compared"] and result.stderr.count(line) == 1


def test_a_schedule_is_applied_beside_a_launch():
    assert "grid 8 x 1 x 1, block 32 x 1 x 1" in heddle("run", "schedule_beside_launch").stdout


def test_a_schedule_that_maps_nothing_is_warned_of():
    assert (
        "'linalg.matmul', so it runs on the host" in heddle("run", "schedule_maps_nothing").stderr
    )


def test_a_value_from_an_absent_lane_is_a_finding_only_if_used(check):
    program = text_of("shuffle_absent_lane")
    assert check.kinds(program) == {"uninitialized"}
    careful = """%c4 = arith.constant 4 : index
    %has = arith.cmpi ult, %tx, %c4 : index
    %safe = arith.select %has, %other, %v : f32
    memref.store %safe"""
    assert check.kinds(program.replace("memref.store %other", careful)) == set()


@pytest.mark.on_device
def test_shuffle_operands_are_taken_as_the_hardware_does(run):
    same(run(text_of("shuffle_index_33"), floats(32))["arg0"], np.full(32, floats(32)[1]))
    values = floats(16)
    same(run(text_of("shuffle_up_width_16"), values)["arg0"], values[[0, *range(15)]])


def test_shuffle_up_has_no_clamp(tmp_path):
    assert re.search(
        r"shfl.sync.up.b32\s+\S+, \S+, 1, 0, 65535;", ptx_of("shuffle_up_width_16", tmp_path)
    )


@pytest.mark.on_device
def test_more_parameters_than_a_launch_takes(run):
    count, type = 600, "memref<64xf32>"
    arguments = ", ".join(f"%a{n}: {type}" for n in range(count + 1))
    steps = "\n".join(
        f"%x{n} = memref.load %a{n}[%i] : {type}\n%s{n + 1} = arith.addf %s{n}, %x{n} : f32"
        for n in range(count)
    )
    program = f"""func.func @main({arguments}) {{
      %s0 = arith.constant 0.0 : f32
      scf.forall (%i) in (64) {{
        {steps}
        memref.store %s{count}, %a{count}[%i] : {type}
      }} {{mapping = [#gpu.thread<x>]}}
      return
    }}"""
    arrays = run(program)
    same(arrays[f"arg{count}"], sum(arrays[f"arg{n}"] for n in range(count)))
    tools.heddle("compile", run.source, "--emit=cubin", "-o", run.folder / "kernel.cubin")
