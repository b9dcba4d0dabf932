"""Holds every program in test/cases to what its header lines state."""

import json
import re

import numpy as np
import pytest

from scripts.cases import MAPPED_FOLDERS, load_cases
from scripts.tools import MLIR_OPT, heddle, input_flags, ptxas, run

MAPPED = load_cases(*MAPPED_FOLDERS)
# What stock MLIR needs before its GPU pipeline where linalg ops or copies remain in a kernel.
# The first three remove the copies of a tile onto itself that bufferization leaves.
LINALG_PASSES = ["--canonicalize", "--cse", "--canonicalize", "--convert-linalg-to-loops"]

either_way = pytest.mark.parametrize("flags", [[], ["--no-specialize"]], ids=["special", "general"])


def stating(*keys):
    return [case for case in MAPPED if case.header.keys() & set(keys)]


def check(case, *flags, status):
    result = heddle("check", case.path, *case.input_flags, *flags, "--json", status=status)
    return json.loads(result.stdout)


def test_no_header_line_is_misspelt():
    for case in load_cases(*MAPPED_FOLDERS, "broken", "refused"):
        keys = re.findall(r"^// ([a-z]+): ", case.path.read_text(), re.MULTILINE)
        assert keys == list(case.header), case


@pytest.mark.parametrize("case", load_cases("core"))
def test_run_doubles_numpy_arrays(case, tmp_path):
    # Every core program doubles each element of each argument, exactly once.
    random = np.random.default_rng(1)
    shapes = [[int(size) for size in text.split("x")[:-1]] for text in case.inputs]
    arrays = [random.standard_normal(shape, dtype=np.float32) for shape in shapes]
    files = [tmp_path / f"input{index}.npy" for index in range(len(arrays))]
    for file, array in zip(files, arrays, strict=True):
        np.save(file, array)

    result = heddle("run", case.path, *input_flags(*files), "--output-dir", tmp_path / "out")

    assert re.search(r"^device: \S", result.stdout, re.MULTILINE)
    for index, array in enumerate(arrays):
        output = np.load(tmp_path / "out" / f"arg{index}.npy")
        np.testing.assert_array_equal(output, array * 2, strict=True)


@pytest.mark.parametrize("case", stating("grid", "block"))
def test_first_launch_has_the_stated_sizes(case):
    output = heddle("run", case.path, *case.input_flags).stdout
    launch = re.search(r"^launch: grid (?P<grid>.*), block (?P<block>.*)$", output, re.MULTILINE)
    assert launch, output
    for key in case.header.keys() & {"grid", "block"}:
        assert [int(size) for size in launch[key].split(" x ")] == case.numbers(key), key


@pytest.mark.parametrize("case", stating("barriers"))
def test_no_more_barriers_than_stated(case):
    mapped = heddle("map", case.path, *case.input_flags).stdout
    assert "gpu.launch" in mapped
    assert mapped.count("gpu.barrier") <= int(case.header["barriers"])


@either_way
@pytest.mark.parametrize("case", MAPPED)
def test_check_passes(case, flags):
    report = check(case, *flags, status=0)
    assert report["findings"] == []
    if not any(text.startswith("0x") for text in case.inputs):
        assert report["launches"] > 0


@pytest.mark.parametrize("chip", ["sm_80", "sm_90"])
@pytest.mark.parametrize("case", MAPPED)
def test_ptxas_accepts(case, chip, tmp_path):
    # Without inputs, since the kernel of an empty array may fold away.
    ptx = tmp_path / "kernel.ptx"
    heddle("compile", case.path, "--target", chip, "--emit", "ptx", "-o", ptx)
    text = ptx.read_text()
    assert f".target {chip}" in text
    assert ".entry" in text
    assert "malloc" not in text
    assert ptxas(ptx, chip).read_bytes().startswith(b"\x7fELF")


def unescape(text):
    return re.sub(r"\\([0-9A-F]{2})", lambda match: chr(int(match[1], 16)), text)


@pytest.mark.parametrize("case", MAPPED)
def test_stock_pipeline_takes_the_output_to_ptx(case, tmp_path):
    mapped = heddle("map", case.path).stdout
    passes = LINALG_PASSES if "linalg." in mapped else []
    pipeline = (
        "--gpu-lower-to-nvvm-pipeline=cubin-chip=sm_80 cubin-features=+ptx80 cubin-format=isa"
    )
    lowered = run(MLIR_OPT, *passes, pipeline, stdin=mapped).stdout

    modules = re.findall(r'assembly = "([^"]*)"', lowered)
    assert modules
    for text in map(unescape, modules):
        assert ".entry" in text
        assert "malloc" not in text
        (tmp_path / "kernel.ptx").write_text(text.rstrip("\0"))
        ptxas(tmp_path / "kernel.ptx")


@pytest.mark.parametrize("case", load_cases("broken"))
def test_check_gives_the_stated_finding(case):
    findings = check(case, status=1)["findings"]
    assert case.header["finding"] in {finding["kind"] for finding in findings}

    messages = heddle("check", case.path, *case.input_flags, status=1).stderr
    assert re.search(rf"{case.path.name}:\d+:\d+: error: {case.header['finding']}: ", messages)


@pytest.mark.parametrize("command", ["map", "run", "check"])
@pytest.mark.parametrize("case", load_cases("refused"))
def test_refusal_has_the_stated_text(case, command):
    messages = heddle(command, case.path, *case.input_flags, status=2).stderr
    # Only the message counts: the file's name and the echoed source hold the same words.
    errors = re.findall(r"\.mlir:\d+:\d+: error: (.*)", messages)
    assert any(case.header["error"] in error for error in errors), messages
