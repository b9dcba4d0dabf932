"""Tile programs, tensor cores and attention compute what NumPy does, and pass `heddle check`."""

import json
import re

import numpy as np
import pytest
from running import BLOCKS, THREADS, close, floats, same, schedule
from tiling import CASES, PROGRAM_DIR, SIZES, attend, attend_causally, explain, make_arrays, verify

from scripts import tools
from scripts.cases import read_case

MATMUL = CASES["tiles/matmul"].path.read_text()


@pytest.mark.on_device
@pytest.mark.parametrize("sizes", SIZES, ids=str)
@pytest.mark.parametrize("name", CASES)
def test_results(run, name, sizes):
    verify(run, name, sizes)


@pytest.mark.on_device
@pytest.mark.parametrize("sizes", SIZES[:2], ids=["aligned", "not aligned"])
@pytest.mark.parametrize("name", ["tensor/matmul", "tensor/convolution", "tiles/scheduled_matmul"])
def test_sizes_that_only_the_run_shows(run, name, sizes):
    verify(run, name, sizes, ["--no-specialize"])


@pytest.mark.parametrize("target", ["sm_75", "gfx942"])
@pytest.mark.parametrize("name", ["tensor/causal_attention", "tensor/matmul_i8", "tiles/matmul"])
def test_targets_without_the_instructions(name, target):
    flags = [CASES[name].path, *CASES[name].input_flags, f"--target={target}"]
    assert "the results match" in tools.heddle("check", *flags).stdout
    assert "mma" not in tools.heddle("compile", *flags).stdout


@pytest.mark.parametrize("case", CASES.values())
def test_check_passes_with_no_conflict_on_tensor_cores(case):
    report = json.loads(tools.heddle("check", case.path, *case.input_flags, "--json").stdout)
    assert report["launches"] <= int(case.header["launches"])
    assert sum(kernel["bank_conflicts"] for kernel in report["kernels"]) == 0
    ptx = tools.heddle("compile", case.path, *case.input_flags).stdout
    assert ("mma.sync" in ptx and "ldmatrix" in ptx) == ("centred" not in case.name)
    assert re.search(r"st\.global\.v(4\.[bf]32|2\.b64)", ptx)


@pytest.mark.parametrize(
    ("op", "finding"), [("gpu.barrier", "race"), ("nvvm.cp.async.wait.group 1", "race")]
)
def test_the_pipeline_needs_its_synchronisation(check, op, finding):
    case = CASES["tensor/skinny_matmul"]
    mapped = tools.heddle("map", case.path, *case.input_flags).stdout
    assert op in mapped
    assert finding in check.kinds(mapped.replace(op, ""), *case.input_flags)


@pytest.mark.parametrize("stage", ["schedule", "distribute"])
def test_a_printed_stage_is_taken_back(check, stage):
    case = CASES["tensor/causal_attention"]
    text = tools.heddle("map", case.path, *case.input_flags, f"--stop-after={stage}").stdout
    assert ("mma.sync" in text) == (stage == "distribute")
    assert stage == "distribute" or text.count("\n") < 250
    assert not check.kinds(text, *case.input_flags, reference=case.path.read_text())


def test_layouts_obey_their_laws_and_are_those_of_cute():
    table = PROGRAM_DIR / "cute_fragments.txt"
    assert tools.run(tools.HEDDLE.with_name("heddle-layouts")).stdout == table.read_text()


def test_carried_tiles_stay_in_registers():
    case = CASES["tiles/flash_attention"]
    (kernel,) = explain(case.path, *case.input_flags)
    shared = [tile for tile in kernel["tiles"] if "in registers" not in tile and " x " in tile]
    assert len(shared) == 3 and all("f16" in tile and "since a product" in tile for tile in shared)
    assert any("passes through shared memory, since the op at" in tile for tile in kernel["tiles"])


@pytest.mark.on_device
@pytest.mark.parametrize("flags", [[], ["--allow-tf32"]], ids=["f32", "tf32"])
def test_tf32_only_if_allowed(run, flags):
    program = CASES["tensor/batch_matmul"].path.read_text().replace("f16", "f32")
    a, b, c = floats(2, 40, 72), floats(2, 40, 56), floats(2, 72, 56)
    a[0, 0, 0] = np.float32(np.nan)
    actual = run(program, a, b, c, flags=flags)["arg2"]
    if flags:
        # To the nearest, and not toward zero as the instruction would.
        a, b = (((x.view(np.uint32) + 0x1000) >> 13 << 13).view(np.float32) for x in (a, b))
    close(actual, c + a.astype(float).mT @ b, 1e-6)


@pytest.mark.on_device
@pytest.mark.parametrize("block", ["[64]", "[32, 8]", "[96]", "[7]"])
def test_a_given_block_is_kept(run, block):
    program = CASES["tiles/scheduled_matmul"].path.read_text().replace("128, 128", "32, 64")
    program = program.replace("generate_gpu_launch", f"generate_gpu_launch block_dims = {block}")
    a, b, c = make_arrays(CASES["tiles/scheduled_matmul"], [(40, 24), (24, 72), (40, 72)])
    same(run(program, a, b, c)["arg2"], c + a @ b)
    assert f"block {block[1:-1].replace(',', ' x')} x 1" in run.result.stdout


