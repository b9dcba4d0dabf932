"""On sm_90a, tile programs use wgmma, TMA and a producer, and compute the same."""

import functools
import itertools
import re

import numpy as np
import pytest
from checking import named
from running import BLOCKS, DOUBLE, Runner, close, floats, same
from tiling import CASES, CONFIG, PROGRAM_DIR, SIZES, configure, explain, make_arrays, verify

from bench.suite import full_inputs
from scripts import tools
from scripts.cases import read_case

TARGET = "--target=sm_90a"
RING = (PROGRAM_DIR / "ring.mlir").read_text()
# The others are bound by memory.
LARGE = [name for name in CASES if "skinny" not in name and "centred" not in name]


@pytest.fixture(scope="session")
def is_hopper(device, tmp_path_factory):
    run = Runner(tmp_path_factory.mktemp("probe"), device)
    return device == "cpu" or "sm_90a" in run.start(DOUBLE, "4xf32").stdout


@pytest.fixture
def run(run, is_hopper):
    if not is_hopper:
        pytest.skip("the GPU is no Hopper")
    return run


def at_full_size(case):
    return [case.path, *tools.input_flags(*full_inputs(case)), TARGET]


@functools.cache
def find_config(name):
    """What the case gets at its full size; a tile program has none."""
    if name.startswith("tiles/"):
        return ""
    text = tools.heddle("map", *at_full_size(CASES[name]), "--stop-after=configure").stdout
    return "".join(CONFIG.findall(text))


@pytest.mark.on_device
@pytest.mark.parametrize("sizes", SIZES, ids=str)
@pytest.mark.parametrize("name", LARGE)
def test_results_with_the_largest_tiles(run, name, sizes):
    verify(run, name, sizes, [TARGET], find_config(name))


@pytest.mark.on_device
@pytest.mark.parametrize("sizes", SIZES[:2], ids=["aligned", "not aligned"])
@pytest.mark.parametrize("name", ["tensor/matmul", "tensor/attention", "tiles/scheduled_matmul"])
def test_sizes_that_only_the_run_shows(run, name, sizes):
    verify(run, name, sizes, [TARGET, "--no-specialize"])


@pytest.mark.parametrize("name", LARGE)
def test_large_cases_use_the_instructions_and_assemble_cleanly(name, tmp_path):
    ptx = tmp_path / "kernel.ptx"
    tools.heddle("compile", *at_full_size(CASES[name]), "-o", ptx)
    text = ptx.read_text()
    assert "wgmma.mma_async" in text and "mma.sync" not in text
    for instruction in (
        ".param .align 64 .b8",
        "cp.async.bulk.tensor",
        "setmaxnreg",
        "mbarrier.try_wait",
    ):
        assert (instruction in text) == ("convolution" not in name)
    log = tools.run("ptxas", "-v", "--gpu-name=sm_90a", ptx, "-o", tmp_path / "cubin").stderr
    assert "C75" not in log and " 0 bytes spill stores" in log


def test_sm_90_stays_portable():
    ptx = tools.heddle("compile", *at_full_size(CASES["tensor/matmul"])[:-1], "--target=sm_90")
    assert "mma.sync" in ptx.stdout and not re.search("wgmma|sm_90a|setmaxnreg", ptx.stdout)


@pytest.mark.parametrize("name", CASES)
def test_check_passes(check, name):
    case = CASES[name]
    program = case.path.read_text()
    if find_config(name):
        program = configure(case.path, case.inputs, find_config(name), [TARGET])
    report = check.report(program, *case.input_flags, TARGET, reference=case.path.read_text())
    assert report["compared"] and not report["findings"]
    # In the swizzle of a bulk store, two rows of f32 sums share their banks.
    if not case.inputs[-1].endswith("f32"):
        assert sum(kernel["bank_conflicts"] for kernel in report["kernels"]) == 0


def list_candidates(case):
    text = tools.heddle("explain", *at_full_size(case), "--candidates").stdout
    return list(dict.fromkeys(CONFIG.findall(text)))


@pytest.mark.parametrize("name", [name for name in CASES if name.startswith("tensor/")])
def test_every_candidate_passes_check(check, name):
    case = CASES[name]
    candidates = list_candidates(case)
    assert len(candidates) > 8
    for config in candidates[1:]:
        program = configure(case.path, case.inputs, config, [TARGET])
        flags = [*case.input_flags, TARGET]
        assert not check.kinds(program, *flags, reference=case.path.read_text()), config


def product(element, total, m, n, k, tile, indexing="(k, n)"):
    left, right = f"memref<{m}x{k}x{element}>", f"memref<{k}x{n}x{element}>"
    if indexing == "(n, k)":
        right = f"memref<{n}x{k}x{element}>"
    maps = ", ".join(f"affine_map<(m, n, k) -> {one}>" for one in ("(m, k)", indexing, "(m, n)"))
    return f"""func.func @main(%a: {left}, %b: {right}, %c: memref<{m}x{n}x{total}>) {{
      linalg.matmul indexing_maps = [{maps}] {{heddle.config = #heddle.config<tile = {tile}>}}
          ins(%a, %b : {left}, {right}) outs(%c : memref<{m}x{n}x{total}>)
      return
    }}"""


