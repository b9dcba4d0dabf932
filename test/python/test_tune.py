"""`heddle tune` searches as it should on a driver with scripted times, and its file is obeyed."""

import json
import os
import signal
import subprocess

import pytest
from mocking import build_driver
from running import close, floats
from tiling import explain

from scripts import tools
from scripts.cases import load_cases

PRODUCT = """func.func @main(%a: memref<96x96xf32>, %b: memref<96x96xf32>, %c: memref<96x96xf32>) {
  linalg.matmul ins(%a, %b : memref<96x96xf32>, memref<96x96xf32>) outs(%c : memref<96x96xf32>)
  return
}"""
INPUTS = tools.input_flags(*["96x96xf32"] * 3)


@pytest.fixture(scope="session")
def scripted(tmp_path_factory):
    return build_driver("mock_scripted_cuda.c", tmp_path_factory.mktemp("scripted")).parent


class Tuner:
    def __init__(self, folder, driver):
        self.source, self.file = folder / "product.mlir", folder / "tuning.json"
        self.driver = driver
        self.source.write_text(PRODUCT)

    def get_command(self, *flags):
        return [tools.HEDDLE, "tune", self.source, *INPUTS, "--runs=3", "-o", self.file, *flags]

    def get_env(self, script):
        return {"LD_LIBRARY_PATH": str(self.driver), "MOCK_CUDA_SCRIPT": f" {script}"}

    def __call__(self, script, *flags, status=0):
        return tools.run(*self.get_command(*flags), env=self.get_env(script), status=status)

    @property
    def entries(self):
        return json.loads(self.file.read_text())["entries"]

    def rewrite(self, **fields):
        entries = [entry | fields for entry in self.entries]
        self.file.write_text(json.dumps({"version": 1, "entries": entries}))

    def map(self, target="sm_90a", status=0):
        flags = [*INPUTS, f"--target={target}", "--tuning", self.file, "--stop-after=configure"]
        return tools.heddle("map", self.source, *flags, status=status)


@pytest.fixture
def tune(tmp_path, scripted):
    return Tuner(tmp_path, scripted)


@pytest.fixture
def tuned(tune):
    tune("", "--budget=0.001")
    tune.rewrite(config="#heddle.config<tile = [16, 32, 16], warps = 1>")
    return tune


def test_the_fastest_is_kept_and_obeyed(tune):
    candidates = explain(tune.source, "--target=sm_90a")[0]["candidates"]
    assert candidates[0]["warps"] == 8 and {1, 2, 4} < {one["warps"] for one in candidates}
    result = tune("256=5 128=4 64=2 32=3")
    assert result.stderr.count(" us\n") == len(candidates)
    (entry,) = tune.entries
    assert (entry["target"], entry["card"]) == ("sm_90a", "Mock GPU")
    assert (entry["seconds"], entry["default_seconds"]) == pytest.approx((2e-3, 5e-3), rel=1e-2)
    assert "warps = 2" in entry["config"] and entry["config"] in result.stdout
    mapped = tune.map()
    assert entry["config"] in mapped.stdout and not mapped.stderr


def test_candidates_that_fail_are_skipped(tune):
    result = tune("256=5 128=fault 64=crash 32=wrong")
    for reason in ("illegal memory access", "its process died", "results differ"):
        assert reason in result.stderr
    assert "warps = 8" in tune.entries[0]["config"]


def test_a_candidate_that_hangs_is_skipped(tune):
    assert "skipped: it takes too long" in tune("64=hang 32=1").stderr
    assert "warps = 1" in tune.entries[0]["config"]


def test_a_default_that_fails_leaves_no_file(tune):
    assert "fails in its default configurations" in tune("256=fault", status=2).stderr
    assert not tune.file.exists()


def test_the_budget_ends_the_search(tune):
    assert "the budget is spent" in tune("64=1", "--budget=0.001").stdout
    assert "warps = 8" in tune.entries[0]["config"]


