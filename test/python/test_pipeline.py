"""The stages, kernels as units, and the workspace."""

import json
import os
import re
import signal
import subprocess

import numpy as np
import pytest
from hosting import LAYERS, layers
from refusing import message_of
from running import close, floats, same

from bench import graphs
from bench.kit.models import read_model
from scripts import tools
from scripts.cases import CASES_DIR

STAGES = ["prepare", "partition", "configure", "schedule", "map"]
PASSES = ["prepare", "partition", "configure", "schedule-kernels", "inline-kernels", "map"]
PASSES += ["finish-mapping", "isolate", "simplify-host", "lower-to-loops", "outline"]
PASSES += ["add-interface", "call-runtime", "lower-kernels", "compile-kernels", "compile-host"]


def explain(path, *flags):
    return json.loads(tools.heddle("explain", path, "--json", *flags).stdout)


@pytest.fixture
def blocks(tmp_path):
    (tmp_path / "blocks.mlir").write_text(graphs.layers(3))
    return tmp_path / "blocks.mlir"


@pytest.mark.parametrize("stage", STAGES)
def test_each_stage_is_taken_back_in(blocks, stage, tmp_path):
    tools.heddle("map", blocks, f"--stop-after={stage}", "-o", tmp_path / "stage.mlir")
    text = (tmp_path / "stage.mlir").read_text()
    signs = ["tensor<", "heddle.kernel", "#heddle.config", "scf.forall", "gpu.launch"]
    assert signs[STAGES.index(stage)] in text
    assert not any(sign in text for sign in signs[STAGES.index(stage) + 1 :])
    report = tools.heddle("check", tmp_path / "stage.mlir", "--reference", blocks, "--rtol=1e-2")
    assert "the results match" in report.stdout


def test_each_stage_runs_alone_in_heddle_opt():
    text = LAYERS.read_text()
    for number, name in enumerate(PASSES):
        option = "=entry=layers" if number >= PASSES.index("isolate") else ""
        text = tools.run(tools.HEDDLE_OPT, f"--heddle-{name}{option}", stdin=text).stdout
    assert text.count("llvm.call @heddleQueue") == 3


@pytest.mark.parametrize("command", ["compile", "run", "check"])
def test_mlirs_flags_show_every_pass(command):
    def simplify(text):
        return text.lower().replace("-", "")

    printed = tools.heddle(command, LAYERS, "--mlir-print-ir-after-all").stderr
    timed = tools.heddle(command, LAYERS, "--mlir-timing").stderr
    for name in PASSES:
        assert f"(heddle-{name})" in printed
        assert simplify(f"heddle-{name}") in simplify(timed)


@pytest.mark.on_device
def test_equal_kernels_are_compiled_once_and_get_their_own_buffers(run):
    assert tools.heddle("compile", LAYERS, "-i", "8xf32").stdout.count(".entry") == 1
    same(run(LAYERS.read_text(), floats(8))["result0"], layers(floats(8)))
    assert "(3 times)" in run.result.stdout


@pytest.mark.on_device
def test_kernels_that_differ_in_one_constant_stay_apart(run):
    step = LAYERS.read_text().partition("func.func private")[2].partition("func.func @layers")[0]
    other = step.replace("@step", "@other").replace("addf %v, %v", "subf %v, %v")
    text = LAYERS.read_text().replace("@step(%a)", "@other(%a)") + "func.func private" + other
    bias = np.arange(1, 9, dtype=np.float32)
    same(run(text, floats(8))["result0"], 2 * bias[::-1] + bias)


def test_each_use_is_reported_at_its_own_line(blocks):
    lines = blocks.read_text().splitlines()
    products = {number + 1 for number, line in enumerate(lines) if "linalg.matmul" in line}
    checked = json.loads(tools.heddle("check", blocks, "--json", "--rtol=1e-2").stdout)
    assert len(products) == 6
    for report in explain(blocks), checked:
        assert products <= {kernel["line"] for kernel in report["kernels"]}


def test_the_workspace_does_not_grow_with_the_layers(tmp_path):
    sizes = []
    for count in (2, 6):
        (tmp_path / "blocks.mlir").write_text(graphs.layers(count))
        sizes += [explain(tmp_path / "blocks.mlir")["workspace_bytes"]]
    assert 0 < sizes[0] == sizes[1] <= 5 * 16 * 256 * 4


@pytest.mark.on_device
def test_intermediates_that_share_bytes_keep_their_values(run):
    h, weights = floats(16, 256), [floats(256, 256) * (n + 1) / 8 for n in range(8)]
    actual = run(graphs.layers(4), h, *weights)["result0"]
    for up, down in zip(weights[::2], weights[1::2], strict=True):
        h = h + np.tanh(h / np.square(h).sum(1, keepdims=True) @ up) @ down
    close(actual, h)