@pytest.mark.on_device
@pytest.mark.parametrize(
    ("element", "depth", "indexing"),
    [
        *itertools.product(["f32", "f8E5M2", "i8", "bf16"], [32], ["(k, n)", "(n, k)"]),
        ("f8E4M3FN", 256, "(n, k)"),
    ],
)
def test_each_type_of_operand(run, element, depth, indexing):
    total, type_ = ("i32", np.int8) if element == "i8" else ("f32", np.float32)
    a, b = (np.round(floats(side, 400) * 7).astype(type_) for side in (72, 144))
    c = np.round(floats(72, 144) * 99).astype(np.int32 if element == "i8" else np.float32)
    program = product(element, total, 72, 144, 400, [64, 128, depth], indexing)
    flags = [TARGET, "--allow-tf32"]
    actual = run(program, a, b.T.copy() if indexing == "(k, n)" else b, c, flags=flags)["arg2"]
    same(actual, c + a.astype(c.dtype) @ b.T.astype(c.dtype))
    assert "wgmma.mma_async" in tools.heddle("compile", run.source, *flags).stdout
    assert "the results match" in tools.heddle("check", run.source, *flags).stdout


def test_sums_of_fp8_move_to_f32_every_128_terms(run):
    run.source.write_text(product("f8E4M3FN", "f32", 64, 128, 1024, [64, 128, 256], "(n, k)"))
    ptx = tools.heddle("compile", run.source, TARGET).stdout
    assert ptx.count("wgmma.mma_async") == 4 * ptx.count("wgmma.wait_group") > 0


@pytest.mark.on_device
def test_a_persistent_block_takes_several_tiles(run):
    a, b, c = make_arrays(CASES["tiles/scheduled_matmul"], [(8, 40), (40, 9000), (8, 9000)])
    program = product("f16", "f32", 8, 9000, 40, "[128, 32, 16], warps = 8, stages = 2")
    same(run(program, a.astype("f2"), b.astype("f2"), c, flags=[TARGET])["arg2"], c + a @ b)
    assert "grid 132 x 1 x 1, block 384 x 1 x 1" in run.result.stdout
    inputs = tools.input_flags("8x40xf16", "40x9000xf16", "8x9000xf32")
    assert "the results match" in tools.heddle("check", run.source, TARGET, *inputs).stdout


@pytest.mark.on_device
@pytest.mark.parametrize("flags", [[], ["--no-specialize"]], ids=["static", "dynamic"])
def test_a_persistent_block_follows_both_indices_of_a_schedule(run, flags):
    verify(run, "tiles/scheduled_matmul", (8600, 136, 16), [TARGET, *flags])
    assert "grid 132 x 1 x 1" in run.result.stdout


@pytest.mark.on_device
@pytest.mark.parametrize(
    ("indices", "shape", "spread"),
    [("i", (136,), lambda x: x[:, None]), ("j, i", (80, 136), np.transpose)],
    ids=["row bias", "transposed"],
)
def test_an_epilogue_without_vectors_still_fills_the_bulk_store(run, indices, shape, spread):
    other = f"tensor<{'x'.join(map(str, shape))}xf32>"
    maps = ", ".join(f"affine_map<(i, j) -> ({one})>" for one in (indices, "i, j"))
    program = f"""!c = tensor<136x80xf32>
    func.func @main(%a: tensor<136x32xf16>, %b: tensor<32x80xf16>, %c: !c, %x: {other}) -> !c {{
      %m = linalg.matmul {{heddle.config = #heddle.config<tile = [64, 64, 32], warps = 4>}}
          ins(%a, %b : tensor<136x32xf16>, tensor<32x80xf16>) outs(%c : !c) -> !c
      %r = linalg.generic {{indexing_maps = [{maps}], iterator_types = ["parallel", "parallel"]}}
          ins(%x : {other}) outs(%m : !c) {{
      ^bb0(%p: f32, %q: f32):
        %s = arith.addf %p, %q : f32
        linalg.yield %s : f32
      }} -> !c
      return %r : !c
    }}"""
    a, b = floats(136, 32, dtype=np.float16), floats(32, 80, dtype=np.float16)
    actual = run(program, a, b, floats(136, 80), floats(*shape), flags=[TARGET])["result0"]
    close(actual, floats(136, 80) + a.astype(float) @ b + spread(floats(*shape)), 1e-6)
    assert "nvgpu.tma.async.store" in tools.heddle("map", run.source, TARGET).stdout


