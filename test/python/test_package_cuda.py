"""The package's CUDA path, against the mock driver. That runs no kernels, so values come from
copies and host code, and the rest is read from the driver's calls and the PTX."""

import gc
import os
import re
import sys
from ctypes import byref, c_void_p
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from calling import EXCHANGE, SAXPY, add, double, identity, random, two_steps
from hosting import LAYERS
from lending import ReadOnlyArray
from numpy.testing import assert_array_equal

from scripts import tools

pytestmark = pytest.mark.links

STREAM, ON_STREAM = 0x5000, "stream=0x5000"
SET = """
func.func @set(%a: tensor<8xf32>, %i: index, %v: f32) -> tensor<8xf32> {
  %new = tensor.insert %v into %a[%i] : tensor<8xf32>
  return %new : tensor<8xf32>
}"""


def on_mock(body):
    """Runs `body(heddle, gpu)` in a new interpreter, since a process loads its driver once."""

    def test(driver):
        path = [tools.BUILD_DIR / "python", tools.ROOT, Path(__file__).parent]
        driver.env["PYTHONPATH"] = os.pathsep.join(map(str, path))
        call = f"{__name__}.{body.__name__}.body(heddle, lending.Gpu())"
        result = driver.run(sys.executable, "-c", f"import heddle, lending, {__name__}; {call}")
        assert result.stderr == ""

    test.body = body
    return test


def names(calls):
    return [call.split()[0] for call in calls]


@on_mock
def test_gpu_arrays_are_not_copied_and_all_work_is_on_the_callers_stream(heddle, gpu):
    kernel, x, y = heddle.compile(SAXPY), gpu.array(random(4096)), gpu.array(random(4096))
    for stream in (STREAM, SimpleNamespace(cuda_stream=STREAM), SimpleNamespace(ptr=STREAM)):
        _, calls = gpu.trace(kernel, 2, x, y, stream=stream)
        assert names(calls) == ["cuLaunchKernel"] and calls[0].endswith(ON_STREAM), calls
    assert x.streams == y.streams == [STREAM] * 3
    assert (kernel.device, kernel.compilations) == ("cuda", 1)
    assert ".target sm_90a" in gpu.ptx


@on_mock
def test_an_unknown_stream_is_waited_for_and_torchs_is_found(heddle, gpu):
    kernel, x, y = heddle.compile(SAXPY), gpu.array(random(64)), gpu.array(random(64))
    assert names(gpu.trace(kernel, 2, x, y)[1]) == ["cuLaunchKernel", "cuStreamSynchronize"]
    assert x.streams == [1]
    current = SimpleNamespace(current_stream=lambda: SimpleNamespace(cuda_stream=STREAM))
    sys.modules["torch"] = SimpleNamespace(cuda=current)
    y.__class__ = type("Tensor", (type(y),), {"__module__": "torch"})
    (launch,) = gpu.trace(kernel, 2, x, y)[1]
    assert launch.endswith(ON_STREAM)


@on_mock
def test_misaligned_or_overlapping_arrays_get_the_general_version(heddle, gpu):
    flat = gpu.array(random(4096))
    # Only buffers that are known to be distinct let the two steps share a kernel.
    for starts, vectors, compilations in (
        ((0, 1024, 2048), [True], 1),
        ((1, 1029, 2055), [False, False], 2),
        ((0, 1020, 2048), [True, True], 2),
    ):
        kernel = heddle.compile(two_steps(), may_overlap=True)
        _, calls = gpu.trace(kernel, *(flat[at : at + 1024] for at in starts), stream=STREAM)
        assert set(names(calls)) == {"cuLaunchKernel"}, calls
        launched = re.findall(r"cuModuleGetFunction (\w+)", gpu.log.read_text())
        bodies = [gpu.ptx.split(f".entry {name}(")[1].split(".entry")[0] for name in launched]
        assert [".v4." in body for body in bodies] == vectors, starts
        assert kernel.compilations == compilations, starts