def test_dynamic_intermediates_are_freed_in_stream_order(driver, tmp_path):
    (tmp_path / "dynamic.mlir").write_text(
        LAYERS.read_text()
        .replace("tensor<8xf32>", "tensor<?xf32>")
        .replace("tensor.empty()", "tensor.empty(%n)")
        .replace("ins(%bias", "ins(%x")
        .replace("%last =", "%c0 = arith.constant 0 : index\n%n = tensor.dim %x, %c0 : !t\n%last =")
        .replace("%bias =", "//")
    )
    driver.run(tools.HEDDLE, "run", tmp_path / "dynamic.mlir", "-i", "8xf32", "--no-specialize")
    driver.assert_order("cuLaunchKernel", "cuLaunchKernel", "cuMemFreeAsync", "cuLaunchKernel")
    assert driver.names.count("cuMemAllocFromPoolAsync") == driver.names.count("cuMemFreeAsync")


CONSTANTS = """!t = tensor<4xf32>
func.func @main(%x: !t) -> (!t, tensor<1000x1000xf32>) {
  %table = arith.constant dense<[1.0, 4.0, 9.0, 16.0]> : !t
  %threes = arith.constant dense<3.0> : !t
  %large = arith.constant dense<0.5> : tensor<1000x1000xf32>
  %roots = math.sqrt %table : !t
  %scaled = linalg.mul ins(%roots, %threes : !t, !t) outs(%table : !t) -> !t
  %r = arith.addf %x, %scaled : !t
  return %r, %large : !t, tensor<1000x1000xf32>
}"""


@pytest.mark.on_device
def test_constants_are_folded_and_splats_are_never_stored(run):
    results = run(CONSTANTS, floats(4))
    same(results["result0"], floats(4) + np.float32([3, 6, 9, 12]))
    same(results["result1"], np.full((1000, 1000), 0.5, np.float32))
    mapped = tools.heddle("map", run.source).stdout
    assert re.findall(r"memref.global .* = dense<(.*)>", mapped) == [
        "[3.000000e+00, 6.000000e+00, 9.000000e+00, 1.200000e+01]"
    ]


def test_a_whole_model_has_few_distinct_kernels(tmp_path):
    (tmp_path / "gpt2.mlir").write_text(read_model("gpt2"))
    result = tools.heddle("compile", tmp_path / "gpt2.mlir", "-o", tmp_path / "gpt2.ptx")
    assert result.stderr == ""
    # Its twelve layers are alike. A kernel that reads an argument has two versions.
    assert (tmp_path / "gpt2.ptx").read_text().count(".entry") < 40
    tools.ptxas(tmp_path / "gpt2.ptx")
    host = tools.heddle("map", tmp_path / "gpt2.mlir", "--stop-after=partition").stdout
    assert "memref.load" not in host.partition("func.func @main(")[2].partition("func.func")[0]


@pytest.mark.on_device
def test_a_short_serial_loop_between_kernels_stays_on_the_device(run):
    program = """!row = memref<16xi32>
    func.func @main(%a: !row) {
      %c1 = arith.constant 1 : index
      %c16 = arith.constant 16 : index
      %sums = memref.alloc() : !row
      linalg.mul ins(%a, %a : !row, !row) outs(%sums : !row)
      scf.for %i = %c1 to %c16 step %c1 {
        %before = arith.subi %i, %c1 : index
        %x = memref.load %sums[%before] : !row
        %y = memref.load %sums[%i] : !row
        %sum = arith.addi %x, %y : i32
        memref.store %sum, %sums[%i] : !row
      }
      linalg.add ins(%a, %sums : !row, !row) outs(%a : !row)
      return
    }"""
    a = np.arange(16, dtype=np.int32)
    same(run(program, a)["arg0"], a + np.cumsum(a * a, dtype=np.int32))
    assert run.result.stdout.count("launch:") == 3


@pytest.mark.parametrize("flags", [["compile", "-o"], ["explain", "--html"]])
def test_the_source_is_never_written_over(tmp_path, flags):
    source, text = tmp_path / "a.mlir", (CASES_DIR / "auto" / "dot.mlir").read_text()
    source.write_text(text)
    (tmp_path / "link").symlink_to(source)
    for output in source, tmp_path / "link":
        assert "is an input" in message_of(tools.heddle(*flags, output, source, status=2))
    assert source.read_text() == text


def test_a_fault_of_heddle_exits_with_3(tmp_path):
    fifo = tmp_path / "program.mlir"
    os.mkfifo(fifo)
    process = subprocess.Popen([tools.HEDDLE, "map", fifo], stderr=subprocess.PIPE, text=True)
    # Once it reads its source, its handlers are in place.
    with fifo.open("w"):
        process.send_signal(signal.SIGSEGV)
        assert "internal fault" in process.communicate()[1] and process.returncode == 3


def test_an_instruction_that_the_target_lacks_is_refused():
    cases = tools.ROOT / "test" / "cases" / "faults"
    for name in "stmatrix", "cp_async_wait":
        message = tools.heddle("compile", cases / f"{name}.mlir", "--target=sm_75", status=2).stderr
        assert "target" in message and "Cannot select" not in message
