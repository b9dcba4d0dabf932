"""The kit's speed table, on the CPU device and against a mock of the driver and cuBLAS."""

import json
import re
import shutil
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from bench.kit import report, speed
from bench.kit.build import ELEMENTS, Setup, write_kit
from bench.kit.device import CUDA_VERSIONS, MANIFEST, SPEED_FOLDER, SYMBOL
from bench.kit.formulas import find_difference
from bench.suite import CASES
from scripts.tools import run


@pytest.fixture(scope="module")
def pristine_kit(tmp_path_factory):
    kit = tmp_path_factory.mktemp("pristine") / "kit"
    write_kit(kit, list(CASES.values()), Setup("cpu"))
    return kit


@pytest.fixture
def kit(pristine_kit, tmp_path):
    return shutil.copytree(pristine_kit, tmp_path / "moved kit")


def keep_only(kit, *programs, device="cpu"):
    manifest = json.loads((kit / MANIFEST).read_text())
    manifest["device"] = device
    manifest["cases"] = {"auto/saxpy": manifest["cases"]["auto/saxpy"]}
    manifest["speed"] = {name: manifest["speed"][name] for name in programs}
    (kit / MANIFEST).write_text(json.dumps(manifest))


def run_kit(kit, status, env=None):
    """The cells of the speed table by program and heading, and the whole output."""
    result = run(sys.executable, kit / "run.py", status=status, env=env)
    table = re.search(r"^program .*?\n\n", result.stdout, re.MULTILINE | re.DOTALL)[0]
    headings, *rows = (re.split(r"  +", line) for line in table.strip().splitlines())
    return {row[0]: dict(zip(headings, row, strict=True)) for row in rows}, result


def replace_library(library, symbol, body):
    source = f"#include <stdlib.h>\nint {symbol}(void) {{ {body} }}"
    run("gcc", "-shared", "-fPIC", "-xc", "-", "-o", library, stdin=source)


@pytest.mark.links
def test_every_program_is_verified_and_timed_in_both_versions(kit):
    table, result = run_kit(kit, status=0)
    assert list(table) == list(CASES)
    for row in table.values():
        assert float(row["heddle"]) > 0
        assert float(row["CUDA"]) > 0
    assert len(re.findall(r"the copy's .* (met|MISSED)$", result.stdout, re.MULTILINE)) == 14


@pytest.mark.links
@pytest.mark.parametrize(
    ("body", "verdict", "next_cell"),
    [("return 0;", "wrong", r"[\d.]+"), ("abort();", "crashed", "not run")],
)
def test_a_bad_program_gets_no_time_and_spares_the_next(kit, body, verdict, next_cell):
    keep_only(kit, "histogram", "saxpy")
    replace_library(kit / SPEED_FOLDER / "histogram.so", SYMBOL, body)

    table, result = run_kit(kit, status=1)

    assert table["histogram"]["heddle"] == verdict
    assert re.fullmatch(next_cell, table["histogram"]["CUDA"])
    assert float(table["saxpy"]["heddle"]) > 0
    assert re.search(r"^histogram: .* not measured$", result.stdout, re.MULTILINE)
    assert result.stdout.endswith("failed in the speed table: histogram\n")


@pytest.mark.links
def test_a_peer_that_cannot_run_is_shown_and_fails_nothing(kit):
    keep_only(kit, "saxpy")
    replace_library(kit / SPEED_FOLDER / CUDA_VERSIONS, "cuda_saxpy", "return 35;")
    table, result = run_kit(kit, status=0)
    assert table["saxpy"]["CUDA"] == "error"
    assert "the CUDA runtime gave error 35" in result.stderr


@pytest.mark.links
def test_without_numpy_only_the_cases_run(kit):
    keep_only(kit, "saxpy")
    output = run(sys.executable, "-E", "-S", kit / "run.py").stdout
    assert re.search(r"speed: not measured, .* no NumPy\n\nPASSED: 1 of 1", output)


@pytest.mark.links
def test_events_copy_and_cublas(kit, tmp_path):
    driver = tmp_path / "libcuda.so.1"
    source = Path(__file__).with_name("mock_timed_cuda.c")
    run("gcc", "-O2", "-shared", "-fPIC", "-Wall", "-Werror", source, "-o", driver)
    (tmp_path / "libcublas.so.13").symlink_to(driver)
    keep_only(kit, "dot", "matmul", device="cuda")
    # One that does nothing keeps a compute-sanitizer of this machine's away from the mock.
    (tmp_path / "compute-sanitizer").write_text("#!/bin/sh\n")
    (tmp_path / "compute-sanitizer").chmod(0o755)
    env = {"LD_LIBRARY_PATH": str(tmp_path), "PATH": str(tmp_path)}

    table, result = run_kit(kit, status=0, env=env)

    # By the mock's clock, kernels take 1 us, cuBLAS 1.5, and a copy 1 more for each 1,000 bytes.
    matmul, dot = table["matmul"], table["dot"]
    assert (matmul["heddle"], matmul["CUDA"], matmul["cuBLAS"]) == ("1.0", "1.0", "1.5")
    assert (dot["heddle GB/s"], dot["copy GB/s"]) == (f"{2 * 4 * 98304 / 1000:.1f}", "2.0")
    assert dot["cuBLAS"] == "-"
    assert re.search(r"cuBLAS's +150.0% +at least 85% +met", result.stdout)


def test_targets():
    programs = {
        "saxpy": {"inputs": ["2.5", "100xf32", "100xf32"]},
        "histogram": {"inputs": ["1024xi32", "256xi32"]},
    }
    times = {
        "saxpy": {"copy": 2.0, "heddle": 3.75, "torch.compile": 15.0},
        "histogram": {"copy": 1.0, "heddle": 1.0, "torch.compile": 0.16},
        "matmul": {"heddle": 10.0, "cuBLAS": 8.0},
    }
    assert [row[1:] for row in speed.targets(programs, times)] == [
        ["80.0%", "at least 90%", "MISSED"],
        ["75.0%", "at least 70%", "met"],
        ["80.0%", "at least 100%", "MISSED"],
        ["80.0%", "at least 85%", "MISSED"],
    ]


def test_verification_tells_tf32_from_f32():
    a, b = np.random.default_rng(0).uniform(-1, 1, (2, 64, 4096)).astype(np.float32)
    expected = a.astype(np.float64) @ b.T

    def to_tf32(x):
        return ((x.view(np.int32) + 0x1000) & ~0x1FFF).view(np.float32)

    assert find_difference(a @ b.T, expected) is None
    assert find_difference(to_tf32(a) @ to_tf32(b).T, expected)
    assert find_difference(np.full_like(expected, np.nan), expected)


@pytest.mark.links
def test_half_precision_rows_reach_the_json_file_its_tables_and_its_chart(tmp_path):
    kit = tmp_path / "kit"
    write_kit(kit, [CASES["saxpy"], CASES["histogram"]], Setup("cpu", elements=ELEMENTS))
    table, _ = run_kit(kit, status=0)
    assert list(table) == ["saxpy", "histogram", "saxpy.f16", "saxpy.bf16"]

    results = json.loads((kit / "results.json").read_text())
    assert results["card"] == "CPU"
    assert results["cases"]["result"]["auto/saxpy"] == "ok"
    cell = f"{results['kernels']['saxpy.bf16']['heddle'] * 1e6:,.1f}"
    assert f"| saxpy.bf16 | {cell} | - |" in report.make_tables(results)
    bars = ElementTree.fromstring(report.make_chart(results)).findall("{*}rect")
    assert len(bars) == 6