@on_mock
def test_a_strided_view_reaches_its_own_elements(heddle, gpu):
    values = random(40)
    whole = gpu.array(values)
    assert heddle.compile(EXCHANGE)(whole[5::3], 4, 9) == values[17]
    values[17] = 9
    assert_array_equal(gpu.inspect(whole)[1], values)


@on_mock
def test_a_tensor_is_overwritten_only_when_allowed(heddle, gpu):
    before, after = random(8), random(8)
    after[3] = 9
    for in_place in (False, True):
        a = gpu.array(before)
        result = heddle.compile(SET, in_place=in_place)(a, 3, 9, stream=STREAM)
        gc.collect()
        address, values = gpu.inspect(result)
        assert_array_equal(values, after)
        assert_array_equal(gpu.inspect(a)[1], after if in_place else before)
        assert (address == a.address) == in_place


@on_mock
def test_a_tensor_keeps_its_value_when_its_memory_is_written(heddle, gpu):
    source = """
    func.func @f(%t: tensor<8xf32>, %m: memref<8xf32>, %i: index, %v: f32) -> f32 {
      memref.store %v, %m[%i] : memref<8xf32>
      %old = tensor.extract %t[%i] : tensor<8xf32>
      return %old : f32
    }"""
    for a in (random(8), gpu.array(random(8))):
        assert heddle.compile(source)(a, a, 3, 9) == random(8)[3]
    assert gpu.inspect(a)[1][3] == 9


@on_mock
def test_one_array_may_stand_for_two_tensors_in_place(heddle, gpu):
    source = """
    func.func @f(%a: tensor<8xf32>, %b: tensor<8xf32>, %i: index, %v: f32)
        -> (tensor<8xf32>, tensor<8xf32>) {
      %new = tensor.insert %v into %a[%i] : tensor<8xf32>
      return %new, %b : tensor<8xf32>, tensor<8xf32>
    }"""
    a, changed = gpu.array(random(8)), random(8)
    changed[3] = 9
    results = heddle.compile(source, in_place=True)(a, a, 3, 9)
    assert_array_equal([gpu.inspect(result)[1] for result in results], [changed, random(8)])


@on_mock
def test_a_result_is_lent_waits_for_other_streams_and_is_freed_last(heddle, gpu):
    source = """
    func.func @copy(%a: memref<2x3xf32>) -> memref<2x3xf32> {
      %new = memref.alloc() : memref<2x3xf32>
      memref.copy %a, %new : memref<2x3xf32> to memref<2x3xf32>
      return %new : memref<2x3xf32>
    }"""
    kernel = heddle.compile(source)
    result, calls = gpu.trace(kernel, gpu.array(random(2, 3)), stream=STREAM)
    assert all(call.endswith(ON_STREAM) and "Synchronize" not in call for call in calls), calls
    assert isinstance(result, heddle.DeviceArray) and result.shape == (2, 3)
    with pytest.raises(TypeError, match="on the GPU"):
        np.asarray(result)
    assert kernel(result, stream=STREAM).shape == (2, 3)
    assert gpu.trace(result.__dlpack__, stream=STREAM)[1] == []
    capsule, calls = gpu.trace(result.__dlpack__, stream=0x6000)
    assert calls == [f"cuStreamSynchronize {ON_STREAM}"]
    del result
    assert "cuMemFree" not in gpu.log.read_text()
    del capsule
    assert gpu.log.read_text().count("cuMemFree") == 1