@pytest.mark.parametrize("case", [read_case(path) for path in sorted(PROGRAM_DIR.glob("tiles/*"))])
def test_awkward_programs_pass_check(case):
    assert "the results match" in tools.heddle("check", case.path, *case.input_flags, TARGET).stdout


def test_explain_names_the_instructions():
    case = CASES["tiles/matmul"]
    (kernel,) = explain(case.path, *case.input_flags, TARGET)
    ends = [tile.partition(": ")[2] for tile in kernel["tiles"]]
    assert {"a load by TMA", "a store by TMA", "a product on tensor cores, by wgmma"} < set(ends)


@pytest.mark.on_device
def test_each_warpgroup_of_a_loop_has_a_barrier_of_its_own(run):
    program = f"""func.func @main(%a: memref<2x2x128xf32>) {{
      scf.forall (%b) in (2) {{
        scf.forall (%g) in (2) {{
          %row = memref.alloc() : memref<128xf32>
          scf.forall (%t) in (128) {{
            %v = memref.load %a[%b, %g, %t] : memref<2x2x128xf32>
            memref.store %v, %row[%t] : memref<128xf32>
          }} {{mapping = [#gpu.thread<linear_dim_0>]}}
          scf.forall (%t) in (128) {{
            %other = affine.apply affine_map<(t) -> (127 - t)>(%t)
            %v = memref.load %row[%other] : memref<128xf32>
            memref.store %v, %a[%b, %g, %t] : memref<2x2x128xf32>
          }} {{mapping = [#gpu.thread<linear_dim_0>]}}
        }} {{mapping = [#gpu.warpgroup<linear_dim_0>]}}
      }} {BLOCKS}
      return
    }}"""
    close(run(program, floats(2, 2, 128), flags=[TARGET])["arg0"], floats(2, 2, 128)[..., ::-1])
    mapped = tools.heddle("map", run.source, TARGET).stdout
    assert "nvvm.barrier id" in mapped and "gpu.barrier" not in mapped
    assert "the results match" in tools.heddle("check", run.source, TARGET).stdout
    (barrier,) = explain(run.source, TARGET)[0]["barriers"]
    assert barrier["scope"] == "warpgroup"


@pytest.mark.on_device
def test_a_kernel_written_by_hand(run, check):
    a, b = (np.round(floats(side, 128) * 7).astype(np.float16) for side in (64, 8))
    same(run(RING, a, b, "64x8xf32", flags=[TARGET])["arg2"], a.astype(np.float32) @ b.T)
    assert not check.kinds(RING, TARGET)


def without(label):
    return re.sub(f".*// {label}", "", RING)


def expecting(count):
    return RING.replace("%c2048 : !barriers // EXPECT", f"%c{count} : !barriers")


@pytest.mark.parametrize(
    ("program", "message"),
    named(
        read_early=(
            without("FULL"),
            "wgmma.* with no wait for the phase|bulk load.* a wgmma reads",
        ),
        refilled_early=(without("EMPTY"), "a bulk load writes .* which a bulk load writes"),
        released_early=(without("WAIT"), "which was not released after the wait"),
        no_proxy_fence=(without("FENCE"), "with no proxy fence between"),
        too_many_bytes=(expecting(4096), "2048 bytes are expected that no copy brings"),
        too_few_bytes=(expecting(128), "copies bring 1920 bytes that are not expected"),
        deadlock=(without("RELEASE"), "lacks 128 of its 128 arrivals, so the block deadlocks"),
    ),
)
def test_check_finds_a_broken_ring(check, program, message):
    findings = check.report(program, TARGET)["findings"]
    assert any(re.search(message, finding["message"]) for finding in findings), findings


def test_a_deadlock_ends_a_run_on_the_cpu_device(run):
    assert "deadlocks" in run.refusal(without("RELEASE"), flags=[TARGET])


def test_other_targets_refuse_the_instructions(run):
    run.source.write_text(RING)
    errors = tools.heddle("compile", run.source, "--target=sm_80", status=2).stderr
    assert "the target does not have the instruction" in errors


@pytest.mark.parametrize("op", ["nvvm.fence.proxy", "nvgpu.mbarrier.try_wait", "nvvm.barrier id"])
def test_generated_code_needs_its_synchronisation(check, op):
    case = CASES["tiles/flash_attention"]
    mapped = tools.heddle("map", case.path, *case.input_flags, TARGET).stdout
    assert not check.kinds(mapped, *case.input_flags, TARGET)
    assert "race" in check.kinds(re.sub(f"{op}.*", "", mapped), *case.input_flags, TARGET)


@pytest.mark.links
def test_tensor_maps_are_made_again_only_for_new_addresses_or_sizes(link_program, driver):
    driver.run(link_program("slabs", "cuda", TARGET))
    calls = "\n".join(driver.names).split("cuCtxSynchronize")
    assert [part.count("cuTensorMapEncodeTiled") for part in calls[:4]] == [3, 0, 1, 2]