@pytest.mark.parametrize("second", ["map_forall %launch", "map_forall %launch block_dims = [48]"])
def test_the_released_ops_still_spread_a_scheduled_product(check, second):
    steps = [
        "%s = transform.heddle.schedule %f",
        "%launch = transform.heddle.map_forall_to_blocks %s generate_gpu_launch",
    ]
    source = check.source
    source.write_text(
        CASES["tensor/batch_matmul"].path.read_text()
        + schedule(*steps, f"transform.heddle.{second}")
    )
    mapped = tools.run(
        tools.HEDDLE.with_name("heddle-opt"), source, "--transform-interpreter"
    ).stdout
    assert "gpu.thread_id" in mapped and "linalg." not in mapped
    case = CASES["tensor/batch_matmul"]
    assert not check.kinds(mapped, *case.input_flags, reference=case.path.read_text())


def test_only_the_new_pass_takes_a_tile_program():
    path, opt = CASES["tiles/matmul"].path, tools.HEDDLE.with_name("heddle-opt")
    assert "linalg.matmul" in tools.run(opt, path, "--heddle-map").stdout
    assert "mma.sync" in tools.run(opt, path, "--heddle-distribute", "--heddle-map").stdout


def test_distributed_tiles_refuse_another_block(run):
    steps = [
        "%d = transform.heddle.distribute %f",
        "transform.heddle.map_forall %d generate_gpu_launch block_dims = [64]",
    ]
    assert "spread over 128 threads, and the block has 64" in run.refusal(
        MATMUL + schedule(*steps), *CASES["tiles/matmul"].inputs
    )


def test_a_configuration_on_the_loop_is_obeyed_or_refused(run):
    def configure(fields):
        return MATMUL.replace(
            "{mapping =", f"{{heddle.config = #heddle.config<{fields}>, mapping ="
        )

    run.source.write_text(configure("warps = 8, stages = 4"))
    (kernel,) = explain(run.source, *CASES["tiles/matmul"].input_flags)
    assert kernel["block"][0] == 256 and "in 4 stages" in kernel["tiles"][1]
    for fields in ("warps = 3", "warps = 1", "stages = 0"):
        assert "cannot obey" in run.refusal(configure(fields), *CASES["tiles/matmul"].inputs)


@pytest.mark.on_device
def test_ops_beside_thread_loops_share_their_block(run):
    program = f"""func.func @main(%a: memref<4x300xf32>) {{
      %one = arith.constant 1.0 : f32
      scf.forall (%b) in (4) {{
        %row = memref.subview %a[%b, 0] [1, 300] [1, 1] : memref<4x300xf32> to !row
        linalg.add ins(%row, %row : !row, !row) outs(%row : !row)
        scf.forall (%t) in (40) {{
          %i = affine.apply affine_map<(t) -> (299 - t)>(%t)
          %v = memref.load %row[%i] : !row
          %w = arith.addf %v, %one : f32
          memref.store %w, %row[%i] : !row
        }} {THREADS}
      }} {BLOCKS}
      return
    }}""".replace("!row", "memref<300xf32, strided<[1], offset: ?>>")
    same(run(program, floats(4, 300))["arg0"], 2 * floats(4, 300) + (np.arange(300) >= 260))
    assert "block 40 x 1 x 1" in run.result.stdout
    assert "linalg." not in tools.heddle("map", run.source).stdout


@pytest.mark.on_device
def test_a_long_row_is_reduced_by_the_whole_block(run):
    program = f"""func.func @main(%a: memref<3x?xi32>, %sums: memref<3xi32>) {{
      %c1 = arith.constant 1 : index
      %n = memref.dim %a, %c1 : memref<3x?xi32>
      scf.forall (%b) in (3) {{
        %row = memref.subview %a[%b, 0] [1, %n] [1, 1] : memref<3x?xi32> to !row
        %sum = memref.subview %sums[%b] [1] [1] : memref<3xi32> to !sum
        linalg.reduce {{ arith.addi }} ins(%row : !row) outs(%sum : !sum) dimensions = [0]
      }} {BLOCKS}
      return
    }}""".replace("!row", "memref<?xi32, strided<[1], offset: ?>>")
    program = program.replace("!sum", "memref<i32, strided<[], offset: ?>>")
    a, sums = (floats(3, 10007) * 1000).astype(np.int32), np.arange(3, dtype=np.int32)
    close(run(program, a, sums, flags=["--no-specialize"])["arg1"], sums + a.sum(1))
    assert "block 256 x 1 x 1" in run.result.stdout