@on_mock
def test_unsuitable_gpu_arrays_are_named_and_nothing_runs(heddle, gpu):
    kernel, good = heddle.compile(double("memref<?xf32>")), gpu.array(random(8))
    elsewhere, closed = gpu.array(random(8)), gpu.array(random(8))
    elsewhere.ordinal = 1
    closed.__dlpack__ = lambda stream: np.zeros(8, "M8[s]").__dlpack__()
    for bad, message in (
        (gpu.array(random(16))[::2], r"strides \(2,\)"),
        (gpu.array(random(8))[::-1], r"strides \(-1,\)"),
        (gpu.array(np.zeros(8, np.int32)), "i32"),
        (gpu.array(random(8, 1)), r"\(8, 1\)"),
        (random(8), "on the host"),
        (elsewhere, "on GPU 1"),
        (closed, "cannot be lent"),
    ):
        with pytest.raises(heddle.ArgumentError, match=f"argument 1 needs .*{message}"):
            kernel(good, bad)
    with pytest.raises(heddle.ArgumentError, match="CPU device"):
        heddle.compile(identity("memref<?xf32>"), device="cpu")(good)
    for stream in ("main", -1, 2**64):
        with pytest.raises(heddle.ArgumentError, match="stream"):
            kernel(good, good, stream=stream)
    with pytest.raises(heddle.ArgumentError, match="argument 1 overlaps argument 0"):
        kernel(good[1:], good[:-1])
    with pytest.raises(heddle.Error, match="argument 2 overlaps argument 1"):
        heddle.compile(SAXPY, may_overlap=True)(2, good[:4], good[2:6])
    assert "cuLaunchKernel" not in gpu.log.read_text()


@on_mock
def test_numpy_arrays_are_copied_there_and_back(heddle, gpu):
    a, expected = random(9), random(9)
    expected[-3] = 7
    old, calls = gpu.trace(heddle.compile(EXCHANGE), a[::-1], 2, 7, stream=STREAM)
    assert old == random(9)[-3]
    assert_array_equal(a, expected)
    assert all(call.endswith(ON_STREAM) for call in calls if "stream=" in call), calls
    log = gpu.log.read_text()
    assert log.count("cuMemAlloc") == log.count("cuMemFree") == 1


@on_mock
def test_driver_errors_and_host_faults_raise_and_the_kernel_runs_again(heddle, gpu):
    kernel, a = heddle.compile(add()), random(64)
    os.environ["MOCK_CUDA_MEMORY"] = "8"
    with pytest.raises(heddle.RunError, match="out of memory"):
        kernel(a, a)
    del os.environ["MOCK_CUDA_MEMORY"]
    exchange, on_gpu = heddle.compile(EXCHANGE), gpu.array(a)
    with pytest.raises(heddle.RunError, match="faulted"):
        exchange(on_gpu, 2**40, 0)
    assert exchange(on_gpu, 1, 0) == a[1]


@on_mock
def test_any_call_to_the_driver_may_fail(heddle, gpu):
    kernel, x, y = heddle.compile(SAXPY), gpu.array(random(64)), gpu.array(random(64))
    kernel(2, x, y)
    failed = []
    while "cuStreamSynchronize" not in failed:
        so_far = len(gpu.log.read_text().splitlines())
        os.environ["MOCK_CUDA_FAIL_AT"] = str(so_far + len(failed) + 1)
        with pytest.raises(heddle.RunError, match="injected failure") as caught:
            kernel(2, x, y)
        failed.append(str(caught.value).split()[0])
    assert "cuLaunchKernel" in failed
    assert names(gpu.trace(kernel, 2, x, y, stream=STREAM)[1]) == ["cuLaunchKernel"]


@on_mock
def test_a_tensor_that_is_only_written_is_not_copied_and_nothing_waits(heddle, gpu):
    source = """!t = tensor<64xf32>
    func.func @f(%x: !t, %out: !t) -> !t {
      %r = linalg.exp ins(%x : !t) outs(%out : !t) -> !t
      return %r : !t
    }"""
    kernel, x, out = heddle.compile(source), gpu.array(random(64)), gpu.array(random(64))
    _, calls = gpu.trace(lambda: kernel(x, out, stream=STREAM).shape)
    assert names(calls) == ["cuMemAllocFromPoolAsync", "cuLaunchKernel", "cuMemFreeAsync"]
    assert all(call.endswith(ON_STREAM) for call in calls), calls


@on_mock
def test_constants_are_uploaded_once_until_the_kernel_is_unloaded(heddle, gpu):
    kernel, x = heddle.compile(LAYERS), gpu.array(random(8))

    def count_uploads(kernel):
        return names(gpu.trace(kernel, x, stream=STREAM)[1]).count("cuMemcpyHtoDAsync_v2")

    assert [count_uploads(kernel) for _ in range(3)] == [1, 0, 0]
    kernel.unload()
    assert count_uploads(kernel) == 1
    del kernel
    gc.collect()
    assert "cuModuleUnload" in gpu.log.read_text()