def test_an_interruption_keeps_what_was_found(tune):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    env = os.environ | tune.get_env("128=1 32=hang")
    with subprocess.Popen(tune.get_command(), env=env, **pipes) as process:
        next(line for line in process.stderr if "warps = 4" in line)
        process.send_signal(signal.SIGINT)
        assert "interrupted; candidates not tried" in process.communicate(timeout=60)[0]
    assert process.returncode == 0 and "warps = 4" in tune.entries[0]["config"]


def test_a_file_keeps_the_entries_of_other_cards(tuned):
    tuned.rewrite(card="Another")
    tuned("", "--budget=0.001")
    assert [entry["card"] for entry in tuned.entries] == ["Another", "Mock GPU"]


def test_an_earlier_result_stays_until_it_is_beaten(tuned):
    before = tuned.entries
    assert before[0]["config"] in tuned("", "--budget=0.001").stdout and tuned.entries == before
    tuned("32=2 64=1")
    assert "warps = 2" in tuned.entries[0]["config"]


def test_entries_that_do_not_apply_get_a_remark(tuned):
    assert "tile = [16, 32, 16]" in tuned.map().stdout
    other = tuned.map("sm_80")
    assert "1 of 1 tuning entries are ignored" in other.stderr
    assert "tile = [16, 32, 16]" not in other.stdout
    for config in ("#heddle.config<tile = [3, 3, 3]>", "nonsense"):
        tuned.rewrite(config=config)
        assert "remark: the tuned configuration is ignored" in tuned.map().stderr
    tuned.source.write_text(PRODUCT.replace("ins(%a, %b", "ins(%a, %a"))
    assert "1 of 1 tuning entries are ignored" in tuned.map().stderr


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ('{"version": 1, "entries": [', "it is not JSON"),
        ('{"version": 2, "entries": []}', "it has version 2"),
        ('{"version": 1, "entries": [{"kernel": 3}]}', "expected string at file.entries[0].kernel"),
        ("[]", "expected object"),
    ],
)
def test_a_damaged_file_is_an_error_and_is_left_alone(tune, text, reason):
    tune.file.write_text(text)
    assert reason in tune.map(status=2).stderr and reason in tune("", status=2).stderr
    assert tune.file.read_text() == text


def test_a_file_of_version_1_still_applies(tune):
    tune.file = tools.ROOT / "test/python/programs/tuning_1.json"
    mapped = tune.map()
    assert "tile = [32, 32, 16]" in mapped.stdout and not mapped.stderr


def test_without_a_gpu_nothing_is_timed(tune, without_driver):
    result = tools.run(*tune.get_command(), env=without_driver, status=2)
    assert "nothing was timed" in result.stderr and not tune.file.exists()
    assert "candidate 3: " in tools.heddle("explain", tune.source, "--candidates").stdout


def test_python_obeys_a_tuning_file(heddle, tuned):
    options = {"target": "sm_90a", "tuning": tuned.file}
    (kernel,) = heddle.explain(tuned.source, *["96x96xf32"] * 3, **options)["kernels"]
    assert kernel["config"]["tile"] == [16, 32, 16]
    a, c = floats(96, 96), 0 * floats(96, 96)
    heddle.compile(tuned.source, device="cpu", **options)(a, a, c)
    close(c, a @ a)


@pytest.mark.on_device
def test_tuning_on_the_driver_at_hand(device, tmp_path):
    if device == "cpu":
        pytest.skip("it needs a driver that runs kernels")
    (case,), file = (
        (one for one in load_cases("auto") if "row_sum" in one.name),
        tmp_path / "t.json",
    )
    result = tools.heddle("tune", case.path, *case.input_flags, "--runs=1", "-o", file)
    assert "skipped" not in result.stderr and result.stderr.count(" us\n") > 1
    ran = tools.heddle("run", case.path, *case.input_flags, "--tuning", file)
    assert not ran.stderr
