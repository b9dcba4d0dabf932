"""The CUDA path against mock_cuda.c. This shows what we ask of a driver, not what a GPU does."""

import sys
from pathlib import Path

import numpy as np
import pytest

from bench.kit.build import Setup, write_kit
from scripts.cases import CASES_DIR, read_case
from scripts.tools import HEDDLE, ptxas, run

HERE = Path(__file__).parent
ONE_OP = CASES_DIR / "core" / "one_op.mlir"


def test_run_makes_its_calls_in_order(driver, tmp_path):
    array = np.random.default_rng(0).standard_normal((3, 5, 4, 32), dtype=np.float32)
    np.save(tmp_path / "in.npy", array)

    result = driver.run(HEDDLE, "run", ONE_OP, "-i", tmp_path / "in.npy", "--output-dir", tmp_path)

    assert "Mock GPU" in result.stdout
    assert driver.names[0] == "cuInit"
    driver.assert_order("cuCtxSetCurrent", "cuModuleLoadDataEx", "cuLaunchKernel")
    driver.assert_order(
        "cuMemAlloc_v2",
        "cuMemcpyHtoDAsync_v2",
        "cuLaunchKernel",
        "cuMemcpyDtoHAsync_v2",
        "cuStreamSynchronize",
        "cuMemFree_v2",
    )
    assert driver.names.count("cuMemAlloc_v2") == driver.names.count("cuMemFree_v2")
    assert driver.arguments("cuLaunchKernel") == ["grid=3,5,1 block=32,4,1 shared=0 stream=(nil)"]
    # The mock runs no kernel, so the data makes the round trip unchanged.
    np.testing.assert_array_equal(np.load(tmp_path / "arg0.npy"), array)


def test_run_compiles_for_the_gpu_at_hand(driver):
    driver.run(HEDDLE, "run", ONE_OP)
    assert ".target sm_90a" in driver.ptx.read_text()
    ptxas(driver.ptx, "sm_90a")


@pytest.mark.links
@pytest.mark.parametrize("is_stored", [False, True])
def test_object_loads_and_opts_in_once_and_uses_the_stream(driver, link_program, is_stored):
    driver.run(link_program("reverse", "cuda", is_stored=is_stored), 0, 2, "0x50")

    driver.assert_order("cuModuleGetFunction", "cuFuncSetAttribute", "cuLaunchKernel")
    assert driver.names.count("cuModuleLoadDataEx") == 1
    assert driver.arguments("cuFuncSetAttribute") == ["8 65536"]
    launches = driver.arguments("cuLaunchKernel")
    assert len(launches) == 2
    assert all(launch.endswith("shared=65536 stream=0x50") for launch in launches)
    ptxas(driver.ptx)


@pytest.mark.links
@pytest.mark.parametrize(("rows", "grids"), [(7, ["grid=7,1,1"]), (0, [])])
def test_grid_follows_dynamic_sizes(driver, link_program, rows, grids):
    driver.run(link_program("scale", "cuda"), 200, rows, 8, 8, 100)
    assert [launch.split()[0] for launch in driver.arguments("cuLaunchKernel")] == grids


@pytest.mark.links
def test_host_code_reads_device_memory_through_a_copy(driver, link_program):
    # The program itself copies once more, after the function has returned.
    driver.run(link_program("squares", "cuda"), 1000)
    copy_and_wait = ["cuMemcpyDtoHAsync_v2", "cuStreamSynchronize"]
    driver.assert_order("cuLaunchKernel", *copy_and_wait, *copy_and_wait, "cuMemFree_v2")


def assert_every_failure_is_reported(driver, *command):
    driver.run(*command)
    names = driver.names
    assert "cuLaunchKernel" in names
    for number, name in enumerate(names, start=1):
        messages = driver.run(*command, fail_at=number, status=2).stderr
        assert f"{name} failed with CUDA error 999: injected failure" in messages, number


def test_run_reports_every_failed_call(driver):
    program = HERE / "programs" / "reverse.mlir"
    assert_every_failure_is_reported(driver, HEDDLE, "run", program, "--device=cuda")


@pytest.mark.links
@pytest.mark.parametrize(("name", "arguments"), [("reverse", [0, 1, 0]), ("squares", [10])])
def test_object_reports_every_failed_call(driver, link_program, name, arguments):
    assert_every_failure_is_reported(driver, link_program(name, "cuda"), *arguments)


@pytest.mark.links
def test_kit_notices_that_no_kernel_ran(driver, tmp_path):
    write_kit(tmp_path / "kit", [read_case(ONE_OP)], Setup("cuda"))
    output = driver.run(sys.executable, tmp_path / "kit" / "run.py", status=1).stdout
    assert "Mock GPU" in output
    assert ["core/one_op", "wrong"] in [line.split() for line in output.splitlines()]
    driver.assert_order("cuMemcpyHtoDAsync_v2", "cuLaunchKernel", "cuMemcpyDtoHAsync_v2")


def test_asking_for_cuda_without_a_driver_is_an_error(without_driver):
    result = run(HEDDLE, "run", ONE_OP, "--device=cuda", env=without_driver, status=2)
    assert "no CUDA driver" in result.stderr


def test_run_uses_the_cpu_without_a_driver(without_driver):
    device = run(HEDDLE, "run", ONE_OP, env=without_driver).stdout.splitlines()[0]
    assert device.startswith("device: ")
    assert "cpu" in device.lower()


@pytest.mark.links
def test_object_without_a_driver_returns_an_error(link_program, without_driver):
    result = run(link_program("squares", "cuda"), 10, env=without_driver, status=2)
    assert "no CUDA driver" in result.stderr


@pytest.mark.parametrize(("chip", "target"), [(80, "sm_80"), (91, "sm_90")])
def test_run_takes_the_newest_target_that_the_gpu_can_run(driver, chip, target):
    assert f"Mock GPU 0, {target}" in driver.run(HEDDLE, "run", ONE_OP, chip=chip).stdout
    assert f".target {target}" in driver.ptx.read_text()


@pytest.mark.links
def test_own_buffers_are_allocated_on_the_stream(driver, link_program):
    driver.run(link_program("squares", "cuda"), 1000)
    driver.assert_order("cuMemPoolCreate", "cuMemAllocFromPoolAsync", "cuLaunchKernel")
    assert "cuMemAlloc_v2" not in driver.names