def test_what_stays_on_one_thread_gets_a_warning(run):
    program = f"""func.func @main(%a: memref<2x60000xf32>) {{
      scf.forall (%b) in (2) {{
        %row = memref.subview %a[%b, 0] [1, 60000] [1, 1] : memref<2x60000xf32> to !row
        %copy = memref.alloc() : memref<60000xf32>
        linalg.copy ins(%row : !row) outs(%copy : memref<60000xf32>)
        linalg.add ins(%copy, %row : memref<60000xf32>, !row) outs(%row : !row)
      }} {BLOCKS}
      return
    }}""".replace("!row", "memref<60000xf32, strided<[1], offset: ?>>")
    same(run(program, floats(2, 60000))["arg0"], 2 * floats(2, 60000))
    assert "one thread of its block, since the block's buffers do not fit" in run.result.stderr


@pytest.mark.parametrize("case", [read_case(path) for path in sorted(PROGRAM_DIR.glob("tiles/*"))])
def test_awkward_programs_pass_check(case):
    assert "the results match" in tools.heddle("check", case.path, *case.input_flags).stdout
    assert "linalg.matmul" not in tools.heddle("map", case.path).stdout


def test_a_step_after_the_mapping_leaves_tiles_with_a_warning(run):
    case = CASES["tiles/scheduled_matmul"]
    step = "transform.apply_dce to %launch : !op\n transform.yield"
    result = run.start(case.path.read_text().replace("transform.yield", step), *case.inputs)
    assert "leaves this on the one thread of its block" in result.stderr


def attention(element, head, is_safe):
    text = (PROGRAM_DIR / "masked_attention.mlir").read_text().replace("x32x", f"x{head}x")
    if element == "f32":
        text = text.replace("arith.extf", "arith.bitcast").replace("f16", "f32")
    return text if is_safe else text.replace("yield %safe", "yield %weight")


@pytest.mark.on_device
@pytest.mark.parametrize(
    ("element", "head", "is_safe", "scale"),
    [
        ("f16", 32, True, 0.25),
        ("f16", 80, False, -0.1),
        ("f16", 256, True, 1e30),
        ("f32", 40, False, 0.2),
    ],
)
def test_masked_attention_with_grouped_heads(run, element, head, is_safe, scale):
    type_ = np.float16 if element == "f16" else np.float32
    q, k, v = floats(4, 70, head, dtype=type_), *floats(2, 2, 90, head, dtype=type_)
    hidden = floats(70, 90) > 0.3
    hidden[5], hidden[6, :80] = True, True
    actual = run(attention(element, head, is_safe), q, k, v, hidden, scale)["result0"]
    assert run.result.stdout.count("launch:") == 1
    expected = attend(
        q.astype(float), *(x.repeat(2, 0).astype(float) for x in (k, v)), scale, hidden
    )
    assert np.isnan(expected[:, 5]).all()
    close(
        actual, np.nan_to_num(expected) if is_safe else expected, 2e-3 if element == "f16" else 1e-5
    )


@pytest.mark.on_device
@pytest.mark.parametrize("flags", [[], ["--no-specialize"]], ids=["split", "whole"])
def test_keys_behind_a_causal_mask_are_skipped(run, flags):
    case = CASES["tensor/causal_attention"]
    q, k, v = make_arrays(case, [(1, 600, 64), (1, 900, 64), (1, 900, 64)])
    expected = attend_causally(*(x.astype(float) for x in (q, k, v)))
    v[:, 640:] = np.nan
    close(run(case.path.read_text(), q, k, v, flags=flags)["result0"], expected, 2e-3)


@pytest.mark.parametrize("start", ["0xFF800000", "0x7FC00000", "50.0"])
def test_only_a_true_softmax_is_attention(check, start):
    fill = f"%first = arith.constant {start} : f32\n %lows = linalg.fill ins(%first"
    program = attention("f16", 32, False).replace("%lows = linalg.fill ins(%low", fill)
    inputs = tools.input_flags("4x70x32xf16", "2x90x32xf16", "2x90x32xf16", "70x90xi1", "0.25")
    report = check.report(program, *inputs)
    assert not report["findings"] and (report["launches"] == 1) == (start == "0xFF800000")


@pytest.mark.on_device
@pytest.mark.parametrize("name", ["tensor/attention", "tensor/causal_attention"])
def test_many_keys_are_split_among_blocks(run, name):
    verify(run, name, (9, 2309, 0))
    assert re.findall(r"grid (\d+)", run.result.stdout) == ["16", "2"]


def test_scores_that_are_returned_are_stored(run):
    program = (
        CASES["tensor/attention"].path.read_text().replace("-> !rows {", "-> (!rows, !scores) {")
    )
    program = program.replace("return %out : !rows", "return %out, %weights : !rows, !scores")
    weights = run(program, *CASES["tensor/attention"].inputs)["result1"]
    close(weights.sum(2), np.ones(weights.shape[:2]))


@pytest.mark.on_device
def test_asynchronous_copies_only_read_their_source(device):
    case = CASES["tiles/matmul"]
    for target in [[], ["--target=sm_90a"]] if device == "cpu" else [[]]:
        flags = [*case.input_flags, *target, f"--device={device}", "--runs=1", "--json"]
        report = json.loads(tools.heddle("bench", case.path, *flags).stdout)
        assert report["bytes"] == (256 + 128) * 96 * 2 + 256 * 128 * 4
