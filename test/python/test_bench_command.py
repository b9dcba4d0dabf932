"""`heddle bench`. The only times asserted are those that mock_timed_cuda.c makes up."""

import json

import pytest
from mocking import build_driver
from refusing import message_of
from running import DOUBLE, GLOBAL

from scripts import tools
from scripts.cases import CASES_DIR

RECORD_MS = 0.001
COPY = f"""func.func @main(%from: memref<100xf64>, %to: memref<200xf64>, %unused: memref<7xf32>) {{
  scf.forall (%i) in (100) {{
    %v = memref.load %from[%i] : memref<100xf64>
    memref.store %v, %to[%i] : memref<200xf64>
  }} {GLOBAL}
  return
}}"""
FILL = """func.func @main(%v: f32) -> tensor<500xf32> {
  %empty = tensor.empty() : tensor<500xf32>
  %r = linalg.fill ins(%v : f32) outs(%empty : tensor<500xf32>) -> tensor<500xf32>
  return %r : tensor<500xf32>
}"""


@pytest.fixture(scope="module")
def timed_driver(tmp_path_factory):
    return build_driver("mock_timed_cuda.c", tmp_path_factory.mktemp("timed"))


@pytest.fixture
def bench(timed_driver):
    def start(program, *flags, status=0):
        env = {"LD_LIBRARY_PATH": str(timed_driver.parent)}
        return tools.run(tools.HEDDLE, "bench", "-", *flags, stdin=program, env=env, status=status)

    return start


def test_text(bench):
    # Two launches warm up, so the fourth is the median. A copy reads, and writes, 1 GB/s.
    assert bench(DOUBLE, "-i", "1000000xf32", "--runs=3").stdout.splitlines() == [
        "device: cuda (Mock GPU, sm_90a)",
        "time: 16001.0 us, the median of 3 runs",
        "bandwidth: 0.5 GB/s over 8000000 bytes, 25% of a copy's 2.0 GB/s",
    ]


@pytest.mark.parametrize(("flags", "runs", "median"), [([], 21, 13), (["--runs=1"], 1, 3)])
def test_json(bench, flags, runs, median):
    seconds = (median**2 + RECORD_MS) / 1e3
    assert json.loads(bench(DOUBLE, "-i", "1000xf32", "--json", *flags).stdout) == {
        "device": "cuda (Mock GPU, sm_90a)",
        "runs": runs,
        "seconds": pytest.approx(seconds),
        "bytes": 8000,
        "gigabytes_per_second": pytest.approx(8000 / seconds / 1e9),
        "copy_gigabytes_per_second": pytest.approx(2, rel=1e-4),
    }


def test_time_covers_all_kernels(bench):
    loop = COPY[COPY.index("  scf.forall") : COPY.index("  return")]
    report = json.loads(bench(COPY.replace(loop, 2 * loop), "--json", "--runs=1").stdout)
    assert report["seconds"] == pytest.approx((5**2 + 6**2 + RECORD_MS) / 1e3)


@pytest.mark.parametrize(
    ("program", "inputs", "moved"),
    [
        pytest.param(COPY, [], 800 + 1600, id="read, written and unused"),
        pytest.param(FILL, [1.5], 2000, id="new result"),
        pytest.param(
            (CASES_DIR / "auto" / "saxpy.mlir").read_text(),
            [2.5, "1000xf32", "1000xf32"],
            3 * 4000,
            id="result in place",
        ),
    ],
)
def test_bytes(bench, program, inputs, moved):
    flags = ["--json", "--runs=1", *tools.input_flags(*inputs)]
    assert json.loads(bench(program, *flags).stdout)["bytes"] == moved


def test_cpu_device_says_that_it_is_no_gpu(bench):
    device, time, bandwidth, note = bench(COPY, "--device=cpu", "--runs=1").stdout.splitlines()
    assert device == "device: cpu (as sm_80)"
    assert time.startswith("time: ") and "over 2400 bytes" in bandwidth
    assert "nothing about a GPU" in note


def test_json_on_the_cpu_device(bench):
    report = json.loads(bench(FILL, "-i", 1, "--device=cpu", "--runs=1", "--json").stdout)
    assert (report["device"], report["runs"], report["bytes"]) == ("cpu (as sm_80)", 1, 2000)
    assert report["gigabytes_per_second"] == pytest.approx(2000 / report["seconds"] / 1e9)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["-i", "4xf32", "--runs=0"], "--runs"),
        (["-i", "0xf32"], "nothing to time"),
        ([], "--input"),
    ],
)
def test_refusals(bench, flags, words):
    result = bench(DOUBLE, *flags, status=2)
    assert words in message_of(result)
    assert result.stdout == ""