@on_mock
def test_a_read_only_array_is_never_written(heddle, gpu):
    a, b = gpu.array(random(8)), gpu.array(random(8))
    a.__class__ = ReadOnlyArray
    kernel = heddle.compile(double("memref<?xf32>"))
    kernel(a, b)
    with pytest.raises(heddle.ArgumentError, match="argument 1 is written, and is read-only"):
        kernel(b, a)
    assert gpu.inspect(heddle.compile(SET, in_place=True)(a, 3, 9))[1][3] == 9
    assert_array_equal(gpu.inspect(a[:])[1], random(8))


@on_mock
def test_an_array_lives_until_its_stream_is_done_with_it(heddle, gpu):
    kernel, x, y = heddle.compile(SAXPY), gpu.array(random(64)), gpu.array(random(64))
    # A real library frees the memory when the capsule goes.
    brief, capsule = gpu.array(random(64)), x.__dlpack__()
    brief.__dlpack__ = lambda **_: capsule
    unused = sys.getrefcount(capsule)
    os.environ["MOCK_CUDA_BUSY"] = "1"
    kernel(2, brief, y, stream=STREAM)
    assert f"cuEventRecord {ON_STREAM}" in gpu.log.read_text()
    kernel(2, x, y, stream=STREAM)
    assert sys.getrefcount(capsule) > unused
    os.environ["MOCK_CUDA_BUSY"] = "0"
    kernel(2, x, y, stream=STREAM)
    assert sys.getrefcount(capsule) == unused
    # So does a result that is a view of it, on whichever stream that is used.
    view = heddle.compile(identity("memref<64xf32>"))(brief, stream=STREAM)
    kernel(2, view, y, stream=STREAM + 1)
    del view
    assert sys.getrefcount(capsule) > unused
    del kernel
    assert sys.getrefcount(capsule) == unused


@on_mock
def test_a_call_that_cannot_hold_its_arrays_fails(heddle, gpu):
    kernel, x, y = heddle.compile(SAXPY), gpu.array(random(64)), gpu.array(random(64))
    counts = []
    for _ in range(3):
        kernel(2, x, y, stream=STREAM)
        counts.append(len(calls := names(gpu.log.read_text().splitlines())))
    assert calls[-3:] == ["cuStreamIsCapturing", "cuEventCreate", "cuEventRecord"]
    os.environ["MOCK_CUDA_FAIL_AT"] = str(2 * counts[2] - counts[1] - 2)
    with pytest.raises(heddle.RunError, match="cuStreamIsCapturing"):
        kernel(2, x, y, stream=STREAM)


@on_mock
def test_a_kernel_is_compiled_for_the_gpu_that_is_current(heddle, gpu):
    for ordinal, chip in enumerate(["90", "80"]):
        os.environ["MOCK_CUDA_CHIP"] = chip
        gpu.call("cuDevicePrimaryCtxRetain", byref(context := c_void_p()), ordinal)
        gpu.call("cuCtxSetCurrent", context)
        heddle.compile(SAXPY)(2, random(64), random(64))
        assert f".target sm_{chip}" in gpu.ptx


@on_mock
def test_one_overlap_is_found_among_many_arguments(heddle, gpu):
    count, type = 200, "memref<4xf32>"
    names = ", ".join(f"%a{n}: {type}" for n in range(count))
    copies = "".join(
        f"memref.copy %a{n}, %a{n + 1} : {type} to {type}\n" for n in range(0, count, 2)
    )
    kernel, values = (
        heddle.compile(f"func.func @f({names}) {{ {copies} return }}"),
        random(4 * count),
    )
    whole = gpu.array(values)
    parts = [whole[4 * n : 4 * n + 4] for n in range(count)]
    kernel(*parts)
    assert_array_equal(gpu.inspect(whole)[1], values.reshape(-1, 2, 4)[:, [0, 0]].ravel())
    parts[151] = whole[24:28]
    with pytest.raises(heddle.ArgumentError, match="argument 151 overlaps argument 6"):
        kernel(*parts)
